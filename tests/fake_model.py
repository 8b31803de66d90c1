"""A model that answers any prompt in the form that it asks for, for running docs and examples."""

import itertools
import json
import re

from diversekit import Reply
from diversekit._types.messages import text_of
from diversekit.testing import ScriptedTransport

WORDS = re.findall(
    r"\w+",
    "amber basil cedar delta ember fjord grove harbor iris juniper kelp lagoon meadow nectar "
    "onyx pebble quartz river saffron tundra umber violet willow xenon yarrow zephyr",
)
_numbers = itertools.count()


def phrase():
    """Words that no earlier call gave."""
    number = next(_numbers)
    return f"{WORDS[number % 26]} {WORDS[number // 26 % 26]} {number}"


def instance(schema, root, count):
    """A value that follows a JSON Schema."""
    if "$ref" in schema:
        return instance(root["$defs"][schema["$ref"].rpartition("/")[2]], root, count)
    if choices := schema.get("anyOf"):
        return instance(choices[0], root, count)
    if choices := schema.get("enum"):
        return choices[0]
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        return {name: instance(field, root, count) for name, field in fields.items()}
    if schema.get("type") == "array":
        return [instance(schema.get("items", {}), root, 1) for _ in range(count)]
    return {"integer": 1, "number": 0.5, "boolean": True}.get(schema.get("type"), phrase())


def reply_to(call):
    prompt = text_of(call.messages[-1])
    stated = re.search(r"Give (\d+) ", prompt)
    count = int(stated[1]) if stated else 3
    logprobs = [-0.5] if call.params.get("logprobs") else None
    if schema := call.params.get("response_format", {}).get("json_schema", {}).get("schema"):
        text = json.dumps(instance(schema, schema, count))
    elif "<Solution 1>" in prompt and "<New Solution>" not in prompt:
        text = "".join(f"<Solution {i}>{phrase()}. The answer is 18." for i in range(count))
    elif "numbered list" in prompt:
        text = "\n".join(f"{i + 1}. {phrase()}" for i in range(count))
    elif "separated by commas" in str(call.messages):
        text = ", ".join(phrase() for _ in range(count))
    elif "code block" in prompt:
        text = f"```python\nname = {phrase()!r}\n```"
    else:
        text = f"{phrase()}. 9 * 2 = 18. The answer is 18.\nScore: 7"
    return Reply(text=text, logprobs=logprobs)


class FakeTransport(ScriptedTransport):
    def __init__(self, *args):
        super().__init__(reply_to)

    def price(self, input_tokens, output_tokens):
        return (input_tokens + output_tokens) / 1e7
