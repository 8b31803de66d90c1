"""math-verify in a process of its own: its timeouts fail in threads, and it can hold the GIL."""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from ...errors import MissingExtraError


class Verifier:
    """Starts the worker at first use, and again after an expression has ended it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        atexit.register(self.close)

    def verify(self, reference: str, other: str, timeout: float) -> bool | None:
        """Whether two expressions are equal, or `None` if that took too long to tell."""
        with self._lock:
            try:
                if self._process is None or self._process.poll() is not None:
                    self._start()
                return self._ask([reference, other, timeout])
            except BaseException:  # After an interrupt, its next line would answer this request.
                self.close()
                raise

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> None:
        self.close()
        # A script, not `multiprocessing`, which would import the user's `__main__` again.
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("math_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        if not self._ask([str(entry) for entry in sys.path]):
            raise MissingExtraError(
                "math-verify is installed but does not work. To see why, run: "
                f'{sys.executable} -c "import math_verify"'
            )

    def _ask(self, request: object) -> bool | None:
        process = self._process
        if process and process.stdin and process.stdout:
            with suppress(OSError):
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
                if line := process.stdout.readline():
                    return line.strip() == b"1"
        self.close()
        return None


@cache
def verifier(pid: int) -> Verifier:
    """One for each process id, since a forked child must not share its parent's pipes."""
    return Verifier()


def equivalent(reference: str, other: str, timeout: float) -> bool:
    """Whether math-verify finds two expressions equal in time."""
    # Trying each alone first makes a power tower cost one timeout, not one for every rival.
    tame = all(_verify(latex, "0.5", timeout) is not None for latex in (reference, other))
    return tame and bool(_verify(reference, other, timeout))


@lru_cache(maxsize=16_384)
def _verify(reference: str, other: str, timeout: float) -> bool | None:
    return verifier(os.getpid()).verify(reference, other, timeout)
