"""Connects to a Ray cluster, and says which runs go there."""

import asyncio
import logging
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from ..._util.extras import require
from ...errors import ConfigError

_CONNECT_SECONDS = 5

current_ray: ContextVar[Any] = ContextVar("diversekit_ray", default=None)
"""The `ray` module, connected, wherever runs are to use it."""

_connecting = threading.Lock()
_connected_to = "auto"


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
