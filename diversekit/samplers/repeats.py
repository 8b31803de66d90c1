"""The one filter for word-for-word repeats, and what prompts show of earlier responses."""

import json
import re
from collections import Counter, deque
from collections.abc import Sequence
from functools import partial

from .._types.candidate import Candidate, Failure
from ..answers.format import AnswerFormat
from ..answers.tool_call import ToolCallAnswer
from .drawing import DrawRequest

_FIRST_WINDOW, _WIDEST_WINDOW, _NARROWEST_WINDOW = 6_000, 96_000, 500
_LONGEST_SHOWN, _CHARACTERS_AROUND_EACH = 2_000, 24
# So many repeats in a row, of responses that the prompt no longer shows, widen the window.
_FORGOTTEN_IN_A_ROW = 4
_CALLS = ToolCallAnswer()


class Memory:
    """Knows every response of a set, and offers a window of the latest ones for prompts."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._places: dict[str, int] = {}
        self._caught_up_to = 0
        self._admitted: Counter[str] = Counter()
        self._limit, self._widest = _FIRST_WINDOW, _WIDEST_WINDOW
        self._start = self._size = self._forgotten = self._turns = 0

    @staticmethod
    def of(request: DrawRequest) -> "Memory":
        """The memory of the sampler that got `request`, with all that is in `request.seen`."""
        return request.memo(Memory).catch_up(request.seen)

    @property
    def recent(self) -> list[str]:
        window = deque(_shortened(text) for text in self.texts[self._start :])
        window.rotate(self._turns)
        return list(window)

    def admit(self, candidate: Candidate, *, repeats: bool = False) -> Candidate | Failure:
        """Remember a new response, or give the failure for a repeat unless `repeats` are wanted."""
        place = self._places.get(fingerprint(text := said(candidate)))
        if place is None or repeats:
            self._admitted[text] += 1
            self._remember(candidate)
            return candidate
        self._forgotten += place < self._start
        if self._forgotten == _FORGOTTEN_IN_A_ROW:  # The model's favourites have left the window.
            self._resize(min(self._widest, 2 * sum(map(_size_of, self.texts))))
        return repeat(text)

    def rotate(self) -> None:
        """Show the latest response first. A model that is stuck on it needs another prompt."""
        self._turns += 1

    def narrow(self) -> bool:
        """Show less from now on, since a prompt did not fit. False means that this cannot help."""
        if self._size < _NARROWEST_WINDOW:
            return False
        self._widest = self._size // 2
        self._resize(self._widest)
        return True

    def catch_up(self, seen: Sequence[Candidate]) -> "Memory":
        """Remember what the user and other samplers have added to `seen`."""
        for candidate in seen[self._caught_up_to :]:
            if self._admitted[text := said(candidate)]:
                self._admitted[text] -= 1
            else:
                self._remember(candidate)
        self._caught_up_to = len(seen)
        return self

    def _remember(self, candidate: Candidate) -> None:
        if candidate.meta.get("refused"):  # Shown to the model, it would invite another.
            return
        self.texts.append(text := said(candidate))
        self._places[fingerprint(text)] = len(self.texts) - 1
        self._size += _size_of(text)
        self._forgotten = 0
        # Dropping half at once keeps the prompt's start the same in between, for prefix caches.
        if self._size > self._limit:
            self._drop_to(self._limit // 2)

    def _resize(self, limit: int) -> None:
        self._limit, self._start, self._size = limit, 0, sum(map(_size_of, self.texts))
        self._drop_to(limit)

    def _drop_to(self, size: int) -> None:
        while self._size > size:
            self._size -= _size_of(self.texts[self._start])
            self._start += 1


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]} […]"


def _size_of(text: str) -> int:
    return len(_shortened(text)) + _CHARACTERS_AROUND_EACH


def said(candidate: Candidate, expect: AnswerFormat | None = None) -> str:
    """A response's text. For a step that calls tools, the calls, without their ids or layout."""
    if not candidate.tool_calls:
        return candidate.text
    calls = (expect if isinstance(expect, ToolCallAnswer) else _CALLS).extract(candidate.message)
    if calls is None:  # Its arguments are broken.
        return str([call.get("function") for call in candidate.tool_calls])
    shown = partial(json.dumps, ensure_ascii=False, sort_keys=True)
    return "; ".join(sorted(f"{call['name']}({shown(call['arguments'])})" for call in calls))


def fingerprint(text: str) -> str:
    """What two texts share if they differ only in case, spacing, quotes, commas or stops."""
    words = re.findall(r"(?:\w|[.,](?=\d))+|[^\s.,。]", text.casefold().strip().strip("\"'“”*"))
    return re.sub(r"(?<!\d) !$", "", " ".join(words)) or text


def repeat(text: str) -> Failure:
    message = "The latest responses were repeats; there may be no more."
    return Failure(cause="repeat", message=message, text=text)
