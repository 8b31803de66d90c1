"""Each provider's response body, whole and streamed."""

import json
import re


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


class OpenAI:
    @staticmethod
    def body(kind, choices, usage):
        body = {"id": "1", "object": kind, "created": 1, "model": "gpt-4o-mini", "choices": choices}
        if usage:
            names = ("prompt_tokens", "completion_tokens", "total_tokens")
            body["usage"] = dict(zip(names, (*usage, sum(usage)), strict=True))
        return body

    @classmethod
    def whole(cls, choices, usage):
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
        return cls.body("chat.completion", listed, usage)

    @classmethod
    def events(cls, choice, usage):
        def chunk(delta, finish=None):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            return event(cls.body("chat.completion.chunk", choices, None))

        yield chunk({"role": "assistant", **choice.message})
        yield from (chunk({"content": piece}) for piece in pieces(choice.text))
        yield chunk({}, choice.finish)
        if usage:
            yield event(cls.body("chat.completion.chunk", [], usage))
        yield "data: [DONE]\n\n"


class Anthropic:
    @staticmethod
    def whole(choices, usage):
        return {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "content": [{"type": "text", "text": choice.text} for choice in choices[:1]],
            "stop_reason": "max_tokens" if choices[0].finish == "length" else "end_turn",
            "usage": {"input_tokens": usage[0], "output_tokens": usage[1]},
        }

    @classmethod
    def events(cls, choice, usage):
        whole = cls.whole([choice], (usage[0], 0))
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


class Gemini:
    @staticmethod
    def whole(choices, usage):
        candidates = [
            {"index": index, "content": {"role": "model", "parts": [{"text": choice.text}]}}
            | {"finishReason": "MAX_TOKENS" if choice.finish == "length" else "STOP"}
            for index, choice in enumerate(choices)
        ]
        names = ("promptTokenCount", "candidatesTokenCount", "totalTokenCount")
        counts = dict(zip(names, (*usage, sum(usage)), strict=True))
        return {"candidates": candidates, "usageMetadata": counts}

    @classmethod
    def events(cls, choice, usage):
        for text in pieces(choice.text):
            yield event({"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]})
        yield event(cls.whole([type(choice)("", choice.finish)], usage))


class Ollama:
    @staticmethod
    def whole(choices, usage):
        return {
            "model": "llama3",
            "message": {"role": "assistant", "content": choices[0].text},
            "done": True,
            "done_reason": choices[0].finish,
            "prompt_eval_count": usage[0],
            "eval_count": usage[1],
        }

    @classmethod
    def events(cls, choice, usage):
        for text in pieces(choice.text):
            message = {"role": "assistant", "content": text}
            yield json.dumps({"model": "llama3", "message": message, "done": False}) + "\n"
        yield json.dumps(cls.whole([type(choice)("", choice.finish)], usage)) + "\n"
