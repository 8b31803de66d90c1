"""The one filter for word-for-word repeats, and what prompts show of earlier responses."""

import re
from collections import Counter, deque
from collections.abc import Sequence

from .._types.candidate import Candidate, Failure
from .drawing import DrawRequest

SEEN_CHARACTERS = 6000
"""The most text from earlier responses that enters one prompt."""
_CHARACTERS_AROUND_EACH = 24


class Memory:
    """Knows every response of a set, and offers a bounded window of them for prompts."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self._known: set[str] = set()
        self._window: deque[str] = deque()
        self._window_size = 0
        self._caught_up_to = 0
        self._admitted: Counter[str] = Counter()

    @staticmethod
    def of(request: DrawRequest) -> "Memory":
        """The memory of the sampler that got `request`, with all that is in `request.seen`."""
        return request.memo(Memory).catch_up(request.seen)

    @property
    def recent(self) -> list[str]:
        return list(self._window)

    def admit(self, candidate: Candidate, *, repeats: bool = False) -> Candidate | Failure:
        """Remember a new response, or give the failure for a repeat unless `repeats` are wanted."""
        if not (repeats or candidate.tool_calls) and fingerprint(candidate.text) in self._known:
            return repeat(candidate.text)
        self._admitted[candidate.text] += 1
        self._remember(candidate)
        return candidate

    def rotate(self) -> None:
        """Show the latest response first. A model that is stuck on it needs another prompt."""
        self._window.rotate()

    def catch_up(self, seen: Sequence[Candidate]) -> "Memory":
        """Remember what the user and other samplers have added to `seen`."""
        for candidate in seen[self._caught_up_to :]:
            if self._admitted[candidate.text]:
                self._admitted[candidate.text] -= 1
            else:
                self._remember(candidate)
        self._caught_up_to = len(seen)
        return self

    def _remember(self, candidate: Candidate) -> None:
        if candidate.meta.get("refused"):  # Shown to the model, it would invite another.
            return
        self.texts.append(text := candidate.text)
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
    message = "The latest responses were repeats; there may be no more."
    return Failure(cause="repeat", message=message, text=text)
