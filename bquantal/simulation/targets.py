"""What a simulated test should find: the true L_p, and how well any design could find it."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import from_axis, is_dosed, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.crossings import Crossings
from bquantal.core.errors import InputError
from bquantal.core.padding import in_pieces
from bquantal.designs.protocol import Driven
from bquantal.models.curve import Curve
from bquantal.simulation.engine import Job
from bquantal.simulation.truths import Drawn, Truth, without_noise

_SAMPLE = 10_000
_GRID = 2049
_FARTHEST = 1e7


type Crossing = str | int | None


def checked_crossing(crossing: Any) -> Crossing:
    if isinstance(crossing, int | np.integer) and not isinstance(crossing, bool):
        return int(crossing)
    is_named = isinstance(crossing, str) and crossing in ("lowest", "highest", "nearest")
    rule = "use 'lowest', 'highest', 'nearest', or a crossing's index from 0"
    checks.require(crossing is None or is_named, "crossing", crossing, rule)
    return crossing


class TrueLevels(NamedTuple):
    """`levels` has every crossing of p by one true curve, or L_p for each of many drawn curves.

    An estimate is scored against the nearest of those that are `sought`.
    """

    truth: Any
    p: float
    levels: Floats
    sought: Floats
    # The rough size of the estimates' errors, which sets the fineness of searches.
    spread: float

    @classmethod
    def of(cls, job: Job, estimates: Floats, crossing: Crossing) -> TrueLevels:
        truth, p, sample = without_noise(job.truth), job.estimator.p, estimates[:_SAMPLE]
        sample = sample[np.isfinite(sample)]
        low, centre, high = np.percentile(sample, [10, 50, 90]) if sample.size else (0, 0, 0)
        spread = high - low or 1e-3 * abs(centre) or 1.0
        if isinstance(truth, Curve | Drawn):
            levels = np.atleast_1d(truth.quantile(p))
            # Each such curve has one crossing.
            _chosen(levels[:1], crossing)
            return cls(truth, p, levels, levels, spread)
        found = _crossings(truth, p, centre, spread)
        if crossing == "nearest":
            return cls(truth, p, found.position, found.position, spread)
        crossing = job.design.crossing if crossing is None else crossing
        sought = _chosen(_within_reach(found, job.design), crossing)
        return cls(truth, p, found.position, sought, spread)

    def nearest(self, estimate: Floats, first: int = 0) -> Floats:
        """The true L_p for estimates with one row for each replication from `first` on."""
        levels = self.sought
        if isinstance(self.truth, Drawn):
            own = levels[np.arange(first, first + len(estimate)) % len(levels)]
            return own.reshape(-1, *[1] * (estimate.ndim - 1))
        if not levels.size:
            raise InputError(f"The true curve never reaches p = {self.p:g}, so it has no L_p.")
        return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, estimate)]

    def describe(self) -> str | None:
        """Which crossing is scored, if there is a choice."""
        if isinstance(self.truth, Drawn) or self.levels.size < 2:
            return None
        which = f"at {self.sought[0]:.6g}" if self.sought.size == 1 else "nearest each estimate"
        return f"scored against the crossing {which}, one of {self.levels.size}"

    def is_like(self, other: TrueLevels) -> bool:
        """Whether both score against the same levels."""
        if self.p != other.p or self.sought.shape != other.sought.shape:
            return False
        return np.allclose(self.sought, other.sought, rtol=0, atol=1e-3 * self.spread)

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


def _within_reach(found: Crossings, design: Driven) -> Floats:
    """The crossings within the design's limits, or all if there is none."""
    level = found.position
    lowest, highest = design.apparatus.span(np) if design.apparatus else (-np.inf, np.inf)
    counts = (level >= lowest) & (level <= highest) & is_dosed(level, design.log)
    if design.scale is not None and np.isinf(lowest):
        # A formula made for positive levels, such as Hill's, turns back at negative ones.
        counts &= (level > 0) | (found.rising == (design.scale > 0))
    return level[counts if counts.any() else ~np.isnan(level)]


def _chosen(levels: Floats, crossing: Crossing) -> Floats:
    if not isinstance(crossing, int):
        return levels[-1:] if crossing == "highest" else levels[:1]
    rule = f"the true curve has {len(levels)} within the design's limits, counted from 0"
    checks.require(-len(levels) <= crossing < len(levels), "crossing", crossing, rule)
    return levels[[crossing]]


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


@compiled
def _evaluate(truth: Truth, levels: Floats) -> Array:
    return jax.vmap(lambda level: jnp.asarray(truth(level), float))(levels)


def _offsets(farthest: float) -> Floats:
    return np.sinh(np.linspace(-np.arcsinh(farthest), np.arcsinh(farthest), _GRID))


def _crossings(truth: Truth, p: float, centre: float, spread: float) -> Crossings:
    """Every level at which the curve passes p, to rounding. The search is finest at `centre`."""
    curve, grid = partial(in_pieces, _evaluate, truth), centre + spread * _offsets(_FARTHEST)
    return Crossings.on_grid(grid, curve(grid), p).refined(lambda at: curve(at) - p, 11)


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
