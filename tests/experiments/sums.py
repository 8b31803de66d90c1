"""Questions that a scripted model can get right."""

import re

from diversekit import Example


def sums(count):
    return [Example(question=f"What is {i} plus 100?", gold=str(i + 100)) for i in range(count)]


def asked(call):
    """The number in the last question of a call."""
    return int(re.findall(r"What is (\d+) plus", str(call.messages))[-1])


def solve(call):
    return f"Adding up, the answer is {asked(call) + 100}."
