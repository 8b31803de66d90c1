"""One reliable, metered call to a model."""

from .budget import Budget
from .client import LLM
from .draw_key import DrawKey
from .hosted_embedder import HostedEmbedder
from .params import PAPER_DECODING
from .transport import Call, Completion, Transport
from .vllm_server import serve_vllm

__all__ = [
    "LLM",
    "PAPER_DECODING",
    "Budget",
    "Call",
    "Completion",
    "DrawKey",
    "HostedEmbedder",
    "Transport",
    "serve_vllm",
]
