"""Where a curve that may rise and fall passes through p."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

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


def crossings(curve: Function, grid: Floats, values: Floats, p: float) -> list[Crossing]:
    """Every passage through p that shows in the curve's `values` on a sorted grid."""
    decided = np.flatnonzero(np.abs(values - p) > _TIE)
    above = values[decided] > p
    found = []
    for change in np.flatnonzero(above[1:] != above[:-1]):
        before, after = grid[decided[change : change + 2]]
        position = first_zero(lambda at: curve(at) - p, before, after)
        found.append(Crossing(position, bool(above[change + 1]), before, after))
    return found


def first_zero(function: Function, start: float, end: float) -> float:
    """The change of sign nearest to `start`. One call on many points costs little more than one."""
    for _ in range(_ROUNDS):
        points = np.linspace(start, end, _PIECES)
        values = function(points)
        if np.isnan(values).any():
            return np.nan
        changed = np.sign(values) != np.sign(values[0])
        if not changed.any():
            return float(points[np.argmin(np.abs(values))])
        at = int(np.argmax(changed))
        start, end = points[at - 1], points[at]
    return float(start + (end - start) * values[at - 1] / (values[at - 1] - values[at]))
