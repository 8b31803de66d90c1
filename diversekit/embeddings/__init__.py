"""Texts to vectors, in this process or through an API."""

from .hosted import HostedEmbedder
from .local import Embedder, LocalEmbedder

__all__ = ["Embedder", "HostedEmbedder", "LocalEmbedder"]
