"""Checks on what users pass, with messages that name the value."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bquantal.core.compiling import is_traced
from bquantal.core.errors import InputError

type Floats = NDArray[np.float64]


def show(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else repr(value)


def number(name: str, value: Any, infinite: bool = False) -> Any:
    """A Python float, or a tracer as it is."""
    if not isinstance(value, float) and is_traced(value):
        return value
    try:
        result = float(value)
    except TypeError, ValueError:
        raise InputError(f"{name} is {value!r}; it must be a number.") from None
    if math.isnan(result) or (math.isinf(result) and not infinite):
        raise InputError(f"{name} is {result}; it must be a finite number.")
    return result


def require(holds: Any, name: str, value: Any, rule: str) -> None:
    if holds is not True and not is_traced(holds) and not holds:
        raise InputError(f"{name} is {show(value)}; {rule}.")


def probability(name: str, value: Any) -> Any:
    value = number(name, value)
    require((value > 0) & (value < 1), name, value, "it must lie strictly between 0 and 1")
    return value


def positive(name: str, value: Any) -> Any:
    value = number(name, value)
    require(value > 0, name, value, "it must be positive")
    return value


def whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    fits = isinstance(value, int | np.integer) and least <= value <= most
    require(fits, name, value, f"it must be a whole number from {least:,} to {most:,}")
    return operator.index(value)


def limits(name: str, pair: Any) -> tuple[Any, Any]:
    """A pair of floats. None, for the pair or for one side, means no limit."""
    pair = (None, None) if pair is None else pair
    if not hasattr(pair, "__len__") or len(pair) != 2:
        raise InputError(f"{name} is {pair!r}; give a pair, (lowest, highest).")
    lower, upper = (
        open_side if value is None else number(name, value, infinite=True)
        for value, open_side in zip(pair, (-math.inf, math.inf), strict=True)
    )
    require(lower < upper, name, pair, "the lowest must be below the highest")
    return lower, upper


def one_of(name: str, value: Any, options: Iterable[Any]) -> str:
    if value not in (options := list(options)):
        raise InputError(f"{name} is {show(value)}; use one of {', '.join(map(repr, options))}.")
    return str(value)


def column(name: str, values: Any) -> Floats:
    """A new array of finite floats, of one dimension or none."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.array(values, dtype=np.float64)
    except TypeError, ValueError:
        for row, value in enumerate(np.atleast_1d(np.asarray(values, dtype=object)), 1):
            number(f"{name} in row {row}", value)
        raise InputError(f"{name} must be a sequence of numbers.") from None
    if array.ndim > 1:
        raise InputError(f"{name} has shape {array.shape}; it must be one column.")
    require_rows(np.isfinite(array), name, array, "it must be a finite number")
    return array


def require_rows(holds: NDArray[np.bool_], name: str, values: Floats, rule: str) -> None:
    """Name the first row, counted from 1, that breaks a rule."""
    if np.count_nonzero(holds) < holds.size:
        row = int(np.argmin(holds))
        where = f" in row {row + 1}" if values.ndim else ""
        raise InputError(f"{name}{where} is {show(values.flat[row])}; {rule}.")


def probabilities(name: str, values: Any) -> Floats:
    if isinstance(values, float):
        return np.array([probability(name, values)])
    array = column(name, values)
    require(array.size > 0, name, values, "give at least one value")
    require_rows((array > 0) & (array < 1), name, array, "it must lie strictly between 0 and 1")
    return np.atleast_1d(array)
