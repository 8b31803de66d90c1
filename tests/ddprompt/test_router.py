import asyncio
import json
import pickle

import pytest

from diversekit import (
    ConfigError,
    DDPromptSampler,
    Example,
    NumberAnswer,
    PromptTooLongError,
    StorageError,
    TriggerRouter,
)
from diversekit.testing import ScriptedLLM

from .world import GOOD, embed, examples, fit, reply


class Recording:
    name = "embed"

    def __init__(self, change=lambda vectors: vectors):
        self.batches, self.change = [], change

    async def embed(self, texts):
        self.batches.append(len(texts))
        if "long" in texts:
            raise PromptTooLongError("too long")
        await asyncio.sleep(0.01)
        return self.change(embed(texts))


async def test_a_loaded_router_is_the_saved_one(router, saved):
    loaded = TriggerRouter.load(saved, embedder=embed)
    assert (loaded.expect, loaded.model, str(loaded)) == (NumberAnswer(), "scripted", str(router))
    assert await loaded.route("coins") == await router.route("coins")
    assert await pickle.loads(pickle.dumps(loaded)).route("coins") == await router.route("coins")


def test_another_k_needs_no_refit(router, saved):
    router.with_k(2).save(saved)
    assert TriggerRouter.load(saved, embedder=embed).best(0) == router.best(0)[:2]
    assert router.k == 5
    with pytest.raises(ConfigError, match="only 14"):
        router.with_k(15)


async def test_concurrent_questions_share_a_batch(saved):
    router = TriggerRouter.load(saved, embedder=(embedder := Recording()))
    topics = list(GOOD) * 300
    routes = await asyncio.gather(*map(router.route, topics))
    assert [set(route.triggers) for route in routes] == [set(GOOD[topic]) for topic in topics]
    assert embedder.batches == [901]  # One more checks the embedder.


async def test_one_callers_trouble_spares_the_others(saved):
    router = TriggerRouter.load(saved, embedder=Recording())
    tasks = [asyncio.create_task(router.route(q)) for q in ("apples", "long", "coins")]
    await asyncio.sleep(0)
    tasks[0].cancel()
    cancelled, refused, route = await asyncio.gather(*tasks, return_exceptions=True)
    assert isinstance(cancelled, asyncio.CancelledError)
    assert isinstance(refused, PromptTooLongError)
    assert set(route.triggers) == set(GOOD["coins"])


@pytest.mark.parametrize("embedder", [None, "another/model", lambda texts: embed(texts)])
def test_another_embedder_is_refused(saved, embedder):
    with pytest.raises(ConfigError, match="fitted with the embedder 'embed'"):
        TriggerRouter.load(saved, embedder=embedder)


@pytest.mark.parametrize("change", [lambda v: v[:, ::-1], lambda v: v[:, :8]])
async def test_another_embedder_of_the_same_name_is_noticed(saved, change):
    with pytest.raises(ConfigError, match="does not give the vectors"):
        await TriggerRouter.load(saved, embedder=Recording(change)).route("coins")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "Upgrade"),
        ({"format": "other"}, "not a diversekit router"),
        ({"k": 15}, "damaged.*k is above"),
        ({"clusters": []}, "damaged, at clusters"),
        ({"triggers": list("abcde")}, "damaged.*outcomes"),
        ({"fingerprint": [1.0]}, "damaged.*vectors"),
        ({"fingerprint": [float("nan")] * 16}, "damaged, at fingerprint"),
        ({"expect": {"name": "unheard of"}}, "damaged.*answer format"),
    ],
)
def test_a_damaged_file_is_named(saved, change, message):
    saved.write_text(json.dumps(json.loads(saved.read_text()) | change))
    with pytest.raises(StorageError, match=message):
        TriggerRouter.load(saved, embedder=embed)


def test_a_truncated_file_is_named(saved):
    saved.write_text(saved.read_text()[:300])
    with pytest.raises(StorageError, match=r"router\.json"):
        TriggerRouter.load(saved, embedder=embed)


async def test_a_users_format_must_be_given_again(saved):
    def read(text):
        return int(text.split()[-1].strip("."))

    (await fit(data=examples(2), expect=read)).save(saved)
    router, llm = TriggerRouter.load(saved, embedder=embed), ScriptedLLM(reply)
    with pytest.raises(ConfigError, match="Pass it as expect"):
        DDPromptSampler(llm, router)
    samples = await DDPromptSampler(llm, router, expect=read).sample("How many coins in case 3?", 1)
    assert samples[0].answer == 3


async def test_text_stays_text_in_the_table_and_the_figure(tmp_path):
    data = [Example(question="Wipe\x1b[2J\nthe screen?", gold=1)]
    triggers = [r"Costs $\bad{ or $5", "_hidden", ""]
    router = await fit(ScriptedLLM("1"), data, triggers=triggers, k=3, clusters=1)
    assert "- Wipe [2J the screen?" in str(router)
    router.plot(tmp_path / "figure.svg")
    figure = (tmp_path / "figure.svg").read_text()
    assert all(label in figure for label in [*triggers, "(no trigger)"])
    with pytest.raises(StorageError, match="not supported"):
        router.plot(tmp_path / "figure.doc")
