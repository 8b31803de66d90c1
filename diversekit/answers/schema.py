"""A structured object as the answer."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from ..errors import ConfigError
from .format import AnswerFormat
from .json_values import canonical, json_texts, parse_json
from .statements import visible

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
        if self.instruction:
            instruction = self.instruction.replace("{schema}", to_json(schema).decode())
            object.__setattr__(self, "instruction", instruction)
        _ = self._validate  # A broken schema is refused now, not after the first call.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.schema, self.instruction, self.ignore)

    def extract(self, reply: str, question: str = "") -> Any:
        # JSON first: a string inside it may mention a thinking tag.
        whole = [reply] if reply.lstrip().startswith(("{", "[", '"')) else []
        for text in chain(whole, json_texts(visible(reply))):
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
        return self._adapter.dump_python(answer, warnings=False)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.schema)

    @cached_property
    def _validate(self) -> Callable[[str], Any]:
        if isinstance(self.schema, dict):
            return _json_schema_validator(self.schema)
        return self._adapter.validate_json


def field_names(ignore: Any) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    return (ignore,) if isinstance(ignore, str) else tuple(ignore)


def _json_schema_validator(schema: dict[str, Any]) -> Callable[[str], Any]:
    import jsonschema  # type: ignore[import-untyped,unused-ignore]
    from referencing import Registry

    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ConfigError(f"The JSON Schema is not valid: {error.message}") from error
    validator = kind(schema, registry=Registry())  # An empty registry never fetches a `$ref`.

    def validate(text: str) -> Any:
        if not validator.is_valid(value := parse_json(text)):
            raise ValueError("The value breaks the schema.")
        return value

    return validate
