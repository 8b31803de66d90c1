"""Every exception that diversekit raises."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .samples import Samples


class DiversekitError(Exception):
    """The base of every error below."""


class ConfigError(DiversekitError, ValueError):
    """Arguments that cannot work, refused before any call is paid for."""


class MissingExtraError(DiversekitError, ImportError):
    """A feature needs an optional dependency that is not installed."""


class StorageError(DiversekitError):
    """A file cannot be read or written, is damaged, or comes from a newer release."""


class NoCandidatesError(DiversekitError):
    """The model replied, but nothing in its replies could be used."""

    def __init__(self, message: str, samples: "Samples | None" = None) -> None:
        super().__init__(message)
        self.samples = samples
        """The empty set, with its usage and with what the model wrote in its `failures`."""


class SelectionError(DiversekitError):
    """Candidates were drawn, but the scorer, voter or stop rule could not choose among them."""

    samples: "Samples"
    """What was drawn. Pass it to `choose` to select again without paying for it twice."""


class LLMError(DiversekitError):
    """A call to a model failed."""


class RequestRejectedError(LLMError):
    """The provider refused this request, for a parameter or for its content."""


class TransientError(LLMError):
    """A rate limit, timeout or server fault that outlasted the retries."""

    retry_after: float | None = None
    """Seconds that the provider asked us to wait."""


class FatalError(LLMError):
    """A failure that asking again cannot mend, so sampling stops at once."""


class AuthError(FatalError):
    """The API key is missing, wrong or not allowed to use the model."""


class ModelNotFoundError(FatalError):
    """The provider does not know the model, or a local model cannot be loaded."""


class UnreachableError(FatalError):
    """Nothing answers at the endpoint."""


class QuotaError(FatalError):
    """The provider's account has run out of credit."""


class PromptTooLongError(FatalError):
    """The prompt does not fit the model's context window."""


class BudgetExceededError(FatalError):
    """The `Budget` is spent."""


def check_count(name: str, value: object, *, least: int = 1, most: int | None = None) -> None:
    """Refuse a `value` that is not a whole number within bounds."""
    if type(value) is not int or not least <= value <= (most or value):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise ConfigError(f"{name} must be a whole number {bounds}, not {value!r}.")
