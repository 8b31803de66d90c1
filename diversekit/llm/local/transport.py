"""A Hugging Face model in this process."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from ..._util.batching import Batcher
from ..._util.concurrency import Threads
from ..._util.extras import require
from ...errors import ConfigError, LLMError
from ..transport import STOPPED, Call, Completion, Transport

if TYPE_CHECKING:
    from .model import Row

_BATCH_ROWS = 32
_SUPPORTED = {
    *("temperature", "top_k", "top_p", "min_p", "repetition_penalty", "seed", "stop", "logprobs"),
    *("max_tokens", "max_completion_tokens", "chat_template_kwargs", "response_format", "thinking"),
}


class LocalTransport(Transport):
    """Generates on a thread, with concurrent requests in one batch."""

    max_n = _BATCH_ROWS
    marks_thinking = True

    def __init__(self, name: str, device: object = None, dtype: object = None) -> None:
        self._name, self._device, self._dtype = name, device, dtype
        self._thread = Threads(1, "local")
        self._loading: Future[None] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._name, self._device, self._dtype)

    async def check(self, params: Mapping[str, Any]) -> None:
        if unknown := sorted(params.keys() - _SUPPORTED):
            raise ConfigError(
                f"A local/ model does not take {', '.join(unknown)}. "
                f"It takes {', '.join(sorted(_SUPPORTED))}."
            )

    async def prepare(self) -> None:
        self._loading = self._loading or self._thread.submit(self._load)
        try:
            await asyncio.shield(asyncio.wrap_future(self._loading))
        except Exception:
            self._loading = None  # A failed download may work next time.
            raise

    def _load(self) -> None:
        require("torch", extra="local")
        require("transformers", extra="local")
        from .model import LocalModel

        self._model: LocalModel = LocalModel(self._name, self._device, self._dtype)
        self._batcher: Batcher[Row, None] = Batcher(self._model.generate, _BATCH_ROWS)

    async def send(self, call: Call) -> Completion:
        loop = asyncio.get_running_loop()
        rows = await asyncio.wrap_future(self._thread.submit(self._model.rows_for, call))
        progress = asyncio.Event()

        def wake(_: object = None) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(progress.set)

        for row in rows:
            row.on_progress = wake
        batch = self._batcher.enqueue(rows)
        batch.add_done_callback(wake)
        shown = 0
        try:
            # Our rows may end long before the rest of their batch does.
            while not all(row.finish_reason for row in rows):
                await progress.wait()
                progress.clear()
                if batch.done() and (error := batch.exception()):
                    raise LLMError(f"local/{self._name} failed to generate: {error}") from error
                if call.watch and (piece := rows[0].text[shown:]):
                    shown += len(piece)
                    if call.watch(piece) and not rows[0].finish_reason:
                        break
        except asyncio.CancelledError:
            if call.on_cancel:
                read = len(rows[0].prompt)
                call.on_cancel(Completion([], read, sum(len(row.output) for row in rows)))
            raise
        finally:
            for row in rows:
                row.finish_reason = row.finish_reason or STOPPED
        generated = sum(len(row.output) for row in rows)
        return Completion([row.reply() for row in rows], len(rows[0].prompt), generated)

    async def aclose(self) -> None:
        if self._loading and self._loading.done():
            self._loading = None
            vars(self).pop("_model", None)
            vars(self).pop("_batcher", None)
