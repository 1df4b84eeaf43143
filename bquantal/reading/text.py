"""A text file as a sheet: its separator, its header and its rows."""

import csv
import io
import itertools
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.reading import headings
from bquantal.reading.cells import number, shown_mark
from bquantal.reading.request import Request
from bquantal.reading.sheet import HEADER_WITHIN, Header, Sheet, find_header

MAX_BYTES = 200_000_000
MAX_CELLS = 100_000_000
# A longer file goes to pandas' parser, which these first lines tell what to expect.
SAMPLE_LINES = 1000
_SEPARATORS = ",;\t| "


def of_text(content: bytes, request: Request) -> Sheet:
    readings = from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"])
    # Valid UTF-8 is no accident, however unusual its letters look.
    decoded = min(readings, key=lambda each: each.encoding != "utf_8", default=None)
    if decoded is None:
        raise InputError("This is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    content = str(decoded).encode()
    head = list(itertools.islice(_lines(content), HEADER_WITHIN + SAMPLE_LINES))
    try:
        separator, header = _layout(head[:HEADER_WITHIN], request)
        if len(head) == HEADER_WITHIN + SAMPLE_LINES:
            sheet = _long_and_regular(content, head, separator, header, request)
            if sheet:
                return sheet
        body = itertools.islice(_lines(content), header.line, None)
        cells, ends = _padded(body, separator, len(header.cells))
    except csv.Error as error:
        raise InputError(f"A quotation mark or a cell is malformed ({error}).") from None
    lines = pd.Index(header.line + 1 + np.append(0, ends)[:-1].astype(int), name="line")
    return Sheet.of(header.cells, cells, lines, separator=separator)


def _lines(content: bytes) -> Iterable[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def _layout(head: list[str], request: Request) -> tuple[str, Header]:
    """The separator with which the best header is found."""
    options = []
    for separator in _SEPARATORS:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        found = find_header(rows, request)
        if found and not (separator == " " and set(_SEPARATORS[:-1]) & set("".join(found.cells))):
            options.append((found.is_sure, separator != " ", len(found.cells), separator, found))
    if not options:
        raise InputError("Found no header with rows of data under it.")
    return max(options)[3:]


def _padded(lines: Iterable[str], separator: str, least_width: int) -> tuple[pd.DataFrame, Any]:
    """Ragged rows as a table of text, and the line on which each row ends."""
    # Strict, or a quote left open would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    flat, widths, ends = list[str](), list[int](), list[int]()
    for row in reader:
        flat += row
        widths.append(len(row))
        ends.append(reader.line_num)
    shape = len(widths), max([least_width, *widths])
    _require_room(math.prod(shape))
    table = np.full(shape, "", object)
    table[np.arange(shape[1]) < np.array(widths)[:, None]] = np.array(flat, object)
    return pd.DataFrame(table, dtype=object, copy=False), ends


def _require_room(cells: int) -> None:
    checks.require(cells <= MAX_CELLS, "The number of cells", cells, f"the limit is {MAX_CELLS:,}")


def _long_and_regular(
    content: bytes, head: list[str], separator: str, header: Header, request: Request
) -> Sheet | None:
    """The fast special case: a row for each line, each like the first few. Else None."""
    width, start = len(header.cells), len("".join(head[: header.line]).encode())
    sample = list(csv.reader(head[header.line :], delimiter=separator, skipinitialspace=True))
    if max(map(len, sample)) > width or b"\0" in content:
        return None
    body = content[start:].rstrip(b"\r\n")
    count = 1 + int(np.count_nonzero(np.frombuffer(body, np.uint8) == ord("\n")))
    _require_room(count * width)
    seen = [{row[i] if i < len(row) else "" for row in sample} for i in range(width)]
    decimal = request.decimal or _sampled_mark(seen, separator)
    names = [*(request.group or ()), *request.where]
    labels = {i for name in names for i in headings.named(header.cells, name)}
    labels |= {i for i, name in enumerate(header.cells) if headings.suggests(name, "group")}
    types: Any = {
        i: _label_type(found, body) if i in labels else _type(found, decimal)
        for i, found in enumerate(seen)
    }
    try:
        cells = pd.read_csv(
            io.BytesIO(body),
            sep=separator,
            names=range(width),
            dtype=types,
            # Until a mark has been shown, a number with one is irregular.
            decimal=decimal or "\x01",
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except ValueError, OverflowError:
        return None
    if len(cells) != count:
        return None
    for i in (i for i in labels if types[i] is int):
        codes, numbers = pd.factorize(cells[i])
        cells[i] = pd.Categorical.from_codes(codes, numbers.astype(str))
    lines = pd.RangeIndex(header.line + 1, header.line + 1 + count, name="line")
    shown = None if separator == "," else decimal
    return Sheet.of(header.cells, cells, lines, separator=separator, decimal=shown)


def _type(cells: set[str], decimal: str | None) -> Any:
    plain = re.compile(rf"[-+]?\d*[{decimal or ''}\d]?\d*([eE][-+]?\d+)?")
    if all(cell != "-" and plain.fullmatch(cell) for cell in cells):
        return float
    # pandas would turn categories into numbers, if all of them could be.
    has_words = any(cell[:1].isalpha() and np.isnan(number(cell)) for cell in cells)
    return "category" if has_words and 4 * len(cells) < SAMPLE_LINES else object


def _label_type(cells: set[str], body: bytes) -> Any:
    """Names stay as typed: the lot 007 is not the lot 7, nor is "true" a boolean."""
    if all(map(str.isdecimal, cells)):
        text = np.frombuffer(b"\n" + body, np.uint8)
        # A zero before a digit, and not within a number or a date.
        is_digit = text - ord("0") < 10
        leads = (text[1:-1] == ord("0")) & is_digit[2:] & ~is_digit[:-2]
        before = text[:-2][leads].tobytes().translate(None, b".:/-")
        return object if before else int
    is_text = _type(cells, None) == "category" and not {"true", "false"} & set(
        map(str.lower, cells)
    )
    return "category" if is_text else object


def _sampled_mark(seen: list[set[str]], separator: str) -> str | None:
    marks = {shown_mark(cell) for cells in seen for cell in cells} - {None, ""}
    if separator == "," and "," not in marks:
        return "."
    return marks.pop() if len(marks) == 1 and separator not in marks else None
