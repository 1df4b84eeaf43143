"""A table of the cutoffs for r, over all the curves that could be true."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.ndimage import map_coordinates

from bquantal.inference.calibrated.quantities import Rising
from bquantal.inference.calibrated.signed_root import Best

CELLS = (16, 48)
# Two thirds of the chart's width is for scales from a quarter to 4 times the guess.
_SCALE_SPREAD = 0.9


class Chart(NamedTuple):
    """Every rising line as a point of the unit square: its scale, and how far off it lies.

    Lines through the point (`u`, `z`) lie along the middle, where the chart is finest.
    """

    u: Any = 0.0
    z: Any = 0.0

    def point_of(self, line: Rising) -> Array:
        offset = (line.u_at(self.z) - self.u) / _stride(line.log_scale)
        return jax.nn.sigmoid(jnp.stack([line.log_scale / _SCALE_SPREAD, jnp.arcsinh(offset)]))

    def line_at(self, point: Any, xp: Any = jnp) -> Rising:
        log_scale, offset = self.log_scale_at(point[0], xp), xp.sinh(_logit(point[1], xp))
        return Rising(self.u + offset * _stride(log_scale, xp), self.z + 0 * offset, log_scale)

    @staticmethod
    def log_scale_at(across: Any, xp: Any) -> Any:
        return _SCALE_SPREAD * _logit(across, xp)


def _logit(share: Any, xp: Any) -> Any:
    return xp.log(share / (1 - share))


def _stride(log_scale: Any, xp: Any = jnp) -> Any:
    """A design feels a shift of the curve by about its true scale, or by its own steps."""
    return (2 * xp.exp(log_scale) + 1) / 3


class Cutoffs(NamedTuple):
    """The |r| beyond which a value is ruled out, so that a bound misses in `miss` of tests.

    `table` has the axes: without or with overlap; the lower or the upper bound; the chart's cells.
    `error` is its Monte Carlo error, and lacks the first.
    """

    chart: Chart
    table: Any
    error: Any
    miss: Any

    @classmethod
    def bounding_nothing(cls) -> Cutoffs:
        return cls(Chart(), np.full((2, 2, *CELLS), 1e9), np.zeros((2, *CELLS)), 0.5)

    def at(self, side: Array, line: Rising, best: Best) -> Array:
        cell = self.chart.point_of(line) * np.array(CELLS) - 0.5
        place = [best.overlaps.astype(jnp.int32), side, *cell]
        found = map_coordinates(self.table, place, order=1, mode="nearest")
        return jnp.maximum(found, own_chance_cutoff(best.peak, self.miss, jnp))


def own_chance_cutoff(peak: Any, miss: Any, xp: Any) -> Any:
    """A curve on which these very responses have a chance above `miss` cannot be ruled out."""
    return xp.sqrt(2 * xp.maximum(peak - xp.log(miss), 0))
