"""What a fit found, and its JSON file."""

from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, ValidationError, model_validator

from .._types.record import Record
from .._types.usage import Usage, oldest_format
from .._util.arrays import Array, np
from .._util.storage import StrPath, read_document, write_document
from ..answers.registry import restore_format
from ..errors import StorageError
from .fit.comparison import Comparison
from .rates import Rates, raw_rates, shrunk_rates
from .trigger_sampler import checked_triggers

VERSION = 2

Procedure: TypeAlias = Literal["adaptive", "exhaustive", "paper"]
UnitVector: TypeAlias = Annotated[
    list[Annotated[float, Field(ge=-1.01, le=1.01)]], Field(min_length=1)
]


class Cluster(Record):
    """A group of similar questions, and how the triggers did on a sample of them."""

    size: int = Field(ge=1)
    typical: list[str] = Field(min_length=1)
    """The questions nearest to the centroid."""
    outcomes: dict[str, Annotated[str, Field(pattern=r"^[01.]+$")]] = Field(min_length=1)
    """For each sampled question, a character per trigger: `1` right, `0` wrong, `.` unknown."""
    centroid: UnitVector = Field(repr=False)

    def table(self) -> Array:
        """The outcomes as numbers, questions by triggers, with NaN where unknown."""
        values = {"1": 1.0, "0": 0.0, ".": np.nan}
        return np.array([[values[mark] for mark in row] for row in self.outcomes.values()])


def marks(row: Array) -> str:
    """One row of `Cluster.table` as it is stored."""
    return "".join({1: "1", 0: "0"}.get(value, ".") for value in row)


class Fit(Record):
    """Everything that a router knows. Rankings are worked out from the outcomes."""

    model: str
    expect: dict[str, Any] | None
    """The answer format, unless it is the user's own code."""
    embedder: str
    embedder_is_local: bool
    procedure: Procedure
    k: int = Field(ge=1)
    triggers: tuple[str, ...]
    usage: Usage
    """What the fit's replies cost, including those that came from a journal or cache."""
    failures: int
    held_out: Comparison | None = None
    clusters: list[Cluster] = Field(min_length=1)
    fingerprint: UnitVector
    """The vector of the first typical question, by which another embedder is noticed."""

    @model_validator(mode="after")
    def _check_parts_agree(self) -> Self:
        rows = [row for cluster in self.clusters for row in cluster.outcomes.values()]
        if self.k > len(checked_triggers(self.triggers)):
            raise ValueError("k is above the number of triggers")
        if {len(row) for row in rows} != {len(self.triggers)} or not "".join(rows).strip("."):
            raise ValueError("the outcomes do not match the triggers")
        if {len(cluster.centroid) for cluster in self.clusters} != {len(self.fingerprint)}:
            raise ValueError("the vectors differ in length")
        if self.expect:
            restore_format(self.expect)
        return self

    def rates(self) -> Rates:
        """The accuracies that rank the triggers."""
        estimate = raw_rates if self.procedure == "paper" else shrunk_rates
        return estimate([c.table() for c in self.clusters], [c.size for c in self.clusters])


def write_fit(path: StrPath, fit: Fit) -> None:
    version, lacking = oldest_format(fit.usage)
    write_document(path, "router", version, fit.model_dump(exclude={"usage": lacking}))


def read_fit(path: StrPath) -> Fit:
    content = read_document(path, "router", VERSION)
    del content["format"], content["version"]
    try:
        return Fit.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the router"
        raise StorageError(f"{path} is damaged, at {place:.80}: {first['msg']}.") from None
