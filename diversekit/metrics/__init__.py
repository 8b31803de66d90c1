"""The quality and diversity of a set of responses."""

from .diversity import lexical_diversity, semantic_diversity
from .estimates import Estimate, bootstrap, pass_at_k
from .flow import computation_flow_diversity

__all__ = [
    "Estimate",
    "bootstrap",
    "computation_flow_diversity",
    "lexical_diversity",
    "pass_at_k",
    "semantic_diversity",
]
