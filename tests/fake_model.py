"""The dry run's made-up replies, with the endings and the price that docs and examples need."""

from diversekit.testing import ScriptedTransport, made_up_reply


def reply_to(call):
    prompt = str(call.messages)
    if "<Solution 1>" in prompt:
        return made_up_reply(call, "The answer is 18.")
    if "numbered list" in prompt or "separated by commas" in prompt:
        return made_up_reply(call, "")
    if "code block" in prompt:
        return made_up_reply(call, "\n```python\nname = 'amber'\n```")
    return made_up_reply(call, "9 * 2 = 18. The answer is 18.\nScore: 7")


class FakeTransport(ScriptedTransport):
    def __init__(self, *args):
        super().__init__(reply_to)

    def price(self, input_tokens, output_tokens):
        return (input_tokens + output_tokens) / 1e7
