"""Where a curve that may rise and fall passes through p."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bquantal.core.checks import Floats

Function: TypeAlias = Callable[[Floats], Floats]

_ROUNDS, _PIECES = 2, 32
_TIE = 1e-12


class Crossing(NamedTuple):
    """`position` is NaN if the curve is undefined somewhere between `before` and `after`."""

    position: float
    rising: bool
    before: float
    after: float


def crossings(
    curve: Function, grid: Floats, values: Floats, p: float, rounds: int = _ROUNDS
) -> list[Crossing]:
    """Every passage through p, by a jump too, that shows in `values` on a sorted grid."""
    decided = np.abs(values - p) > _TIE
    grid, values, found = grid[decided], values[decided], []
    for cell in np.flatnonzero(passes(values, p)):
        before, after = grid[cell : cell + 2]
        position = float(first_zero(lambda at: curve(at) - p, before, after, rounds))
        found.append(Crossing(position, bool(values[cell] < p), before, after))
    return found


def passes(values: Floats, p: float) -> np.ndarray:
    """Between which neighbours along the last axis a curve passes p."""
    above, below = values > p, values <= p
    return above[..., 1:] & below[..., :-1] | below[..., 1:] & above[..., :-1]


def first_zero(function: Function, start: Any, end: Any, rounds: int = _ROUNDS) -> Floats:
    """The change of sign nearest to `start`, or to each of many; NaN if the function is undefined.

    Each round narrows the search 31-fold: one call on many points costs little more than on one.
    """
    undefined = np.zeros(np.shape(start), bool)
    for _ in range(rounds):
        points = np.linspace(start, end, _PIECES, axis=-1)
        values = function(points)
        undefined |= np.isnan(values).any(axis=-1)
        changed = np.sign(values) != np.sign(values[..., :1])
        # Rounding can hide a change at the very end, and then the smallest value stands for it.
        nearest = np.abs(values).argmin(axis=-1)
        at = np.where(changed.any(axis=-1), changed.argmax(axis=-1), nearest)
        cell = np.stack([at - changed.any(axis=-1), at], axis=-1)
        start, end = np.take_along_axis(points, cell, -1).T
    first, last = np.take_along_axis(values, cell, -1).T
    share = first / np.where(first == last, np.inf, first - last)
    return np.where(undefined, np.nan, start + (end - start) * share)
