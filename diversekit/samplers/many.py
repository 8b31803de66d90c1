"""What `sample_many` does for each prompt."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .._types.candidate import Candidate, Failure, as_candidates
from .._types.messages import question_of
from .._types.rows import Stored, stored
from .._types.samples import Samples, restored_set, stored_progress, stored_set
from .._types.usage import Usage
from .._util.jobs import ends_all_jobs
from ..answers.format import AnswerFormat
from ..errors import check_count
from ..many.task import Attempt, Item, with_objects
from .drawing import MAX_N, Drawing


@dataclass
class DrawTask:
    """What sampling and selecting for many prompts have in common."""

    start: Callable[..., Drawing]
    expect: AnswerFormat | None
    n: int | None
    options: dict[str, Any]
    """Those of `sample`."""

    def __post_init__(self) -> None:
        if self.n is not None:
            check_count("n", self.n, most=MAX_N)
        seen: Iterable[Candidate | str] = self.options.pop("seen", None) or []
        seen = seen if isinstance(seen, str) else list(seen)
        self.start(
            "A bad option is refused now, and not once for each prompt.", seen=seen, **self.options
        )
        self._seen = as_candidates(seen)

    def job(self) -> dict[str, Any]:
        return {"seed": self.options.get("seed"), **(self.options.get("params") or {})}

    def options_for(self, item: Item, earlier: Samples) -> dict[str, Any]:
        seed = item.seed(self.options.get("seed"))
        return self.options | {"seed": seed, "seen": item.starting_from(self._seen, earlier)}


class SampleTask(DrawTask):
    kind = "sets"
    rows_add_up = True

    def is_done(self, earlier: list[Stored]) -> bool:
        rows = [data for data in earlier if "text" in data]
        if self.expect and not all("answer" in data for data in rows):
            return False
        if self.n is None:  # The model chose the number, so only the end of its list tells.
            return bool(rows) and rows[-1].get("progress", {}).get("failures") == []
        return len(rows) >= self.n

    async def run(
        self, item: Item, keep: Callable[[Stored], None] | None = None
    ) -> Attempt[Samples]:
        earlier = replace(restored_set(item.earlier), failures=[], messages=item.messages)
        earlier = await with_answers(earlier, self.expect, question_of(item.messages))
        if self.n is not None and len(earlier) >= self.n:
            return Attempt(earlier)
        drawing = self.start(item.messages, **self.options_for(item, earlier))

        def arrived(candidate: Candidate) -> None:
            if keep:
                usage = earlier.usage + drawing.meter.usage
                keep(stored(candidate) | stored_progress(usage, drawing.cursor))

        wanted = self.n and self.n - len(earlier)
        try:
            await drawing.fill(wanted, arrived if keep else None)
        except Exception as error:  # The user's own code may raise on one prompt.
            missing = max(1, (wanted or 1) - len(drawing.candidates))
            drawing.failures += [Failure.from_error(error)] * missing
        drawn = drawing.so_far()
        grave = [failure for failure in drawn.failures if ends_all_jobs(failure) or not drawn]
        return Attempt(earlier + drawn, max(grave[::-1], key=ends_all_jobs, default=None))

    def not_run(self, item: Item, failure: Failure) -> Attempt[Samples]:
        earlier = self.restored(item.earlier)
        missing = max(1, (self.n or 1) - len(earlier))
        return Attempt(replace(earlier, failures=[failure] * missing), failure)

    def stored(self, attempt: Attempt[Samples]) -> list[Stored]:
        return stored_set(attempt.outcome)

    def restored(self, records: list[Stored]) -> Samples:
        samples = with_objects(restored_set(records), self.expect)
        # An earlier call may have asked for more than this one.
        return replace(samples, failures=[]) if self.n and len(samples) >= self.n else samples

    def responses(self, outcome: Samples) -> list[tuple[Candidate, Stored]]:
        return [(candidate, {}) for candidate in outcome]

    def account(self, outcome: Samples) -> tuple[Usage, list[Failure]]:
        return outcome.usage, outcome.failures


async def with_answers(samples: Samples, expect: AnswerFormat | None, question: str) -> Samples:
    """Read what Ctrl-C left unread, and the objects, which were stored as plain JSON."""
    candidates = []
    for candidate in samples:
        if expect and (candidate.answer is None or expect.json_schema):
            answer = await expect.read_or_abstain(candidate, question)
            unread = candidate.answer is None and not candidate.tool_calls
            if unread and answer is None and expect.json_schema:
                continue  # It breaks the schema, so it would not have been kept.
            candidate = candidate.model_copy(update={"answer": answer})
        candidates.append(candidate)
    return replace(samples, candidates=candidates)


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that are for each prompt, and those that are for the run."""
    drawing = {k: v for k, v in options.items() if k in ("seen", "seed", "top_up", "params")}
    return drawing, {k: v for k, v in options.items() if k not in drawing}
