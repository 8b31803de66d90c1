"""A journal for each batch, from which a later process takes up what an earlier one paid for.

A journal holds hashes, and no prompt or reply: the provider keeps the results. Its first line lists
the requests, and is written before the batch is created. Later lines give the batch's id, and say
which results were handed to which draw, and which are of no more use.

All of this blocks. `Records` and its items belong to one `thread` for the whole process.
"""

import atexit
import functools
import json
import os
import sys
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ..._util.concurrency import Threads
from ..._util.journal import Journal, whole_lines
from ..._util.storage import check_format, file_errors, format_header
from ...errors import StorageError
from .services import Results

VERSION = 1
FOLDER_VARIABLE = "DIVERSEKIT_BATCH_DIR"

_KEPT_SECONDS = 29 * 24 * 3600  # As long as every provider keeps results.
_MOST_HELD = 128  # Each holds a file open.

thread = Threads(1, "batches")


class Claim(NamedTuple):
    """What a caller wants, as two hashes."""

    request: str
    """Equal for requests whose replies can stand in for each other."""
    draw: str
    """Tells apart the draws that make equal requests."""


@dataclass(eq=False)
class Item:
    """One request in a batch."""

    batch: "Batch"
    index: int
    claim: Claim
    delivered: bool = False
    spent: bool = False
    taken: bool = False
    """Whether a caller in this process has it, or has had it."""

    @property
    def custom_id(self) -> str:
        return f"{self.batch.name}-{self.index}"


@dataclass(eq=False)
class Batch:
    path: Path
    created: float = field(default_factory=time.time)
    id: str | None = None
    items: list[Item] = field(default_factory=list)
    inherited: bool = False
    """Whether an earlier process started it."""
    trouble: str = ""
    """What went wrong when it was created, if that left it without an id."""
    results: Results | None = None

    def __post_init__(self) -> None:
        self.name = self.path.stem
        self.journal = Journal(self.path, lock=self.path.with_suffix(".lock"))

    def note(self, **entry: Any) -> None:
        self.journal.write(json.dumps(entry) + "\n")
        self._apply(entry)

    def read(self) -> None:
        with file_errors(self.path, "read"), self.path.open("rb") as file:
            for number, line in enumerate(whole_lines(file)):
                entry = json.loads(line)
                if not number:
                    check_format(entry, "batch", VERSION, self.path)
                self._apply(entry)

    def _apply(self, entry: dict[str, Any]) -> None:
        match entry:
            case {"claims": claims, "created": created}:
                self.items = [Item(self, at, Claim(*claim)) for at, claim in enumerate(claims)]
                self.created = created
            case {"id": batch_id}:
                self.id = batch_id
            case {"delivered": index, "to": draw}:
                item = self.items[index]
                item.delivered, item.claim = True, item.claim._replace(draw=draw)
            case {"spent": indices}:
                for index in indices:
                    self.items[index].spent = True

    def close(self) -> None:
        """Let go of the journal. What was delivered is not to be handed out again."""
        self.note(spent=[item.index for item in self.items if item.delivered])
        if used_up := all(item.spent for item in self.items):
            self.path.unlink(missing_ok=True)
        self.journal.release()
        if used_up:
            self.path.with_suffix(".lock").unlink(missing_ok=True)


class Records:
    """The batches of one model at one address."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._held: list[Batch] = []
        self._own: defaultdict[Claim, deque[Item]] = defaultdict(deque)
        self._undelivered: defaultdict[str, deque[Item]] = defaultdict(deque)
        self._left_behind: defaultdict[str, list[Path]] = defaultdict(list)
        self.known_ids: set[str | None] = set()
        with file_errors(folder, "keep batch journals in"):
            folder.mkdir(parents=True, exist_ok=True)
            for path in sorted(folder.glob("*.jsonl")):
                self._index(Batch(path))
        atexit.register(self._at_exit, os.getpid())

    def _index(self, batch: Batch) -> None:
        try:
            batch.read()
        except StorageError:
            if batch.path.exists():  # Otherwise its process has just finished with it.
                raise
        self.known_ids.add(batch.id)
        if time.time() - batch.created > _KEPT_SECONDS:
            batch.path.unlink(missing_ok=True)
            batch.path.with_suffix(".lock").unlink(missing_ok=True)
            return
        for request in {item.claim.request for item in batch.items if not item.spent}:
            self._left_behind[request].append(batch.path)

    def take(self, claim: Claim) -> Item | None:
        """A request that is paid for: this draw's own, or else one whose result nobody has had."""
        for path in self._left_behind.pop(claim.request, ()):
            self._inherit(path)
        own, others = self._own.get(claim), self._undelivered.get(claim.request)
        for items in filter(None, (own, others)):
            while items:
                if not (item := items.popleft()).taken:
                    item.taken = True
                    return item
        return None

    def give_back(self, item: Item) -> None:
        """Offer an item to the next caller, since its own has stopped waiting."""
        if not item.spent:
            item.taken = False
            self._own[item.claim].append(item)
            if not item.delivered:
                self._undelivered[item.claim.request].append(item)

    def _inherit(self, path: Path) -> None:
        if any(batch.path == path for batch in self._held) or not path.exists():
            return
        batch = Batch(path, inherited=True)
        try:
            batch.journal.acquire()
        except StorageError:  # Its process is alive, and the results are its own.
            return
        batch.read()
        self._held.append(batch)
        for item in batch.items:
            self.give_back(item)

    def begin(self, claims: Sequence[Claim]) -> Batch:
        """Record a batch that is about to be created. Its items are taken."""
        for old in self._held[:-_MOST_HELD]:
            if all(item.spent or (item.delivered and item.taken) for item in old.items):
                self._held.remove(old)
                old.close()
        batch = Batch(self.folder / f"{int(time.time())}-{uuid.uuid4().hex[:12]}.jsonl")
        batch.journal.acquire()
        batch.note(**format_header("batch", VERSION), created=batch.created, claims=claims)
        for item in batch.items:
            item.taken = True
        self._held.append(batch)
        return batch

    def _at_exit(self, pid: int) -> None:
        """After a program that ran to its end, the next one draws afresh. Otherwise it resumes."""
        crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
        under_way = any(
            batch.results is None and not all(item.spent for item in batch.items)
            for batch in self._held
        )
        if pid == os.getpid() and not (crashed or under_way):
            for batch in self._held:
                with suppress(StorageError, OSError):
                    batch.close()


def records_for(identity: str) -> Records:
    from platformdirs import user_state_path

    root = os.environ.get(FOLDER_VARIABLE) or user_state_path("diversekit") / "batches"
    return _records(Path(root, identity).absolute(), os.getpid())


@functools.cache
def _records(folder: Path, pid: int) -> Records:
    """One for the process, so that a new `LLM` in a notebook finds the last one's batches."""
    return Records(folder)
