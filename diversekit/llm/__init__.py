"""One reliable, metered call to a model."""

from .budget import Budget
from .client import LLM
from .draw_key import DrawKey
from .params import PAPER_DECODING
from .transport import Call, Completion, Transport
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
