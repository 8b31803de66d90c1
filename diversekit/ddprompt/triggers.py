"""Trigger sentences: short openings that lead a model into reasoning."""

from collections.abc import Iterable

from ..errors import ConfigError

TRIGGERS = (
    "Let's think step by step.",
    "We should think about this step by step.",
    "First,",
    "Before we dive into the answer,",
    "Proof followed by the answer.",
    "Let's think step by step in a realistic way.",
    "Let's think step by step using common sense and knowledge.",
    "Let's think like a detective step by step.",
    "Let's think about this logically.",
    "Let's think step by step. First,",
    "Let's think",
    "Let's solve this problem by splitting it into steps.",
    "The answer is after the proof.",
    "Let's be realistic and think step by step.",
)
"""The data of Table 3 in the DDPrompt paper (Mu et al.).

The same 14, in the same order, are in `main.py` of Kojima et al.'s `zero_shot_cot` repository.
"""


def checked_triggers(triggers: Iterable[str]) -> tuple[str, ...]:
    """Refuse anything but different strings. The empty string stands for no trigger."""
    listed = () if isinstance(triggers, str) else tuple(triggers)
    if not listed or not all(isinstance(trigger, str) for trigger in listed):
        raise ConfigError(f"triggers must be a list of sentences, not {triggers!r:.80}.")
    if len(set(listed)) < len(listed):
        raise ConfigError(f"The trigger {max(listed, key=listed.count)!r} is listed twice.")
    return listed
