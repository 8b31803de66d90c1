"""What `sample_many` and `select_many` return."""

from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar, overload

from .._types.candidate import Failure
from .._types.messages import Message
from .._types.rows import chat_row, export_path, flat_row, stored
from .._types.usage import Usage
from .._util.export import Columns, export_rows, plain
from .._util.storage import StrPath
from .task import Task

T = TypeVar("T")


class Entry(NamedTuple, Generic[T]):
    columns: Columns
    messages: list[Message]
    outcome: T


class Results(Sequence[T]):
    """A `Samples` or a `Decision` for each prompt, in the order of the input.

    With `out`, they are read from disk as they are asked for, so any number of them fits.
    """

    def __init__(
        self, task: Task[T], entries: Sequence[Entry[T]], blank: Columns, stopped: str | None
    ) -> None:
        self._task, self._entries = task, entries
        # Each row gets all the input's columns, or ours would take the name of one that it lacks.
        self._blank = blank
        self.usage = Usage()
        """What these prompts cost, in this call and in the earlier ones that it resumed."""
        self.failures: dict[int, Failure] = {}
        """Why a prompt's result is short or empty, by the prompt's position."""
        self.stopped = stopped
        """Why the job ended early, if it did, as with a spent budget."""

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        return self._entries[index].outcome

    def __len__(self) -> int:
        return len(self._entries)

    def rows(self) -> list[Columns]:
        """A flat dict for each response or decision: its input's columns, `text`, and so on."""
        return list(self.iter_rows())

    def iter_rows(self) -> Iterator[Columns]:
        """`rows`, one at a time."""
        for entry in self._entries:
            for candidate, more in self._task.responses(entry.outcome):
                yield flat_row(stored(candidate) | more, self._blank | entry.columns)

    def export(self, path: StrPath, *, chat: bool = False) -> None:
        """Write `rows()` to a `.jsonl`, `.csv` or `.parquet` file.

        Args:
            path: The file, which is replaced in one step.
            chat: Write `{"messages": [...]}` for each response instead, for fine-tuning.
        """
        rows = self._chats if chat else lambda: map(plain, self.iter_rows())
        export_rows(rows, export_path(path))

    def _chats(self) -> Iterator[Columns]:
        for entry in self._entries:
            for candidate, _ in self._task.responses(entry.outcome):
                yield chat_row(entry.messages, candidate)

    def __repr__(self) -> str:
        short = f"; {len(self.failures):,} short or empty" if self.failures else ""
        stopped = f"; stopped: {self.stopped}" if self.stopped else ""
        return f"<Results of {len(self):,} prompts{short}; {self.usage}{stopped}>"
