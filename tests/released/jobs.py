"""The jobs whose files are in `version-1.zip`, which both 0.1.0 and today's code can run.

Their files identify them, so edit no job. Add new ones, and run `make.py` again.
"""

import asyncio
import itertools
import json
import os
import re
import signal
from unittest import mock

import numpy as np
from click.testing import CliRunner
from pydantic import BaseModel

import diversekit as dk
from diversekit.cli import main
from diversekit.experiments.presets import PRESETS, Recipe, Suite, Task
from diversekit.testing import ScriptedLLM, ScriptedTransport

PROMPT = "Name a bird."
SUMS = [dk.Example(question=f"What is {i} plus 100?", gold=str(i + 100)) for i in range(8)]


class Model:
    """Gives new words in each reply, and kills its process after `kill_after` replies."""

    def __init__(self, kill_after=None, prefix="old"):
        self.replies, self.kill_after = 0, kill_after
        self.words = (f"{prefix}{number}" for number in itertools.count())

    def llm(self, **options):
        return ScriptedLLM(self, max_n=1, max_concurrency=1, **options)

    async def __call__(self, call):
        if self.replies == self.kill_after:
            await asyncio.sleep(0.5)  # Lets the earlier replies reach the disk.
            os.kill(os.getpid(), signal.SIGKILL)
        self.replies += 1
        prompt, shape = str(call.messages), str(call.params.get("response_format"))
        numbers = re.findall(r"What is (\d+) plus", prompt)
        answer = f"The answer is {int(numbers[-1]) + 100}." if numbers else ""
        stated = re.findall(r"Give (\d+) ", prompt)
        count = int(stated[-1]) if stated else 2
        items = [f"{next(self.words)} {answer}".strip() for _ in range(count)]
        if "score" in shape:
            return json.dumps({"reason": "Fine.", "score": 7})
        if "probability" in shape:
            return json.dumps({"responses": [{"text": i, "probability": 0.5} for i in items]})
        if "Bird" in shape:
            return json.dumps({"name": items[0]})
        if "<Solution 1>" in prompt and "<New Solution>" not in prompt:
            return "".join(f"<Solution {n}> {i} </Solution {n}>" for n, i in enumerate(items, 1))
        if tag := re.search("<((New )?Solution)>", prompt):
            return f"<{tag[1]}> {items[0]} </{tag[1]}>"
        if call.watch:
            return "\n".join(f"{n}. {item}" for n, item in enumerate(items, 1))
        return dk.Reply(text=items[0], logprobs=[-0.5] if call.params.get("logprobs") else None)


class Bird(BaseModel):
    name: str


class Shouting(dk.ParallelSampler):
    def __init__(self, llm, volume):
        super().__init__(llm)
        self.volume = volume


class Shortest:
    penalty = 2

    def score(self, prompt, candidates):
        return [-len(candidate.text) * self.penalty for candidate in candidates]


class LastWord:
    instruction = "End with one word."

    def extract(self, reply):
        return reply.split()[-1]


def length(candidate):
    return len(candidate.text)


def embed(texts):
    numbers = [int(re.search(r"\d+|$", text)[0] or 0) for text in texts]
    angles = [n % 2 + n / 100 for n in numbers]
    return np.array([np.cos(angles), np.sin(angles)], np.float32).T


def parallel(llm):
    return dk.ParallelSampler(llm, expect=dk.NumberAnswer())


SAMPLERS = {
    "parallel": dk.ParallelSampler,
    "list": dk.EnumerationSampler,
    "turns": dk.IterativeSampler,
    "planned": dk.PlannedSampler,
    "compact": lambda llm: dk.EnumerationSampler(llm, style="compact"),
    "verbalized": lambda llm: dk.EnumerationSampler(llm, style="verbalized"),
    "paper-list": lambda llm: dk.EnumerationSampler(llm, style="paper"),
    "paper-turns": lambda llm: dk.IterativeSampler(llm, style="paper"),
    "template": lambda llm: dk.IterativeSampler(llm, style="In French: {question}"),
    "function": lambda llm: dk.ParallelSampler(llm, style=lambda ask: f"Briefly: {ask.question}"),
    "schema": lambda llm: dk.ParallelSampler(llm, expect=dk.SchemaAnswer(Bird)),
    "reader": lambda llm: dk.ParallelSampler(llm, expect=LastWord(), follow_up=True),
    "reading-function": lambda llm: dk.ParallelSampler(llm, expect=lambda text: text.upper()),
    "distinct": lambda llm: dk.DistinctSampler(dk.EnumerationSampler(llm), threshold=1),
    "distinct-by-key": lambda llm: dk.DistinctSampler(
        dk.ParallelSampler(llm), key=lambda c: (c.text,), embedder=embed
    ),
    "mixture": lambda llm: dk.MixtureSampler(
        {dk.ParallelSampler(llm): 2, dk.IterativeSampler(llm): 1}
    ),
    "triggers": lambda llm: dk.TriggerSampler(llm, dk.TRIGGERS[:2]),
    "subclass": lambda llm: Shouting(llm, "loud"),
    **{
        kind.__name__: lambda llm, kind=kind: dk.ParallelSampler(llm, expect=kind())
        for kind in (dk.ChoiceAnswer, dk.CodeAnswer, dk.TextAnswer, dk.YesNoAnswer)
    },
}
SETTINGS = {"temperature": 0.5, "extra_query": {"code": "not-a-real-key"}}


async def sample_file(name, model, path, /, n=2, prompt=PROMPT, seed=1, **settings):
    sampler = SAMPLERS[name](model.llm(**SETTINGS | settings))
    return await dk.sample_to_file(sampler, prompt, path, n=n, seed=seed)


async def saved(model, path):
    """A set that a budget left one short."""
    llm = model.llm(budget=dk.Budget(calls=2))
    (await dk.IterativeSampler(llm, expect=dk.TextAnswer()).sample(PROMPT, 3, seed=1)).save(path)


async def command(model, path):
    arguments = ["sample", PROMPT, "-m", "local/model", "--strategy", "iterative", "-n", "4"]
    with mock.patch("diversekit.llm.client.LocalTransport", return_value=ScriptedTransport(model)):
        return await asyncio.to_thread(CliRunner().invoke, main, [*arguments, "--out", str(path)])


async def own_settings(model, path):
    sampler = dk.IterativeSampler(model.llm())
    return await dk.sample_to_file(sampler, PROMPT, path, n=4, settings={"edition": "first"})


async def cache(model, path):
    async with model.llm(cache=path, temperature=0.5) as llm:
        await parallel(llm).sample(SUMS[0].question, 2, seed=1)
        await dk.IterativeSampler(llm, style="paper").sample(SUMS[1].question, 2)
        await dk.EnumerationSampler(llm, style="paper").sample(SUMS[2].question, 2)
        await dk.EnumerationSampler(llm, style="Give {n} of: {question}").sample(PROMPT, 2)


async def fit(model, path):
    return await dk.TriggerRouter.fit(
        model.llm(),
        SUMS[:4],
        expect=dk.NumberAnswer(),
        clusters=2,
        k=2,
        triggers=dk.TRIGGERS[:3],
        held_out=SUMS[4:6],
        embedder=embed,
        device="cpu",
        seed=1,
        journal=path,
    )


async def run_of_samplers(model, path, **settings):
    llm, expect = model.llm(**SETTINGS | settings), dk.NumberAnswer()
    strategies = {
        "list": dk.EnumerationSampler(llm, expect=expect),
        "turns": dk.IterativeSampler(llm, expect=expect),
        "paper": dk.IterativeSampler(llm, style="paper"),
        "hot": dk.Strategy(parallel(llm), 3, top_up=False, params={"temperature": 1}),
    }
    return await dk.compare(strategies, SUMS[:2], n=2, seed=1, out=path, concurrency=1)


async def run_of_selectors(model, path, scorer=length):
    sampler = parallel(llm := model.llm())
    strategies = {
        "judge": dk.BestOfN(sampler, dk.JudgeScorer(llm)),
        "vote": dk.SelfConsistency(sampler),
        "confident": dk.SelfConsistency(sampler, stop=dk.Confident(20), min_wave=2),
        "function": dk.BestOfN(sampler, scorer, stop=dk.GoodEnough(5)),
        "object": dk.BestOfN(sampler, Shortest(), stop=lambda progress: progress.drawn > 1),
        "weighted": dk.BestOfN(sampler, dk.LogprobScorer(), dk.WeightedVoter()),
        "consensus": dk.BestOfN(sampler, voter=dk.ConsensusVoter(embed)),
    }
    return await dk.compare(strategies, SUMS[:2], n=3, out=path, concurrency=1, semantic=embed)


async def preset(model, path):
    train, test = dk.Examples(SUMS[:2], name="sums"), dk.Examples(SUMS[6:7], name="sums")
    recipe = Recipe(model.llm(), PRESETS["ddprompt"].strategies, n=2, shots=1, clusters=2, seed=1)
    with mock.patch.object(dk.LocalEmbedder, "embed", mock.AsyncMock(side_effect=embed)):
        return await Suite(PRESETS["ddprompt"], recipe, [Task(test, train)]).run(path, 1)


# Each job, and the number of replies after which its second copy was killed.
KILLED = {
    "command": (command, 2),
    "own-settings": (own_settings, 3),
    "cache": (cache, 3),
    "fit": (fit, 5),
    "samplers": (run_of_samplers, 12),
    "selectors": (run_of_selectors, 4),
    "training": (preset, 20),
    "trained": (preset, 66),
}
