"""From a pool's values of r to a table of cutoffs: local quantiles across the chart."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d, map_coordinates

from bquantal.core.checks import Floats
from bquantal.inference.calibrated.cutoffs import CELLS, Chart, Cutoffs, own_chance_cutoff
from bquantal.simulation.calibration.pool import Roots

# The tests behind one quantile: enough for a miss rate of 5% to within 0.4 points, and then, to
# find sharper features, so few that only a clear excess of misses counts.
_BROAD, _FINER = 3000, (700, 150, 150, 50, 50)
# Runs without overlap can fall in few ways, so their miss rate jumps between nearby curves, and
# peaks at about this many times its local mean.
_LUMPINESS = 8
# Quantiles beyond this would rest on a few dozen tests, and are extrapolated.
_RAREST = 0.01
# A test with so small an r could not tell the truth from its estimate, and says nothing of cutoffs.
_UNINFORMED = 0.1
_BINS = np.linspace(-4, 8, 161)
# The chart's rim is for curves over 100 guessed scales off, or 100 times as steep or shallow.
_RIM = 0.005


def normal_cutoff(miss: float) -> float:
    return -NormalDist().inv_cdf(miss)


def spread_points(count: int) -> Floats:
    """Points that fill the chart evenly. Neighbours run side by side, as they take as long."""
    across = (np.arange(count) + 0.5) / count
    along = np.arange(count) * (math.sqrt(5) - 1) / 2 % 1
    order = np.lexsort((along, (across * math.isqrt(count // 128)).astype(int)))
    return _RIM + (1 - 2 * _RIM) * np.array([across, along])[:, order]


def cutoffs(roots: Roots, points: Floats, chart: Chart, miss: float) -> Cutoffs:
    """`points` chart the true curves. Tests without overlap get a table of their own."""
    sides = [_Side(sign * roots.r, roots, points).tables(miss) for sign in (-1, 1)]
    table, error = (np.stack(part, axis=-3) for part in zip(*sides, strict=True))
    # Rounded, so that a journal can hold them.
    return Cutoffs(chart, table.round(3), error.round(3), miss)


class _Side:
    """One bound. It misses where `r` exceeds the cutoff."""

    def __init__(self, r: Floats, roots: Roots, points: Floats) -> None:
        informed = np.abs(r) > _UNINFORMED
        self._tests, self._r = len(r), r[informed]
        self._overlaps, self._peak = roots.overlaps[informed], roots.peak[informed]
        self._fitted_at = (roots.point[informed] * CELLS - 0.5).T
        self._true_cell, self._fitted_cell = _cell(points.T[informed]), _cell(roots.point[informed])

    def tables(self, miss: float) -> tuple[Floats, Floats]:
        measured, cautious = max(miss, _RAREST), max(miss / _LUMPINESS, _RAREST)
        noise = math.sqrt(measured * (1 - measured))
        step = noise / math.sqrt(_BROAD)
        table, apart, low, high = self._quantiles(
            self._r, [measured, cautious, measured + step, measured - step], _BROAD
        )
        table = np.maximum(table, max(normal_cutoff(min(2 * measured, 0.5)), 2 * _UNINFORMED))
        apart = _extrapolated(apart, cautious, measured / _LUMPINESS)
        least = own_chance_cutoff(self._peak, measured, np)
        apart = np.maximum(apart, table)
        for tests in (_BROAD, *_FINER):
            allowed = measured + (tests < _BROAD) * noise / math.sqrt(tests)
            found = np.where(self._overlaps, self._at_fit(table), self._at_fit(apart))
            rise = self._rise(self._r - np.maximum(found, least), allowed, tests)
            table, apart = table + rise, apart + rise
        return _extrapolated(np.array([apart, table]), measured, miss), (high - low) / 2

    def _rise(self, excess: Floats, allowed: float, tests: int) -> Floats:
        """What each true curve lacks is added where its missing tests were fitted: a real test
        knows only its fitted curve."""
        lacking = np.maximum(self._quantiles(excess, [allowed], tests)[0], 0).ravel()
        true, fitted = self._true_cell[excess > 0], self._fitted_cell[excess > 0]
        sums = [np.bincount(fitted, each, math.prod(CELLS)) for each in (lacking[true], None)]
        total, count = np.moveaxis(self._smoothed(np.column_stack(sums), tests // 2), -1, 0)
        return total / (count + 1e-9)

    def _smoothed(self, by_cell: Any, tests: int) -> Floats:
        """By a Gaussian kernel that takes in about so many tests."""
        width = math.sqrt(tests / self._tests / (4 * math.pi))
        across, along = (gaussian_filter1d(np.eye(n), width * n, truncate=8) for n in CELLS)
        return along @ (across @ by_cell.reshape(CELLS[0], -1)).reshape(*CELLS, -1)

    def _at_fit(self, table: Floats) -> Floats:
        return map_coordinates(table, self._fitted_at, order=1, mode="nearest")

    def _quantiles(self, values: Floats, shares: list[float], tests: int) -> list[Floats]:
        """In each cell, the values that these shares exceed, among about so many nearby tests."""
        count, step = len(_BINS) - 1, _BINS[1] - _BINS[0]
        bins = ((values - _BINS[0]) / step).clip(0, count - 1).astype(int)
        by_cell = np.bincount(self._true_cell * count + bins, minlength=math.prod(CELLS) * count)
        counts = self._smoothed(by_cell, tests)
        # Where no test is informed, a trace of a normal distribution stands in.
        below = (counts + 1e-9 * np.exp(-0.5 * (_BINS[1:] - step / 2) ** 2)).cumsum(axis=-1)

        def quantile(share: float) -> Floats:
            wanted = (1 - share) * below[..., -1:]
            index = np.maximum((below < wanted).sum(axis=-1, keepdims=True), 1)
            start, end = (np.take_along_axis(below, i, -1) for i in (index - 1, index))
            within = (wanted - start) / np.maximum(end - start, 1e-300)
            return (_BINS[index] + step * within.clip(0, 1))[..., 0]

        return [quantile(share) for share in shares]


def _cell(points: Floats) -> Any:
    return np.ravel_multi_index(tuple((points * CELLS).astype(int).T), CELLS, mode="clip")


def _extrapolated(table: Floats, measured: float, miss: float) -> Floats:
    """As for a normal distribution, of the spread that the table shows or else of spread 1."""
    known, wanted = normal_cutoff(measured), normal_cutoff(miss)
    return table if miss >= measured else table + (wanted - known) * np.maximum(table / known, 1)
