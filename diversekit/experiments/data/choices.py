"""A multiple-choice row's options, and the letter of its right one."""

import json
import re
import string
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ...errors import StorageError


def listed_options(options: Any, place: str) -> list[str]:
    """The texts of options that one field holds, in the order of their letters."""
    if isinstance(options, str):
        with suppress(ValueError):
            options = json.loads(options)
    if isinstance(options, Mapping):
        options = _in_order(options)
    if not isinstance(options, list) or any(isinstance(o, dict | list) for o in options):
        raise StorageError(
            f"{place}: options must be a JSON list of texts, or columns named A, B, C, not "
            f"{options!r:.80}."
        )
    texts = [str(option).strip() for option in options]
    bare = [re.sub(rf"^\(?{chr(65 + i)}[).:]\s*", "", text) for i, text in enumerate(texts)]
    return bare if all(map(str.__ne__, bare, texts)) else texts


def _in_order(options: Mapping[str, Any]) -> Any:
    """From `{"A": "oak"}`, or from `{"label": ["A"], "text": ["oak"]}`."""
    texts = options.get("text", list(options.values()))
    labels = options.get("label") if "text" in options else list(options)
    if isinstance(texts, list) and isinstance(labels, list):
        letters = [str(label).upper() for label in labels]
        if sorted(letters) == list(string.ascii_uppercase[: len(texts)]):
            return [texts[letters.index(letter)] for letter in sorted(letters)]
    return texts


def gold_letter(gold: object, options: list[str], place: str) -> str:
    """The letter of the option that `gold` names, by its letter or by its text."""
    letters = list(string.ascii_uppercase[: len(options)])
    texts = [option.casefold() for option in options[: len(letters)]]
    text = str(gold).casefold()
    by_text = letters[texts.index(text)] if text in texts else None
    if (letter := text.strip("().").upper()) in letters:
        if by_text in (None, letter) or gold == letter:
            return letter
        raise StorageError(
            f"{place}: the gold {gold!r} is the letter of option {letter} and the text of option "
            f"{by_text}. Write the right option's letter as a capital."
        )
    if by_text and not (type(gold) is int and 0 <= gold <= len(options)):
        return by_text
    raise StorageError(
        f"{place}: the gold {gold!r:.80} is not clearly an option's letter or its text. An index "
        "could count from 0 or from 1, so write the letter."
    )
