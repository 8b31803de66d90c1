"""What a model's chat template does about thinking."""

from collections.abc import Mapping
from typing import Any

from .._util.thinking import split_thinking

# A mark that only one family's templates hold, and the vLLM parser for that family.
_PARSER_FOR_MARK = {
    "[THINK]": "mistral",
    "<|channel>": "gemma4",
    "<seed:think>": "seed_oss",
    "<mm:think>": "minimax_m3",
    "<|START_THINKING|>": "cohere_command3",
    "Here is my thought process:": "granite",
}


def template_options(params: Mapping[str, Any]) -> dict[str, Any]:
    """`chat_template_kwargs`, with `thinking` under both of the names that templates know it by."""
    on = params.get("thinking")
    switch = {"enable_thinking": on, "thinking": on} if isinstance(on, bool) else {}
    return switch | dict(params.get("chat_template_kwargs") or {})


def opened_thinking(prompt: str) -> str:
    """The mark with which a rendered prompt has begun the model's thinking, if it has."""
    tail = prompt[-40:]
    endings = (tail[start:] for start in reversed(range(len(tail))))
    return next((end for end in endings if split_thinking(f"{end} Hm") == ("Hm", "")), "")


def reasoning_parser(tokenizer: Any) -> str | None:
    """vLLM's reasoning parser for a model, or `None` if it needs none or we cannot tell which.

    A wrong parser takes whole answers for thinking, so a doubt means none.
    """
    template = str(tokenizer.chat_template)
    for mark, parser in _PARSER_FOR_MARK.items():
        if mark in template:
            return parser
    # No parser follows a switch that stands in the system prompt.
    if "</think>" not in tokenizer.get_vocab() or "/no_think" in template:
        return None
    default, on, off = (
        tokenizer.apply_chat_template(
            [{"role": "user", "content": "Hi"}],
            add_generation_prompt=True,
            tokenize=False,
            **template_options({"thinking": switch}),
        )
        for switch in (None, True, False)
    )
    if on == off:
        return "deepseek_r1" if opened_thinking(default) else None
    return "qwen3" if default == on else "deepseek_v3"
