"""A table of columns, and how its header is found among the rows of a file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bquantal.core.errors import InputError
from bquantal.core.source import listed
from bquantal.reading import headings
from bquantal.reading.cells import Column, number
from bquantal.reading.request import Request

HEADER_WITHIN = 100
_UNITS = ("volts", "amps", "copies")
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻\u2212", "0123456789--")
_LEVEL_HEADING = re.compile(
    r"(?:(?P<control>control|untreated|vehicle)|10(?:\^|\*\*|(?=-))(?P<power>[-+]?\d+)"
    r"|(?:1 ?: ?)?(?P<number>[-+]?[\d.,]+(?:e[-+]?\d+)?) ?(?P<unit>(?:[^\W\d_]|%).*)?)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sheet:
    """The rows under a header.

    Attributes:
        separator, decimal: Of a text file. The decimal mark is None until numbers have shown it.
        name, hidden: A workbook's sheet, and the numbers of its hidden rows.
        remarks: What else the user should know of the reading.
    """

    columns: list[Column]
    separator: str = ""
    decimal: str | None = None
    name: str | None = None
    hidden: Sequence[int] = ()
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, header: list[Any], cells: pd.DataFrame, lines: pd.Index, **rest: Any) -> Sheet:
        """Columns without a heading are called by their place, and dropped if they are empty."""
        names = [str(name).strip() for name in header] + [""] * (cells.shape[1] - len(header))
        columns = []
        for i, name in enumerate(names):
            columns.append(
                Column(name or f"column {i + 1}", cells.iloc[:, i].set_axis(lines), bool(name))
            )
            columns[-1].is_surplus = i >= len(header) and "separator" in rest
        return cls(
            [each for each in columns if each.has_heading or not each.is_empty.all()], **rest
        )

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def lines(self) -> pd.Index:
        return self.columns[0].cells.index

    def take(self, rows: Any) -> Sheet:
        return replace(self, columns=[column.take(rows) for column in self.columns])

    def find_all(self, name: str, purpose: str) -> list[int]:
        if not (found := headings.named(self.header, name)):
            raise InputError(
                f"There is no column {name!r} {purpose}; there are {listed(self.header)}."
            )
        return found

    def find(self, name: str, purpose: str) -> int:
        first, *others = self.find_all(name, purpose)
        if others:
            raise InputError(
                f"Several columns are called {name!r}. Put blocks that lie side by side under one "
                "another, or rename them."
            )
        return first


def of_frame(frame: pd.DataFrame) -> Sheet:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return Sheet.of(list(frame.columns), frame, pd.RangeIndex(1, len(frame) + 1, name="row"))


class Header(NamedTuple):
    """`is_sure` if it names a level and a response."""

    line: int
    cells: list[str]
    is_sure: bool


def find_header(rows: Iterable[tuple[int, list[str]]], request: Request) -> Header | None:
    """The last row above the data that names a level and a response. Rows before it are a title.

    Failing that, it is the fullest row of words, or of levels.
    """
    sure: Header | None = None
    possible: list[Header] = []
    is_above_data = True
    for line, cells in rows:
        if sum(map(bool, cells)) < 2:
            continue
        numeric = [i for i, cell in enumerate(cells) if cell.lstrip("+-\u2212.,")[:1].isdigit()]
        if sure and numeric:
            break
        if _names_both(cells, request):
            # A row of units, such as "volts" and "hits", does not replace the row above it.
            if not (
                sure and sure.line == line - 1 and any(cell.lower() in _UNITS for cell in cells)
            ):
                sure = Header(line, cells, True)
        elif not numeric or numeric[-1] == 0 or (is_above_data and level_headings(cells)):
            possible.append(Header(line, cells, False))
        is_above_data &= len(numeric) < 3
    return sure or max(possible, key=lambda row: _width(row.cells), default=None)


def _width(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _names_both(cells: list[str], request: Request) -> bool:
    level, responses = (
        headings.named(cells, given) if given else headings.candidates(cells, role)
        for role, given in {
            "level": request.level,
            "responses": (*request.responses, "")[0],
        }.items()
    )
    return bool(level and responses and level != responses)


def level_headings(header: Sequence[str]) -> dict[int, tuple[str, str]]:
    """The number and unit of each heading, if three or more are levels in order, after a label.

    A control is level 0, 10^-2 is 0.01, and the dilution 1:20 is 20.
    """
    found = {}
    for i, name in enumerate(header):
        if parts := _LEVEL_HEADING.fullmatch(
            re.sub("^10(?=[⁰¹²³⁴-⁹⁻])", "10^", name).translate(_RAISED)
        ):
            text = f"1e{parts['power']}" if parts["power"] else parts["number"] or "0"
            found[i] = text, parts["unit"] or ""
    if len(found) < 3 or 0 in found or len({unit for _, unit in found.values()} - {""}) > 1:
        return {}
    values = np.array([number(text.replace(",", ".")) for text, _ in found.values()])
    steps = np.diff(values[values != 0])
    return found if len(steps) and ((steps > 0).all() or (steps < 0).all()) else {}
