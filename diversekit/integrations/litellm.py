"""Makes a pipeline a LiteLLM model."""

from typing import Any

from ..errors import ConfigError, check_count
from ..llm.litellm.route import load_litellm
from ..samplers import Sampler
from ..samplers.drawing import MAX_N
from ..selection import Selector

# Frameworks look these up before they send tools or a schema. The real model has the last word.
_ABILITIES = ("function_calling", "parallel_function_calling", "tool_choice", "response_schema")


def register_litellm(name: str, pipeline: Selector | Sampler, n: int | None = None) -> Any:
    """Make `pipeline` the LiteLLM model `diversekit/<name>`, in this process.

    A response's `usage` covers every candidate, and its `diversekit` field holds the tally.

    Args:
        name: Registering it again replaces the pipeline.
        pipeline: A selector answers with its winner. A sampler answers with a set of choices.
        n: For a selector, the most candidates. For a sampler, the number of choices when the
            request gives no `n`, by default one.

    Returns:
        The handler of all such models, for `custom_provider_map` in the LiteLLM proxy.
    """
    if not isinstance(name, str) or not name or name.startswith("diversekit/"):
        raise ConfigError(f'The name is what follows "diversekit/", like "vote", not {name!r:.80}.')
    if not isinstance(pipeline, Selector | Sampler):
        raise ConfigError(
            "register_litellm takes a selector or a sampler, such as "
            f"SelfConsistency(ParallelSampler(llm)), not {type(pipeline).__name__}."
        )
    if n is not None:
        check_count("n", n, most=MAX_N)
    litellm = load_litellm()
    from .litellm_handler import PROVIDER, handler

    handler.pipelines[name] = pipeline, n
    entry = {"provider": PROVIDER, "custom_handler": handler}
    if entry not in litellm.custom_provider_map:
        litellm.custom_provider_map.append(entry)
    litellm.utils.custom_llm_setup()
    abilities = {f"supports_{ability}": True for ability in _ABILITIES}
    litellm.register_model(
        {f"{PROVIDER}/{name}": {"litellm_provider": PROVIDER, "mode": "chat", **abilities}}
    )
    return handler
