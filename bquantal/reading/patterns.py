"""What a column's cells suggest about it, whatever its heading."""

import datetime
import re

import numpy as np

from bquantal.core.checks import Floats
from bquantal.reading.cells import Column

_DATE = re.compile(r"\d{1,4}[-/.](\d{1,2}|[A-Za-z]{3})[-/.]\d{1,4}\b.*|\d{1,2}:\d\d(:\d\d.*)?")
_REPLICATE = re.compile(r"r(ep(licate)?)?[\s._-]*\d+|I{1,3}|IV|V", re.IGNORECASE)
# Fewer rows than this can look alike by chance.
_ENOUGH_ROWS = 5


def steps_by_one(column: Column) -> float:
    """The share of rows whose number is one more than the last, among the first thousand."""
    head = column.take(slice(1000))
    values = head.values[head.is_number]
    return float(np.mean(np.diff(values) == 1)) if len(values) >= _ENOUGH_ROWS else 0.0


def is_running(column: Column) -> bool:
    """Whether it numbers the rows. It may skip some, or start again."""
    return steps_by_one(column) > 0.8


def is_single(column: Column) -> bool:
    """Whether these responses could be one result a row."""
    values = column.values[column.is_number]
    return not column.holds_numbers or bool(np.isin(values, (0, 1)).mean() > 0.9)


def is_above_one(column: Column) -> bool:
    """Whether its numbers are counts or measures, with no 0 or 1 that could mark a row."""
    return column.holds_numbers and not (column.values <= 1).any()


def count_of_numbers(column: Column) -> int:
    return len(np.unique(column.values[column.is_number]))


def is_copy(column: Column, other: Column) -> bool:
    same = np.array_equal(column.coded[0], other.coded[0]) and column.distinct == other.distinct
    return same and len(column) >= _ENOUGH_ROWS


def is_bookkeeping(column: Column) -> bool:
    """Whether it holds dates, times or the names of replicates."""
    return all(
        isinstance(cell, datetime.date | datetime.time)
        or cell == ""
        or _DATE.fullmatch(str(cell))
        or _REPLICATE.fullmatch(str(cell))
        for cell in column.distinct
    )


def correlation(first: Floats, second: Floats) -> float:
    """Over the rows where both are known; 0 if either is constant."""
    known = np.isfinite(first) & np.isfinite(second)
    first, second = first[known], second[known]
    if len(first) < 3 or not np.ptp(first) or not np.ptp(second):
        return 0.0
    return float(np.corrcoef(first / np.abs(first).max(), second / np.abs(second).max())[0, 1])


def determines(codes: np.ndarray, other: np.ndarray) -> bool:
    """Whether rows with the same code always have the same `other`."""
    last = np.zeros(codes.max() + 1, other.dtype)
    last[codes] = other
    return bool((last[codes] == other).all())


def is_in_blocks(codes: np.ndarray) -> bool:
    """Whether each label's rows lie together."""
    return np.count_nonzero(np.diff(codes)) + 1 == len(np.unique(codes))
