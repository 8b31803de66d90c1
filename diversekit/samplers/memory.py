"""What a sampler remembers of the responses so far."""

import re
from collections import Counter, deque
from collections.abc import Sequence

from .._types.candidate import Candidate, Failure

SEEN_CHARACTERS = 6000
"""The most text from earlier responses that enters one prompt."""

_CHARACTERS_AROUND_EACH = 24


class Memory:
    """Knows every response word for word, and offers a bounded window of them for prompts."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._window: deque[str] = deque()
        self._window_size = 0
        self._caught_up_to = 0
        self._added: Counter[str] = Counter()

    @property
    def recent(self) -> list[str]:
        return list(self._window)

    def knows(self, text: str) -> bool:
        return fingerprint(text) in self._known

    def add(self, text: str) -> None:
        """Remember a response of our own, which `seen` may later bring again."""
        self._added[text] += 1
        self._remember(text)

    def rotate(self) -> None:
        """Show the latest response first. A model that is stuck on it needs another prompt."""
        self._window.rotate()

    def catch_up(self, seen: Sequence[Candidate]) -> "Memory":
        """Remember what the user and other samplers have added to `seen`."""
        for candidate in seen[self._caught_up_to :]:
            if self._added[candidate.text]:
                self._added[candidate.text] -= 1
            else:
                self._remember(candidate.text)
        self._caught_up_to = len(seen)
        return self

    def _remember(self, text: str) -> None:
        self._known.add(fingerprint(text))
        if len(text) > SEEN_CHARACTERS // 3:
            text = text[: SEEN_CHARACTERS // 3] + " […]"
        self._window.append(text)
        self._window_size += len(text) + _CHARACTERS_AROUND_EACH
        # Dropping half at once keeps the prompt's start the same in between, for prefix caches.
        if self._window_size > SEEN_CHARACTERS:
            while self._window_size > SEEN_CHARACTERS // 2:
                self._window_size -= len(self._window.popleft()) + _CHARACTERS_AROUND_EACH


def fingerprint(text: str) -> str:
    """What two texts share if they differ only in case, spacing, quotes, commas or stops."""
    words = re.findall(r"(?:\w|[.,](?=\d))+|[^\s.,。]", text.casefold().strip().strip("\"'“”*"))
    return re.sub(r"(?<!\d) !$", "", " ".join(words)) or text


def repeat(text: str) -> Failure:
    message = "The model only repeated earlier responses; there may be no more."
    return Failure(cause="repeat", message=message, text=text)
