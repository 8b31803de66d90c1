"""The pipelines that the proxy serves. `config.yaml` names this file's `handler`."""

import os

from diversekit import LLM, EnumerationSampler, ParallelSampler, SelfConsistency, register_litellm

if not os.environ.get("LITELLM_MASTER_KEY"):
    raise SystemExit(
        "Set LITELLM_MASTER_KEY to a secret that starts with sk-. Clients must send it."
    )

llm = LLM(
    os.environ.get("DIVERSEKIT_MODEL", "openai/gpt-6-luna"),
    api_base=os.environ.get("DIVERSEKIT_API_BASE"),
    api_key=os.environ.get("DIVERSEKIT_API_KEY"),
)

register_litellm("diverse", EnumerationSampler(llm))
handler = register_litellm("vote", SelfConsistency(ParallelSampler(llm)), n=5)
