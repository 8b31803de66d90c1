"""Shows what happens, as debug records and OpenTelemetry spans, to whoever listens."""

import functools
import itertools
import json
import logging
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from ..errors import LLMError

CONTENT = 5
"""The logging level, below DEBUG, of the records that hold prompts, replies and answers."""
CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

logger = logging.getLogger("diversekit")

_numbers = itertools.count(1)
_outer_label = ContextVar("diversekit_trace", default="")


class Trace:
    """One piece of work that somebody is watching."""

    def __init__(self, name: str, span: Any) -> None:
        self._name, self._span, self._started = name, span, time.perf_counter()
        self.label = f"{_outer_label.get()}/{next(_numbers)}".lstrip("/")
        """Its number after those of the work around it, which ties concurrent records together."""
        wanted = os.environ.get(CONTENT_VARIABLE, "").lower()
        self._span_has_content = span and wanted in ("true", "span_only", "span_and_event")
        self.wants_content = bool(self._span_has_content or logger.isEnabledFor(CONTENT))

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def note(self, text: str, attributes: Mapping[str, Any] | None = None) -> None:
        """Log `text`, and add `attributes` to the span. Neither may hold content."""
        logger.debug("[%s] %s: %s", self.label, self._name, text)
        if self._span and attributes:
            self._span.set_attributes({k: v for k, v in attributes.items() if v is not None})

    def event(self, name: str, attributes: Mapping[str, Any]) -> None:
        if self._span:
            self._span.add_event(name, attributes)

    def content(self, name: str, value: object) -> None:
        """Show what a user or a model wrote, as JSON, where that has been asked for."""
        text = json.dumps(value, ensure_ascii=False, default=str)
        logger.log(CONTENT, "[%s] %s = %s", self.label, name, text)
        if self._span_has_content:
            self._span.set_attribute(name, text)

    def fail(self, kind: str, reason: str = "") -> None:
        self.note(f"failed after {self.seconds:.2f} s with {kind}. {reason}".strip())
        if self._span:
            from opentelemetry.trace import StatusCode

            self._span.set_attribute("error.type", kind)
            self._span.set_status(StatusCode.ERROR)


@contextmanager
def traced(operation: str, name: str, provider: str = "diversekit") -> Iterator[Trace | None]:
    """Trace a `chat` with a model, or an `invoke_workflow`. Gives `None` if nobody listens."""
    with _span(operation, name, provider) as span:
        span = span if span and span.is_recording() else None
        if not (span or logger.isEnabledFor(logging.DEBUG)):
            yield None
            return
        trace = Trace(name, span)
        token = _outer_label.set(trace.label)
        try:
            yield trace
        except Exception as error:
            # Only these messages are cleared of keys. Others may also quote a reply.
            trace.fail(type(error).__name__, str(error) if isinstance(error, LLMError) else "")
            raise
        except BaseException:
            trace.note("cancelled", {"diversekit.cancelled": True})
            raise
        finally:
            _outer_label.reset(token)


def _span(operation: str, name: str, provider: str) -> Any:
    # A program that collects spans has imported this, so there is no need to pay for the import.
    api = sys.modules.get("opentelemetry.trace")
    if not hasattr(api, "get_tracer_provider"):
        return nullcontext()
    from opentelemetry.trace import ProxyTracerProvider, SpanKind, get_tracer_provider

    if isinstance(tracers := get_tracer_provider(), ProxyTracerProvider):
        return nullcontext()
    is_call = operation == "chat"
    return _tracer(tracers).start_as_current_span(
        f"{operation} {name}",
        kind=SpanKind.CLIENT if is_call else SpanKind.INTERNAL,
        attributes={
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": provider,
            "gen_ai.request.model" if is_call else "gen_ai.workflow.name": name,
        },
        record_exception=False,
        set_status_on_exception=False,
    )


@functools.lru_cache(maxsize=1)
def _tracer(tracers: Any) -> Any:
    return tracers.get_tracer("diversekit")
