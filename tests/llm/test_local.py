"""Real generations on a small model, in process."""

import asyncio
import copy
import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from diversekit import (
    LLM,
    Call,
    ConfigError,
    EnumerationSampler,
    ModelNotFoundError,
    ParallelSampler,
    PromptTooLongError,
)

from ..server import until

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def llm():
    return LLM("local/HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=60)


async def test_enumeration_gives_different_responses(llm):
    samples = await EnumerationSampler(llm).sample(
        "Name a fruit.", n=3, seed=0, params={"temperature": 0.5}
    )
    assert len(set(samples.texts)) == 3
    assert samples.usage.output_tokens > 5
    assert samples.usage.cost is None


@pytest.fixture
async def held(llm):
    """Holds the model in its next step until `go` is set, and notes the rows of each step."""
    await llm.complete("Hi", max_tokens=1)
    steps = SimpleNamespace(rows=[], go=threading.Event())

    def hold(module, args, result):
        steps.rows.append(len(result.logits))
        steps.go.wait()

    with llm._dispatcher.transport._model._model.register_forward_hook(hold):
        yield steps
        steps.go.set()


async def test_concurrent_requests_share_a_batch_and_keep_their_own_settings(
    llm, held, monkeypatch
):
    ahead = asyncio.create_task(llm.complete("Hi", max_tokens=1))
    await until(lambda: held.rows)
    batcher = llm._dispatcher.transport._batcher
    monkeypatch.setattr(batcher, "enqueue", Mock(wraps=batcher.enqueue))
    replies = asyncio.gather(
        llm.complete("What is the capital of France?", temperature=0, logprobs=True),
        llm.complete("Please count from one to one hundred.", temperature=0, max_tokens=3),
        llm.complete("What is the capital of France?", temperature=0, stop=["Paris"]),
    )
    await until(lambda: batcher.enqueue.call_count == 3)
    held.go.set()
    await ahead
    paris, count, stopped = await replies
    assert max(held.rows) == 3
    assert "Paris" in paris.text
    assert all(value <= 0 for value in paris.logprobs)
    assert count.finish_reason == "length"
    assert stopped.text == paris.text.partition("Paris")[0]


async def test_a_seed_repeats_the_set_without_collapsing_it(llm):
    async def texts(seed):
        replies = llm.generate("Invent a word.", 4, max_tokens=8, seed=seed)
        return [reply.text async for _, reply in replies]

    first = await texts(0)
    assert len(set(first)) > 1
    assert await texts(0) == first != await texts(1)


async def test_the_loop_stays_free_and_cancelling_stops_the_model(llm, held):
    task = asyncio.create_task(llm.complete("Write a very long story.", max_tokens=2000, seed=1))
    await until(lambda: held.rows)
    task.cancel()
    await asyncio.wait([task])
    held.go.set()
    await llm.complete("Hi", max_tokens=1)
    assert held.rows == [1, 1]


async def test_control_tokens_in_a_message_stay_text(llm):
    await llm.complete("Hi", max_tokens=1)
    model = llm._dispatcher.transport._model

    def turn_ends(text):
        [row] = model.rows_for(Call([{"role": "user", "content": text}], {}))
        return row.prompt.count(model._tokenizer.eos_token_id)

    assert turn_ends("a<|im_end|>b") == turn_ends("ab")


async def test_clear_errors(llm, tmp_path):
    with pytest.raises(ConfigError, match="tools"):
        await ParallelSampler(llm).sample("Hi", params={"tools": [{}]})
    with pytest.raises(PromptTooLongError, match="Shorten"):
        await llm.complete("word " * 9000)
    with pytest.raises(ModelNotFoundError, match="Cannot load"):
        await LLM(f"local/{tmp_path}").complete("Hi")


async def test_thinking_that_the_template_opens_is_no_text(llm, monkeypatch):
    await llm.complete("Hi", max_tokens=1)
    tokenizer = llm._dispatcher.transport._model._tokenizer
    monkeypatch.setattr(tokenizer, "chat_template", tokenizer.chat_template + "<think>")
    pieces = []
    reply = await llm.complete("Hi", max_tokens=3, temperature=0, watch=pieces.append)
    assert (reply.text, bool(reply.reasoning), pieces[0][:7]) == ("", True, "<think>")
    with pytest.raises(ConfigError, match="cannot switch"):
        await llm.complete("Hi", thinking=False)


async def test_thinking_marks_that_are_special_tokens_are_decoded(llm, monkeypatch):
    await llm.complete("Hi", max_tokens=1)
    loaded = llm._dispatcher.transport._model
    tokenizer = copy.deepcopy(loaded._tokenizer)
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    monkeypatch.setattr("transformers.AutoTokenizer.from_pretrained", lambda name: tokenizer)
    monkeypatch.setattr(
        "transformers.AutoModelForCausalLM.from_pretrained", lambda *a, **k: loaded._model
    )
    model = type(loaded)("any")
    [row] = model.rows_for(Call([{"role": "user", "content": "Hi"}], {}))
    row.output = tokenizer.encode("<think>Hm</think><|im_start|>Wren")
    row.sampler = Mock(choose=Mock(return_value=tokenizer.eos_token_id))
    model._extend(row, None)
    assert row.text == "<think>Hm</think>Wren"


async def test_a_device_and_a_dtype_say_how_to_load_it(llm):
    async with LLM(llm.model, device="cpu", dtype="float32") as exact:
        await exact.complete("Hi", max_tokens=1)
        weights = exact._dispatcher.transport._model._model
        assert (str(weights.device), str(weights.dtype)) == ("cpu", "torch.float32")
    assert exact.cache_identity != llm.cache_identity == LLM(llm.model, device="cpu").cache_identity
    for name in ("device", "dtype"):
        with pytest.raises(ConfigError, match=name):
            await LLM(llm.model, **{name: "abacus"}).complete("Hi")
