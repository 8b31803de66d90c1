"""The driver's side: it joins a cluster, keeps workers alive, and admits their requests."""

import asyncio
import logging
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from .._types.usage import Usage, record_usage
from .._util.concurrency import cancel_all
from .._util.extras import require
from ..errors import ConfigError, DiversekitError
from ..llm.budget import Bill
from ..llm.dispatch import Dispatcher, current_scope
from .shipment import Shipment
from .worker import Worker

Work = TypeVar("Work", bound=Callable[..., Awaitable[Any]])

_JOBS_PER_WORKER = 8
_TRIES = 3
_CONNECT_SECONDS = 5
_GRACE_SECONDS = 10
_PATIENCE_SECONDS = 60
# Ray puts an argument of over 100 kB in its object store, which may spill to disk. Ours hold keys.
_PIECE_BYTES = 64_000

logger = logging.getLogger("diversekit")

current_ray: ContextVar[Any] = ContextVar("diversekit_ray", default=None)
"""The `ray` module, connected, wherever runs are to use it."""

_connecting = threading.Lock()
_connected_to = "auto"


class WorkerLostError(DiversekitError):
    """A worker's process has ended."""


@asynccontextmanager
async def spread(work: Work, concurrency: int) -> AsyncIterator[Work]:
    """Gives what calls `work`: on the cluster within `on_ray`, and otherwise in this process."""
    if (ray := current_ray.get()) is None:
        yield work
        return
    shipment = await asyncio.to_thread(Shipment.of, work, current_scope.get())
    nodes = [node["Resources"] for node in await asyncio.to_thread(ray.nodes) if node["Alive"]]
    places = plan_workers(nodes, shipment.has_local_model, concurrency)
    pool = _Pool(ray, shipment, places)
    try:
        yield cast(Work, pool.run)
    finally:
        await cancel_all(pool.places)


def plan_workers(
    nodes: list[dict[str, float]], has_local_model: bool, concurrency: int
) -> list[dict[str, float]]:
    """The resources of each worker. A local model is loaded once for each GPU, or else machine."""
    cpus = [node["CPU"] for node in nodes if node.get("CPU", 0) >= 1] or [1]
    if gpus := has_local_model and int(sum(node.get("GPU", 0) for node in nodes)):
        places = [{"num_cpus": 0.0, "num_gpus": 1.0}] * gpus
    elif has_local_model:
        places = [{"num_cpus": count} for count in sorted(cpus, reverse=True)]
    else:
        places = [{"num_cpus": 1.0}] * int(sum(cpus))
    return places[: max(2, concurrency // _JOBS_PER_WORKER)]


class _Pool:
    def __init__(self, ray: Any, shipment: Shipment, places: list[dict[str, float]]) -> None:
        self._ray, self._shipment = ray, shipment
        self._busy: dict[Any, int] = {}
        """The jobs under way on each worker that is ready."""
        self._available = asyncio.Event()
        self._places_left = len(places)
        self._why_none: Exception | None = None
        self.places = [asyncio.create_task(self._keep_filled(place)) for place in places]

    async def run(self, *arguments: Any) -> Any:
        """Do a job. If its worker is lost, the next one replays any replies from the journal."""
        for _ in range(_TRIES):
            actor = await self._least_busy()
            self._busy[actor] += 1
            try:
                done: tuple[Any, Usage, Usage] = await actor.run.remote(*arguments)
            except self._ray.exceptions.RayTaskError:
                raise
            except self._ray.exceptions.RayError:
                await self._dismiss(actor)
                continue
            finally:
                if actor in self._busy:
                    self._busy[actor] -= 1
            result, hits, replayed = done
            record_usage(hits, replayed=replayed)
            return result
        raise WorkerLostError(f"{_TRIES} workers died on this question. Are they out of memory?")

    async def _least_busy(self) -> Any:
        while True:
            await self._available.wait()
            if self._busy:
                return min(self._busy, key=self._busy.__getitem__)
            if not self._places_left:
                raise ConfigError(
                    "No Ray worker could start. Every machine needs the same diversekit, and any "
                    f"module of yours that the strategies use. ({self._why_none})"
                )
            self._available.clear()

    async def _keep_filled(self, resources: dict[str, float]) -> None:
        """Replace a worker whenever it dies, unless several in a row never got ready."""
        # Ray's default of 1,000 calls at once would let the jobs shut out their own answers.
        remote = self._ray.remote(max_concurrency=2**30, **resources)(Worker).remote
        loop, failures = asyncio.get_running_loop(), 0
        while failures < _TRIES:
            actor = await asyncio.to_thread(remote)
            reminder = loop.call_later(_PATIENCE_SECONDS, self._warn_if_idle)
            try:
                for at in range(0, len(self._shipment.payload), _PIECE_BYTES):
                    await actor.receive.remote(self._shipment.payload[at : at + _PIECE_BYTES])
                await actor.load.remote()
                self._busy[actor] = failures = 0
                # A short wait for the others, or the first to be ready would get all the jobs.
                is_last = len(self._busy) == self._places_left
                loop.call_later(0 if is_last else _GRACE_SECONDS, self._available.set)
                await _serve(actor, self._shipment.kept)
            except Exception as error:
                failures, self._why_none = failures + 1, getattr(error, "cause", None) or error
                logger.warning("Lost a Ray worker (%s).", type(self._why_none).__name__)
            finally:
                reminder.cancel()
                await self._dismiss(actor)
        self._places_left -= 1
        self._available.set()

    async def _dismiss(self, actor: Any) -> None:
        self._busy.pop(actor, None)
        await asyncio.to_thread(self._ray.kill, actor)

    def _warn_if_idle(self) -> None:
        if not self._busy:
            logger.warning("Still waiting for the Ray cluster to have room for a worker.")


async def _serve(actor: Any, kept: dict[int, Any]) -> None:
    """Apply the real limits, budgets, meters and caches for one worker, until it dies."""
    tasks: set[asyncio.Task[None]] = set()
    attempts: dict[int, tuple[Bill, asyncio.Task[None]]] = {}

    async def hold(ticket: int, dispatcher: Dispatcher, bill: Bill) -> None:
        """Hold an attempt's place until cancelled, and then settle as its bill says."""
        try:
            async with dispatcher.admit(bill):
                await actor.answer.remote(ticket, bill.n)
                await asyncio.Future()
        finally:
            record_usage(bill.usage or Usage())

    def start(ticket: int, work: Callable[..., Awaitable[Any]], *args: Any) -> asyncio.Task[None]:
        async def answer() -> None:
            try:
                value = await work(*args)
            except Exception as error:
                value = error
            with suppress(Exception):  # If the worker has died, the polling finds out.
                await actor.answer.remote(ticket, value)

        tasks.add(task := asyncio.create_task(answer()))
        task.add_done_callback(tasks.discard)
        return task

    try:
        while True:
            for request in await actor.requests.remote():
                match request:
                    case "admit", ticket, number, bill:
                        attempts[ticket] = bill, start(ticket, hold, ticket, kept[number], bill)
                    case "settle", ticket, charge, usage:
                        bill, holding = attempts.pop(ticket)
                        bill.charge, bill.usage = charge, usage
                        holding.cancel()
                    case "get", ticket, number, *where:
                        start(ticket, kept[number].get, *where)
                    case "call", number, method, *arguments:
                        getattr(kept[number], method)(*arguments)
                    case "sync", ticket:
                        start(ticket, asyncio.sleep, 0)
    finally:
        await cancel_all(tasks)  # What was in flight counts as calls whose usage never came back.


@asynccontextmanager
async def on_ray(address: str | None) -> AsyncIterator[None]:
    """Spread the runs in this block over the cluster at `address`, if there is one."""
    token = current_ray.set(None if address is None else await asyncio.to_thread(_connect, address))
    try:
        yield
    finally:
        current_ray.reset(token)


def _connect(address: str) -> Any:
    """Ray allows a process one connection, so it is left open for later runs."""
    global _connected_to
    ray = require("ray", extra="ray")
    with _connecting:
        if not ray.is_initialized():
            try:
                if address != "auto":  # Ray itself would keep trying for many minutes.
                    socket.create_connection(_host_and_port(address), _CONNECT_SECONDS).close()
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, RuntimeError) as error:
                raise ConfigError(f"Cannot join a Ray cluster at {address}: {error}") from error
            _connected_to = address
        elif address not in ("auto", _connected_to):
            raise ConfigError(
                f'This process has already joined a Ray cluster. Give ray="auto" to use that one, '
                f"or call ray.shutdown() to join {address}."
            )
    return ray


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        url = urlsplit(f"//{address}")
        if url.hostname and url.port:
            return url.hostname, url.port
    except ValueError:
        pass
    raise ConfigError(f"A Ray address is auto or HOST:PORT, not {address!r}.")
