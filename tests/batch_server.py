"""OpenAI's, Azure's and Anthropic's batch services on loopback.

What it receives and what it sends are checked against the types in the providers' own SDKs.
"""

import itertools
import json
import random
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.parser import BytesParser
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import RLock, Thread
from urllib.parse import urlsplit

import openai.types
from anthropic.types import message_create_params
from anthropic.types.messages import MessageBatch, MessageBatchIndividualResponse
from openai.types.chat import ChatCompletion, completion_create_params
from pydantic import ConfigDict, TypeAdapter

from diversekit import LLM

KEY = "sk-batch-test-key"
ROUTES = {
    "openai": ("openai/gpt-6-luna", "/v1"),
    "azure": ("azure/gpt-6-luna", ""),
    "anthropic": ("anthropic/claude-haiku-5-5", ""),
}
INPUT_TOKENS, OUTPUT_TOKENS = 100, 20
"""For each request, and for each choice."""


@dataclass
class Batch:
    id: str
    route: str
    requests: dict
    """Bodies by `custom_id`."""
    headers: dict
    fields: dict = field(default_factory=dict)
    created: float = field(default_factory=time.time)
    polls: int = 0
    status: str = "in_progress"
    results: list = field(default_factory=list)


class StatusError(Exception):
    """A response with an error status."""


class BatchServer:
    """Set its attributes to say how it behaves.

    `reply(body)` gives one choice's text, or Anthropic's content blocks. `fault(body)` gives
    `None`, "expired", "cancelled" or an HTTP status for one request. `trouble(method, path)` gives
    `None`, a status with which to refuse a call, or "lost" to carry it out and lose the answer.
    A batch ends at its second poll, unless `paused`.
    """

    def __init__(self):
        numbers = itertools.count(1)
        self.reply = lambda body: f"reply {next(numbers)}"
        self.fault = lambda body: None
        self.trouble = lambda method, path: None
        self.paused = False
        self.validates = True
        self.most_queued = 10**9
        self.batches, self.files, self.mistakes, self.plain_requests = [], {}, [], []
        self.replies_billed = self.requests_billed = 0
        self._lock, self._file_ids = RLock(), itertools.count()

    @property
    def sizes(self):
        return [len(batch.requests) for batch in self.batches]

    def options(self, route):
        model, path = ROUTES[route]
        return {"model": model, "api_base": self.url + path, "api_key": KEY}

    def llm(self, route="openai", **options):
        return LLM(**self.options(route) | {"batch": True} | options)

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.mock = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()
        assert not self.mistakes

    def handle(self, method, url, headers, content):
        path = urlsplit(url).path
        route = "azure" if path.startswith("/openai/") else "openai"
        route = "anthropic" if path.startswith("/v1/messages") else route
        name = {"openai": "authorization", "azure": "api-key", "anthropic": "x-api-key"}[route]
        key = headers.get(name) or headers.get("authorization", "")
        if key.removeprefix("Bearer ") != KEY:
            raise StatusError(401, f"Incorrect API key provided: {key}")
        assert route != "azure" or "api-version=" in url or path.startswith("/openai/v1/")
        assert route != "anthropic" or headers["anthropic-version"]
        if isinstance(trouble := self.trouble(method, path), int):
            raise StatusError(trouble, "trouble")
        with self._lock:
            parts = re.sub(r"^(/openai)?(/v1)?(/messages(?=/))?/", "", path).split("/")
            answer = self._answer(route, method, parts, headers, content)
        if trouble == "lost":
            raise StatusError(504, "The gateway timed out.")
        return answer

    def _answer(self, route, method, parts, headers, content):
        match method, parts:
            case "POST", ["files"]:
                return self._upload(headers, content)
            case "GET", ["files", name, "content"] if name in self.files:
                return self.files[name]
            case "DELETE", ["files", name] if name in self.files:
                del self.files[name]
                return _checked(openai.types.FileDeleted, id=name, object="file", deleted=True)
            case "POST", ["batches"]:
                return self._describe(self._create(route, json.loads(content), headers))
            case "GET", ["batches"]:
                listed = [self._describe(b) for b in reversed(self.batches) if b.route == route]
                return {"object": "list", "data": listed, "has_more": False}
            case "GET", ["batches", name, *rest] if found := self._find(name):
                if rest:
                    assert found.status != "in_progress"
                    return _lines(found.results)
                found.polls += not self.paused
                if found.polls >= 2 and found.status == "in_progress":
                    self._finish(found)
                return self._describe(found)
            case "POST", [*_, "completions" | "messages"]:
                self.plain_requests.append((body := json.loads(content), headers))
                return self._generate(route, body)
        raise StatusError(404, "No such object.")

    def _find(self, name):
        return next((batch for batch in self.batches if batch.id == name), None)

    def _store(self, content):
        self.files[name := f"file-{next(self._file_ids)}"] = content
        return name

    def _upload(self, headers, content):
        head = f"Content-Type: {headers['content-type']}\r\n\r\n".encode()
        parts = BytesParser().parsebytes(head + content).get_payload()
        form = {part.get_param("name", header="content-disposition"): part for part in parts}
        assert form["purpose"].get_payload() == "batch"
        filename = form["file"].get_filename()
        assert filename.endswith(".jsonl")
        data = form["file"].get_payload(decode=True)
        about = {"filename": filename, "bytes": len(data), "purpose": "batch", "object": "file"}
        stored = {"id": self._store(data), "created_at": 1, "status": "processed"}
        return _checked(openai.types.FileObject, **about, **stored)

    def _create(self, route, body, headers):
        if route == "anthropic":
            assert body.keys() == {"requests"}
            pairs, body = [(r["custom_id"], r["params"]) for r in body["requests"]], {}
            assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name, _ in pairs)
            shape = message_create_params.MessageCreateParamsNonStreaming
        else:
            url = "/v1/chat/completions"  # Azure documents it without the version.
            assert body["endpoint"] == (url.removeprefix("/v1") if route == "azure" else url)
            _validate(openai.types.BatchCreateParams, body | {"endpoint": url})
            lines = list(map(json.loads, self.files[body["input_file_id"]].splitlines()))
            assert all(
                (line["method"], line["url"]) == ("POST", body["endpoint"]) for line in lines
            )
            pairs = [(line["custom_id"], line["body"]) for line in lines]
            shape = completion_create_params.CompletionCreateParamsNonStreaming
        assert 0 < len(pairs) == len(dict(pairs))
        for _, request in pairs if self.validates else ():
            # The SDK's types no longer list this parameter of a beta.
            in_beta = "structured-outputs" in headers.get("anthropic-beta", "")
            _validate(
                shape, {k: v for k, v in request.items() if k != "output_format" or not in_beta}
            )
        queued = sum(len(b.requests) for b in self.batches if b.status == "in_progress")
        batch = Batch(f"batch_{len(self.batches)}", route, dict(pairs), dict(headers), body)
        self.batches.append(batch)
        if queued + len(pairs) > self.most_queued:
            error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached."}
            batch.status, body["errors"] = "failed", {"object": "list", "data": [error]}
        return batch

    def _finish(self, batch):
        faults = {name: self.fault(body) for name, body in batch.requests.items()}
        line_for = self._anthropic_line if batch.route == "anthropic" else self._openai_line
        batch.results = [line_for(batch, name, fault) for name, fault in faults.items()]
        random.Random(0).shuffle(batch.results)
        batch.status = next((s for s in ("cancelled", "expired") if s in faults.values()), None)
        batch.status = batch.status or "completed"
        for name, failed in ("output_file_id", False), ("error_file_id", True):
            lines = [line for line in batch.results if bool(faults[line["custom_id"]]) == failed]
            if lines and batch.route != "anthropic":
                batch.fields[name] = self._store(_lines(lines))

    def _openai_line(self, batch, name, fault):
        line = {"id": "batch_req_1", "custom_id": name, "response": None, "error": None}
        if isinstance(fault, str):
            return line | {"error": {"code": f"batch_{fault}", "message": "It was not run."}}
        error = {"error": {"message": "This request failed.", "type": "error", "code": None}}
        body = error if fault else self._generate(batch.route, batch.requests[name])
        return line | {"response": {"status_code": fault or 200, "request_id": "1", "body": body}}

    def _anthropic_line(self, batch, name, fault):
        if isinstance(fault, str):
            result = {"type": fault.replace("ll", "l")}
        elif fault:
            kind = "invalid_request_error" if fault == 400 else "overloaded_error"
            error = {"type": "error", "error": {"type": kind, "message": "This request failed."}}
            result = {"type": "errored", "error": error}
        else:
            message = self._generate(batch.route, batch.requests[name])
            result = {"type": "succeeded", "message": message}
        return _checked(MessageBatchIndividualResponse, custom_id=name, result=result)

    def _generate(self, route, body):
        replies = [self.reply(body) for _ in range(body.get("n", 1))]
        self.requests_billed += 1
        self.replies_billed += len(replies)
        written, shared = OUTPUT_TOKENS * len(replies), {"id": "1", "model": body["model"]}
        if route == "anthropic":
            is_text = isinstance(replies[0], str)
            return shared | {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "text", "text": replies[0]}] if is_text else replies[0],
                "stop_reason": "end_turn" if is_text else "tool_use",
                "stop_sequence": None,
                "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": written},
            }
        choices = [
            {
                "index": at,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": text},
            }
            for at, text in enumerate(replies)
        ]
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": written}
        usage["total_tokens"] = INPUT_TOKENS + written
        about = {"object": "chat.completion", "created": 1, "choices": choices, "usage": usage}
        return _checked(ChatCompletion, **shared, **about)

    def _describe(self, batch):
        if batch.route != "anthropic":
            about = {"object": "batch", "created_at": int(batch.created), "status": batch.status}
            return _checked(openai.types.Batch, id=batch.id, **about, **batch.fields)
        ended = batch.status != "in_progress"
        kinds = [line["result"]["type"] for line in batch.results]
        counts = {
            kind: kinds.count(kind) for kind in ("succeeded", "errored", "canceled", "expired")
        }
        return _checked(
            MessageBatch,
            id=batch.id,
            type="message_batch",
            processing_status="ended" if ended else "in_progress",
            request_counts=counts | {"processing": 0 if ended else len(batch.requests)},
            created_at=datetime.fromtimestamp(batch.created, UTC).isoformat(),
            expires_at=datetime.fromtimestamp(batch.created + 86_400, UTC).isoformat(),
            results_url=f"{self.url}/v1/messages/batches/{batch.id}/results" if ended else None,
        )


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            status, answer = 200, self.server.mock.handle(self.command, self.path, headers, content)
        except StatusError as error:
            status, answer = error.args[0], {"type": "error", "error": {"message": error.args[1]}}
        except Exception as error:
            self.server.mock.mistakes.append(error)
            status, answer = 400, {"error": {"message": repr(error)}}
        is_file = isinstance(answer, bytes)
        data = answer if is_file else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", f"application/{'octet-stream' if is_file else 'json'}")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = _serve  # noqa: N815

    def log_message(self, *arguments):
        pass


def _lines(entries):
    return "".join(json.dumps(entry) + "\n" for entry in entries).encode()


def _checked(model, /, **fields):
    model.model_validate(fields)
    return fields


@cache
def _adapter(shape):
    return TypeAdapter(list[shape], config=ConfigDict(arbitrary_types_allowed=True))


def _validate(shape, body):
    assert body.keys() <= shape.__annotations__.keys(), body
    for value in _adapter(shape).validate_python([body])[0].values():
        if hasattr(value, "__next__"):  # Pydantic checks an iterable only as it is read.
            list(value)
