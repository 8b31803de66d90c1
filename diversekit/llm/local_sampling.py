"""How a local model chooses its next token."""

import random
from collections.abc import Mapping
from typing import Any

import torch
import transformers

from ..errors import ConfigError

_SUPPORTED = {
    *("temperature", "top_k", "top_p", "min_p", "repetition_penalty", "seed", "stop", "logprobs"),
    *("max_tokens", "max_completion_tokens", "chat_template_kwargs", "response_format"),
}


def check_params(params: Mapping[str, Any]) -> None:
    if unknown := sorted(params.keys() - _SUPPORTED):
        raise ConfigError(
            f"A local/ model does not take {', '.join(unknown)}. "
            f"It takes {', '.join(sorted(_SUPPORTED))}."
        )


class TokenSampler:
    """Follows vLLM: unset values come from the model's own defaults, and choice i has seed + i."""

    def __init__(self, settings: Mapping[str, Any], choice: int, device: Any) -> None:
        self._greedy = settings.get("temperature") == 0
        seed = (
            settings["seed"] + choice
            if "seed" in settings
            else random.SystemRandom().getrandbits(62)
        )
        self._random = torch.Generator(device).manual_seed(seed)
        steps = (
            ("repetition_penalty", float, 1, transformers.RepetitionPenaltyLogitsProcessor),
            ("temperature", float, 1, transformers.TemperatureLogitsWarper),
            ("top_k", int, -1, transformers.TopKLogitsWarper),
            ("top_p", float, 1, transformers.TopPLogitsWarper),
            ("min_p", float, 0, transformers.MinPLogitsWarper),
        )
        try:
            self._steps = [
                step(kind(settings[name]))
                for name, kind, neutral, step in steps
                if settings.get(name) not in (None, 0, neutral)
            ]
        except ValueError as error:
            raise ConfigError(str(error)) from error

    def choose(self, logits: Any, history: list[int]) -> int:
        scores = logits[None]
        if self._steps:
            tokens = torch.tensor([history], device=logits.device)
            for step in self._steps:
                scores = step(tokens, scores)
        if self._greedy:
            return int(scores.argmax())
        # Inverting the cumulative sum needs one random number; `multinomial` draws one per token.
        cumulative = scores[0].softmax(0).cumsum(0)
        point = torch.rand(1, generator=self._random, device=logits.device) * cumulative[-1]
        return min(int(torch.searchsorted(cumulative, point, right=True)), len(cumulative) - 1)
