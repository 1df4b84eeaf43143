"""The one constrained maximiser: within bounds, and through a given point if there is one."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.likelihood import log_terms
from bquantal.core.newton import Quadratic, climb, quadratic, root_slopes
from bquantal.core.padding import padded
from bquantal.core.rows import Rows
from bquantal.inference.likelihood.line import Line
from bquantal.models.link import LinkFamily
from bquantal.models.model import CurveModel, SearchSpace

_STARTS_PER_CALL = 16
_MAX_ITERATIONS = 100
# Multiples of the data's own information. The last leaves almost no miss.
_PENALTIES = np.array([1.0, 100.0, 1e4, 1e6])
_NEGLIGIBLE_GAIN = 1e-11


class Point(NamedTuple):
    """At x the curve must have these log odds: of a response if `absolute`, else of the share of
    the way from floor to ceiling. A link may meet them `by_intercept`; else a penalty does."""

    x: Any
    log_odds: Any
    absolute: Any
    by_intercept: Any = False


class Likelihood(NamedTuple):
    """The log-likelihood of any model, without binomial coefficients. A JAX pytree."""

    model: CurveModel
    rows: Rows

    def expand(self, theta: Array, point: Point | None = None, weight: Any = 0.0) -> Quadratic:
        """Its value and two derivatives, less a penalty of this weight for missing the point."""
        model, rows = self
        # The point rides along with each block of rows, so that the model is compiled only once.
        share = weight / jnp.ceil(rows.count / rows.block)

        def value(block: Rows, theta: Array) -> Array:
            values = model.named(theta)
            x = block.level if point is None else jnp.append(block.level, point.x)
            own = jnp.stack(model.family.log_tails(values, x))
            tails = jnp.stack(model.asymptotes.filled(values).log_tails((own[0], own[1])))
            total = log_terms(tails[:, : rows.block], block).sum()
            if point is None:
                return total
            miss = jnp.subtract(*jnp.where(point.absolute, tails, own)[:, -1]) - point.log_odds
            return total - 0.5 * share * jnp.where(weight > 0, miss, 0) ** 2

        zero = Quadratic(jnp.zeros(()), jnp.zeros_like(theta), jnp.zeros(theta.shape * 2))
        local = rows.total(lambda block: quadratic(partial(value, block), theta), zero)
        floor, ceiling = model.asymptotes.filled(model.named(theta)).ends
        return local._replace(value=jnp.where(floor < ceiling, local.value, jnp.nan))


type Objective = Likelihood | Line
derivatives = compiled(lambda objective, theta: objective.expand(theta))


class Peak(NamedTuple):
    """Where a search ended, the objective there, and the bounds that it kept."""

    theta: Floats
    value: float
    converged: bool
    lower: Floats
    upper: Floats

    @staticmethod
    def as_starts(peaks: list[Peak], unit: Any) -> SearchSpace:
        theta, _, _, lower, upper = map(np.array, zip(*peaks, strict=True))
        return SearchSpace(theta, lower, upper, unit)


def maximise(
    objective: Objective,
    model: CurveModel,
    space: SearchSpace,
    point: Point | None = None,
    negligible: float = _NEGLIGIBLE_GAIN,
) -> list[Peak]:
    """Climb from each start. The highest peak comes first."""
    starts, columns = space.starts, np.array(np.broadcast_arrays(*space))
    weight = float(objective.rows.trials.sum()) / 4 if point and not point.by_intercept else 0.0
    # Only a user's model is judged by convergence. A link's supremum at a step is known apart.
    negligible = negligible if point or isinstance(model.family, LinkFamily) else -np.inf
    x, log_odds, *flags = point or Point(objective.rows.level[0], 0.0, False)
    settings, peaks = (
        (Point(float(x), float(log_odds), *np.array(flags, bool)), weight, negligible),
        [],
    )
    for first in range(0, len(starts), _STARTS_PER_CALL):
        part = columns[:, first : first + _STARTS_PER_CALL]
        spaces = padded(part.reshape(4, -1), _STARTS_PER_CALL * starts.shape[1])
        count = np.int32(part.shape[1])
        found = _climb_each(objective, model, spaces, count, *settings)[:count]
        for row, low, high in zip(found, part[1], part[2], strict=True):
            peaks.append(Peak(row[2:], float(row[0]), bool(row[1]), low, high))
    # Of searches that end at one maximum, prefer one that knows it.
    return sorted(peaks, key=lambda peak: -peak.value - 1e-9 * peak.converged)


@compiled
def _climb_each(
    objective: Objective, model: CurveModel, spaces: Array, count: Array, *settings: Any
) -> Array:
    spaces = spaces.reshape(4, _STARTS_PER_CALL, -1)

    def add(index: Array, found: Array) -> Array:
        return found.at[index].set(_climb(objective, model, _Bounds(*spaces[:, index]), *settings))

    return lax.fori_loop(0, count, add, jnp.zeros((_STARTS_PER_CALL, 2 + spaces.shape[2])))


class _Bounds(NamedTuple):
    """A smooth map from free numbers of about unit size onto the coefficients' bounds.

    It folds back at a bound rather than approach it, so a maximum there is an ordinary one.
    """

    start: Array
    lower: Array
    upper: Array
    unit: Array

    def theta(self, free: Array) -> Array:
        both, either, anchor, unit = self._layout()
        folded = jnp.where(both, jnp.sin(free / 2) ** 2, free**2 / (1 + jnp.sqrt(1 + free**2)))
        return anchor + unit * jnp.where(either, folded, free)

    def free_start(self) -> Array:
        both, either, anchor, unit = self._layout()
        share = jnp.nan_to_num((self.start - anchor) / unit)
        # On the fold itself the gradient is zero, and a search could not leave.
        between, beyond = jnp.clip(share, 1e-4, 1 - 1e-4), jnp.maximum(share, 1e-6)
        folded = jnp.where(both, 2 * jnp.arcsin(jnp.sqrt(between)), jnp.sqrt(beyond * (2 + beyond)))
        return jnp.where(either, folded, 0)

    def _layout(self) -> tuple[Array, Array, Array, Array]:
        below, above = jnp.isfinite(self.lower), jnp.isfinite(self.upper)
        anchor = jnp.where(below, self.lower, jnp.where(above, self.upper, self.start))
        unit = jnp.where(above, jnp.where(below, self.upper - self.lower, -self.unit), self.unit)
        return below & above, below | above, anchor, unit


def _climb(
    objective: Objective,
    model: CurveModel,
    bounds: _Bounds,
    point: Point,
    weight: Array,
    negligible: Array,
) -> Array:
    """The value, whether the search converged, and the coefficients."""
    family, is_fixed = model.family, bounds.lower == bounds.upper
    is_link = isinstance(family, LinkFamily)
    if is_link:
        is_fixed = is_fixed.at[0].set(is_fixed[0] | point.by_intercept)

    def through_point(theta: Array) -> Array:
        if not isinstance(family, LinkFamily):
            return theta
        p, ends = jax.nn.sigmoid(point.log_odds), model.asymptotes.filled(model.named(theta))
        z = family.link.quantile(
            jnp.where(point.absolute & point.by_intercept, ends.relative(p), p)
        )
        intercept = z - theta[1] * family.axis.position_of(point.x)
        return theta.at[0].set(jnp.where(point.by_intercept, intercept, theta[0]))

    def expand(stiffness: Array, free: Array) -> Quadratic:
        # Without the barriers, XLA would repeat each sine for every row and pair of coefficients.
        bounded, slope, bend = lax.optimization_barrier(root_slopes(bounds.theta, free))
        theta = lax.optimization_barrier(through_point(bounded))
        penalty = () if is_link and not model.asymptotes.estimated else (point, stiffness)
        local = objective.expand(theta, *penalty)
        local = (
            lax.optimization_barrier(local.through(through_point, bounded)) if is_link else local
        )
        hessian = local.hessian * jnp.outer(slope, slope) + jnp.diag(
            local.gradient * bend - is_fixed
        )
        return Quadratic(local.value, local.gradient * slope, hessian)

    def climb_with(stage: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        stiffened = partial(expand, weight * jnp.asarray(_PENALTIES)[stage])
        found = climb(stiffened, carry[0], max_iterations=_MAX_ITERATIONS, negligible=negligible)
        return jnp.where(found.converged, found.x, found.at), found.local.value, found.converged

    begun = bounds.free_start(), jnp.zeros(()), jnp.zeros((), bool)
    stages = jnp.where(weight > 0, len(_PENALTIES), 1)
    free, value, converged = lax.fori_loop(0, stages, climb_with, begun)
    value = jnp.where(jnp.isnan(value), -jnp.inf, value)
    return jnp.concatenate([jnp.stack([value, converged]), through_point(bounds.theta(free))])
