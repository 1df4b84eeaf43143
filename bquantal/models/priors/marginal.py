"""Three ways to the density of a NumPyro prior's location and log scale, in standard units.

Each is a pytree that gives the log density at one point, up to a constant.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.ndimage import map_coordinates
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.user_code import Traced
from bquantal.models.curve import Curve
from bquantal.models.priors.density import in_standard_units, in_user_units, log_stretch

type LogDensity = OwnSites | InvertedSites | Tabulated

# The spread that stands for a fixed value, since a grid needs some width.
_FIXED = 1e-4
_NEWTON_STEPS, _TOLERANCE = 20, 1e-6
_KNOTS = 81
# The normal score of the outermost knot, beyond which a dozen draws lie.
_LAST_SCORE = 3.75


def middle(draws: Floats) -> tuple[float, float]:
    """A centre and a spread."""
    low, median, high = np.percentile(draws, [15, 50, 85])
    return median, max((high - low) / 2.2, _FIXED)


class OwnSites(NamedTuple):
    """The location and the scale are each a random site, or have a value in `fixed`."""

    log_prob: Traced
    frame: Curve
    fixed: tuple[float | None, ...]

    def __call__(self, *point: Array) -> Array:
        offsets = (x - at for x, at in zip(point, self.fixed, strict=True) if at is not None)
        held = -0.5 * sum((offset / _FIXED) ** 2 for offset in offsets)
        stretch = log_stretch(self.frame.axis, *point)
        return self.log_prob(in_user_units(self.frame.axis, *point)) + stretch + held


class InvertedSites(NamedTuple):
    """Two other sites give the location and the scale, one to one: a change of variables.

    `constrained` is their `Sites.constrainer`, and `middles` are of their unconstrained values.
    """

    constrained: Traced
    frame: Curve
    middles: dict[str, tuple[Any, Any]]

    @classmethod
    def of(
        cls, constrained: Traced, frame: Curve, free: dict[str, Floats], pair: tuple[Floats, Floats]
    ) -> InvertedSites | None:
        """None unless the draws' own `free` values are found again from their `pair`."""
        sites = cls(constrained, frame, {name: middle(free[name]) for name in sorted(free)})
        found = _solutions(sites, np.column_stack(pair))
        drawn = np.column_stack([free[name] for name in sites.middles])
        is_found = (abs(found - drawn) <= 1e-3 * drawn.std(axis=0)).all(axis=1)
        return sites if is_found.mean() > 0.999 else None

    def _forward(self, free: Array) -> tuple[Array, tuple[Array, Array]]:
        named = dict(zip(self.middles, free, strict=True))
        values, log_priors, log_jacobian = self.constrained(named)
        point = jnp.stack(in_standard_units(self.frame, values))
        return point, (point, sum(log_priors.values()) + log_jacobian)

    def _newton(self, free: Array, wanted: Array) -> tuple[Array, Array]:
        """Newton's step, and the log density if these give the wanted point."""
        ((a, b), (c, d)), (point, log_prior) = jax.jacfwd(self._forward, has_aux=True)(free)
        (x, y), determinant = wanted - point, a * d - b * c
        is_reached = (jnp.abs(wanted - point) <= _TOLERANCE * (1 + jnp.abs(wanted))).all()
        log_density = jnp.where(is_reached, log_prior - jnp.log(jnp.abs(determinant)), -jnp.inf)
        return jnp.stack([d * x - b * y, a * y - c * x]) / determinant, log_density

    def solved(self, wanted: Array) -> tuple[Array, Array]:
        start, spread = jnp.array([*self.middles.values()]).T

        def climb(free: Array, _: None) -> tuple[Array, Array]:
            step, log_density = self._newton(free, wanted)
            # Near a site's bound the slope vanishes, and a full step would overshoot for good.
            longest = spread + jnp.abs(free - start)
            return free + jnp.clip(step, -longest, longest), log_density

        free, found = lax.scan(climb, start, length=_NEWTON_STEPS)
        return free, jnp.where(jnp.isfinite(found[-1]), found[-1], -jnp.inf)

    def __call__(self, *point: Array) -> Array:
        return self.solved(jnp.stack(point))[1]


@compiled
def _solutions(sites: InvertedSites, points: Array) -> Array:
    return jax.vmap(sites.solved)(points)[0]


class _Margin(NamedTuple):
    """The normal score of one variable, as a rising spline with a cubic from each knot on."""

    knots: Any
    cubics: Any

    @classmethod
    def of(cls, draws: Floats) -> _Margin:
        scores = np.linspace(-_LAST_SCORE, _LAST_SCORE, 3001)
        values, (centre, spread) = np.quantile(draws, ndtr(scores)), middle(draws)
        # Knots go where the draws crowd, and also across any gap between two modes.
        path = np.arcsinh(2 * scores) + np.arcsinh((values - centre) / spread)
        stops = np.linspace(path[0], path[-1], _KNOTS)
        knots, at_knots = (np.interp(stops, path, each) for each in (values, scores))
        cubics = PchipInterpolator(knots, at_knots).c.T
        # Beyond the draws the score goes on straight: a normal tail, or a wall where they had one.
        inner = np.interp([1 - _LAST_SCORE, _LAST_SCORE - 1], scores, values)
        below, above = 1 / abs(knots[[0, -1]] - inner)
        cubics = np.vstack([(0, 0, below, -_LAST_SCORE), cubics, (0, 0, above, _LAST_SCORE)])
        return cls(np.r_[knots[0], knots], cubics)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The number of the interval between knots, with a fraction; and the log density."""
        piece = jnp.sum(x >= self.knots[1:])
        t, (a, b, c, d) = x - jnp.asarray(self.knots)[piece], jnp.asarray(self.cubics)[piece]
        score, slope = ((a * t + b) * t + c) * t + d, (3 * a * t + 2 * b) * t + c
        place = jnp.interp(x, self.knots[1:], np.arange(_KNOTS) - 0.5)
        return place, jnp.log(jnp.maximum(slope, 1e-300)) - 0.5 * score**2


class Tabulated(NamedTuple):
    """From many draws: each variable's own distribution, and the copula that joins them."""

    margins: tuple[_Margin, ...]
    log_copula: Any

    @classmethod
    def of(cls, draws: Floats) -> Tabulated:
        draws = np.array([_without_ties(each, seed) for seed, each in enumerate(draws)])
        margins = tuple(map(_Margin.of, draws))
        counts = np.histogramdd(draws.T, [margin.knots[1:] for margin in margins])[0]
        counts = gaussian_filter(counts, 1)
        independent = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        # Where either has under one draw, nothing is known against independence.
        return cls(margins, np.log((counts + 1) / (independent + 1)))

    def __call__(self, *point: Array) -> Array:
        (row, first), (column, second) = (
            margin(x) for margin, x in zip(self.margins, point, strict=True)
        )
        table = jnp.asarray(self.log_copula)
        return first + second + map_coordinates(table, [row, column], order=1, mode="nearest")


def _without_ties(draws: Floats, seed: int) -> Floats:
    """A grid would step over single values, so a variable with few of them is blurred."""
    share = 0.2 if np.unique(draws).size < 100 else 1e-3
    return np.random.default_rng(seed).normal(draws, share * middle(draws)[1])
