"""Questions on three topics, and a model that is right only with a topic's own triggers."""

import re
import zlib

import numpy as np

from diversekit import TRIGGERS, Example, NumberAnswer, TriggerRouter
from diversekit.testing import ScriptedLLM

GOOD = {"apples": TRIGGERS[:5], "trains": TRIGGERS[5:10], "coins": TRIGGERS[9:]}


def examples(each=16, start=0):
    numbers = range(start, start + each)
    return [Example(question=f"How many {t} in case {n}?", gold=n) for t in GOOD for n in numbers]


def embed(texts):
    noise = [np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.03, 16) for text in texts]
    return np.array(noise) + [[topic in text for topic in GOOD] + [0] * 13 for text in texts]


def prompt_of(call):
    return call.messages[0]["content"]


def trigger_of(call):
    return max((t for t in TRIGGERS if t in prompt_of(call)), key=len, default="")


def reply(call):
    topic, number = re.search(r"many (\w+) in case (\d+)", prompt_of(call)).groups()
    return f"The answer is {int(number) + (0 if trigger_of(call) in GOOD[topic] else 1000)}."


async def fit(llm=None, data=None, **options):
    options = {"expect": NumberAnswer(), "embedder": embed, "clusters": 3} | options
    data = examples() if data is None else data
    return await TriggerRouter.fit(llm or ScriptedLLM(reply), data, **options)
