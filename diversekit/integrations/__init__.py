"""Thin shells that put the selection engine inside agent frameworks.

The LangChain and Pydantic AI models need their extras, so import them from their own modules.
"""

from .litellm import register_litellm

__all__ = ["register_litellm"]
