"""Decisions, sets and errors in LiteLLM's own types. Import it only after `load_litellm`."""

from collections.abc import Iterator
from typing import Any

import httpx
import litellm

from .. import errors
from .._types.candidate import Candidate
from .._types.samples import Samples
from ..selection import Decision
from .litellm import PROVIDER
from .summary import KEY, summarize

_ERRORS: dict[type[Exception], tuple[Any, int]] = {
    errors.PromptTooLongError: (litellm.ContextWindowExceededError, 400),
    errors.ConfigError: (litellm.BadRequestError, 400),
    errors.RequestRejectedError: (litellm.BadRequestError, 400),
    errors.AuthError: (litellm.AuthenticationError, 401),
    errors.ModelNotFoundError: (litellm.NotFoundError, 404),
    errors.BudgetExceededError: (litellm.RateLimitError, 429),
    errors.QuotaError: (litellm.RateLimitError, 429),
    errors.LLMError: (litellm.ServiceUnavailableError, 503),
    Exception: (litellm.InternalServerError, 500),
}


def as_response(name: str, outcome: Decision | Samples) -> Any:
    """A selector's winner or a sampler's set, with the usage of everything that was drawn."""
    candidates = [outcome.best] if isinstance(outcome, Decision) else outcome.candidates
    spent = outcome.usage
    response = litellm.ModelResponse(
        model=f"{PROVIDER}/{name}",
        choices=[_choice(index, candidate) for index, candidate in enumerate(candidates)],
        usage=litellm.Usage(
            prompt_tokens=spent.input_tokens,
            completion_tokens=spent.output_tokens,
            total_tokens=spent.total_tokens,
            cost=spent.cost,
        ),
        **{KEY: summarize(outcome)},
    )
    response._hidden_params["response_cost"] = spent.cost
    return response


def _choice(index: int, candidate: Candidate) -> Any:
    message = litellm.Message(**candidate.message, reasoning_content=candidate.reasoning)
    reason = "tool_calls" if candidate.tool_calls else candidate.finish_reason
    return litellm.Choices(index=index, message=message, finish_reason=reason)


def as_chunks(response: Any) -> Iterator[Any]:
    """A response as a stream: its choices whole, and then the end with the usage."""
    choices = []
    for choice in response.choices:
        delta = choice.message.model_dump(exclude_none=True)
        for index, call in enumerate(delta.get("tool_calls", ())):
            call["index"] = index
        choices.append({"index": choice.index, "delta": delta})
    shared = {"id": response.id, "model": response.model}
    yield litellm.ModelResponseStream(choices=choices, **shared, **{KEY: response[KEY]})
    yield {
        "text": "",
        "is_finished": True,
        "finish_reason": response.choices[0].finish_reason,
        "usage": response.usage.model_dump(exclude_none=True),
    }


def as_litellm_error(error: Exception, name: str) -> Exception:
    """The error that a host's retries, and the proxy's clients, know how to treat."""
    where = {"model": name, "llm_provider": PROVIDER}
    if isinstance(error, TimeoutError):
        timeout: Exception = litellm.Timeout("The request's timeout ended the drawing.", **where)
        return timeout
    kind, status = next(found for ours, found in _ERRORS.items() if isinstance(error, ours))
    response = httpx.Response(status, request=httpx.Request("POST", f"/{PROVIDER}/{name}"))
    translated: Exception = kind(message=str(error), response=response, **where)
    return translated
