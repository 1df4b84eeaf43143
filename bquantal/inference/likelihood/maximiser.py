"""The one constrained maximiser: within bounds, and through a given point if there is one."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.likelihood import log_terms
from bquantal.core.newton import Quadratic, climb, quadratic
from bquantal.core.padding import padded
from bquantal.core.rows import Rows
from bquantal.models.link import LinkFamily
from bquantal.models.model import CurveModel, SearchSpace

_STARTS_PER_CALL = 16
_MAX_ITERATIONS = 100
# Multiples of the data's own information. The last leaves almost no miss.
_PENALTIES = np.array([1.0, 100.0, 1e4, 1e6])
_NEGLIGIBLE_GAIN = 1e-11


class Objective(Protocol):
    """A function of a model's coefficients. A JAX pytree."""

    @property
    def rows(self) -> Rows: ...

    def expand(self, theta: Array, /) -> Quadratic:
        """Its value and first two derivatives."""


class Likelihood(NamedTuple):
    """The `Objective` of any model: its log-likelihood, without binomial coefficients."""

    model: CurveModel
    rows: Rows

    def expand(self, theta: Array) -> Quadratic:
        model = self.model

        def of_block(block: Rows) -> Quadratic:
            return quadratic(
                lambda at: log_terms(model.log_tails(model.named(at), block.level), block).sum(),
                theta,
            )

        zero = Quadratic(jnp.zeros(()), jnp.zeros_like(theta), jnp.zeros(theta.shape * 2))
        local = self.rows.total(of_block, zero)
        floor, ceiling = model.asymptotes.filled(model.named(theta)).ends
        return local._replace(value=jnp.where(floor < ceiling, local.value, jnp.nan))


derivatives = compiled(lambda objective, theta: objective.expand(theta))


class Point(NamedTuple):
    """At x the curve must have these log odds: of a response if `absolute`, else of the share of
    the way from floor to ceiling. A link may meet them `by_intercept`; else a penalty does."""

    x: Any
    log_odds: Any
    absolute: Any
    by_intercept: Any = False


class Peak(NamedTuple):
    """Where a search ended, the objective there, and the bounds that it kept."""

    theta: Floats
    value: float
    converged: bool
    lower: Floats
    upper: Floats

    @staticmethod
    def as_starts(peaks: list["Peak"], unit: Any) -> SearchSpace:
        theta, _, _, lower, upper = map(np.array, zip(*peaks, strict=True))
        return SearchSpace(theta, lower, upper, unit)


def maximise(
    objective: Objective, model: CurveModel, space: SearchSpace, point: Point | None = None
) -> list[Peak]:
    """Climb from each start. The highest peak comes first."""
    starts, columns = space.starts, np.array(np.broadcast_arrays(*space))
    weight = float(objective.rows.trials.sum()) / 4 if point and not point.by_intercept else 0.0
    # Only a user's model is judged by convergence. A link's supremum at a step is known apart.
    negligible = _NEGLIGIBLE_GAIN if point or isinstance(model.family, LinkFamily) else -np.inf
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
    may_need_penalty = not isinstance(family, LinkFamily) or bool(model.asymptotes.estimated)
    if isinstance(family, LinkFamily):
        is_fixed = is_fixed.at[0].set(is_fixed[0] | point.by_intercept)

    def theta_at(free: Array) -> Array:
        theta = bounds.theta(free)
        if not isinstance(family, LinkFamily):
            return theta
        p, ends = jax.nn.sigmoid(point.log_odds), model.asymptotes.filled(model.named(theta))
        z = family.link.quantile(
            jnp.where(point.absolute & point.by_intercept, ends.relative(p), p)
        )
        intercept = z - theta[1] * family.axis.position_of(point.x)
        return theta.at[0].set(jnp.where(point.by_intercept, intercept, theta[0]))

    def penalty(weight: Array, theta: Array) -> Array:
        miss = model.log_odds(model.named(theta), point.x, point.absolute) - point.log_odds
        return 0.5 * weight * miss**2

    def climb_with(stage: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        stiffness = weight * jnp.asarray(_PENALTIES)[stage]

        def expand(free: Array) -> Quadratic:
            # Without the barriers, XLA would repeat each sine for every row and coefficient.
            theta = lax.optimization_barrier(theta_at(free))
            local = objective.expand(theta)
            if may_need_penalty:
                cost = quadratic(lambda theta: penalty(stiffness, theta), theta)
                local = Quadratic(
                    *(a - jnp.where(weight > 0, b, 0) for a, b in zip(local, cost, strict=True))
                )
            local = lax.optimization_barrier(local).through(theta_at, free)
            return local._replace(hessian=local.hessian - jnp.diag(is_fixed * 1.0))

        found = climb(expand, carry[0], max_iterations=_MAX_ITERATIONS, negligible=negligible)
        free = jnp.where(found.converged, found.x, found.at)
        return free, found.local.extrapolate(free - found.at), found.converged

    begun = bounds.free_start(), jnp.zeros(()), jnp.zeros((), bool)
    stages = jnp.where(weight > 0, len(_PENALTIES), 1)
    free, value, converged = lax.fori_loop(0, stages, climb_with, begun)
    if may_need_penalty:
        # To first order, meeting the point exactly would cost the penalty once more.
        value -= jnp.where(weight > 0, penalty(weight * _PENALTIES[-1], theta_at(free)), 0)
    value = jnp.where(jnp.isnan(value), -jnp.inf, value)
    return jnp.concatenate([jnp.stack([value, converged]), theta_at(free)])
