"""The script of the process that compares expressions: a JSON request a line in, 1 or 0 out."""

import faulthandler
import json
import sys
from contextlib import suppress
from functools import lru_cache, partial
from math import isclose
from typing import Any


def _small_numbers(expression: Any) -> list[float]:
    """The sizes of the constants below 0.001 in an expression, smallest first."""
    if getattr(expression, "is_number", False):
        with suppress(TypeError, ValueError, ArithmeticError):
            size = abs(complex(expression))
            return [size] if 0 < size < 1e-3 else []
    return sorted(size for part in getattr(expression, "args", ()) for size in _small_numbers(part))


def _small_numbers_agree(first: Any, second: Any) -> bool:
    """math-verify rounds to six places, after which all small numbers are equal."""
    ours, theirs = _small_numbers(first), _small_numbers(second)
    return len(ours) == len(theirs) and all(map(partial(isclose, rel_tol=1e-5), ours, theirs))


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
        first, second = expression(reference), expression(other)
        verdict = verify(first, second, timeout_seconds=None)
        verdict = verdict and _small_numbers_agree(first[0], second[0])
        faulthandler.cancel_dump_traceback_later()
        reply(verdict)


if __name__ == "__main__":
    main()
