"""A structured object as the answer."""

import re
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from ..errors import ConfigError
from ._parsing.json_values import canonical, json_texts, parse_json
from ._parsing.statements import visible
from .format import AnswerFormat

_DEFAULT = "Reply with JSON alone, following this schema: {schema}"


@dataclass(frozen=True)
class SchemaAnswer(AnswerFormat):
    """An object that follows a schema, which samplers also send as `response_format`."""

    schema: Any
    """A pydantic model or any type that pydantic validates, whose instances are the answers; or a
    JSON Schema as a dict, for plain JSON answers."""
    instruction: str | None = _DEFAULT
    """`{schema}` in it stands for the JSON Schema."""
    ignore: tuple[str, ...] | list[str] = ()
    """Top-level fields that do not count in a vote, such as `reasoning`."""

    def __post_init__(self) -> None:
        try:
            schema = self.schema if isinstance(self.schema, dict) else self._adapter.json_schema()
        except (PydanticUserError, NameError, SyntaxError, TypeError) as error:
            raise ConfigError(f"{self.schema!r:.80} is not a type with a JSON Schema.") from error
        object.__setattr__(self, "json_schema", schema)
        object.__setattr__(self, "ignore", field_names(self.ignore))
        fields = schema.get("properties", self.ignore)
        if unknown := [name for name in self.ignore if name not in fields]:
            raise ConfigError(f"ignore names {unknown}, but the fields are {list(fields)}.")
        if self.instruction:
            instruction = self.instruction.replace("{schema}", to_json(schema).decode())
            object.__setattr__(self, "instruction", instruction)
        _ = self._validate  # A broken schema is refused now, not after the first call.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema, self.instruction, self.ignore)

    def extract(self, reply: str, question: str = "") -> Any:
        for text in json_texts(_answer_part(reply)):
            try:
                return self._validate(text)
            except ValueError:
                continue
        return None

    def key(self, answer: Any) -> Hashable:
        value = answer if isinstance(self.schema, dict) else self._dump(answer)
        if isinstance(value, dict):
            value = {name: item for name, item in value.items() if name not in self.ignore}
        return canonical(value)

    def gold_text(self, gold: Any) -> str:
        is_json = isinstance(gold, str) and self.extract(gold) is not None
        return gold if is_json else to_json(gold, by_alias=True).decode()

    def _dump(self, answer: Any) -> Any:
        if isinstance(answer, dict):  # As `Samples.load` gives it.
            with suppress(ValueError):
                answer = self._adapter.validate_json(to_json(answer))
        return self._adapter.dump_python(answer, by_alias=True, warnings=False)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.schema)

    @cached_property
    def _validate(self) -> Callable[[str], Any]:
        if isinstance(self.schema, dict):
            return _json_schema_validator(self.schema)
        return self._adapter.validate_json


def _answer_part(reply: str) -> str:
    """A reply without its thinking, unless the tag is only text inside its JSON."""
    try:
        parse_json(reply)
    except ValueError:
        return visible(reply)
    return reply


def field_names(ignore: Any) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    return (ignore,) if isinstance(ignore, str) else tuple(ignore)


def _json_schema_validator(schema: dict[str, Any]) -> Callable[[str], Any]:
    import jsonschema  # type: ignore[import-untyped,unused-ignore]
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
        for reference in re.findall(r'"\$ref":"([^"]*)"', to_json(schema).decode()):
            resolver.lookup(reference)
    except Unresolvable as error:
        raise ConfigError(f"The JSON Schema refers to {error.ref!r}, which it lacks.") from error
    except jsonschema.SchemaError as error:
        raise ConfigError(f"The JSON Schema is not valid: {error.message}") from error
    validator = kind(schema, registry=Registry())  # An empty registry never fetches a `$ref`.

    def validate(text: str) -> Any:
        if not validator.is_valid(value := parse_json(text)):
            raise ValueError("The value breaks the schema.")
        return value

    return validate
