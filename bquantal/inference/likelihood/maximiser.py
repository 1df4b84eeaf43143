"""Maximum likelihood for a model, within its bounds and whatever the units of its parameters."""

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
from bquantal.core.rows import Rows
from bquantal.models.evaluation import in_pieces
from bquantal.models.function import Family

# Data of up to this many rows share one compiled shape. The last block leaves room for fake data.
MAX_KNOTS, _BLOCK = 1024, 32
_MAX_ITERATIONS = 100


class Coordinates(NamedTuple):
    """A smooth map from free numbers of about unit size onto the parameters' bounds.

    It folds back at a bound rather than approach it, so a maximum there is an ordinary one.
    """

    origin: Floats
    unit: Floats
    lower: Floats
    upper: Floats

    def values(self, free: Any, xp: Any = np) -> Any:
        both, either, anchor, unit = self._layout(xp)
        folded = xp.where(both, xp.sin(free / 2) ** 2, free**2 / (1 + xp.sqrt(1 + free**2)))
        return anchor + unit * xp.where(either, folded, free)

    def free(self, values: Floats) -> Floats:
        both, either, anchor, unit = self._layout(np)
        share = (values - anchor) / unit
        # On the fold itself the gradient is zero, and a search could not leave.
        folded = np.where(
            both,
            2 * np.arcsin(np.sqrt(np.clip(share, 1e-6, 1 - 1e-6))),
            np.sqrt((1 + np.maximum(share, 1e-3)) ** 2 - 1),
        )
        return np.where(either, folded, share)

    def _layout(self, xp: Any) -> tuple[Any, Any, Any, Any]:
        below, above = xp.isfinite(self.lower), xp.isfinite(self.upper)
        anchor = xp.where(below, self.lower, xp.where(above, self.upper, self.origin))
        unit = xp.where(above, xp.where(below, self.upper - self.lower, -self.unit), self.unit)
        return below & above, below | above, anchor, unit


class Peak(NamedTuple):
    """Where a search ended, and the log-likelihood there without binomial coefficients."""

    free: Floats
    value: float
    converged: bool


def pack(level: Floats, responses: Floats, trials: Floats) -> Rows:
    if len(level) > MAX_KNOTS + _BLOCK:
        return Rows.pack(level, responses, trials)
    padded = np.zeros((3, MAX_KNOTS + _BLOCK))
    padded[:, : len(level)] = level, responses, trials
    return Rows(padded[0], padded[1], padded[2], np.int32(len(level)), _BLOCK)


def ascend(family: Family, coordinates: Coordinates, rows: Rows, free: Floats) -> Peak:
    free, value, converged = _ascend(family, coordinates, rows, free)
    return Peak(free, float(value), bool(converged))


@compiled
def _ascend(
    family: Family, coordinates: Coordinates, rows: Rows, start: Array
) -> tuple[Array, ...]:
    def expand(free: Array) -> Quadratic:
        # Without the barrier, XLA would repeat each sine for every row and pair of parameters.
        values, slope, bend = lax.optimization_barrier(
            root_slopes(lambda at: coordinates.values(at, jnp), free)
        )

        def of_block(block: Rows) -> Quadratic:
            return quadratic(
                lambda at: log_terms(family.log_tails(at, block.level), block).sum(), values
            )

        zero = Quadratic(jnp.zeros(()), jnp.zeros_like(free), jnp.zeros(free.shape * 2))
        local = rows.total(of_block, zero)
        hessian = local.hessian * jnp.outer(slope, slope) + jnp.diag(local.gradient * bend)
        return Quadratic(local.value, local.gradient * slope, hessian)

    found = climb(expand, start, max_iterations=_MAX_ITERATIONS)
    return jnp.where(found.converged, found.x, found.at), found.local.value, found.converged


def log_odds_and_gradient(family: Family, values: Floats, level: Floats) -> tuple[Floats, Floats]:
    """The gradient has one row for each parameter."""
    stacked = in_pieces(_log_odds_and_gradient, (family, values), level)
    return stacked[0], np.nan_to_num(stacked[1:], posinf=0, neginf=0)


@compiled
def _log_odds_and_gradient(curve: tuple[Family, Array], level: Array) -> Array:
    def log_odds(family: Family, values: Array) -> tuple[Array, Array]:
        return (jnp.subtract(*family.log_tails(values, level)),) * 2

    gradient, value = jax.jacfwd(partial(log_odds, curve[0]), has_aux=True)(curve[1])
    return jnp.vstack([value, gradient.T])
