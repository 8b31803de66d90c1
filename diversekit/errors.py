"""The errors that diversekit raises, and how much of the work each one ends.

The errors that carry results, such as `NoCandidatesError`, stand beside those.
"""

from typing import ClassVar, Literal, TypeAlias

__all__ = [
    "AuthError",
    "BudgetExceededError",
    "ConfigError",
    "DiversekitError",
    "FatalError",
    "LLMError",
    "MissingExtraError",
    "ModelNotFoundError",
    "PromptTooLongError",
    "QuotaError",
    "RequestRejectedError",
    "StorageError",
    "TransientError",
    "UnreachableError",
]

Scope: TypeAlias = Literal["draw", "prompt", "model", "job"]
"""What a failure ends.

- `draw`: only this reply is lost, and asking again may work.
- `prompt`: every draw for this prompt would fail alike, but other prompts may work.
- `model`: this model cannot go on, but another could take its place.
- `job`: a mistake that the user has to mend, and that nothing should cover up.
"""


class DiversekitError(Exception):
    """The base of every error that diversekit raises."""

    scope: ClassVar[Scope] = "prompt"
    """What this error ends."""


class ConfigError(DiversekitError, ValueError):
    """Arguments that cannot work, refused before any call is paid for."""

    scope: ClassVar[Scope] = "job"


class MissingExtraError(DiversekitError, ImportError):
    """A feature needs an optional dependency that is not installed."""

    scope: ClassVar[Scope] = "job"


class StorageError(DiversekitError):
    """A file cannot be read or written, is damaged, or comes from a newer release."""

    scope: ClassVar[Scope] = "job"


class LLMError(DiversekitError):
    """A call to a model failed."""

    scope: ClassVar[Scope] = "draw"


class RequestRejectedError(LLMError):
    """The provider refused this request, for a parameter or for its content."""


class TransientError(LLMError):
    """A rate limit, timeout or server fault that outlasted the retries."""

    retry_after: float | None = None
    """Seconds that the provider asked us to wait."""
    may_be_billed: bool = False
    """Whether the model may have done the work, as when the connection drops."""


class FatalError(LLMError):
    """A failure that asking again cannot mend, so sampling stops at once."""

    scope: ClassVar[Scope] = "model"


class AuthError(FatalError):
    """The API key is missing, wrong or not allowed to use the model."""

    scope: ClassVar[Scope] = "job"


class ModelNotFoundError(FatalError):
    """The provider does not know the model, or a local model cannot be loaded."""

    scope: ClassVar[Scope] = "job"


class UnreachableError(FatalError):
    """Nothing answers at the endpoint."""


class QuotaError(FatalError):
    """The provider's account has run out of credit."""


class PromptTooLongError(FatalError):
    """The prompt does not fit the model's context window."""

    scope: ClassVar[Scope] = "prompt"


class BudgetExceededError(FatalError):
    """The `Budget` is spent."""


def check_count(name: str, value: object, *, least: int = 1, most: int | None = None) -> None:
    """Refuse a `value` that is not a whole number within bounds."""
    if type(value) is not int or not least <= value <= (most or value):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise ConfigError(f"{name} must be a whole number {bounds}, not {value!r}.")
