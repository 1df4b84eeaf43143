"""`bq.read`: quantal data from files as people save them."""

import csv
import hashlib
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.source import Source
from bquantal.lab.journal import is_journal
from bquantal.reading import ambiguities, cells, columns, sheets


def read(
    source: str | PathLike[str] | pd.DataFrame,
    *,
    level: str | None = None,
    responses: str | Sequence[str] | None = None,
    trials: str | int | Literal[False] | None = None,
    group: str | Sequence[str] | Literal[False] | None = None,
    covariates: str | Sequence[str] | None = None,
    where: Mapping[str, Any] | None = None,
    ignore: str | Sequence[str] | None = None,
    responded: str | None = None,
    nondetects: bool = False,
    cutoff: float | None = None,
    decimal: Literal[".", ","] | None = None,
    sheet: str | int | None = None,
    hidden_rows: Literal["skip", "use"] | None = None,
) -> Data:
    """Read a CSV or TSV file, a workbook, a journal or a DataFrame.

    Rows hold counts, or one specimen each. Where the meaning is open, the error says what to pass.
    The result's `source` says which rows and columns were used, and which were left out.

    Args:
        source: A path or a DataFrame.
        level: The column of levels.
        responses: The column of responses. Several columns are a group each.
        trials: The column of numbers tested, or one number for every row. False is 1.
        group: The column of groups, or several columns. False pools all rows.
        covariates: Columns to keep for the formulas of a fit.
        where: Use only the rows in which a column has this value. "not X" leaves out those with X.
        ignore: Columns that have no bearing on the answer.
        responded: The word that marks a response, in a column of two words such as pass and fail.
        nondetects: The responses are readings, such as Cq: a number is a response, a blank is none.
        cutoff: With nondetects, a reading at or above this is no response either.
        decimal: The decimal mark, where the numbers could be read either way.
        sheet: The sheet of a workbook, by its name or its place from 0.
        hidden_rows: Whether to skip or use the rows that a workbook hides.
    """
    responses, group = (
        x[0] if isinstance(x, list) and len(x) == 1 else x for x in (responses, group)
    )
    given = {"level": level, "responses": responses, "trials": trials, "group": group}
    if decimal is not None:
        checks.one_of("decimal", decimal, ".,")
    if isinstance(source, pd.DataFrame):
        return _data(sheets.of_frame(source), given, responded, decimal)
    checks.require(
        isinstance(source, str | PathLike), "source", type(source), "give a path or a DataFrame"
    )
    path = Path(source).expanduser()
    is_workbook = path.suffix.lower() in sheets.WORKBOOKS
    try:
        size = path.stat().st_size
        limit = sheets.MAX_WORKBOOK_BYTES if is_workbook else sheets.MAX_TEXT_BYTES
        checks.require(size <= limit, "The size in bytes", size, f"the limit is {limit:,}")
        if is_workbook:
            return _data(sheets.of_workbook(path, given, sheet), given, responded, decimal)
        if is_journal(path):
            from bquantal.lab.experiment import journal_data

            data = journal_data(path)
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            data.source = Source(str(source), sha256=digest, rows=len(data))
            return data
        return _data(sheets.of_text(path.read_bytes(), given), given, responded, decimal)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    except csv.Error as error:
        raise InputError(f"{source}: a quotation mark or a cell is malformed ({error}).") from None
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _data(sheet: sheets.Sheet, given: dict[str, Any], responded: Any, decimal: str | None) -> Data:
    roles = columns.assign(sheet.header, given)
    found = {role: sheet.cells[i].rename(sheet.header[i]) for role, i in roles.items()}
    if sheet.cells.empty:
        raise InputError("There are no rows of data under the header.")
    ambiguities.require_no_totals(sheet, roles)
    ambiguities.require_named_counts(sheet, roles)
    group = cells.groups(found.pop("group")) if "group" in found else None
    decimal = decimal or cells.decimal_mark(list(found.values()), sheet.separator)
    level = cells.numbers(found["level"], decimal)
    responses, worded = cells.outcomes(found["responses"], decimal, responded)
    trials: Any = 1
    if "misses" in found:
        trials = responses + cells.outcomes(found["misses"], decimal, None)[0]
    if "trials" in found:
        counted, trials = trials, cells.numbers(found["trials"], decimal)
        if "misses" in found and (counted > trials).any():
            rule = "that is fewer than the row counts. Pass trials= another column"
            raise cells.refusal(found["trials"], counted > trials, rule)
        if worded or given["trials"] is None:
            ambiguities.require_counts(sheet, roles, responses, trials, worded)
    if given["group"] is None and group is not None:
        ambiguities.require_one_spelling(sheet.header[roles["group"]], group)
    elif given["group"] is None and np.ndim(trials):
        ambiguities.require_no_hidden_groups(sheet, roles, level)
    try:
        return Data(level, responses, trials, group)
    except InputError as error:
        index = sheet.cells.index
        message = re.sub(r"row (\d+)", lambda m: f"{index.name} {index[int(m[1]) - 1]}", str(error))
        raise InputError(message) from None
