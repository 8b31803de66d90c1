"""An HTTP server on loopback that speaks OpenAI's, Anthropic's, Gemini's and Ollama's formats."""

import asyncio
import inspect
import itertools
import json
import socket
import threading
from dataclasses import dataclass, field

from aiohttp import web

from . import wire_formats

ROUTES = {
    "openai": ("openai/gpt-4o-mini", "/v1"),
    "hosted_vllm": ("hosted_vllm/test-model", "/v1"),
    "anthropic": ("anthropic/claude-sonnet-4-5", ""),
    "gemini": ("gemini/gemini-2.5-flash", "/v1beta"),
    "ollama": ("ollama_chat/llama3", ""),
}


async def until(condition):
    """Wait for something that another thread does. The test's own timeout ends a vain wait."""
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.005)


@dataclass
class Choice:
    """One reply. `message` adds fields, such as `tool_calls`, in OpenAI's format."""

    text: str | None
    finish: str = "stop"
    message: dict = field(default_factory=dict)
    logprobs: list | None = None


@dataclass
class Refusal:
    """An error status."""

    status: int
    message: str = "no"
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)
    """More of the error's body."""


@dataclass
class Received:
    body: dict
    headers: dict
    n: int
    stream: bool

    @property
    def prompt(self):
        """The last message's text."""
        last = (self.body.get("messages") or self.body["contents"])[-1]
        content = last.get("content") or last.get("parts") or ""
        return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


class Server:
    """Runs on its own thread. Set its attributes to say how it behaves.

    `reply(received)` gives one choice's text or `Choice`. `fault(received)` gives `None`, a
    `Refusal`, or one of "hang", "reset", "garbage", "no_choices", "one_choice", "no_usage",
    "cut_stream" and "stall_stream". The last two strike after half of the stream.
    `details` and `prompt_cache` are as in `wire_formats`.
    """

    def __init__(self, slots=10_000):
        numbers = itertools.count(1)
        self.reply = lambda received: f"reply {next(numbers)}"
        self.fault = lambda received: None
        self.latency = lambda received: 0
        self.on_sent = lambda received, choices, usage: None
        self.seconds_per_piece = 0
        self.max_n = None
        self.details = {}
        self.prompt_tokens = lambda received: len(received.prompt.split()) + 1
        self.prompt_cache = None
        self.is_vllm = True
        """Other servers ignore vLLM's own stream options."""
        self.other_paths = []
        self.requests = []
        self.input_tokens = self.output_tokens = 0
        """As reported in responses that were sent whole."""
        self.in_flight = self.most_in_flight = self.disconnects = 0
        self._slots = asyncio.Semaphore(slots)

    def script(self, *replies):
        queue = iter(replies)
        self.reply = lambda received: next(queue)

    def faults(self, *faults):
        queue = iter(faults)
        self.fault = lambda received: next(queue, None)

    def llm(self, route="hosted_vllm", **options):
        """`route` is a key of `ROUTES`, or a whole model name."""
        from diversekit import LLM

        model, path = ROUTES.get(route.partition("/")[0], (route, "/v1"))
        model = route if "/" in route else model
        return LLM(model, **{"api_base": self.url + path, "api_key": "sk-test-key"} | options)

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(started)), daemon=True
        )
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *exception):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    async def _serve(self, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener, backlog=2048).start()
        self.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        self.connections = lambda: len(server.connections)

        def abort():
            for connection in server.connections:
                if connection.transport:
                    connection.transport.abort()

        self.drop_connections = lambda: self._loop.call_soon_threadsafe(abort)
        started.set()
        await self._stop.wait()
        # asyncio takes a few turns to set up a connection that it has accepted, and leaks the
        # socket if the listener closes meanwhile. So stop accepting, and let those turns pass.
        self._loop.remove_reader(listener)
        for _ in range(3):
            await asyncio.sleep(0)
        abort()
        await runner.cleanup()

    async def _handle(self, request):
        if not (wire := wire_formats.for_path(request.path)):
            self.other_paths.append(request.path)
            return web.json_response({}, status=404)
        body = json.loads(await request.content.read())
        n = body.get("n") or body.get("generationConfig", {}).get("candidate_count") or 1
        stream = bool(body.get("stream")) or "stream" in request.path
        received = Received(body, dict(request.headers), n, stream)
        self.requests.append(received)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            async with self._slots:
                return await self._respond(request, received, wire)
        except (asyncio.CancelledError, ConnectionError):
            self.disconnects += 1
            raise asyncio.CancelledError from None
        finally:
            self.in_flight -= 1

    async def _respond(self, request, received, wire):
        objection = wire.objection(received.body)
        fault = Refusal(400, objection) if objection else self.fault(received)
        if isinstance(fault, Refusal):
            error = {"error": {"message": fault.message, "code": fault.status, **fault.fields}}
            return web.json_response(error, status=fault.status, headers=fault.headers)
        if fault == "hang":
            await asyncio.Event().wait()
        if fault == "garbage":
            return web.Response(text='{"choices": [{"mess', content_type="application/json")
        if fault == "reset" or (fault == "cut_stream" and not received.stream):
            request.transport.abort()
            return web.Response()
        count = min(received.n, self.max_n or received.n)
        count = {"no_choices": 0, "one_choice": 1}.get(fault, count)
        choices = [self.reply(received) for _ in range(count)]
        choices = [c if isinstance(c, Choice) else Choice(c) for c in choices]
        written = sum(len((choice.text or "").split()) for choice in choices)
        read, entries = self.prompt_tokens(received), set()
        details = (
            self.details | {"hidden": self.details["hidden"] * count}
            if "hidden" in self.details
            else self.details
        )
        details = details | ({"model": model} if (model := received.body.get("model")) else {})
        if self.prompt_cache:
            read, from_cache, entries = self.prompt_cache.read(received.body)
            details |= from_cache
        usage = None if fault == "no_usage" else (read, written + details.get("hidden", 0))
        if wait := self.latency(received):
            await (wait if inspect.isawaitable(wait) else asyncio.sleep(wait))
        if entries:
            self.prompt_cache.entries |= entries
        if not received.stream:
            response = web.json_response(wire.whole(choices, usage, details))
        else:
            response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await response.prepare(request)
            asked = received.body if self.is_vllm else {"stream_options": {"include_usage": True}}
            events = list(wire.events(choices[0] if choices else Choice(""), usage, details, asked))
            if fault in ("cut_stream", "stall_stream"):
                del events[len(events) // 2 :]
            for event in events:
                await asyncio.sleep(self.seconds_per_piece)
                await response.write(event.encode())
            if fault == "stall_stream":
                await asyncio.Event().wait()
            if fault == "cut_stream":
                request.transport.abort()
                return response
        self.on_sent(received, choices, usage)
        if usage:
            self.input_tokens += usage[0]
            self.output_tokens += usage[1]
        return response
