"""What a simulated test should find: the true L_p, and how well any design could find it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.axis import from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.crossings import Crossings
from bquantal.core.errors import InputError
from bquantal.core.padding import in_pieces
from bquantal.models.curve import Curve
from bquantal.simulation.truths import Drawn, Truth, without_noise

_SAMPLE = 10_000
_GRID = 2049
_FARTHEST = 1e7


class TrueLevels(NamedTuple):
    """`levels` has every crossing of p by one true curve, or L_p for each of many drawn curves."""

    truth: Any
    p: float
    levels: Floats
    # The rough size of the estimates' errors, which sets the fineness of searches.
    spread: float

    @classmethod
    def of(cls, truth: Any, p: float, estimates: Floats) -> TrueLevels:
        truth, sample = without_noise(truth), estimates[:_SAMPLE]
        sample = sample[np.isfinite(sample)]
        low, centre, high = np.percentile(sample, [10, 50, 90]) if sample.size else (0, 0, 0)
        spread = high - low or 1e-3 * abs(centre) or 1.0
        if isinstance(truth, Curve | Drawn):
            return cls(truth, p, np.atleast_1d(truth.quantile(p)), spread)
        return cls(truth, p, _crossings(truth, p, centre, spread), spread)

    def nearest(self, estimate: Floats, first: int = 0) -> Floats:
        """The true L_p for estimates with one row for each replication from `first` on."""
        levels = self.levels
        if isinstance(self.truth, Drawn):
            own = levels[np.arange(first, first + len(estimate)) % len(levels)]
            return own.reshape(-1, *[1] * (estimate.ndim - 1))
        if not levels.size:
            raise InputError(f"The true curve never reaches p = {self.p:g}, so it has no L_p.")
        return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, estimate)]

    def bound(self, log: bool) -> float:
        """The least RMSE of an unbiased estimate, times the root of the number of runs.

        This is the Cramer-Rao bound for the best levels, where the true curve's shape is known but
        not its location or scale. It is NaN for a curve that passes p more than once.
        """
        truth, levels = self.truth, self.levels
        if isinstance(truth, Drawn) or (
            isinstance(truth, Curve) and truth.asymptotes.ends == (0, 1)
        ):
            standard = Curve(truth.link)
            units = truth.scale * (levels if truth.log else 1)
            return _bound(standard, standard.quantile(self.p), 1.0, False) * _rms(units)
        if levels.size != 1:
            return np.nan
        unit = levels[0] if log else 1.0
        return _bound(truth, levels[0], self.spread / unit, log) * unit


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


@compiled
def _evaluate(truth: Truth, levels: Floats) -> Array:
    return jax.vmap(lambda level: jnp.asarray(truth(level), float))(levels)


def _offsets(farthest: float) -> Floats:
    return np.sinh(np.linspace(-np.arcsinh(farthest), np.arcsinh(farthest), _GRID))


def _crossings(truth: Truth, p: float, centre: float, spread: float) -> Floats:
    """Every level at which the curve passes p, to rounding. The search is finest at `centre`."""
    curve, grid = partial(in_pieces, _evaluate, truth), centre + spread * _offsets(_FARTHEST)
    return Crossings.on_grid(grid, curve(grid), p).refined(lambda at: curve(at) - p, 11).position


def _bound(truth: Truth, level: float, spread: float, log: bool) -> float:
    """By Elfving's theorem, one over the least that max |root information * (1 + b t)| can be."""
    from scipy.optimize import minimize_scalar

    t = _offsets(1e3)
    probability = in_pieces(_evaluate, truth, from_axis(to_axis(level, log) + spread * t, log))
    # The root of one trial's information about a shift is the slope of 2 arcsin(sqrt(P)).
    angle = 2 * np.arcsin(np.sqrt(np.clip(probability, 0, 1)))
    root, t = np.nan_to_num(np.diff(angle) / np.diff(t)), 0.5 * (t[1:] + t[:-1])
    least = minimize_scalar(lambda b: np.abs(root * (1 + b * t)).max(), bracket=(-1, 1)).fun
    return float(spread / least)
