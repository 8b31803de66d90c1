"""Scores from a reward model or a cross-encoder."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

from ..._types.candidate import Candidate
from ..._types.messages import Prompt, as_messages, question_of, text_of
from ..._util.batching import Batcher
from ..._util.extras import loading_model, require
from ...errors import ConfigError, check_count
from ..judging import shown_text
from .base import Scorer

_Pair: TypeAlias = tuple[Prompt, str]


class RewardModelScorer(Scorer):
    """A sequence classifier's verdict, from 0 to 1. Needs the `local` extra.

    A model with a chat template reads the conversation, and any other reads the question and the
    response as a pair. It runs on a thread, and concurrent selections share its batches.

    Args:
        name: A Hugging Face model id or a folder. The model must have one output.
        device: A torch device. By default the GPU, if there is one.
        batch_size: The most candidates in one forward pass.
    """

    highest = 1.0

    def __init__(self, name: str, *, device: str | None = None, batch_size: int = 16) -> None:
        check_count("batch_size", batch_size)
        self.name = name
        self.device = device
        self.batch_size = batch_size
        self._batcher: Batcher[_Pair, float | None] = Batcher(self._score_all)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_loaded"}

    async def prepare(self) -> None:
        await self._batcher.submit([])

    async def score(self, prompt: Prompt, candidates: Sequence[Candidate]) -> list[float | None]:
        return list(await self._batcher.submit([(prompt, shown_text(c)) for c in candidates]))

    def _score_all(self, pairs: list[_Pair]) -> list[float | None]:
        torch, tokenizer, model = self._loaded
        encoded = [self._encode(tokenizer, *pair) for pair in pairs]
        # Neighbours in length need the least padding.
        order = sorted(range(len(pairs)), key=lambda i: len(encoded[i]["input_ids"]))
        scores: dict[int, float] = {}
        for start in range(0, len(order), self.batch_size):
            batch = order[start : start + self.batch_size]
            inputs = tokenizer.pad([encoded[i] for i in batch], return_tensors="pt", verbose=False)
            with torch.inference_mode():
                logits = model(**inputs.to(model.device)).logits[:, 0]
            scores.update(zip(batch, logits.cpu().double().sigmoid().tolist(), strict=True))
        return [scores[i] for i in range(len(pairs))]

    @staticmethod
    def _encode(tokenizer: Any, prompt: Prompt, response: str) -> Any:
        if not tokenizer.chat_template:
            return tokenizer(question_of(prompt), response, truncation=True)
        turns = [{"role": m["role"], "content": text_of(m)} for m in as_messages(prompt)]
        turns.append({"role": "assistant", "content": response})
        chat = tokenizer.apply_chat_template(turns, tokenize=False)
        return tokenizer(chat, add_special_tokens=False, truncation=True)

    @cached_property
    def _loaded(self) -> tuple[Any, Any, Any]:
        torch = require("torch", extra="local")
        library = require("transformers", extra="local")
        with loading_model(self.name):
            config = library.AutoConfig.from_pretrained(self.name)
        # Any other model would load too, with a random head whose scores mean nothing.
        names = "".join(config.architectures or [])
        if config.num_labels != 1 or "ForSequenceClassification" not in names:
            raise ConfigError(f"{self.name!r} is not a reward model: a classifier with one output.")
        with loading_model(self.name):
            tokenizer = library.AutoTokenizer.from_pretrained(self.name)
            model = library.AutoModelForSequenceClassification.from_pretrained(self.name)
        if tokenizer.chat_template:
            tokenizer.truncation_side = "left"  # Lose the start of the chat, not the response.
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        if getattr(config, "pad_token_id", None) is None:
            model.config.pad_token_id = tokenizer.pad_token_id
        limit = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
        tokenizer.model_max_length = min(tokenizer.model_max_length, limit)
        device = self.device or torch.accelerator.current_accelerator(check_available=True) or "cpu"
        return torch, tokenizer, model.to(device).eval()
