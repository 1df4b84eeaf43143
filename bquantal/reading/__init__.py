"""`bq.read`: quantal data from files as people save them."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from bquantal.core import checks
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.source import Source
from bquantal.lab.journal import is_journal
from bquantal.reading import text
from bquantal.reading.request import Request
from bquantal.reading.sheet import of_frame
from bquantal.reading.table import data_of

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_MAX_WORKBOOK_BYTES = 30_000_000
_FOR_WORKBOOKS = ("sheet", "hidden_rows")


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
    request = Request(
        level=level,
        responses=responses,
        trials=trials,
        group=group,
        covariates=covariates,
        where=where,
        ignore=ignore,
        responded=responded,
        nondetects=nondetects,
        cutoff=cutoff,
        decimal=decimal,
        sheet=sheet,
        hidden_rows=hidden_rows,
    )
    if isinstance(source, pd.DataFrame):
        request.refuse(_FOR_WORKBOOKS, "a DataFrame")
        return data_of(of_frame(source), request, Source(options=request.options))
    checks.require(
        isinstance(source, str | PathLike), "source", type(source), "give a path or a DataFrame"
    )
    try:
        return _read_file(Path(source), request)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    except InputError as error:
        error.args, error.cause = (f"{source}: {error}",), f"{source}: {error.cause}"
        raise


def _read_file(given: Path, request: Request) -> Data:
    path = given.expanduser()
    is_workbook = path.suffix.lower() in _WORKBOOKS
    size, limit = path.stat().st_size, _MAX_WORKBOOK_BYTES if is_workbook else text.MAX_BYTES
    checks.require(size <= limit, "The size in bytes", size, f"the limit is {limit:,}")
    content = path.read_bytes()
    source = Source(str(given), sha256=hashlib.sha256(content).hexdigest(), options=request.options)
    if is_workbook:
        from bquantal.reading.workbooks import of_workbook

        return data_of(of_workbook(content, request), request, source)
    if is_journal(path):
        from bquantal.lab.experiment import journal_data

        request.refuse(request.options, "a journal")
        data = journal_data(path)
        data.source = replace(source, rows=len(data))
        return data
    request.refuse(_FOR_WORKBOOKS, "a text file")
    return data_of(text.of_text(content, request), request, source)
