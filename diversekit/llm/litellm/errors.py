"""Turns LiteLLM's exceptions into errors that say what to do."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from ...errors import (
    AuthError,
    ConfigError,
    DiversekitError,
    ModelNotFoundError,
    PromptTooLongError,
    QuotaError,
    RequestRejectedError,
    TransientError,
    UnreachableError,
)
from .endpoint import Endpoint

_NO_CREDIT = re.compile(r"insufficient.(quota|credit|balance)|credit balance|billing hard limit")
_BAD_KEY = re.compile(
    r"api[ _-]key.{0,40}(not valid|invalid|must be set)|missing.{0,30}api[ _-]key"
)
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum (model|input) length|(prompt is|input) too long"
    r"|input token count|input tokens exceed|`inputs` tokens"
)
_NO_CONNECTION = re.compile(r"cannot connect|connect call failed|connecterror|connect(ion)?timeout")
_BLOCKED = re.compile(
    r"requires moderation|was flagged|flagged_input|content management policy|content_filter"
    r"|content_policy_violation"
)
_BROKE_OFF = re.compile(
    r"disconnect|connection reset|readerror|protocolerror|payload|timed? ?out|midstream|jsondecode"
    r"|unable to get json|error converting|returned no output"
)
_WAIT_IN_BODY = re.compile(r"""(?:retryDelay\W{1,8}|(?:retry|try again) in )(\d+(?:\.\d+)?)s\b""")
_WRAPPING = re.compile(r"^(litellm\.\w+: |\w+(Error|Exception):? ?-? ?|Error code: \d+ - )+")


class ServiceError(Exception):
    """What a provider said without LiteLLM in between, as its HTTP status would put it."""

    def __init__(
        self, status_code: int, message: object, retry_after: object = "", body: str = ""
    ) -> None:
        super().__init__(message)
        # As LiteLLM's errors have them, so that one function translates both.
        self.status_code, self.litellm_response_headers = status_code, {"retry-after": retry_after}
        self.body = body


def raise_any_error(body: Mapping[str, Any], status_of_text: int = 500) -> None:
    """A server that has sent its status already can only put an error in the body."""
    error = body.get("error")
    if any(error.values()) if isinstance(error, dict) else error:  # Some send a blank one always.
        code = error.get("code") if isinstance(error, dict) else status_of_text
        raise ServiceError(code if isinstance(code, int) else 500, error)


def refusal_in(error: Exception, endpoint: Endpoint, params: Mapping[str, Any]) -> str | None:
    """The provider's words, if the error is its moderation's verdict on the prompt."""
    if getattr(error, "status_code", None) in (400, 403) and _BLOCKED.search(_clues(error)):
        detail = _detail(error, endpoint, params)
        message = re.search(r"""["']message["']: ?(["'])((?:\\.|(?!\1).)*)""", detail)
        return message[2].replace('\\"', '"') if message else detail
    return None


def translate(error: Exception, endpoint: Endpoint, params: Mapping[str, Any]) -> DiversekitError:
    """The diversekit error for something that LiteLLM raised. Its text holds no key."""
    kind, status = type(error).__name__, getattr(error, "status_code", None)
    detail, clues = _detail(error, endpoint, params), _clues(error)

    if kind == "UnsupportedParamsError":
        reason = re.split(r"\.? ?To drop|\n", detail)[0]
        return ConfigError(f"{endpoint.model} does not take a parameter that was set: {reason}")
    if status in (401, 403) or _BAD_KEY.search(clues):
        advice = "Pass api_key" if endpoint.api_bases else "Set its API key variable or api_key"
        return AuthError(f"{endpoint} did not accept the key. {advice}. ({detail})")
    if status == 402 or _NO_CREDIT.search(clues):
        return QuotaError(f"The account for {endpoint} is out of credit. Add some. ({detail})")
    if status == 404:
        advice = "Check the name" + (", and the path of api_base" if endpoint.api_bases else "")
        if endpoint.model.startswith(("hosted_vllm/", "openai/")) and any(
            "/v1" not in base for base in endpoint.api_bases
        ):
            advice += ", which usually ends in /v1"
        return ModelNotFoundError(f"{endpoint} was not found. {advice}. ({detail})")
    if status == 429 and "request too large" in clues:  # No wait would make room for it.
        return RequestRejectedError(
            f"The request is larger than the account's rate limit. Lower max_tokens. ({detail})"
        )
    if status == 413 or kind == "ContextWindowExceededError" or _TOO_LONG.search(clues):
        return PromptTooLongError(
            f"The prompt does not fit {endpoint.model}. Shorten it or lower max_tokens. ({detail})"
        )
    if _NO_CONNECTION.search(clues):
        return UnreachableError(
            f"Cannot connect to {endpoint}. Check the address, and that the server is running."
        )
    # Gemini's route reports a garbled 200 as a bad request, and some gateways a rate limit.
    is_passing = "error converting to valid response" in clues or "rate limit" in clues
    if status in (400, 405, 422) and not is_passing:
        return RequestRejectedError(f"The provider rejected the request: {detail}")
    transient = TransientError(f"{endpoint} kept failing ({kind}: {detail})")
    transient.retry_after = _retry_after(error)
    transient.may_be_billed = status != 429 and bool(_BROKE_OFF.search(clues))
    return transient


def _detail(error: Exception, endpoint: Endpoint, params: Mapping[str, Any]) -> str:
    detail = _WRAPPING.sub("", str(error)).partition("\nTraceback")[0]
    return endpoint.redact(detail, params)[:600].strip()


def _clues(error: BaseException | None) -> str:
    """The text of an error and of those behind it, where LiteLLM leaves the real reason."""
    texts = [str(getattr(error, "body", ""))]
    while error is not None and len(texts) < 8:
        texts.append(f"{type(error).__name__} {error!s:.2000}")
        error = error.__cause__ or error.__context__
    return " ".join(texts).lower()


def _retry_after(error: Exception) -> float | None:
    if benched := getattr(error, "cooldown_time", None):  # Every replica is sitting out.
        return float(benched)
    headers = getattr(error, "litellm_response_headers", None) or {}
    value = str(headers.get("retry-after", "")).strip()
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    if not value and (asked := _WAIT_IN_BODY.findall(str(error))):  # Gemini sends no header.
        return max(map(float, asked))
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None
