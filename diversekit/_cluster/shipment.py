"""Some work packed for the workers, without the parts that stay with the driver."""

import io
import os
import pickle
from dataclasses import dataclass, field
from typing import Any, cast

from ..errors import ConfigError
from ..llm import LLM
from ..llm.batch.transport import BatchTransport
from ..llm.cache import ReplyCache
from ..llm.dispatch import CallScope, Dispatcher
from ..llm.limits import Limits
from ..llm.litellm.endpoint import Endpoint
from ..llm.litellm.route import Route
from ..llm.local.transport import LocalTransport


@dataclass
class Shipment:
    """Where the work had a dispatcher or a cache, `payload` has its number in `kept`."""

    payload: bytes = field(default=b"", repr=False)
    """It holds keys, so it must never be stored."""
    kept: dict[int, Any] = field(default_factory=dict)
    variables: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    """The environment's settings for each provider in use, by their prefix."""
    has_local_model: bool = False

    @classmethod
    def of(cls, work: object, scope: CallScope) -> "Shipment":
        """Pack a function, whose arguments travel with each job. Blocking."""
        from ray import cloudpickle

        shipment, file = cls(), io.BytesIO()

        class Packer(cloudpickle.CloudPickler):  # type: ignore[misc]
            def persistent_id(self, part: object) -> object:
                return shipment._note(part)

            def reducer_override(self, part: object) -> object:
                if isinstance(part, LLM):  # With its key, which a plain pickle refuses.
                    return object.__new__, (type(part),), vars(part)
                return super().reducer_override(part)

        # It admits the calls of any LLM that first comes into being on a worker.
        unlimited = Limits(max_concurrency=2**31)
        others = Dispatcher("a model made on a worker", cast(Any, None), unlimited)
        try:
            Packer(file).dump((work, scope.cache, scope.namespace, others))
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise ConfigError(f"The strategies cannot be sent to Ray's workers: {error}") from error
        shipment.payload = pickle.dumps((shipment.variables, file.getvalue()))
        return shipment

    def _note(self, part: object) -> tuple[object, ...] | None:
        if isinstance(part, BatchTransport):
            raise ConfigError(
                "The provider runs a batch, so Ray has nothing to add. Leave one out."
            )
        if isinstance(part, LocalTransport):
            self.has_local_model = True
        elif isinstance(part, Endpoint):
            prefix = f"{Route(part).provider.upper()}_"
            settings = {k: v for k, v in os.environ.items() if k.startswith(prefix)}
            if settings or part.api_key:  # Otherwise each worker uses its own.
                self.variables[prefix] = settings
        elif isinstance(part, ReplyCache):
            self.kept[id(part)] = part
            return (id(part),)
        elif isinstance(part, Dispatcher):
            self.kept[id(part)] = part
            return (
                id(part),
                part.model,
                part.transport,
                part.limits,
                part.timeout,
                part.retries,
                part.usd_per_million,
            )
        return None
