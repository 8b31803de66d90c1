"""One reliable, metered call to a model."""

from .budget import Budget
from .client import LLM, DrawKey
from .transport import PAPER_DECODING, Call, Completion, Transport
from .vllm import serve_vllm

__all__ = [
    "LLM",
    "PAPER_DECODING",
    "Budget",
    "Call",
    "Completion",
    "DrawKey",
    "Transport",
    "serve_vllm",
]
