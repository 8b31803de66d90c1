"""A grid's attributes, from what the user gave and from the answer's schema."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from pydantic_core import to_jsonable_python

from ...errors import ConfigError
from ..parts import check_shares

Attributes: TypeAlias = Mapping[str, Collection[Any] | Mapping[Any, float]] | Sequence[str]
"""Each attribute's values, or its values' weights; or the names of a schema's fields."""
Kind: TypeAlias = dict[str, Any]
"""One thing that a schema's field may be: a `type`, an `enum`, or anything if it is empty."""

_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


@dataclass
class Attribute:
    values: list[Any]
    weights: list[float]

    @property
    def period(self) -> int:
        """The fewest responses in which the values have exactly their shares."""
        total = sum(self.weights)
        shares = (Fraction(weight / total) for weight in self.weights)
        return math.lcm(*(share.limit_denominator().denominator for share in shares))


def read_attributes(given: Attributes | None, schema: dict[str, Any]) -> dict[str, Attribute]:
    fields = {name: _kinds(each, schema) for name, each in schema.get("properties", {}).items()}
    listed = [name for name, kinds in fields.items() if _options(kinds)]
    if given is None:
        given = listed
    if isinstance(given, list | tuple) and all(name in listed for name in given):
        given = {name: _options(fields[name]) for name in given}
    if not given or not isinstance(given, Mapping):
        raise ConfigError(
            'GridSampler needs attributes, such as {"tone": ["calm", "angry"]}, or the names of '
            f"Literal or enum fields in the sampler's SchemaAnswer. It has {listed or 'none'}."
        )
    return {name: _attribute(name, values, fields.get(name)) for name, values in given.items()}


def _attribute(name: str, given: Any, kinds: list[Kind] | None) -> Attribute:
    if not isinstance(name, str) or isinstance(given, str) or not isinstance(given, Collection):
        raise ConfigError(f"{name!r} needs a list of values or a dict of weights: {given!r:.80}.")
    values = to_jsonable_python(list(given), fallback=str)
    if isinstance(given, set | frozenset):  # Their order changes from process to process.
        values.sort(key=str)
    if kinds:
        values = [_as_field(name, value, kinds) for value in values]
    if not values or len(set(map(label, values))) < len(values):
        raise ConfigError(f"{name!r} needs values, each listed once, not {given!r:.80}.")
    weights = list(given.values()) if isinstance(given, Mapping) else [1] * len(values)
    check_shares(weights)
    return Attribute(values, [*map(float, weights)])


def label(value: Any) -> str:
    """What a value is known by. A `float` field gives 1 back as 1.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _as_field(name: str, value: Any, kinds: list[Kind]) -> Any:
    """A value in the type of its field. A command line gives 1 as "1"."""
    import jsonschema  # type: ignore[import-untyped,unused-ignore]

    readings = [value]
    with suppress(ValueError):
        readings.append(json.loads(value) if isinstance(value, str) else json.dumps(value))
    for reading in readings:
        if jsonschema.Draft202012Validator({"anyOf": kinds}).is_valid(reading):
            return reading
    allowed = _options(kinds) or [kind.get("type") for kind in kinds]
    raise ConfigError(f"The schema allows {allowed} as {name!r}, and not {value!r}.")


def _kinds(field: Any, schema: dict[str, Any]) -> list[Kind]:
    match field:
        case {"enum": [*options]}:
            return [{"enum": options}]
        case {"const": option}:
            return [{"enum": [option]}]
        case {"$ref": str(reference)} if reference.count("/") == 2:
            _, section, name = reference.split("/")
            return _kinds(schema.get(section, {}).get(name), schema)
        case {"anyOf": [*parts]} | {"oneOf": [*parts]} | {"allOf": [*parts]}:
            return [kind for part in parts for kind in _kinds(part, schema)]
        case {"type": kind}:
            return [{"type": kind}]
    return [{}]


def _options(kinds: list[Kind]) -> list[Any]:
    """The values of a `Literal` or an enum, which may be optional; nothing for any other field."""
    lists = [kind.get("enum", []) for kind in kinds if kind != {"type": "null"}]
    return [option for options in lists for option in options] if all(lists) else []


def pinned(schema: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """The schema with each of these fields required, and held to one value."""
    fields: dict[str, Any] = {name: {"enum": [value]} for name, value in values.items()}
    for name, value in values.items():
        if kind := _JSON_TYPES.get(type(value)):
            fields[name] |= {"type": kind}
    required = list(dict.fromkeys([*schema.get("required", ()), *values]))
    return schema | {"properties": schema["properties"] | fields, "required": required}
