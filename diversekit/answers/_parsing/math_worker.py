"""The script of the process that compares expressions: a JSON request a line in, 1 or 0 out."""

import faulthandler
import json
import sys
from functools import lru_cache
from typing import Any


def main() -> None:
    sys.path[:] = json.loads(sys.stdin.readline())
    from math_verify import LatexExtractionConfig, parse, verify

    @lru_cache(maxsize=4096)
    def expression(latex: str) -> Any:
        # Unboxed, `2\sqrt{2}` would be read as 2.
        return parse(rf"$\boxed{{{latex}}}$", [LatexExtractionConfig()], parsing_timeout=None)

    def reply(verdict: bool) -> None:
        out.write(f"{verdict:d}\n")
        out.flush()

    out, sys.stdout = sys.stdout, sys.stderr
    reply(verify(expression(r"\sqrt{4}x"), expression("x+x"), timeout_seconds=None))
    for line in sys.stdin:
        reference, other, timeout = json.loads(line)
        # This watchdog needs neither the GIL, which a power tower holds, nor a living parent.
        faulthandler.dump_traceback_later(timeout, exit=True)
        verdict = verify(expression(reference), expression(other), timeout_seconds=None)
        faulthandler.cancel_dump_traceback_later()
        reply(verdict)


if __name__ == "__main__":
    main()
