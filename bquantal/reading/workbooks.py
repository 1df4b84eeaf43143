"""A workbook as a sheet: the one with the data, with its errors and its hidden rows."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.core.source import listed
from bquantal.reading.cells import UNSAVED
from bquantal.reading.request import Request
from bquantal.reading.sheet import HEADER_WITHIN, Sheet, find_header

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def of_workbook(content: bytes, request: Request) -> Sheet:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            return _sheet(book, content, request)
    except (CalamineError, ElementTree.ParseError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the workbook: {error}.") from None


def _sheet(book: CalamineWorkbook, content: bytes, request: Request) -> Sheet:
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False)
        for name in _candidates(book, request.sheet)
    }
    found = {}
    for name, sheet in sheets.items():
        head = [[str(cell).strip() for cell in row] for row in _rows(sheet, HEADER_WITHIN)]
        if header := find_header(enumerate(head, 1), request):
            found[name] = header
    best = [name for name, header in found.items() if header.is_sure] or list(found)
    if not best:
        raise InputError(
            f"Found no header with data under it in the sheets {listed(list(sheets))}."
        )
    if len(best) > 1:
        cause = f"The sheets {listed(best)} could each hold the data."
        raise request.question(cause, {"": [{"sheet": name} for name in best]})
    (name,), rows = best, _rows(sheets[best[0]])
    hidden, unsaved = _unseen(content, name)
    cells, header = pd.DataFrame(rows, dtype=object), found[name]
    if unsaved:
        height, width = (max(places) + 1 for places in zip(*unsaved, strict=True))
        cells = cells.reindex(range(max(height, len(cells))), fill_value="")
        cells = cells.reindex(columns=range(max(width, cells.shape[1])), fill_value="")
        table = cells.to_numpy(object, copy=True)
        table[tuple(zip(*unsaved, strict=True))] = UNSAVED
        cells = pd.DataFrame(table, dtype=object)
    others = [each for each in book.sheet_names if each != name]
    return Sheet.of(
        header.cells,
        cells.iloc[header.line :],
        pd.RangeIndex(header.line + 1, len(cells) + 1, name="row"),
        name=name,
        hidden=hidden,
        remarks=[f"Sheets not used: {listed(others)}."] * bool(others),
    )


def _candidates(book: CalamineWorkbook, sheet: str | int | None) -> list[str]:
    """The visible sheets, or the one asked for by its name or by its place counted from 0."""
    if sheet is None:
        return [
            each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
        ]
    names = book.sheet_names
    places = {str(place): name for place, name in enumerate(names)}
    return [
        checks.one_of("sheet", sheet if sheet in names else places.get(str(sheet), sheet), names)
    ]


def _rows(sheet: Any, count: int | None = None) -> list[list[Any]]:
    return [list(map(_cell, row)) for row in sheet.to_python(False, count, preserve_errors=True)]


def _cell(cell: Any) -> Any:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return cell.value if isinstance(cell, CellError) else cell


def _unseen(content: bytes, sheet: str) -> tuple[list[int], list[tuple[int, int]]]:
    """What calamine does not report: hidden rows from 1, and formulas with no value from (0, 0)."""
    if not content.startswith(b"PK"):
        return [], []
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "content.xml" in archive.namelist():
            return list(_hidden_in_ods(archive.read("content.xml"), sheet)), []
        if "xl/workbook.xml" not in archive.namelist():
            return [], []
        xml = archive.read(_part_of(archive, sheet))
    hidden, unsaved = [], []
    if re.search(rb"hidden=|[<:]f[ >]", xml):
        for row, element in _xlsx_rows(xml):
            if element.get("hidden") in ("1", "true"):
                hidden.append(row)
            unsaved += [(row - 1, column) for column in _unsaved_in(element)]
    return hidden, unsaved


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    entry = next(each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _xlsx_rows(xml: bytes) -> Iterator[tuple[int, ElementTree.Element]]:
    row = 0
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            row = int(element.get("r", row + 1))
            yield row, element
            element.clear()


def _unsaved_in(row: ElementTree.Element) -> Iterator[int]:
    for place, cell in enumerate(row):
        # A formula that gave empty text is of the type "str".
        if cell.find("{*}f") is not None and not cell.findtext("{*}v") and cell.get("t") != "str":
            letters = cell.get("r", "").rstrip("0123456789")
            number = sum((ord(each) - 64) * 26**i for i, each in enumerate(reversed(letters)))
            yield number - 1 if letters else place


def _hidden_in_ods(xml: bytes, sheet: str) -> Iterator[int]:
    if b"table:visibility" not in xml:
        return
    tables = ElementTree.fromstring(xml).iter(f"{_ODS}table")
    row = 1
    for element in next(t for t in tables if t.get(f"{_ODS}name") == sheet).iter(
        f"{_ODS}table-row"
    ):
        count = int(element.get(f"{_ODS}number-rows-repeated", 1))
        if element.get(f"{_ODS}visibility", "visible") != "visible" and "".join(element.itertext()):
            yield from range(row, row + count)
        row += count
