"""Responses that really differ, and the right one among them, for the fewest tokens."""

# ruff: noqa: F403 (each package lists its own public names)

from . import (
    _types,
    answers,
    ddprompt,
    embeddings,
    errors,
    experiments,
    integrations,
    llm,
    many,
    metrics,
    samplers,
    selection,
)
from ._types import *
from .answers import *
from .ddprompt import *
from .embeddings import *
from .errors import *
from .experiments import *
from .integrations import *
from .llm import *
from .many import *
from .metrics import *
from .samplers import *
from .selection import *

__all__: list[str] = []
__all__ += _types.__all__
__all__ += answers.__all__
__all__ += ddprompt.__all__
__all__ += embeddings.__all__
__all__ += errors.__all__
__all__ += experiments.__all__
__all__ += integrations.__all__
__all__ += llm.__all__
__all__ += many.__all__
__all__ += metrics.__all__
__all__ += samplers.__all__
__all__ += selection.__all__
