"""The custom provider that LiteLLM calls. Import it only after `load_litellm`."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any

import litellm
from litellm._internal_context import is_internal_call

from .._types.candidate import Candidate
from .._types.messages import Message
from .._types.samples import Samples
from .._util.sync import run_sync
from ..errors import ConfigError, DiversekitError, ModelNotFoundError, check_count
from ..samplers import NoCandidatesError, Sampler
from ..selection import BestOfN, Decision
from .litellm_responses import as_chunks, as_litellm_error, as_response
from .side_effects import refuse_side_effects
from .step_vote import for_step

MAX_CHOICES = 128
"""The most choices that a request may ask of a sampler."""

_NOT_FOR_THE_MODEL = ("stream", "stream_options", "max_retries")
# LiteLLM withholds these from a custom provider under `drop_params`, or renames them.
_WITHHELD = ("reasoning_effort", "thinking", "verbosity", "max_completion_tokens")


class Handler(litellm.CustomLLM):  # type: ignore[misc]
    """Answers for every registered pipeline."""

    def __init__(self) -> None:
        self.pipelines: dict[str, tuple[BestOfN | Sampler, int | None]] = {}

    async def acompletion(
        self, model: str, messages: list[Message], timeout: object = None, **request: Any
    ) -> Any:
        # Callbacks then see this call alone: no loser, and no token counted twice.
        token = is_internal_call.set(True)
        try:
            async with asyncio.timeout(timeout if isinstance(timeout, int | float) else None):
                return as_response(model, await self._run(model, messages, _params(**request)))
        except (DiversekitError, TimeoutError) as error:
            raise as_litellm_error(error, model) from error
        finally:
            is_internal_call.reset(token)

    def completion(self, **request: Any) -> Any:
        return run_sync(self.acompletion(**request))

    async def astreaming(self, **request: Any) -> AsyncIterator[Any]:
        for chunk in as_chunks(await self.acompletion(**request)):
            yield chunk

    def streaming(self, **request: Any) -> Iterator[Any]:
        return as_chunks(self.completion(**request))

    async def _run(
        self, name: str, messages: list[Message], params: dict[str, Any]
    ) -> Decision | Samples:
        if name not in self.pipelines:
            known = ", ".join(sorted(self.pipelines))
            raise ModelNotFoundError(f"No pipeline is registered as {name!r}. There are: {known}.")
        pipeline, n = self.pipelines[name]
        choices, seed = params.pop("n", None), params.pop("seed", None)
        refuse_side_effects(params)
        try:
            if isinstance(pipeline, Sampler):
                if choices is not None:
                    check_count("n", choices, most=MAX_CHOICES)
                return await pipeline.sample(messages, choices or n or 1, seed=seed, params=params)
            if choices not in (None, 1):
                raise ConfigError(
                    f"{name!r} picks one reply, so it cannot give n={choices}. Register a sampler "
                    "for several, or pass n to register_litellm for the size of the vote."
                )
            selector = for_step(pipeline, tools=bool(params.get("tools")))
            return await selector.select(messages, n, seed=seed, params=params)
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


def _cut_off(error: NoCandidatesError) -> Samples:
    """If every reply ran out of tokens, one of them, as the model itself would have answered."""
    samples = error.samples
    if samples is None or not (cut := [f for f in samples.failures if f.cause == "cut_off"]):
        raise error
    reply = Candidate(text=cut[0].text, finish_reason="length")
    return Samples([reply], samples.usage, samples.failures)


handler = Handler()
