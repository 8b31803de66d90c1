"""Each provider's batch service, behind one small blocking interface."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, TypeAlias

from ..litellm.errors import ServiceError
from ..litellm.route import load_litellm

_TIMEOUT_SECONDS = 600.0
_CLOCK_SKEW_SECONDS = 120


class BatchCancelledError(ServiceError):
    """Somebody cancelled the batch at the provider, and so does not want it sent again."""

    def __init__(self) -> None:
        super().__init__(409, "The batch was cancelled at the provider.")


class QueueFullError(ServiceError):
    """The batch would pass the account's limit on what may be waiting at once."""


Result: TypeAlias = dict[str, Any] | ServiceError
"""A response's body, or why there is none."""

_EXPIRED = ServiceError(500, "The batch ended without a result for this request.")


@dataclass(frozen=True)
class Results:
    by_id: dict[str, Result]
    otherwise: ServiceError = _EXPIRED
    """The result of a request that is not listed."""


@dataclass(frozen=True)
class Line:
    """One request, ready for a batch."""

    body: bytes
    betas: Sequence[str] = ()


class Service(ABC):
    most_requests: ClassVar[int]
    most_bytes: ClassVar[int]

    def __init__(self, provider: str, access: Callable[[], Mapping[str, Any]]) -> None:
        self._provider, self._access = provider, access

    @abstractmethod
    def create(self, name: str, lines: Mapping[str, Line]) -> str:
        """Start a batch of requests, given by `custom_id`, and return its id."""

    @abstractmethod
    def candidates(self, name: str, size: int, since: float) -> list[str]:
        """The ids that a batch may have if the answer to its `create` was lost, oldest first."""

    @abstractmethod
    def results(self, batch_id: str) -> Results | None:
        """The results, or `None` while the batch is under way."""


class OpenAIService(Service):
    most_requests, most_bytes = 50_000, 200_000_000
    _url = "/v1/chat/completions"

    def create(self, name: str, lines: Mapping[str, Line]) -> str:
        frame = b'{"custom_id":"%b","method":"POST","url":"%b","body":%b}\n'
        url = self._url.encode()
        content = b"".join(frame % (id_.encode(), url, line.body) for id_, line in lines.items())
        file = self._call(
            "create_file", file=(f"diversekit-{name}.jsonl", content), purpose="batch"
        )
        batch = self._call(
            "create_batch",
            input_file_id=file.id,
            endpoint=self._url,
            completion_window="24h",
            metadata={"diversekit": name},
        )
        return str(batch.id)

    def candidates(self, name: str, size: int, since: float) -> list[str]:
        batches = self._call("list_batches", limit=100).data
        return [batch.id for batch in batches if (batch.metadata or {}).get("diversekit") == name]

    def results(self, batch_id: str) -> Results | None:
        batch = self._call("retrieve_batch", batch_id=batch_id)
        if batch.status not in ("completed", "failed", "expired", "cancelled"):
            return None
        with suppress(Exception):  # It only tidies up, and an earlier process may have done so.
            self._call("file_delete", file_id=batch.input_file_id)
        if batch.status == "failed":
            errors = (batch.errors and batch.errors.data) or []
            message = " ".join(dict.fromkeys(error.message or "" for error in errors[:3]))
            if any(error.code == "token_limit_exceeded" for error in errors):
                return Results({}, QueueFullError(429, message))
            return Results({}, ServiceError(400, f"Batch {batch_id} failed. {message}"))
        cancelled = batch.status == "cancelled"
        results = Results({}, BatchCancelledError() if cancelled else _EXPIRED)
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            for line in _parsed(self._call("file_content", file_id=file_id).content):
                if line.get("response") or not cancelled:
                    results.by_id[line["custom_id"]] = self._outcome(line)
        return results

    def _outcome(self, line: dict[str, Any]) -> Result:
        response = line.get("response") or {}
        status, body = response.get("status_code") or 500, response.get("body") or {}
        if status == 200:
            return body
        error = body.get("error") or line.get("error") or {}
        return ServiceError(status, f"{error.get('code')}: {error.get('message', error)}")

    def _call(self, function: str, **arguments: Any) -> Any:
        # A hidden retry of `create_batch` could start the same batch twice.
        return getattr(load_litellm(), function)(
            custom_llm_provider=self._provider,
            timeout=_TIMEOUT_SECONDS,
            max_retries=0,
            **self._access(),
            **arguments,
        )


class AzureService(OpenAIService):
    most_requests = 100_000
    _url = "/chat/completions"


class AnthropicService(Service):
    """LiteLLM cannot create these batches, so this speaks HTTP itself."""

    most_requests, most_bytes = 100_000, 256_000_000
    _STATUSES: ClassVar = {
        "invalid_request_error": 400,
        "authentication_error": 401,
        "billing_error": 402,
        "permission_error": 403,
        "not_found_error": 404,
        "request_too_large": 413,
    }

    def create(self, name: str, lines: Mapping[str, Line]) -> str:
        frame = b'{"custom_id":"%b","params":%b}'
        requests = b",".join(frame % (id_.encode(), line.body) for id_, line in lines.items())
        betas = {beta for line in lines.values() for beta in line.betas}
        return str(json.loads(self._call("", b'{"requests":[%b]}' % requests, sorted(betas)))["id"])

    def candidates(self, name: str, size: int, since: float) -> list[str]:
        # These batches carry no name. A wrong guess shows when its results have other ids.
        return [
            batch["id"]
            for batch in reversed(json.loads(self._call("?limit=100"))["data"])
            if sum(batch["request_counts"].values()) == size
            and datetime.fromisoformat(batch["created_at"]).timestamp()
            > since - _CLOCK_SKEW_SECONDS
        ]

    def results(self, batch_id: str) -> Results | None:
        if json.loads(self._call(f"/{batch_id}"))["processing_status"] != "ended":
            return None
        lines = _parsed(self._call(f"/{batch_id}/results"))
        return Results({line["custom_id"]: self._outcome(line["result"]) for line in lines})

    def _outcome(self, result: dict[str, Any]) -> Result:
        match result:
            case {"type": "succeeded", "message": dict(message)}:
                return message
            case {"type": "errored", "error": {"error": {"type": kind, "message": message}}}:
                return ServiceError(self._STATUSES.get(kind, 500), f"{kind}: {message}")
            case {"type": "canceled"}:
                return BatchCancelledError()
        return ServiceError(500, f"The request ended as {result['type']}.")

    def _call(self, path: str, content: bytes | None = None, betas: Sequence[str] = ()) -> bytes:
        import httpx

        config, access = load_litellm().AnthropicConfig(), self._access()
        base = config.get_api_base(access.get("api_base")).rstrip("/").removesuffix("/v1/messages")
        own = {**(access.get("headers") or {}), **(access.get("extra_headers") or {})}
        headers = own | config.validate_environment(
            own, "", [], {}, {}, access.get("api_key"), base
        )
        if betas := [*filter(None, [headers.get("anthropic-beta"), *betas])]:
            headers["anthropic-beta"] = ",".join(betas)
        response = httpx.request(
            "GET" if content is None else "POST",
            f"{base}/v1/messages/batches{path}",
            content=content,
            headers=headers,
            timeout=_TIMEOUT_SECONDS,
        )
        if not response.is_success:
            wait = response.headers.get("retry-after", "")
            raise ServiceError(response.status_code, response.text, wait)
        return response.content


SERVICES: Mapping[str, type[Service]] = {
    "openai": OpenAIService,
    "azure": AzureService,
    "anthropic": AnthropicService,
}


def _parsed(content: bytes) -> Iterator[dict[str, Any]]:
    return map(json.loads, filter(bytes.strip, content.splitlines()))
