"""What a log and a span say of one set of draws."""

from collections import Counter
from collections.abc import Sequence

from .._types.candidate import Failure
from .._util.tracing import Trace


def show_draws(trace: Trace, wanted: int | None, kept: int, dropped: Sequence[Failure]) -> None:
    causes = Counter(failure.cause for failure in dropped)
    for failure in dropped:
        trace.event("diversekit.dropped", {"cause": failure.cause, "scope": failure.scope})
    reasons = ", ".join(f"{count} {cause}" for cause, count in causes.most_common())
    trace.note(
        f"kept {kept} of {wanted or 'any number'} wanted; dropped {reasons or 'none'}",
        {"diversekit.wanted": wanted, "diversekit.kept": kept, "diversekit.dropped": len(dropped)}
        | {f"diversekit.dropped.{cause}": count for cause, count in causes.items()},
    )
    if dropped and trace.wants_content:
        texts = [failure.model_dump(include={"cause", "message", "text"}) for failure in dropped]
        trace.content("diversekit.dropped_draws", texts)
    if dropped and not kept:
        trace.fail(dropped[-1].cause)
