"""A program as the answer. It is parsed, and never run."""

import ast
import re
import textwrap
import threading
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from ._parsing.fences import Block, fenced_blocks
from ._parsing.statements import REACH, visible
from .format import AnswerFormat

_LONGEST_PARSED = 100_000
_OUTPUT = {"text", "txt", "plaintext", "output", "console", "pycon"}
_SUPPORT = {"bash", "sh", "shell", "json", "yaml", "toml"}
_DEFINITION = re.compile(r"\b(?:def|class|function|func|fn) ++(\w++)")
_ASKED_FOR = re.compile(r"\b\w++(?=[(`])")
_LOOKS_LIKE_CODE = re.compile(r"\A(?:SELECT|WITH|INSERT|UPDATE|#include|#!)|[;}]\Z")
_STRING = r""""(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?|`[^`]*+`?"""
_WORD = r"[\w$]++|\+\+|--|&&|\|\||\S"
_TOKENS = {
    comment: re.compile(rf"(?:{pattern})|({_STRING}|{_WORD})", re.S)
    for comment, pattern in {
        "//": r"(?<![^\s;{}])//[^\n]*+|/\*.*?(?:\*/|\Z)",
        "--": r"--[^\n]*+|/\*.*?(?:\*/|\Z)",
        "#": r"(?<!\S)#[^\n]*+",
    }.items()
}
_C_LIKE = re.compile(r"[;{}] *+(?://[^\n]*+)?$", re.M)
_SQL = re.compile(r"^ *+(?:select|insert into|update|delete from|create table)\s", re.I | re.M)
_parsing = threading.Lock()


@dataclass(frozen=True)
class CodeAnswer(AnswerFormat):
    """The source code in a reply, without its fence, usage examples and sample output.

    Code that differs only in comments and formatting is one vote.
    """

    instruction: str | None = "Give the complete code in one fenced code block."
    slow = True

    def extract(self, reply: str, question: str = "") -> str | None:
        text = visible(reply)
        blocks = fenced_blocks(text)
        if not blocks:
            return text if _is_python(text) or _LOOKS_LIKE_CODE.search(text) else None
        blocks = [block for block in blocks if block.body.strip()]
        if not blocks:
            return None
        block = _solution(blocks, asked=set(_ASKED_FOR.findall(question[-4 * REACH :])))
        code = textwrap.dedent(block.body).strip("\r\n").rstrip()
        return code if block.closed or _is_python(code) else None

    def key(self, answer: Any) -> Hashable:
        if tree := _python(answer):
            return tree[0]
        if _SQL.search(answer):
            tokens = [token for token in _TOKENS["--"].findall(answer) if token not in ("", ";")]
            return tuple(token if token[0] in "'\"`" else token.lower() for token in tokens)
        if _C_LIKE.search(answer):
            return tuple(filter(None, _TOKENS["//"].findall(answer)))
        # In a language that is not known, lines and their indentation may carry meaning.
        lines = (
            (len(line) - len(line.lstrip()), *filter(None, _TOKENS["#"].findall(line)))
            for line in answer.splitlines()
        )
        return tuple(line for line in lines if len(line) > 1)

    def gold_text(self, gold: Any) -> str:
        return str(gold) if "```" in str(gold) else f"```\n{gold}\n```"


def _solution(blocks: list[Block], asked: set[str]) -> Block:
    """The main block, or the last one that defines the same things again.

    `asked` holds the names that the question writes as code.
    """

    def defined(block: Block) -> set[str]:
        names = _DEFINITION.findall(block.body)
        return {name for name in names if not name.lower().startswith(("test", "main"))}

    main = max(
        blocks,
        key=lambda block: (
            block.language not in _OUTPUT,
            block.language not in _SUPPORT,
            len(defined(block) & asked),
            bool(defined(block)),
            len(block.body),
        ),
    )
    names = defined(main)
    return next((block for block in reversed(blocks) if names and names <= defined(block)), main)


def _is_python(text: str) -> bool:
    tree = _python(text)
    return tree is not None and tree[1]


def _python(code: str) -> tuple[str, bool] | None:
    """Python's syntax tree without docstrings, and whether it does more than name a value."""
    if len(code) > _LONGEST_PARSED:
        return None
    try:
        with _parsing, warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
        for node in ast.walk(tree):
            scopes = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
            if isinstance(node, scopes) and ast.get_docstring(node, clean=False) is not None:
                del node.body[0]
        acts = any(
            isinstance(getattr(line, "value", None), ast.Call)
            or not isinstance(line, ast.Expr | ast.AnnAssign)
            for line in tree.body
        )
        return (ast.dump(tree), acts) if tree.body else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
