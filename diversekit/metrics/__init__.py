"""The quality and diversity of a set of responses."""

from .diversity import lexical_diversity, semantic_diversity
from .flow import computation_flow_diversity
from .intervals import Estimate, bootstrap
from .quality import pass_at_k

__all__ = [
    "Estimate",
    "bootstrap",
    "computation_flow_diversity",
    "lexical_diversity",
    "pass_at_k",
    "semantic_diversity",
]
