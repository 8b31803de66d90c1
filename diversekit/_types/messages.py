"""Prompts as chat messages, and edits to their question that leave the rest untouched."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ..errors import ConfigError

Message: TypeAlias = dict[str, Any]
"""One chat message in OpenAI's format."""

Prompt: TypeAlias = str | Sequence[Mapping[str, Any]]
"""A question, or a whole conversation."""


def as_messages(prompt: Prompt) -> list[Message]:
    """Check a prompt and return it as a new list of messages."""
    if isinstance(prompt, str):
        if not prompt.strip():
            raise ConfigError("The prompt is empty.")
        return [{"role": "user", "content": prompt}]
    if not isinstance(prompt, Sequence) or not prompt:
        raise ConfigError(f"A prompt is a string or a list of chat messages, not {prompt!r:.80}.")
    messages = []
    for message in prompt:
        if not isinstance(message, Mapping) or "role" not in message:
            raise ConfigError(f'A chat message is a dict with a "role", not {message!r:.80}.')
        if message["role"] == "user" and not isinstance(message.get("content"), str | list):
            raise ConfigError(f'A user message needs text or parts as "content": {message!r:.80}.')
        messages.append(dict(message))
    return messages


def with_system(prompt: Prompt, system: str | None) -> list[Message]:
    """A prompt's messages after `system`. Many chat templates refuse a second system message."""
    first, *rest = messages = as_messages(prompt)
    if not system:
        return messages
    if first["role"] == "system" and isinstance(own := first.get("content"), str):
        return [first | {"content": f"{system}\n\n{own}"}, *rest]
    return [{"role": "system", "content": system}, *messages]


def text_of(message: Mapping[str, Any]) -> str:
    """The text of a message, without its images and other parts."""
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part.get("type") == "text")


def question_of(prompt: Prompt) -> str:
    """The text of the last user message."""
    if isinstance(prompt, str):
        return prompt
    return next((text_of(m) for m in reversed(prompt) if m["role"] == "user"), "")


def rewrite_question(messages: Sequence[Message], rewrite: Callable[[str], str]) -> list[Message]:
    """Replace the text of the last user message, keeping its images and every other message."""
    users = [index for index, message in enumerate(messages) if message["role"] == "user"]
    if not users:
        return [*messages, {"role": "user", "content": rewrite("").strip()}]
    at = users[-1]
    question = messages[at]
    content = question.get("content")
    if isinstance(content, list):  # Earlier text parts label the images, so they stay in place.
        texts = [index for index, part in enumerate(content) if part.get("type") == "text"]
        last = texts[-1] if texts else len(content)
        part = content[last] if texts else {"type": "text", "text": ""}
        content = [*content[:last], {**part, "text": rewrite(part["text"])}, *content[last + 1 :]]
    else:
        content = rewrite(content or "")
    return [*messages[:at], {**question, "content": content}, *messages[at + 1 :]]


def append_to_question(messages: Sequence[Message], addition: str | None) -> list[Message]:
    """Add a paragraph to the last user message."""
    if not addition:
        return list(messages)
    return rewrite_question(messages, lambda question: f"{question}\n\n{addition}")
