"""JSON schemas in the form that OpenAI enforces."""

from typing import Any

_HOLD_SCHEMAS = ("items", "prefixItems", "anyOf", "allOf", "oneOf")
_NAME_SCHEMAS = ("properties", "$defs", "definitions")


def strict(schema: Any) -> Any:
    """`schema` with every property required and no other allowed.

    Whatever follows the result follows `schema` too. Raises `ValueError` for an object whose keys
    are free, which has no such form.
    """
    if isinstance(schema, list):
        return [strict(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: value for key, value in schema.items() if key != "default"}
    for key in schema.keys() & _HOLD_SCHEMAS:
        result[key] = strict(schema[key])
    for key in schema.keys() & _NAME_SCHEMAS:
        result[key] = {name: strict(each) for name, each in schema[key].items()}
    if schema.get("type") == "object" or "properties" in schema:
        if schema.get("additionalProperties") or "properties" not in schema:
            raise ValueError("An object with free keys cannot be strict.")
        result |= {"required": [*schema["properties"]], "additionalProperties": False}
    return result
