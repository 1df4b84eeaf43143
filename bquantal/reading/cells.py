"""A column of cells as people type them, seen as numbers or as labels."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from bquantal.core.checks import Floats
from bquantal.core.spelling import one_form

UNSAVED = "#(a formula with no saved value)"
_ERROR = re.compile(r"#(N/A|DIV/0!|NAME\?|[A-Z_]{3,12}!|GETTING_DATA)|Err:\d{3}")
_MISSING = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None"}
_SIGNS = str.maketrans({"\u2212": "-", "\u2019": "'", "\xa0": " ", "\u202f": " ", "_": "?"})
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


class Column:
    """`cells` has an index that says where each came from: its name is "line" or "row".

    A column `is_surplus` if it lies beyond the end of a text file's header.
    Work is done once for each distinct cell, and not at all on a column that is already numbers.
    """

    def __init__(self, name: str, cells: pd.Series, has_heading: bool = True) -> None:
        self.name, self.cells, self.has_heading = name, cells, has_heading
        self.is_typed = cells.dtype.kind in "fiu"
        self.is_surplus = False
        self._numbers: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Any) -> Column:
        return Column(self.name, self.cells.iloc[rows], self.has_heading)

    @cached_property
    def coded(self) -> tuple[np.ndarray, list[Any]]:
        """Each row's place in the list of distinct cells. Text is stripped, and "" is empty."""
        codes, found = pd.factorize(self.cells, use_na_sentinel=False)
        cells = found.tolist()
        if not self.is_typed:
            cells = [
                normalize("NFC", cell.strip()) if isinstance(cell, str) else cell for cell in cells
            ]
        for place in np.flatnonzero(pd.isna(found)):
            cells[place] = ""
        return one_form(codes, cells)

    @property
    def distinct(self) -> list[Any]:
        return self.coded[1]

    def mapped(self, function: Callable[[Any], Any], dtype: Any = bool) -> np.ndarray:
        return np.array([function(cell) for cell in self.distinct], dtype)[self.coded[0]]

    def cell(self, row: Any) -> Any:
        return self.take([row]).distinct[0]

    @property
    def is_empty(self) -> np.ndarray:
        return self.is_missing if self.is_typed else self.mapped(lambda cell: cell == "")

    @cached_property
    def is_missing(self) -> np.ndarray:
        """Empty, or marked as not available."""
        return self.cells.isna().to_numpy() if self.is_typed else self.mapped(is_missing)

    def numbers(self, decimal: str) -> Floats:
        """NaN where a cell is no finite number."""
        key = "" if self.is_typed else decimal
        if key not in self._numbers:
            if self.is_typed:
                values = self.cells.to_numpy(float, na_value=np.nan)
            else:
                values = self.mapped(lambda cell: number(cell, decimal), float)
            is_infinite = np.isinf(values)
            self._numbers[key] = (
                np.where(is_infinite, np.nan, values) if is_infinite.any() else values
            )
        return self._numbers[key]

    @cached_property
    def values(self) -> Floats:
        """The numbers by whichever decimal mark reads more cells, to judge what a column holds."""
        values = self.numbers(".")
        if self.is_typed or "," not in self._text:
            return values
        return min(self.numbers(","), values, key=lambda each: np.isnan(each).sum())

    @cached_property
    def is_number(self) -> np.ndarray:
        known = ~np.isnan(self.numbers("."))
        return known if self.is_typed or known.all() else known | ~np.isnan(self.values)

    @property
    def holds_numbers(self) -> bool:
        """Whether most of its filled cells are numbers."""
        return bool(2 * self.is_number.sum() > (~self.is_missing).sum())

    @property
    def varies(self) -> bool:
        return len(self.distinct) > 1

    @cached_property
    def _text(self) -> str:
        if self.is_typed:
            return ""
        repeats = self.cells.head(1000).nunique() < 500
        return "\n".join(map(str, self.distinct if repeats else self.cells.tolist())).lower()

    def matching(self, hints: Iterable[str], test: Callable[[str], Any]) -> np.ndarray:
        """The rows whose text passes a test, which only text with one of the `hints` can."""
        if not any(hint in self._text for hint in hints):
            return np.zeros(len(self), bool)
        return self.mapped(lambda cell: isinstance(cell, str) and bool(test(cell)))

    @cached_property
    def is_error(self) -> np.ndarray:
        """A spreadsheet's error, such as #REF!, or a formula with no value."""
        return self.matching(("#", "err:"), lambda cell: cell == UNSAVED or _ERROR.fullmatch(cell))

    def filled_down(self) -> Column:
        """Names that stand only on the first of their rows, as merged cells leave them."""
        if not self.cells.head(1000).isin(["", np.nan, None]).any():
            return self
        given = ~self.is_empty
        codes = self.coded[0][given]
        if 2 * len(codes) > len(self) or (np.diff(codes) == 0).any():
            return self
        rows = np.maximum.accumulate(np.where(given, np.arange(len(self)), 0))
        return Column(self.name, self.cells.iloc[rows].set_axis(self.cells.index), self.has_heading)

    def place(self, row: Any) -> str:
        return f"{self.cells.index.name} {self.cells.index[row]}"

    def quoted(self, bad: np.ndarray) -> str:
        """The first bad cell, as the start of a sentence."""
        row = int(np.argmax(bad))
        cell = self.cell(row)
        shown = "empty" if cell == "" else UNSAVED[2:-1] if cell == UNSAVED else repr(cell)
        shown = f"{cell:.12g}" if isinstance(cell, float) else shown
        return f"{self.name!r} in {self.place(row)} is {shown}"


def is_missing(cell: Any) -> bool:
    return isinstance(cell, str) and cell in _MISSING


def number(cell: Any, decimal: str = ".") -> float:
    """NaN if it is none. Digits may be grouped in threes."""
    try:
        if isinstance(cell, str) and not cell.replace(decimal, "", 1).isdecimal():
            whole, mark, fraction = cell.translate(_SIGNS).partition(decimal)
            marks = "[ ',]" if decimal == "." else "[ '.]"
            if re.fullmatch(_GROUPED.format(marks), whole):
                whole = re.sub(marks, "", whole)
            cell = "nan" if "." in whole else whole + "." * bool(mark) + fraction
        return float(cell.replace(decimal, ".") if isinstance(cell, str) else cell)
    except TypeError, ValueError:
        return np.nan


def shown_mark(cell: Any) -> str | None:
    """The decimal mark that a number shows: "" if it could be thousands, None if it has none."""
    if not isinstance(cell, str) or not ("," in cell or "." in cell):
        return None
    mark, other = (",", ".") if cell.rfind(",") > cell.rfind(".") else (".", ",")
    if re.fullmatch(_GROUPED.format(re.escape(mark)), cell):
        return other if cell.count(mark) > 1 else ""
    return None if np.isnan(number(cell, mark)) else mark
