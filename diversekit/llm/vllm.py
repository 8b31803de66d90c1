"""Starts and stops a vLLM server."""

import asyncio
import importlib
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import IO, Any

from ..errors import MissingExtraError, UnreachableError
from .client import LLM
from .templates import reasoning_parser

_GRACE_SECONDS = 15

# Its input closes when this process ends, even by `kill -9`, so the server never outlives us.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 15)"


@asynccontextmanager
async def serve_vllm(
    model: str, *, args: Sequence[str] = (), startup_timeout: float = 1800, **options: Any
) -> AsyncIterator[LLM]:
    """Run `vllm serve` on loopback, behind a random key, for the length of an `async with`.

    Args:
        model: A Hugging Face id or a folder.
        args: More arguments for `vllm serve`, such as `["--tensor-parallel-size", "2"]`.
            Without `--reasoning-parser`, one is chosen if the model's chat template shows which.
        startup_timeout: Seconds to wait for the download and the start.
        **options: For the `LLM` that is given to the block.
    """
    port, key = _free_port(), secrets.token_urlsafe()
    address = f"http://127.0.0.1:{port}"
    llm = LLM(f"hosted_vllm/{model}", api_base=f"{address}/v1", api_key=key, **options)
    llm.cache_identity = f"vllm serve {model} {list(args)}"  # The port differs every time.
    program = await asyncio.to_thread(_find_vllm)
    # vLLM's own seed is fixed, so a job that is started again would draw the same replies.
    args = ["--seed", str(secrets.randbits(30)), *args]
    args += await asyncio.to_thread(_parser_arguments, model, args)
    async with AsyncExitStack() as stack:
        log = stack.enter_context(await asyncio.to_thread(tempfile.TemporaryFile))
        server = await asyncio.create_subprocess_exec(
            *(program, "serve", model, *args, "--host", "127.0.0.1", "--port", str(port)),
            env={"VLLM_NO_USAGE_STATS": "1", **os.environ, "VLLM_API_KEY": key},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        stack.push_async_callback(_stop, server)
        watchdog = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-c", _WATCHDOG, str(server.pid)),
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        stack.push_async_callback(watchdog.communicate, b"")
        if not await _wait_until_ready(server, address, startup_timeout):
            problem = f"was not ready after {startup_timeout} s"
            if server.returncode is not None:
                problem = f"exited with status {server.returncode}"
            raise UnreachableError(f"vLLM {problem}. {await _log_tail(log, key)}")
        try:
            yield await stack.enter_async_context(llm)
        except Exception as error:
            if server.returncode is not None:
                error.add_note(f"vLLM has died. {await _log_tail(log, key)}")
            raise


def _find_vllm() -> str:
    beside_python = os.path.dirname(sys.executable)
    if program := shutil.which("vllm") or shutil.which("vllm", path=beside_python):
        return program
    raise MissingExtraError(
        "serve_vllm needs the vllm command, which comes with diversekit's `vllm` extra. "
        'In a checkout of diversekit, run: pip install ".[vllm]"'
    )


def _parser_arguments(model: str, args: Sequence[str]) -> list[str]:
    given = {arg.partition("=")[0].replace("_", "-") for arg in args}
    if given & {"--reasoning-parser", "--chat-template", "--tokenizer", "--config"}:
        return []
    try:
        tokenizers = importlib.import_module("transformers").AutoTokenizer
        parser = reasoning_parser(tokenizers.from_pretrained(model, trust_remote_code=False))
    except Exception:  # vLLM may still load the model, or will say why it cannot.
        return []
    return ["--reasoning-parser", parser] if parser else []


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def _wait_until_ready(server: asyncio.subprocess.Process, url: str, seconds: float) -> bool:
    from urllib.request import ProxyHandler, build_opener

    def is_healthy() -> bool:
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health", timeout=2):
            return True
        return False

    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while server.returncode is None:
                if await asyncio.to_thread(is_healthy):
                    return True
                await asyncio.sleep(0.25)
    return False


async def _stop(server: asyncio.subprocess.Process) -> None:
    """Ask the server to end, then kill whatever is left of its workers."""
    try:
        with suppress(ProcessLookupError, TimeoutError):
            os.killpg(server.pid, signal.SIGTERM)
            await asyncio.wait_for(server.wait(), _GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
    await server.wait()


async def _log_tail(log: IO[bytes], key: str) -> str:
    start = max(0, os.fstat(log.fileno()).st_size - 6000)
    tail = await asyncio.to_thread(os.pread, log.fileno(), 6000, start)
    return f"The end of its log:\n{tail.decode(errors='replace').replace(key, '***')}"
