"""Each provider's response body, whole and streamed, and the requests that it rejects.

`usage` is the input and output tokens. `details` may hold the parts of them that were "cached",
"written" to the cache and "hidden" as reasoning, and OpenRouter's "cost".
"""

import json
import re
from itertools import pairwise

NO_DETAILS: dict = {}


def for_path(path):
    for ending, wire in (
        ("/chat/completions", OpenAI),
        ("/messages", Anthropic),
        ("enerateContent", Gemini),
        ("/api/chat", Ollama),
    ):
        if path.endswith(ending):
            return wire
    return None


def pieces(text):
    return re.findall(r"\s*\S+|\s+", text or "")


def event(data, name=None):
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from objects_in(item)


class Wire:
    @staticmethod
    def objection(request):
        """Why the provider would answer this request with a 400, if it would."""


class OpenAI(Wire):
    """Also Azure's, DeepSeek's, OpenRouter's and vLLM's format."""

    @staticmethod
    def objection(request):
        model, shape = request.get("model", ""), request.get("response_format") or {}
        if not model.startswith(("gpt", "deepseek")):
            return None
        if "stream_interval" in request:
            return "Unrecognized request argument supplied: stream_interval"
        if shape.get("type") == "json_object" and "json" not in str(request["messages"]).lower():
            return "'messages' must contain the word 'json' to use 'response_format' 'json_object'."
        if not (spec := shape.get("json_schema")):
            return None
        if model.startswith("deepseek"):
            return "This response_format type is unavailable now"
        loose = [
            each
            for each in objects_in(spec["schema"])
            if each.get("type") == "object"
            and (
                each.get("additionalProperties") is not False
                or {*each.get("required", ())} != {*each.get("properties", ())}
            )
        ]
        if spec["schema"].get("type") != "object" or (spec.get("strict") and loose):
            return f"Invalid schema for response_format '{spec['name']}'"
        return None

    @staticmethod
    def body(kind, choices, usage, details=NO_DETAILS):
        model = details.get("model", "gpt-4o-mini")
        body = {"id": "1", "object": kind, "created": 1, "model": model, "choices": choices}
        if usage:
            names = ("prompt_tokens", "completion_tokens", "total_tokens")
            body["usage"] = dict(zip(names, (*usage, sum(usage)), strict=True))
            if details.keys() - {"model"}:
                body["usage"] |= {
                    "prompt_tokens_details": {
                        "cached_tokens": details.get("cached", 0),
                        "cache_write_tokens": details.get("written", 0),
                    },
                    "completion_tokens_details": {"reasoning_tokens": details.get("hidden", 0)},
                }
            if "cost" in details:
                body["usage"]["cost"] = details["cost"]
        return body

    @classmethod
    def whole(cls, choices, usage, details=NO_DETAILS):
        listed = [
            {
                "index": index,
                "message": {"role": "assistant", "content": choice.text, **choice.message},
                "finish_reason": choice.finish,
                "logprobs": choice.logprobs
                and {
                    "content": [
                        {"token": "x", "logprob": value, "top_logprobs": []}
                        for value in choice.logprobs
                    ]
                },
            }
            for index, choice in enumerate(choices)
        ]
        return cls.body("chat.completion", listed, usage, details)

    @classmethod
    def events(cls, choice, usage, details=NO_DETAILS, request=NO_DETAILS):
        """Usage comes last, and only on request. vLLM can add it to every chunk."""
        options, step = request.get("stream_options") or {}, request.get("stream_interval", 1)
        words = pieces(choice.text)

        def chunk(delta, written, finish=None):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            so_far = usage and options.get("continuous_usage_stats") and (usage[0], written)
            return event(cls.body("chat.completion.chunk", choices, so_far, details))

        yield chunk({"role": "assistant", **choice.message}, 0)
        for start, end in pairwise([0, *range(1, len(words), step), len(words)]):
            yield chunk({"content": "".join(words[start:end])}, end)
        yield chunk({}, len(words), choice.finish)
        if usage and options.get("include_usage"):
            yield event(cls.body("chat.completion.chunk", [], usage, details))
        yield "data: [DONE]\n\n"


class Anthropic(Wire):
    @staticmethod
    def objection(request):
        blocks = list(objects_in([request.get(key) for key in ("tools", "system", "messages")]))
        if sum("cache_control" in block for block in blocks) > 4:
            return "A maximum of 4 blocks with cache_control may be provided."
        if any(block.get("type") == "text" and not block["text"].strip() for block in blocks):
            return "messages: text content blocks must contain non-whitespace text"
        return None

    @staticmethod
    def whole(choices, usage, details=NO_DETAILS):
        cached, written = details.get("cached", 0), details.get("written", 0)
        finish = choices[0].finish
        return {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": details.get("model", "claude-sonnet-4-5"),
            "content": [{"type": "text", "text": choice.text} for choice in choices[:1]],
            "stop_reason": {"length": "max_tokens", "stop": "end_turn"}.get(finish, finish),
            "usage": {
                "input_tokens": usage[0] - cached - written,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": written,
                "output_tokens": usage[1],
            },
        }

    @classmethod
    def events(cls, choice, usage, details=NO_DETAILS, request=NO_DETAILS):
        whole = cls.whole([choice], (usage[0], 0), details)
        steps = [
            ("message_start", {"message": whole | {"content": [], "stop_reason": None}}),
            ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
            *(
                ("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": text}})
                for text in pieces(choice.text)
            ),
            ("content_block_stop", {"index": 0}),
            (
                "message_delta",
                {
                    "delta": {"stop_reason": whole["stop_reason"]},
                    "usage": {"output_tokens": usage[1]},
                },
            ),
            ("message_stop", {}),
        ]
        return (event({"type": name, **data}, name) for name, data in steps)


class Gemini(Wire):
    @staticmethod
    def whole(choices, usage, details=NO_DETAILS):
        candidates = [
            {"index": index, "content": {"role": "model", "parts": [{"text": choice.text}]}}
            | {"finishReason": "MAX_TOKENS" if choice.finish == "length" else choice.finish.upper()}
            for index, choice in enumerate(choices)
        ]
        names = ("promptTokenCount", "candidatesTokenCount", "totalTokenCount")
        counts = dict(zip(names, (*usage, sum(usage)), strict=True))
        if hidden := details.get("hidden"):
            counts |= {"thoughtsTokenCount": hidden, "candidatesTokenCount": usage[1] - hidden}
        if cached := details.get("cached"):
            counts["cachedContentTokenCount"] = cached
        if choices and choices[0].finish == "blocked":
            return {
                "promptFeedback": {"blockReason": "PROHIBITED_CONTENT"},
                "usageMetadata": counts,
            }
        return {"candidates": candidates, "usageMetadata": counts}

    @classmethod
    def events(cls, choice, usage, details=NO_DETAILS, request=NO_DETAILS):
        for text in pieces(choice.text):
            yield event({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]})
        yield event(cls.whole([type(choice)("", choice.finish)], usage, details))


class Ollama(Wire):
    @staticmethod
    def whole(choices, usage, details=NO_DETAILS):
        return {
            "model": "llama3",
            "message": {"role": "assistant", "content": choices[0].text},
            "done": True,
            "done_reason": choices[0].finish,
            "prompt_eval_count": usage[0],
            "eval_count": usage[1],
        }

    @classmethod
    def events(cls, choice, usage, details=NO_DETAILS, request=NO_DETAILS):
        for text in pieces(choice.text):
            message = {"role": "assistant", "content": text}
            yield json.dumps({"model": "llama3", "message": message, "done": False}) + "\n"
        yield json.dumps(cls.whole([type(choice)("", choice.finish)], usage, details)) + "\n"


class PromptCache:
    """Anthropic's rules, with a word for a token.

    A prefix is cached only at a marked block, from `least` tokens on. A mark also finds an entry
    up to 20 blocks before it. An entry exists once the response that writes it has begun.
    Tools and an output schema come before the messages.
    """

    def __init__(self, least=1024):
        self.least, self.entries = least, set()
        self.paid = 0.0
        """In uncached input tokens: a write counts 1.25, and a read 0.1."""

    def read(self, request):
        """The input tokens, their details, and the entries to add when the response begins."""
        turns = [{"role": "system", "content": request.get("system") or []}, *request["messages"]]
        head = [request.get(name) for name in ("tools", "output_config", "output_format")]
        key, size, prefixes, marks = str(head), 0, [], []
        for turn in turns:
            content = turn["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                text = block.get("text", "")
                key, size = hash((key, turn["role"], text)), size + len(text.split())
                if (
                    block.keys() & {"cache_control", "prompt_cache_breakpoint"}
                    and size >= self.least
                ):
                    marks.append(len(prefixes))
                prefixes.append((key, size))
        near = [prefix for mark in marks for prefix in prefixes[max(0, mark - 20) : mark + 1]]
        cached = max((tokens for key, tokens in near if key in self.entries), default=0)
        written = prefixes[marks[-1]][1] - cached if marks else 0
        self.paid += size - 0.9 * cached + 0.25 * written
        return size, {"cached": cached, "written": written}, {prefixes[mark][0] for mark in marks}
