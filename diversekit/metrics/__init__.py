"""The quality and diversity of a set of responses."""

from .flow import computation_flow_diversity
from .intervals import Estimate, bootstrap
from .lexical import lexical_diversity
from .quality import pass_at_k
from .semantic import semantic_diversity

__all__ = [
    "Estimate",
    "bootstrap",
    "computation_flow_diversity",
    "lexical_diversity",
    "pass_at_k",
    "semantic_diversity",
]
