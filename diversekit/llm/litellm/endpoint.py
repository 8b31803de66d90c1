"""Where a model is, which replica to ask, and which key may be sent there."""

import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..._util.describe import secrets_in
from ...errors import ConfigError, LLMError

TOKEN_PROVIDER = "azure_ad_token_provider"

_NO_KEY = "no-key"
_KEY_VARIABLE = re.compile(r"_(API_KEY|ACCESS_KEY|TOKEN|TOKEN_BEDROCK|SECRET)$")
# A query may hold a key under any name.
_QUERY_VALUE = re.compile(r"""([?&](?!api-version=)[\w.-]+=)[^&\s'"]+""")
_BENCH_SECONDS = 2.0

_chance = random.SystemRandom()
_AZURE_CREDENTIALS = {TOKEN_PROVIDER, "azure_ad_token", "client_secret", "azure_password"}


@dataclass(frozen=True, repr=False)
class Endpoint:
    model: str
    api_bases: tuple[str, ...] = ()
    api_key: str | None = None
    has_credentials: bool = False
    """Whether the user gave something in place of a key."""
    token_provider: Callable[[], Any] | None = None

    @classmethod
    def checked(
        cls,
        model: str,
        api_base: str | Sequence[str] | None,
        api_key: str | None,
        params: Mapping[str, Any] | None = None,
    ) -> "Endpoint":
        if not isinstance(model, str) or not model.strip():
            raise ConfigError(f'Expected an LLM or a name such as "openai/gpt-6-luna": {model!r}.')
        bases = (api_base,) if isinstance(api_base, str) else tuple(api_base or ())
        given = {name: value for name, value in (params or {}).items() if value}
        if (token_provider := given.get(TOKEN_PROVIDER)) and not callable(token_provider):
            raise ConfigError(f"{TOKEN_PROVIDER} must be a function that returns a token.")
        has_credentials = bool(given.keys() & _AZURE_CREDENTIALS)
        endpoint = cls(model, bases, api_key and api_key.strip(), has_credentials, token_provider)
        if api_base is not None and not (bases and all(re.match("https?://.", b) for b in bases)):
            raise ConfigError(
                "api_base must be a URL such as http://localhost:8000/v1, or a list of them, "
                f"not {endpoint.redact(repr(api_base))}."
            )
        if bases and endpoint.is_local:
            raise ConfigError("A local/ model takes no api_base. For a server, use hosted_vllm/.")
        return endpoint

    @property
    def is_local(self) -> bool:
        return self.model.startswith("local/")

    def key_for(self, provider: str) -> str | None:
        """The key to give LiteLLM; `None` lets it read the provider's environment variable.

        LiteLLM would send that variable to any `api_base`, so it is used only with the provider's
        own address, or with the one that the environment pairs it with.
        """
        paired = {
            os.environ.get(f"{provider.upper()}_{name}", "").rstrip("/")
            for name in ("API_BASE", "BASE_URL")
        }
        if self.api_key or all(base.rstrip("/") in paired for base in self.api_bases):
            return self.api_key or None
        if provider.startswith("azure") and self.has_credentials:  # A key would displace them.
            return None
        return "" if provider == "bedrock" else _NO_KEY  # An empty key lets Bedrock sign.

    def redact(self, text: str, params: Mapping[str, Any] | None = None) -> str:
        """Remove keys, which a server may echo in its errors, and passwords in URLs."""
        return _QUERY_VALUE.sub(r"\1***", self.without_known_keys(text, params))

    @property
    def identity(self) -> str:
        """Names the model and its servers in a cache, which stores only a hash of it."""
        places = " and ".join(sorted(self.api_bases))
        return self.without_known_keys(f"{self.model} at {places}") if places else self.model

    def without_known_keys(self, text: str, params: Mapping[str, Any] | None = None) -> str:
        held = [value for name, value in os.environ.items() if _KEY_VARIABLE.search(name)]
        words = " ".join([*held, *secrets_in(params)]).split()
        # A short word, such as "Bearer", is no key, and may well be part of the message.
        for key in filter(None, [self.api_key, *(word for word in words if len(word) >= 8)]):
            text = re.sub(rf"(?<![A-Za-z]){re.escape(key)}(?![A-Za-z])", "***", text)
        return re.sub(r"(?<=://)[^/@\s]+@|(?<=[?&]key=)[^&\s]+", "", text)

    def __repr__(self) -> str:
        return self.redact(self.identity)


class Replicas:
    """Spreads requests over servers. One that fails sits out, so that the retry goes to another."""

    def __init__(self, api_bases: Sequence[str]) -> None:
        self._in_flight: dict[str | None, int] = dict.fromkeys(api_bases, 0) or {None: 0}
        self._benched_until = dict.fromkeys(self._in_flight, 0.0)

    @contextmanager
    def least_busy(self) -> Iterator[str | None]:
        now, busy = time.monotonic(), self._in_flight
        base = min(
            busy, key=lambda b: (max(now, self._benched_until[b]), busy[b], _chance.random())
        )
        busy[base] += 1
        try:
            yield base
        except LLMError:
            self._benched_until[base] = time.monotonic() + _BENCH_SECONDS
            raise
        finally:
            busy[base] -= 1
