"""The one search for where curves that may rise and fall pass through p."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bquantal.core.checks import Floats

type Function = Callable[[Floats], Floats]

_ROUNDS, _PIECES = 2, 32
_TIE = 1e-12


class Crossings(NamedTuple):
    """An entry for each passage through p, sorted by the number of its `curve` and by position.

    It lies between the grid points `before` and `after`. Its position is NaN if the curve is
    undefined somewhere between them.
    """

    curve: np.ndarray
    position: Floats
    rising: np.ndarray
    before: Floats
    after: Floats

    @classmethod
    def on_grid(cls, grid: Floats, values: Floats, p: Any) -> Crossings:
        """Of one curve or a row for each, on a sorted grid. Jumps count, and touching does not."""
        excess = np.atleast_2d(values - p)
        side = (excess > _TIE).view(np.int8) - (excess < -_TIE).view(np.int8)
        # Only the ends of each stretch on one side matter, and they are few.
        changes = np.pad(side[:, 1:] != side[:, :-1], ((0, 0), (1, 1)))
        ends = np.flatnonzero((changes[:, 1:] | changes[:, :-1]) & (side != 0))
        curve, point = np.divmod(ends, side.shape[1])
        above = side[curve, point] > 0
        passes = np.flatnonzero((above[1:] != above[:-1]) & (curve[1:] == curve[:-1]))
        curve, left, right = curve[passes], point[passes], point[passes + 1]
        first, last = excess[curve, left], excess[curve, right]
        position = grid[left] + (grid[right] - grid[left]) * first / (first - last)
        return cls(curve, position, first < 0, grid[left], grid[right])

    def refined(self, excess: Function, rounds: int = _ROUNDS) -> Crossings:
        """`excess` gives the curve less p, at a row of positions for each crossing."""
        if not len(self.curve):
            return self
        return self._replace(position=first_zero(excess, self.before, self.after, rounds))

    def least(self, rank: Floats, curves: int) -> Crossings:
        """For each of so many curves, its crossing of least rank; NaN where it has none."""
        order = np.lexsort((rank, self.curve))
        crossed, first = np.unique(self.curve[order], return_index=True)
        columns = np.full((len(self), curves), np.nan)
        columns[:, crossed] = np.array(self)[:, order[first]]
        return Crossings(*columns)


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
