"""A grid's attributes, from what the user gave and from the answer's schema."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pydantic_core import to_jsonable_python

from ...errors import ConfigError
from ..parts import check_shares

Attributes: TypeAlias = Mapping[str, Collection[Any] | Mapping[Any, float]] | Sequence[str]
"""Each attribute's values, or its values' weights; or the names of a schema's fields."""

_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


@dataclass
class Attribute:
    values: list[Any]
    weights: list[float]


def read_attributes(given: Attributes | None, schema: dict[str, Any]) -> dict[str, Attribute]:
    fields = {name: _options(each, schema) for name, each in schema.get("properties", {}).items()}
    listed = [name for name, options in fields.items() if options]
    if given is None:
        given = listed
    if isinstance(given, list | tuple) and all(name in listed for name in given):
        given = {name: fields[name] for name in given}
    if not given or not isinstance(given, Mapping):
        raise ConfigError(
            'GridSampler needs attributes, such as {"tone": ["calm", "angry"]}, or the names of '
            f"Literal or enum fields in the sampler's SchemaAnswer. It has {listed or 'none'}."
        )
    return {name: _attribute(name, values, fields.get(name)) for name, values in given.items()}


def _attribute(name: str, given: Any, allowed: list[Any] | None) -> Attribute:
    if not isinstance(name, str) or isinstance(given, str) or not isinstance(given, Collection):
        raise ConfigError(f"{name!r} needs a list of values or a dict of weights: {given!r:.80}.")
    values = to_jsonable_python(list(given), fallback=str)
    if isinstance(given, set | frozenset):  # Their order changes from process to process.
        values.sort(key=str)
    if not values or len(set(map(str, values))) < len(values):
        raise ConfigError(f"{name!r} needs values, each listed once, not {given!r:.80}.")
    if allowed:
        by_text = {str(option): option for option in allowed}  # A command line gives 1 as "1".
        if unknown := [value for value in values if str(value) not in by_text]:
            raise ConfigError(f"The schema allows {allowed} as {name!r}, and not {unknown}.")
        values = [by_text[str(value)] for value in values]
    weights = list(given.values()) if isinstance(given, Mapping) else [1] * len(values)
    check_shares(weights)
    return Attribute(values, [*map(float, weights)])


def _options(field: Any, schema: dict[str, Any]) -> list[Any]:
    """The values of a `Literal` or an enum, which may be optional; nothing for any other field."""
    match field:
        case {"enum": [*options]}:
            return options
        case {"const": option}:
            return [option]
        case {"$ref": str(reference)} if reference.count("/") == 2:
            _, section, name = reference.split("/")
            return _options(schema.get(section, {}).get(name), schema)
        case {"anyOf": [*kinds]} | {"oneOf": [*kinds]} | {"allOf": [*kinds]}:
            parts = [_options(kind, schema) for kind in kinds if kind != {"type": "null"}]
            return [option for part in parts for option in part] if all(parts) else []
    return []


def pinned(schema: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """The schema with each of these fields required, and held to one value."""
    fields: dict[str, Any] = {name: {"enum": [value]} for name, value in values.items()}
    for name, value in values.items():
        if kind := _JSON_TYPES.get(type(value)):
            fields[name] |= {"type": kind}
    required = list(dict.fromkeys([*schema.get("required", ()), *values]))
    return schema | {"properties": schema["properties"] | fields, "required": required}
