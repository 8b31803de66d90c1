"""Embeddings from a hosted API or a server, through LiteLLM."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, Self

from .._types.candidate import Reply
from .._types.usage import Usage
from .._util.arrays import Vectors
from .._util.concurrency import gather
from ..errors import ConfigError, TransientError, check_count
from ..llm.client import LLM
from ..llm.dispatch import current_scope
from ..llm.litellm.endpoint import Endpoint
from ..llm.litellm.errors import translate
from ..llm.litellm.route import load_litellm
from ..llm.litellm.transport import LiteLLMTransport
from ..llm.transport import Call, Completion
from .local import unit_rows


class HostedEmbedder:
    """An embedding model, with an `LLM`'s limits, retries, cache, budget, meter and key safety.

    Args:
        model: A LiteLLM embedding model, such as `openai/text-embedding-3-small`.
        api_base: The server's URL, or a list of replicas.
        api_key: The key. By default it comes from the provider's environment variable, which is
            never sent to an `api_base` of your own.
        usd_per_million: The price of a million tokens, in place of LiteLLM's.
        batch_size: The most texts in one request.
        **options: As for `LLM`: limits, `cache`, `budget`, and parameters such as `dimensions`.
    """

    def __init__(
        self,
        model: str,
        *,
        api_base: str | Sequence[str] | None = None,
        api_key: str | None = None,
        usd_per_million: float | None = None,
        batch_size: int = 96,
        **options: Any,
    ) -> None:
        check_count("batch_size", batch_size)
        endpoint = Endpoint.checked(model, api_base, api_key, options)
        if endpoint.is_local:
            raise ConfigError("For a model that runs in process, use LocalEmbedder.")
        price = None if usd_per_million is None else (usd_per_million, 0.0)
        options |= {"transport": _EmbeddingTransport(endpoint), "usd_per_million": price}
        self.name = model
        self._batch_size = batch_size
        self._llm = LLM(model, api_base=api_base, api_key=api_key, **options)

    @property
    def usage(self) -> Usage:
        """Everything that this object has spent."""
        return self._llm.usage

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text."""
        if current_scope.get().transport:
            raise ConfigError(f"A dry run cannot stand in for the hosted embedder {self.name}.")
        size = self._batch_size
        messages = [{"role": "user", "content": text} for text in texts]
        batches = (messages[start : start + size] for start in range(0, len(texts), size))
        replies = await gather(self._llm.complete(batch) for batch in batches)
        rows = [row for reply in replies for row in reply.provider_fields["vectors"]]
        return await asyncio.to_thread(unit_rows, rows, len(texts))

    async def aclose(self) -> None:
        """Close connections and the cache."""
        await self._llm.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"HostedEmbedder({self.name!r})"


class _Zero(int):
    """LiteLLM's OpenAI route takes a false `max_retries` as unset, and then retries unmetered."""

    def __bool__(self) -> bool:
        return True


class _EmbeddingTransport(LiteLLMTransport):
    """Takes a call's messages as the texts, and gives their vectors in one reply."""

    def _set_up(self) -> None:
        super()._set_up()
        self.min_cached_tokens = None
        load_litellm()

    def _model_name(self) -> str:
        return self._endpoint.model

    async def check(self, params: Mapping[str, Any]) -> None:
        """LiteLLM's rules for chat parameters do not apply."""

    async def _send(self, call: Call, arguments: dict[str, Any]) -> Completion:
        client, _ = await self._connections.get()
        arguments |= {"max_retries": _Zero()} | ({"client": client} if client else {})
        texts = arguments["input"] = [message["content"] for message in arguments.pop("messages")]
        try:
            response = await self._route.litellm.aembedding(**arguments)
            items = sorted(response.data, key=lambda item: item["index"])
            vectors = [item["embedding"] for item in items]
        except Exception as error:
            # Not chained: a server may have echoed the key into LiteLLM's error.
            raise translate(error, self._endpoint, self._secrets(call, arguments)) from None
        if len(vectors) != len(texts) or len({len(vector or ()) for vector in vectors}) > 1:
            raise TransientError(f"{self._endpoint} did not give one vector for each text.")
        tokens = getattr(response.usage, "prompt_tokens", None)
        reply = Reply(provider_fields={"vectors": vectors})
        return Completion([reply], tokens, 0) if tokens else Completion([reply])
