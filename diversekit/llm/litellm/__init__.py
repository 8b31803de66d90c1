"""Hosted APIs and servers, through LiteLLM."""
