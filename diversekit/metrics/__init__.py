"""The quality and diversity of a set of responses."""

from .intervals import Estimate, bootstrap
from .lexical import lexical_diversity
from .quality import pass_at_k
from .semantic import semantic_diversity

__all__ = ["Estimate", "bootstrap", "lexical_diversity", "pass_at_k", "semantic_diversity"]
