import json

from diversekit._types.candidate import Reply
from diversekit.answers import NumberAnswer
from diversekit.samplers import ParallelSampler
from diversekit.testing import ScriptedLLM

Q = "How many are left?"


def sampler(script, expect=NumberAnswer(), **options):  # noqa: B008
    return ParallelSampler(ScriptedLLM(script, **options), expect=expect)


def waves(selector):
    """How many choices each request asked for."""
    return [call.n for call in selector.sampler.llm.calls]


def tool_reply(name, call_id="call_1", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return Reply(tool_calls=[call], finish_reason="tool_calls")
