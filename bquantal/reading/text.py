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
    decoded = from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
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
    content = content.rstrip(b"\r\n")
    count = 1 + np.count_nonzero(np.frombuffer(content, np.uint8)[start:] == ord("\n"))
    _require_room(int(count) * width)
    seen = [{row[i] for row in sample if i < len(row)} for i in range(width)]
    decimal = request.decimal or _sampled_mark(seen, separator)
    plain = re.compile(rf"[-+]?\d*[{decimal or ''}\d]?\d*([eE][-+]?\d+)?")
    # Names stay as typed: the lot 007 is not the number 7.
    names = [*(request.group or ()), *request.where]
    labels = {i for name in names for i in headings.named(header.cells, name)}
    labels |= {i for i, name in enumerate(header.cells) if headings.suggests(name, "group")}
    types: Any = dict.fromkeys(range(width), float)
    for i, found in enumerate(seen):
        if i in labels or not all(map(plain.fullmatch, found)):
            # pandas would turn categories into numbers or booleans, if all of them could be.
            are_words = any(cell[:1].isalpha() and np.isnan(number(cell)) for cell in found)
            are_words &= not (i in labels and {cell.lower() for cell in found} & {"true", "false"})
            types[i] = "category" if are_words and 4 * len(found) < len(sample) else object
    stream = io.BytesIO(content)
    stream.seek(start)
    try:
        cells = pd.read_csv(
            stream,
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
    except ValueError:
        return None
    if len(cells) != count:
        return None
    lines = pd.RangeIndex(header.line + 1, header.line + 1 + len(cells), name="line")
    shown = None if separator == "," else decimal
    return Sheet.of(header.cells, cells, lines, separator=separator, decimal=shown)


def _sampled_mark(seen: list[set[str]], separator: str) -> str | None:
    marks = {shown_mark(cell) for cells in seen for cell in cells} - {None, ""}
    if separator == "," and "," not in marks:
        return "."
    return marks.pop() if len(marks) == 1 and separator not in marks else None
