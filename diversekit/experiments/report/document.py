"""Headings, sentences, tables and plots, laid out for a terminal, in Markdown and as a page.

Text stays text in each.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

from ..._util.storage import StrPath, write_atomically
from ...errors import ConfigError
from ...metrics import Estimate
from ..folder import refuse_run_file
from .catalog import Metric
from .frontier import ROUNDING
from .plots import Bars, Plot

if TYPE_CHECKING:
    from rich.console import RenderableType

ENOUGH_QUESTIONS = 20
"""On fewer, the bootstrap finds differences that are not there."""


class Heading(str): ...


class Verdict(str):
    """A sentence that stands out."""


class Note(str):
    """A sentence that warns."""


class Code(str):
    """Lines of Python."""


class Cell(NamedTuple):
    value: str = "–"
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.interval}".strip()

    @classmethod
    def of(cls, metric: Metric, estimate: Estimate | None, sign: str = "") -> Cell:
        """With the `sign` "+" it is a difference, which gets a star if it is clear."""
        if estimate is None:
            return cls()
        value = metric.show(estimate.mean, sign)
        if estimate.low is None or estimate.high is None or estimate.high - estimate.low < ROUNDING:
            return cls(value)
        mark = "*" if sign and is_clear(estimate) else ""
        return cls(value + mark, f"[{metric.show(estimate.low)}, {metric.show(estimate.high)}]")


def is_clear(difference: Estimate) -> bool:
    """Whether its interval leaves out 0, on enough questions to be trusted."""
    apart = (difference.low or 0) > ROUNDING or (difference.high or 0) < -ROUNDING
    return apart and difference.count >= ENOUGH_QUESTIONS


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]
    """The cells of each strategy."""


class Section(NamedTuple):
    """A part of the page alone, which a Jinja template in this folder lays out."""

    template: str
    values: dict[str, Any]


class Group(NamedTuple):
    """On a page its blocks stand in one column or, given a title, fold away under it."""

    blocks: list[Block]
    title: str = ""


Block: TypeAlias = str | Table | Plot | Bars | Section | Group


class Document:
    """What has `blocks` can be printed, rendered and saved."""

    formats: ClassVar[tuple[str, ...]] = ("md", "html")
    title: ClassVar[str] = "Strategies compared"

    def blocks(self, brief: bool) -> Iterable[Block]:
        """Its content, in order. A terminal asks for the `brief` form."""
        raise NotImplementedError

    def render(self, format: str) -> str:
        """The report in one of its `formats`, such as `"md"` or `"html"`."""
        if format not in self.formats:
            names = ", ".join(self.formats)
            raise ConfigError(f"A report's format is one of {names}, not {format!r}.")
        return self._render(format).encode(errors="replace").decode()

    def _render(self, format: str) -> str:
        blocks = self.blocks(brief=False)
        return _markdown(blocks) if format == "md" else _page(self.title, blocks)

    def save(self, path: StrPath) -> None:
        """Write the report in the format that the path's ending names."""
        refuse_run_file(path)
        write_atomically(path, self.render(Path(path).suffix.lower().removeprefix(".")))

    def save_all(self, folder: StrPath, name: str = "report") -> None:
        """Write it in a folder in each of its formats: `report.md`, `report.html` and so on."""
        for ending in self.formats:
            self.save(Path(folder, f"{name}.{ending}"))

    def __rich__(self) -> RenderableType:
        from rich import console

        return console.Group(*_terminal(self.blocks(brief=True)))

    def __str__(self) -> str:
        from rich.console import Console

        console = Console(color_system=None, width=100, force_jupyter=False)
        with console.capture() as capture:
            console.print(self, crop=False)
        text = "\n".join(line.rstrip() for line in capture.get().splitlines())
        return re.sub(r"\n{3,}", "\n\n", text)

    def _repr_markdown_(self) -> str:
        return self.render("md")


def one_line(text: str) -> str:
    """Without the control characters that would steer a terminal or break a row."""
    return "".join(character if character.isprintable() else " " for character in text)


def _filled(blocks: Iterable[Block]) -> Iterator[Block]:
    return (block for block in blocks if not isinstance(block, Table) or block.rows)


def _flat(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in _filled(blocks):
        yield from _flat(block.blocks) if isinstance(block, Group) else [block]


def _unbroken(interval: str) -> str:
    """Without its space, an interval moves to the next line whole."""
    return interval.replace(", ", ";" if interval.count(",") > 1 else ",")


def _lines(code: Code) -> str:
    return "\n".join(map(one_line, code.splitlines()))


def _terminal(blocks: Iterable[Block]) -> Iterator[RenderableType]:
    from rich import box, table
    from rich.text import Text

    styles: dict[type, str] = {Heading: "bold underline", Verdict: "bold"}
    for block in _flat(blocks):
        if isinstance(block, Code):
            # A line break within a string or a comment would spoil it for whoever copies it.
            yield Text(f"\n{_lines(block)}\n", no_wrap=True, overflow="ignore")
        elif isinstance(block, str):
            yield Text(one_line(block), styles.get(type(block), ""))
        elif isinstance(block, Table):
            grid = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            grid.add_column(Text(one_line(block.title)), overflow="fold")
            columns = list(zip(*block.rows.values(), strict=True))
            widths = [max(len(cell.value) for cell in cells) for cells in columns]
            for column in block.columns:
                grid.add_column(Text(one_line(column)), overflow="fold")
            for name, cells in block.rows.items():
                parts = [
                    (one_line(cell.value).rjust(width), (f" {_unbroken(cell.interval)}", "dim"))
                    for cell, width in zip(cells, widths, strict=True)
                ]
                grid.add_row(Text(one_line(name)), *(Text.assemble(*part) for part in parts))
            yield grid


def _markdown(blocks: Iterable[Block]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]|$]", r"\\\g<0>", one_line(text)).replace("<", "&lt;")

    forms: dict[type, str] = {Heading: "## {}", Verdict: "**{}**"}
    paragraphs = []
    for block in _flat(blocks):
        if isinstance(block, Code):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block))])
            paragraphs.append(f"{fence}python\n{_lines(block)}\n{fence}")
        elif isinstance(block, str):
            paragraphs.append(forms.get(type(block), "{}").format(escape(block).strip()))
        elif isinstance(block, Table):
            rows = [
                list(map(escape, [block.title, *block.columns])),
                ["---", *["---:"] * len(block.columns)],
                *(
                    [escape(name), *(str(c._replace(value=escape(c.value))) for c in cells)]
                    for name, cells in block.rows.items()
                ),
            ]
            paragraphs.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(paragraphs) + "\n"


def _page(title: str, blocks: Iterable[Block]) -> str:
    from jinja2 import Environment, FileSystemLoader

    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    blocks = list(blocks)
    subject = ", ".join(block for block in blocks if isinstance(block, Heading))
    page = environment.get_template("page.html")
    return page.render(title=title, subject=subject, blocks=blocks, runs_of=_runs_of, cell=Cell.of)


def _runs_of(blocks: Iterable[Block]) -> Iterator[tuple[bool, list[tuple[str, Block]]]]:
    """Blocks with their kinds. Tables and figures that follow each other stand side by side."""

    def is_panel(block: Block) -> bool:
        return isinstance(block, Table | Plot | Bars) or (
            isinstance(block, Group) and not block.title
        )

    for side_by_side, run in groupby(_filled(blocks), is_panel):
        yield side_by_side, [(type(block).__name__, block) for block in run]
