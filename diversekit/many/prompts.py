"""Whatever the user has, as rows; and each row as the messages to send."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from .._types.candidate import Failure
from .._types.messages import Message, Prompt, with_system
from .._types.rows import STATE
from .._util import rows
from .._util.export import Columns, plain
from .._util.storage import StrPath
from ..errors import ConfigError, StorageError

Prompts: TypeAlias = Iterable[Prompt | Mapping[str, Any]] | StrPath
"""Strings, chats or dicts in any iterable; a DataFrame; a Hugging Face data set; or a file."""
RowTemplate: TypeAlias = Prompt | Callable[[Columns], Prompt]
"""A text or a chat with `{column}` in it, or a function from a row to its prompt."""

_FIELD = re.compile(r"\{\{([^{}\n]+)\}\}|\{([^{}\n]+)\}")
_FORMAT_SPEC = re.compile(r"(.+):[<>^+,.\d][,.\d]*[a-z%]?")
_PROMPT_KEYS = ("message", *rows.QUESTION_KEYS)
_ADVICE = "Name a column 'prompt', give a template that names its columns"


@dataclass(frozen=True)
class Input:
    """One of the user's rows."""

    columns: Columns
    messages: list[Message]
    problem: Failure | None = None
    """Why it makes no prompt."""


class Inputs(Iterable[Input]):
    """Reads rows only as they are asked for. Making one and iterating over it may block.

    A file is read through once first, so that a broken line is found before anything is spent.
    """

    def __init__(
        self,
        source: Prompts,
        template: RowTemplate | None = None,
        system: str | None = None,
        encoding: str = "utf-8",
    ) -> None:
        self._template, self._system = template, system
        texts: list[str] = []
        _each_text(template, texts.append)
        self._fields = {found[2] for text in texts for found in _FIELD.finditer(text)} - {None}
        reader = rows.RowReader(self._header_test(), _ADVICE, encoding)
        self._rows = partial(reader.rows, source)
        first_pass = self._rows()  # Refuses what is not data, and reads nothing yet.
        self.total = len(source) if isinstance(source, Sized) else None
        if isinstance(source, str | os.PathLike):
            self.total = sum(1 for _ in first_pass)
            if not self.total:
                raise StorageError(f"{source} holds no prompts.")

    def __iter__(self) -> Iterator[Input]:
        first: list[str] = []
        for position, row in enumerate(self._rows()):
            columns = rows.named(row.fields, "prompt")
            columns.pop(STATE, None)
            first = first or list(columns)
            try:
                messages, problem = self._messages(columns, first), None
            except Exception as error:
                if isinstance(error, _NoColumnError) and position == 0:
                    raise ConfigError(str(error)) from None  # It is the job's mistake.
                ours = isinstance(error, ConfigError)
                reason = str(error) if ours else f"The template raised {error!r}."
                messages, problem = [], Failure(cause="bad_prompt", message=reason, scope="prompt")
            yield Input(columns, messages, problem)

    def _messages(self, columns: Columns, first: list[str]) -> list[Message]:
        if callable(self._template):
            prompt = self._template(dict(columns))
        elif self._template is None:
            prompt = columns[_prompt_column(columns, first)]
        else:
            prompt = _each_text(self._template, lambda text: _fill(text, columns))
            if not (used := [columns[name] for name in self._fields if name in columns]):
                raise _NoColumnError(
                    f"The template names none of the columns {list(columns)!r:.200}, so every "
                    f"prompt would be the same. Write one in braces: {{{next(iter(columns), '')}}}."
                )
            if all(isinstance(value, str) and not value.strip() for value in used):
                raise ConfigError("The row is empty in each column that the template names.")
        # A chat that came through Arrow or NumPy is an array.
        return with_system(prompt if isinstance(prompt, str) else plain(prompt), self._system)

    def _header_test(self) -> Callable[[str], bool]:
        """Whether a cell of a table shows that its line is the header."""
        if callable(self._template):
            return lambda title: bool(title.strip())
        known = {*map(rows.column_key, self._fields), *_PROMPT_KEYS} - {""}
        return lambda title: title.strip() in self._fields or rows.column_key(title) in known


class _NoColumnError(ConfigError):
    pass


def _prompt_column(columns: Columns, first: list[str]) -> str:
    """`first` has the first row's columns. A later row may have only its id, and no prompt."""
    if len(first) == 1 and list(columns) == first:
        return first[0]
    known = [name for name in columns if rows.column_key(name) in _PROMPT_KEYS]
    sure = [name for name in known if name.lower() in ("messages", "prompt")]
    if len(found := sure or known) == 1:
        return found[0]
    raise _NoColumnError(
        f"Cannot tell which of the columns {list(columns)!r:.200} holds the prompt. Give a "
        f'template, such as "{{{next(iter(found or columns), "column")}}}".'
    )


def _each_text(template: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(template, Mapping):
        return {name: _each_text(part, change) for name, part in template.items()}
    if isinstance(template, list | tuple):
        return [_each_text(part, change) for part in template]
    return change(template) if isinstance(template, str) else template


def _fill(template: str, columns: Columns) -> str:
    """In one pass, so that the braces in a value are never read."""

    def field(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        formatted = (spec := _FORMAT_SPEC.fullmatch(name)) and spec[1] in columns
        if name not in columns and not (name.isidentifier() or formatted):
            return found[0]
        if found[1]:
            return f"{{{name}}}"
        if name not in columns:
            raise _NoColumnError(
                f"The template has {{{name}}}, but the columns are {list(columns)!r:.200}. For the "
                f"braces themselves, write {{{{{name}}}}}. To format a value, pass a function."
            )
        value = columns[name]
        if value is None:
            raise ConfigError(f"The row has no value for {{{name}}}.")
        value = value if isinstance(value, str) else plain(value)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return _FIELD.sub(field, template)
