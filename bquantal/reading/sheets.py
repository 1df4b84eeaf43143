"""From a text file, a workbook or a DataFrame to a table of cells under its header."""

import csv
import io
import itertools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.reading import columns

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
MAX_TEXT_BYTES, MAX_WORKBOOK_BYTES = 200_000_000, 30_000_000
MAX_CELLS = 100_000_000
_SEPARATORS = ",;\t| "
_HEADER_WITHIN = 100


class Sheet(NamedTuple):
    """`cells` has numbered columns, and an index that says where each row came from."""

    header: list[Any]
    cells: pd.DataFrame
    separator: str = ""
    hides_formats: bool = False


def of_frame(frame: pd.DataFrame) -> Sheet:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    return _sheet(list(frame.columns), frame, 1, "row")


def of_text(content: bytes, given: Mapping[str, Any]) -> Sheet:
    decoded = from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise InputError("This is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    stream = io.StringIO(str(decoded), newline=None)
    head = list(itertools.islice(stream, _HEADER_WITHIN))
    options = []
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        found = _header(rows, given)
        if found and not (separator == " " and set(_SEPARATORS[:-1]) & set("".join(found[1]))):
            options.append((found[2], separator != " ", len(found[1]), separator, *found[:2]))
    if not options:
        raise InputError("Found no header with rows of data under it.")
    separator, line, header = max(options)[3:]
    stream.seek(0)
    for _ in range(line):
        stream.readline()
    # Strict, or a quote left open would swallow the rows after it.
    body = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    cells = _padded(body, len(header))
    sheet = _sheet(header, cells, line + 1, "line")._replace(separator=separator)
    if (extra := sheet.cells.iloc[:, len(header) :].to_numpy().astype(bool).any(axis=1)).any():
        line = sheet.cells.index[int(extra.argmax())]
        raise InputError(f"Line {line} has more values than the header has names.")
    return sheet


def _padded(rows: Iterable[list[str]], least_width: int) -> pd.DataFrame:
    """Ragged rows as a table. A list kept for each row would take longer than the parsing."""
    flat, widths = list[str](), list[int]()
    for row in rows:
        flat += row
        widths.append(len(row))
    shape = len(widths), max([least_width, *widths])
    size = math.prod(shape)
    checks.require(size <= MAX_CELLS, "The number of cells", size, f"the limit is {MAX_CELLS:,}")
    table = np.full(shape, "", object)
    table[np.arange(shape[1]) < np.array(widths)[:, None]] = np.array(flat, object)
    return pd.DataFrame(table, dtype=object, copy=False)


def of_workbook(path: Path, given: Mapping[str, Any], sheet: str | int | None) -> Sheet:
    from python_calamine import CalamineError

    try:
        with pd.ExcelFile(path, engine="calamine") as file:
            names = _chosen_sheets(file.sheet_names, sheet)
            book: Any = pd.read_excel(file, names, header=None, dtype=object, na_filter=False)
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook: {error}.") from None
    found = {}
    for name, cells in book.items():
        rows = enumerate(
            cells.head(_HEADER_WITHIN).map(lambda cell: str(cell).strip()).to_numpy().tolist(), 1
        )
        if header := _header(rows, given):
            found[name] = header
    best = [name for name, header in found.items() if header[2]] or list(found)[:1]
    if len(best) != 1:
        raise InputError(
            f"Sheets {best} all hold data. Choose with sheet=."
            if best
            else "Found no sheet with a header and data."
        )
    line, header_cells, _ = found[best[0]]
    return _sheet(header_cells, book[best[0]].iloc[line:], line + 1, "row")._replace(
        hides_formats=True
    )


def _chosen_sheets(names: list[Any], sheet: str | int | None) -> list[Any]:
    """A sheet goes by its name, or by its place counted from 0."""
    if sheet is None:
        return names
    places = {str(place): name for place, name in enumerate(names)}
    chosen = sheet if sheet in names else places.get(str(sheet), sheet)
    checks.one_of("sheet", chosen, names)
    return [chosen]


def _header(
    rows: Iterable[tuple[int, list[str]]], given: Mapping[str, Any]
) -> tuple[int, list[str], bool] | None:
    """The header's line, its cells, and whether it names a level and a response.

    It is the last row that could be one above the first row of data. Any row before it is a title.
    """
    above: list[tuple[int, list[str]]] = []
    for line, cells in rows:
        filled = [cell for cell in cells if cell]
        numeric = [i for i, cell in enumerate(cells) if cell.lstrip("+-\u2212.,")[:1].isdigit()]
        for known in reversed(above):
            if columns.is_header(known[1], given):
                if numeric and len(filled) > 1:
                    return *known, True
                break
        if len(filled) > 1 and not (
            numeric and numeric[-1] > 0 and not columns.is_header(cells, given)
        ):
            above.append((line, cells))
    named = [row for row in above if columns.is_header(row[1], given)]
    if named:
        return *named[0], True
    return (*max(above, key=lambda row: sum(map(bool, row[1]))), False) if above else None


def _sheet(header: list[Any], frame: pd.DataFrame, first: int, unit: str) -> Sheet:
    """Only rows with nothing in them are passed over."""
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(
        pd.RangeIndex(first, first + len(frame), name=unit)
    )
    blank = cells
    for column in cells:
        blank = blank[blank[column].isna() | blank[column].isin([""])]
    return Sheet(header, cells.drop(blank.index) if len(blank) else cells)
