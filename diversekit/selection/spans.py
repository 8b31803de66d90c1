"""What a log and a span say of one decision."""

from .._util.tracing import Trace
from .decision import Decision


def shown(trace: Trace | None, decision: Decision) -> Decision:
    if not trace:
        return decision
    votes, drawn = [group.votes for group in decision.tally], len(decision.samples)
    stage = "" if decision.stage is None else f" in stage {decision.stage}"
    trace.note(
        f"votes {votes} of {drawn} drawn{stage} ({decision.stop_reason}); {decision.usage}",
        {
            "diversekit.drawn": drawn,
            "diversekit.tally.votes": votes,
            "diversekit.tally.weights": [float(group.weight) for group in decision.tally],
            "diversekit.agreement": decision.agreement,
            "diversekit.stop_reason": decision.stop_reason,
            "diversekit.stage": decision.stage,
            "diversekit.cost_usd": decision.usage.cost,
        },
    )
    if trace.wants_content:
        trace.content("diversekit.tally.answers", [group.answer for group in decision.tally])
    return decision
