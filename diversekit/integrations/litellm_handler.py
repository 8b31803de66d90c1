"""The custom provider that LiteLLM calls. Import it only after `load_litellm`."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any

import httpx
import litellm
from litellm._internal_context import is_internal_call

from .. import errors
from .._types.candidate import Candidate
from .._types.messages import Message
from .._types.samples import Samples, error_behind
from .._types.usage import track_usage
from .._util.sync import run_sync
from ..samplers import NoCandidatesError, Sampler
from ..selection import Decision, DeclinedError, Selector
from ..selection.decision import answered, failure_behind
from .host import KEY, refuse_side_effects, summarize

PROVIDER = "diversekit"
MAX_CHOICES = 128
"""The most choices that a request may ask of a sampler."""

_NOT_FOR_THE_MODEL = ("stream", "stream_options", "max_retries")
# LiteLLM withholds these from a custom provider under `drop_params`, or renames them.
_WITHHELD = ("reasoning_effort", "thinking", "verbosity", "max_completion_tokens")
_ERRORS: dict[type[Exception], tuple[Any, int]] = {
    errors.PromptTooLongError: (litellm.ContextWindowExceededError, 400),
    errors.ConfigError: (litellm.BadRequestError, 400),
    errors.RequestRejectedError: (litellm.BadRequestError, 400),
    errors.AuthError: (litellm.AuthenticationError, 401),
    errors.ModelNotFoundError: (litellm.NotFoundError, 404),
    DeclinedError: (litellm.UnprocessableEntityError, 422),
    errors.BudgetExceededError: (litellm.RateLimitError, 429),
    errors.QuotaError: (litellm.RateLimitError, 429),
    errors.LLMError: (litellm.ServiceUnavailableError, 503),
    Exception: (litellm.InternalServerError, 500),
}


class Handler(litellm.CustomLLM):  # type: ignore[misc]
    """Answers for every registered pipeline."""

    def __init__(self) -> None:
        self.pipelines: dict[str, tuple[Selector | Sampler, int | None]] = {}

    async def acompletion(
        self, model: str, messages: list[Message], timeout: object = None, **request: Any
    ) -> Any:
        # Callbacks then see this call alone: no loser, and no token counted twice.
        token = is_internal_call.set(True)
        try:
            async with asyncio.timeout(timeout if isinstance(timeout, int | float) else None):
                with track_usage() as meter:
                    outcome = await self._run(model, messages, _params(**request))
            return _as_response(model, replace(outcome, usage=meter.usage))
        except (errors.DiversekitError, TimeoutError) as error:
            raise _as_litellm_error(error, model) from error
        finally:
            is_internal_call.reset(token)

    def completion(self, **request: Any) -> Any:
        return run_sync(self.acompletion(**request))

    async def astreaming(self, **request: Any) -> AsyncIterator[Any]:
        for chunk in _as_chunks(await self.acompletion(**request)):
            yield chunk

    def streaming(self, **request: Any) -> Iterator[Any]:
        return _as_chunks(self.completion(**request))

    async def _run(
        self, name: str, messages: list[Message], params: dict[str, Any]
    ) -> Decision | Samples:
        if name not in self.pipelines:
            known = ", ".join(sorted(self.pipelines))
            raise errors.ModelNotFoundError(
                f"No pipeline is registered as {name!r}. There are: {known}."
            )
        pipeline, n = self.pipelines[name]
        choices, seed = params.pop("n", None), params.pop("seed", None)
        refuse_side_effects(params)
        try:
            if isinstance(pipeline, Sampler):
                if choices is not None:
                    errors.check_count("n", choices, most=MAX_CHOICES)
                return await pipeline.sample(messages, choices or n or 1, seed=seed, params=params)
            if choices not in (None, 1):
                raise errors.ConfigError(
                    f"{name!r} picks one reply, so it cannot give n={choices}. Register a sampler "
                    "for several, or pass n to register_litellm for the size of the vote."
                )
            return _to_act_on(await pipeline.select(messages, n, seed=seed, params=params))
        except NoCandidatesError as error:
            return _cut_off(error)


def _params(
    optional_params: dict[str, Any], headers: dict[str, str], logging_obj: Any, **_: Any
) -> dict[str, Any]:
    """The generation parameters as the caller gave them."""
    params = {k: v for k, v in optional_params.items() if k not in _NOT_FOR_THE_MODEL}
    given = logging_obj.model_call_details
    unwanted = given.get("additional_drop_params") or ()
    params |= {k: given[k] for k in _WITHHELD if given.get(k) is not None and k not in unwanted}
    if "max_completion_tokens" in params:
        params.pop("max_tokens", None)
    # Frameworks always name themselves, which would make a local model refuse the call.
    if extra := {k: v for k, v in headers.items() if k.lower() != "user-agent"}:
        params["extra_headers"] = extra
    return params


def _to_act_on(decision: Decision) -> Decision:
    """An agent gets the error of a cascade's last stage, and not an earlier one's unsure call."""
    last = max([decision, *decision.others], key=lambda each: each.stage or 0)
    if answered(decision).best.tool_calls and last is not decision:
        raise error_behind(last.samples.failures[-1])
    return decision


def _cut_off(error: NoCandidatesError) -> Samples:
    """If every reply ran out of tokens, one of them, as the model itself would have answered."""
    samples = error.samples
    if samples is None or not (cut := [f for f in samples.failures if f.cause == "cut_off"]):
        raise error
    reply = Candidate(text=cut[0].text, finish_reason="length")
    return Samples([reply], samples.usage, samples.failures)


def _as_response(name: str, outcome: Decision | Samples) -> Any:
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
            prompt_tokens_details={"cached_tokens": spent.cached_tokens},
            completion_tokens_details={"reasoning_tokens": spent.reasoning_tokens},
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


def _as_chunks(response: Any) -> Iterator[Any]:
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


def _as_litellm_error(error: Exception, name: str) -> Exception:
    """The error that a host's retries, and the proxy's clients, know how to treat."""
    where = {"model": name, "llm_provider": PROVIDER}
    if isinstance(error, TimeoutError):
        timeout: Exception = litellm.Timeout("The request's timeout ended the drawing.", **where)
        return timeout
    cause = failure_behind(error).error
    kind, status = next(found for ours, found in _ERRORS.items() if isinstance(cause, ours))
    response = httpx.Response(status, request=httpx.Request("POST", f"/{PROVIDER}/{name}"))
    translated: Exception = kind(message=str(error), response=response, **where)
    return translated


handler = Handler()
