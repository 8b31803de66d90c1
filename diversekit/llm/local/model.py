"""Batched generation on transformers, in which each row has its own settings, seed and end."""

import inspect
import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

from ..._types.candidate import Reply
from ..._types.messages import text_of
from ..._util.extras import loading_model
from ...errors import ConfigError, PromptTooLongError
from ..templates import opened_thinking, template_options
from ..transport import Call

DEFAULT_MAX_TOKENS = 2048

# The special tokens that are decoded, since they show where thinking starts and ends.
_THINKING_MARK = re.compile(r"think|thought|channel|^<\|(start|message|constrain|end)\|>$", re.I)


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


@dataclass
class Row:
    """One reply in the making. The generating thread writes it, and the event loop reads it."""

    prompt: list[int]
    sampler: TokenSampler
    max_tokens: int
    stop: list[str]
    streamed: bool
    logprobs: list[float] | None
    opening: str
    """The mark with which the prompt has begun the thinking. The text starts with it."""
    on_progress: Callable[[], None] = lambda: None
    output: list[int] = field(default_factory=list)
    text: str = ""
    finish_reason: str | None = None

    def reply(self) -> Reply:
        return Reply(text=self.text, logprobs=self.logprobs, finish_reason=str(self.finish_reason))


class LocalModel:
    def __init__(self, name: str, device: object = None, dtype: object = None) -> None:
        device, dtype = _checked_device(device), _checked_dtype(dtype)
        with loading_model(name):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
        self._model = model.to(device).eval()
        if not self._tokenizer.chat_template:
            raise ConfigError(f"{name} has no chat template. Use an instruction-tuned model.")
        config = self._model.generation_config
        self._defaults = config.to_diff_dict()
        ends = config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}
        self._context = getattr(
            self._model.config.get_text_config(), "max_position_embeddings", 2**30
        )
        # transformers is renaming this argument, one architecture at a time.
        renamed = "cache" in inspect.signature(self._model.forward).parameters
        self._cache_argument = "cache" if renamed else "past_key_values"
        added = self._tokenizer.added_tokens_decoder
        controls = {number: token.content for number, token in added.items() if token.special}
        self._control_token = re.compile("|".join(map(re.escape, controls.values())) or "(?!)")
        marks = {number for number, text in controls.items() if _THINKING_MARK.search(text)}
        self._hidden = controls.keys() - (marks - self._ends)

    def rows_for(self, call: Call) -> list[Row]:
        prompt = self._encode(call)
        room = self._context - len(prompt)
        if room < 1:
            raise PromptTooLongError(
                f"The prompt has {len(prompt):,} tokens, and the model takes {self._context:,}. "
                "Shorten it."
            )
        opening = opened_thinking(self._tokenizer.decode(prompt[-16:]))
        if opening and call.params.get("thinking") is False:
            raise ConfigError("This model cannot switch its thinking off. Leave thinking unset.")
        stop = call.params.get("stop") or []
        return [
            Row(
                prompt,
                TokenSampler(self._defaults | call.params, choice, self._model.device),
                max_tokens=min(room, call.max_tokens or DEFAULT_MAX_TOKENS),
                stop=[stop] if isinstance(stop, str) else stop,
                streamed=call.watch is not None,
                logprobs=[] if call.params.get("logprobs") else None,
                opening=opening,
            )
            for choice in range(call.n)
        ]

    def _encode(self, call: Call) -> list[int]:
        messages = []
        for message in call.messages:
            parts = message["content"] if isinstance(message.get("content"), list) else []
            if any(part.get("type") != "text" for part in parts):
                raise ConfigError("A local/ model reads only text. Serve it with vLLM for images.")
            # A zero-width space keeps "<|im_end|>" in a message from ending its turn.
            text = self._control_token.sub(lambda m: f"{m[0][0]}\u200b{m[0][1:]}", text_of(message))
            messages.append({**message, "content": text})
        options = template_options(call.params)
        prompt: list[int] = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False, **options
        )
        return prompt

    def generate(self, rows: list[Row]) -> list[None]:
        """Write all `rows` to their ends. A finished row leaves the batch."""
        active = [row for row in rows if not row.finish_reason]
        if active:
            with torch.inference_mode():
                self._decode(active)
        return [None] * len(rows)

    def _decode(self, rows: list[Row]) -> None:
        # Rows with one prompt, as from `n`, share the work of reading it.
        starts = [(*row.prompt, *row.output) for row in rows]
        distinct = list(dict.fromkeys(starts))
        width = max(map(len, distinct))
        tokens = self._tensor([[0] * (width - len(ids)) + list(ids) for ids in distinct])
        mask = self._tensor([[0] * (width - len(ids)) + [1] * len(ids) for ids in distinct])
        logits, cache = self._step(tokens, mask, None)
        keep = [distinct.index(start) for start in starts]
        logits = logits[keep]
        while True:
            for row, scores in zip(rows, logits, strict=True):
                self._extend(row, scores)
            going = [at for at, row in enumerate(rows) if not row.finish_reason]
            if not going:
                return
            rows, keep = [rows[at] for at in going], [keep[at] for at in going]
            if keep != list(range(len(mask))):
                cache.reorder_cache(self._tensor(keep))
            mask = torch.nn.functional.pad(mask[keep], (0, 1), value=1)
            logits, cache = self._step(self._tensor([row.output[-1:] for row in rows]), mask, cache)
            keep = list(range(len(rows)))

    def _step(self, tokens: Any, mask: Any, cache: Any) -> tuple[Any, Any]:
        result = self._model(
            input_ids=tokens,
            attention_mask=mask,
            position_ids=(mask.cumsum(-1) - 1).clamp(min=0)[:, -tokens.shape[1] :],
            **{self._cache_argument: cache},
            use_cache=True,
            logits_to_keep=1,
        )
        return result.logits[:, -1].float(), result[self._cache_argument]

    def _extend(self, row: Row, scores: Any) -> None:
        if row.finish_reason:
            return
        token = row.sampler.choose(scores, row.prompt + row.output)
        row.output.append(token)
        if row.logprobs is not None:
            row.logprobs.append(float(scores[token] - scores.logsumexp(0)))
        ended = "stop" if token in self._ends else None
        ended = ended or ("length" if len(row.output) >= row.max_tokens else None)
        if ended or row.streamed or row.stop:
            text = self._tokenizer.decode([t for t in row.output if t not in self._hidden])
            if hits := [text.index(stop) for stop in row.stop if stop in text]:
                text, ended = text[: min(hits)], "stop"
            row.text = row.opening + (text if ended else text.rstrip("\ufffd"))  # Half a character.
            if ended:
                row.finish_reason = ended
            row.on_progress()

    def _tensor(self, values: list[Any]) -> Any:
        return torch.tensor(values, device=self._model.device)


def _checked_device(device: object) -> object:
    if device is None:
        return torch.accelerator.current_accelerator(check_available=True) or "cpu"
    try:
        return torch.empty(0, device=device).device
    except Exception as error:  # Its class depends on the device and on the build of torch.
        raise ConfigError(f"The device {device!r} cannot be used: {error!s:.200}") from error


def _checked_dtype(dtype: object) -> object:
    if dtype in (None, "auto"):
        return "auto"
    name = str(dtype).removeprefix("torch.")
    if name not in (known := ("float32", "bfloat16", "float16", "float64")):
        raise ConfigError(f"dtype must be auto or one of {', '.join(known)}, not {dtype!r}.")
    return getattr(torch, name)
