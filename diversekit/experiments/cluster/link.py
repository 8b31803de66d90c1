"""Calls in both directions between the driver and one worker, in order and in batches."""

import asyncio
import itertools
import pickle
from typing import Any

from ..._util.concurrency import cancel_all


class Link:
    """One end of the line. The other end may call the async methods of `server`.

    Something else carries what one end's `outgoing` gives to the other end's `deliver`.
    """

    def __init__(self, server: object) -> None:
        from ray import cloudpickle

        self._dumps = cloudpickle.dumps
        self._server = server
        self._numbers = itertools.count()
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}
        self._closed: Exception | None = None

    def tell(self, method: str, *args: Any) -> int:
        """Start a call, which nothing on this side can cancel. Returns its number."""
        self._post("call", number := next(self._numbers), (method, args))
        return number

    async def ask(self, method: str, *args: Any) -> Any:
        """Make a call, and give its result or raise its error."""
        if self._closed:
            raise self._closed
        number = self.tell(method, *args)
        self._awaited[number] = asyncio.get_running_loop().create_future()
        try:
            return await self._awaited[number]
        except asyncio.CancelledError:
            self._post("cancel", number, None)
            raise
        finally:
            del self._awaited[number]

    async def outgoing(self) -> bytes:
        """All the messages that are waiting, once there is one."""
        batch = [await self._outbox.get()]
        batch += [self._outbox.get_nowait() for _ in range(self._outbox.qsize())]
        return pickle.dumps(batch)

    def deliver(self, batch: bytes) -> None:
        for kind, number, content in map(pickle.loads, pickle.loads(batch)):
            if kind == "call":
                self._serve(number, *content)
            elif kind == "cancel":
                if task := self._serving.get(number):
                    task.cancel()
            elif (answer := self._awaited.get(number)) and not answer.done():
                (answer.set_result if kind == "result" else answer.set_exception)(content)

    async def close(self, reason: Exception) -> None:
        """Fail the calls that await an answer, and stop serving the other end's."""
        self._closed = reason
        for answer in self._awaited.values():
            if not answer.done():
                answer.set_exception(reason)
        await asyncio.sleep(0)  # Lets the last calls begin, which may hold replies to store.
        await cancel_all(self._serving.values())

    def _serve(self, number: int, method: str, args: tuple[Any, ...]) -> None:
        async def serve() -> None:
            try:
                self._post("result", number, await getattr(self._server, method)(*args))
            except Exception as error:
                self._post("error", number, error)

        self._serving[number] = task = asyncio.create_task(serve())
        task.add_done_callback(lambda _: self._serving.pop(number))

    def _post(self, kind: str, number: int, content: object) -> None:
        self._outbox.put_nowait(self._dumps((kind, number, content)))
