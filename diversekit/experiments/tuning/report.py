"""What `tune` returns: the frontier, the selectors on it, and a verdict."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from statistics import fmean
from typing import Any, ClassVar, NamedTuple

from ..._types.usage import Usage
from ..._util.storage import format_header
from ...errors import ConfigError
from ...metrics import Estimate, bootstrap
from ...selection import Cascade, SelfConsistency
from ...selection.saved import as_python
from ..report.catalog import METRICS, Metric, price_in_words
from ..report.document import Block, Cell, Code, Document, Heading, Note, Table, Verdict
from ..report.frontier import ROUNDING, Point
from ..report.plots import Plot
from .frontier import FOLDS, LEAST_GAIN, Plans, TuneOption, climb
from .pool import MEASURES

CLOSE_ENOUGH = 0.01
_FEW_QUESTIONS, _BRIEF_ROWS = 100, 8
_METRICS = {
    "usd": METRICS["cost"],
    "tokens": METRICS["tokens"],
    "replies": Metric("Replies"),
    "seconds": Metric("Seconds", digits=None),
}


class Level(NamedTuple):
    """The votes whose `Decision.agreement` is in one range."""

    agreement: str
    share: float
    """Of all the votes."""
    accuracy: float


@dataclass(eq=False, repr=False)
class TuneReport(Document):
    """Accuracy against cost and waiting. Print it, save it, or ask it for a selector."""

    formats: ClassVar[tuple[str, ...]] = ("md", "json", "html")
    title: ClassVar[str] = "What to run"

    _plans: Plans
    subject: str
    reference: str | None
    """Without golds, what an answer has to agree with to count as right."""
    by_agreement: Mapping[str, Sequence[Level]]
    """For a small vote of each model, how accuracy rises with agreement."""
    notes: Sequence[str]
    complete: bool
    """Whether it covers every question. If not, a note says why."""
    usage: Usage
    """What this call of `tune` spent."""
    unit: str = field(init=False)
    """What cost is measured in: `usd`, or `tokens` without prices, or else `replies`."""
    single_calls: list[TuneOption] = field(init=False)
    """One call of each model."""
    frontier: list[TuneOption] = field(init=False)
    """The selectors that beat all cheaper ones, from the cheapest up."""
    fastest: list[TuneOption] = field(init=False)
    """The selectors that beat all faster ones. It is empty if the time of any reply is unknown."""
    chosen: TuneOption = field(init=False)
    """What the verdict and the printed Python are about: by default that of `cheapest()`."""

    def __post_init__(self) -> None:
        self.unit, self.single_calls = self._plans.unit, self._plans.single_calls
        self.frontier = self._plans.frontier(self.unit)
        timed = not math.isnan(self._plans.least("seconds"))
        self.fastest = self._plans.frontier("seconds") if timed else []
        self._options = {o.selector: o for o in self.single_calls + self.frontier + self.fastest}
        self.chosen = self[self.cheapest()]

    def cheapest(
        self, accuracy: float | None = None, *, seconds: float | None = None
    ) -> SelfConsistency | Cascade:
        """The cheapest selector that reaches an accuracy. It carries its own `n`.

        Args:
            accuracy: From 0 to 1. By default, one point less than the highest.
            seconds: The longest wait for an average question.
        """
        if accuracy is not None and not (isinstance(accuracy, Real) and 0 <= accuracy <= 1):
            raise ConfigError(f"accuracy is a share from 0 to 1, like 0.9, not {accuracy!r}.")
        options = self._within(seconds=seconds)
        # A single call is no lucky find, so it stands even where luck took its place.
        singles = [o for o in self.single_calls if seconds is None or (o.seconds or 0) <= seconds]
        means = {option: fmean(option.by_question) for option in options + singles}
        top = max(means, key=means.__getitem__)
        target = means[top] - CLOSE_ENOUGH if accuracy is None else accuracy
        enough = [option for option, mean in means.items() if mean >= target - ROUNDING]
        if not enough:
            raise ConfigError(
                f"No selector reaches {target:.1%}. The highest is {means[top]:.2%}, with "
                f"{top.name}. Try a stronger model or a larger pool."
            )
        return min(enough, key=self._cost).selector

    def best(
        self, usd: float | None = None, *, tokens: float | None = None, seconds: float | None = None
    ) -> SelfConsistency | Cascade:
        """The most accurate selector within the limits, which are for an average question."""
        return self._within(usd=usd, tokens=tokens, seconds=seconds)[-1].selector

    def __getitem__(self, selector: SelfConsistency | Cascade) -> TuneOption:
        """The accuracy and the cost of a selector that this report returned."""
        return self._options[selector]

    def __repr__(self) -> str:
        return f"<TuneReport on {self.subject}>"

    def _within(self, **given: float | None) -> list[TuneOption]:
        limits = {measure: most for measure, most in given.items() if most is not None}
        if not limits:
            return self.frontier
        for measure, most in limits.items():
            if not isinstance(most, Real):
                raise ConfigError(f"{measure} must be a number, not {most!r}.")
            if math.isnan(self._plans.least(measure)):
                hint = " Give each its usd_per_million (--price), or limit tokens."
                raise ConfigError(
                    f"The {measure} of a model are unknown.{hint * (measure == 'usd')}"
                )
        if not (options := self._plans.frontier(self.unit, limits)):
            least = ", ".join(f"{name}={self._plans.least(name):.3g}" for name in limits)
            raise ConfigError(f"No selector keeps to these limits. The least of each is {least}.")
        self._options |= {option.selector: option for option in options}
        return options

    def _cost(self, option: TuneOption) -> float:
        cost: float = getattr(option, self.unit)
        return cost

    @property
    def verdict(self) -> str:
        """The `chosen` selector, beside one call of the most accurate model."""
        chosen = self.chosen
        single = max(self.single_calls, key=lambda option: fmean(option.by_question))
        price = price_in_words(_METRICS[self.unit], self._cost(chosen))
        measure = "agreement" if self.reference else "accuracy"
        verdict = f"Run {chosen.name}: {chosen.accuracy.mean:.1%} {measure} for {price}."
        if chosen.name == single.name:
            return verdict
        gain = bootstrap(chosen.by_question, single.by_question)
        mean, low, high = (f"{100 * (x or 0):+.1f}" for x in (gain.mean, gain.low, gain.high))
        ratio = self._cost(single) and self._cost(chosen) / self._cost(single)
        cost = f", at {ratio:.2f} times its cost" if self._cost(single) else ""
        return f"{verdict} Against {single.name}, that is {mean} points ({low} to {high}){cost}."

    def blocks(self, brief: bool) -> Iterator[Block]:
        up = Metric("Agreement %", scale=100) if self.reference else METRICS["accuracy"]
        yield Heading(self.subject)
        yield Verdict(self.verdict)
        yield Code(as_python(self.chosen.selector))
        yield from map(Note, self._warnings())
        ladders = {"Best for its cost": self.frontier, "Best for its wait": self.fastest}
        for (title, options), measure in zip(ladders.items(), (self.unit, "seconds"), strict=True):
            if options and not brief:
                shown = {o.name: o for o in self.single_calls + self._few(options)}
                points = [
                    Point(o.name, Estimate(mean=getattr(o, measure), count=0), o.accuracy, o.models)
                    for o in shown.values()
                ]
                yield Plot(title, points, _METRICS[measure], up, with_frontier=True)
        cheap, fast = (
            self._table(title, self._few(options) if brief and options else options, up)
            for title, options in ladders.items()
        )
        yield from [cheap] if [*fast.rows] in ([], [*cheap.rows]) else [cheap, fast]
        yield self._table("One call", self.single_calls, up)
        rows = {
            f"{vote}, {level.agreement}": [
                Cell(up.show(level.share)),
                Cell(up.show(level.accuracy)),
            ]
            for vote, levels in self.by_agreement.items()
            for level in levels
        }
        same = "Same as the reference %" if self.reference else up.title
        yield Table("By the vote's agreement", ["Questions %", same], rows)
        yield (
            f"×n is a vote of at most n replies. {len(self._plans):,} selectors were replayed. The "
            f"best of so many has had luck, so the figure for a best one is {FOLDS}-fold "
            "cross-validated: it is how the best choice at that cost did on questions that had no "
            "part in it. Brackets hold 95% bootstrap intervals."
        )

    def _warnings(self) -> Iterator[str]:
        if self.reference:
            yield (
                f"There are no golds. The figures are not accuracy, but agreement with "
                f"{self.reference}, which may be wrong."
            )
        if self.unit != "usd" and len(self.single_calls) > 1:
            yield (
                f"Not every model has a price, so cost is in {self.unit}, and a small model looks "
                "no cheaper than a large one. Give each its usd_per_million (--price)."
            )
        if (count := len(self.chosen.by_question)) < _FEW_QUESTIONS:
            yield f"{count} questions are too few to tell close selectors apart. Use some hundreds."
        yield from self.notes

    def _few(self, options: list[TuneOption]) -> list[TuneOption]:
        """Evenly spread, with both ends and the `chosen`."""
        means = [fmean(option.by_question) for option in options]
        step = max((max(means) - min(means)) / _BRIEF_ROWS, LEAST_GAIN)
        kept = {*climb(means, step), len(options) - 1}
        return [o for at, o in enumerate(options) if at in kept or o.name == self.chosen.name]

    def _table(self, title: str, options: Sequence[TuneOption], up: Metric) -> Table:
        shown = dict.fromkeys([self.unit, "replies", *["seconds"] * bool(self.fastest)])
        rows = {
            o.name: [
                Cell.of(up, o.accuracy),
                *(Cell(_METRICS[m].show(getattr(o, m))) for m in shown),
            ]
            for o in options
        }
        return Table(title, [up.title, *(_METRICS[measure].title for measure in shown)], rows)

    def _render(self, format: str) -> str:
        if format != "json":
            return super()._render(format)

        def plain(option: TuneOption) -> dict[str, Any]:
            figures = {measure: getattr(option, measure) for measure in MEASURES}
            code = {"python": as_python(option.selector)}
            return {"name": option.name, "accuracy": option.accuracy.model_dump()} | figures | code

        data = format_header("tuning", 1) | {"verdict": self.verdict, "chosen": plain(self.chosen)}
        data |= {key: getattr(self, key) for key in ("subject", "reference", "unit", "complete")}
        for key in ("frontier", "fastest", "single_calls"):
            data[key] = [*map(plain, getattr(self, key))]
        data["by_agreement"] = {k: [e._asdict() for e in v] for k, v in self.by_agreement.items()}
        return json.dumps(data | {"notes": [*self._warnings()]}, indent=2) + "\n"
