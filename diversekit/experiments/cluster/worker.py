"""The Ray actor that runs trials."""

import io
import os
import pickle
from functools import cached_property
from typing import Any

from ..._types.example import Example
from ..._types.usage import Usage, track_usage
from ...llm.dispatch import CallScope, current_scope
from ..result import Result
from ..trial import run_trial
from .link import Link
from .stand_ins import RemoteCache, RemoteDispatcher


class Worker:
    """Ray calls `receive` and `outgoing`. The rest is called over the link that they carry."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    @cached_property
    def _link(self) -> Link:
        return Link(self)

    async def receive(self, piece: bytes, is_last: bool) -> None:
        self._pieces.append(piece)
        if is_last:
            batch, self._pieces = b"".join(self._pieces), []
            self._link.deliver(batch)

    async def outgoing(self) -> bytes:
        return await self._link.outgoing()

    async def load(self, payload: bytes, variables: dict[str, dict[str, str]]) -> None:
        for prefix, settings in variables.items():
            # The driver's key must not meet an address that only this machine has set.
            for name in [name for name in os.environ if name.startswith(prefix)]:
                del os.environ[name]
            os.environ.update(settings)
        link = self._link

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, part: Any) -> object:
                return (RemoteCache if len(part) == 1 else RemoteDispatcher)(link, *part)

        self._experiment, journal, namespace, others = Unpacker(io.BytesIO(payload)).load()
        self._scope = CallScope(journal, namespace, admit=others.admit)

    async def run(self, name: str, index: int, example: Example) -> tuple[Result, Usage, Usage]:
        """The result, its cache hits, and what those had cost."""
        current_scope.set(self._scope)
        with track_usage() as meter:
            result = await run_trial(self._experiment, name, index, example)
        return result, Usage(cache_hits=meter.usage.cache_hits), meter.replayed
