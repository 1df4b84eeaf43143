"""From draws of the parameters to draws of the curve and of L_p."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.axis import Axis, from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.crossings import Crossings, first_zero
from bquantal.core.evaluation import host_quantiles
from bquantal.inference.bayes.model import BayesModel, RowModel
from bquantal.inference.problem import OUTWARD

_OUTSIDE = OUTWARD[::6]
_GRID = np.concatenate([-_OUTSIDE[::-1], np.linspace(0, 1, 257), 1 + _OUTSIDE])


def with_levels(
    model: BayesModel, draws: dict[str, Floats], p: Floats, absolute: bool
) -> dict[str, Floats]:
    """The draws as they are reported: with L_p for each p, and a link's scale signed."""
    asymptotes, signed = model.problem.asymptotes.filled(draws), model.rows.signed(draws)
    shares = [asymptotes.relative(each) if absolute else each for each in p]
    if model.frame is None:
        levels = _lowest_crossings(model, draws, shares)
    else:
        link, log = model.frame.link, model.frame.log
        axis = Axis(to_axis(signed["location"], log), signed["scale"], log)
        levels = [axis.level_at(host_quantiles(link, share)) for share in shares]
    return {"L_p": np.stack(levels, axis=-1), **signed}


@compiled
def relative_curves(rows: RowModel, draws: dict[str, Array], x: Array) -> Array:
    """The share of the way from floor to ceiling, (draw, x). Each draw may have its own x."""

    def curve(values: dict[str, Array], x: Array) -> Array:
        return jnp.exp(rows.model.family.log_tails(rows.coefficients(values), x)[0])

    return jax.vmap(curve, (0, 0 if x.ndim > 1 else None))(draws, x)


def _lowest_crossings(
    model: BayesModel, draws: dict[str, Floats], shares: list[Any]
) -> list[Floats]:
    """Each draw's lowest crossing among the tested levels, else its nearest outside them."""
    problem = model.problem
    x = to_axis(problem.dosed.level, problem.options.log) if len(problem.dosed) else np.zeros(1)
    axis = Axis(x.min(), np.ptp(x) or abs(x[0]) or 1.0)
    table = relative_curves(model.rows, draws, axis.x_at(_GRID))

    def levels(share: Any) -> Floats:
        share = np.reshape(share, (-1, 1))
        found = Crossings.on_grid(_GRID, table, share)
        remoteness = np.maximum(0, np.maximum(-found.before, found.after - 1))
        found = found.least(np.where(remoteness > 0, 1 + remoteness, found.position), len(table))
        cells = np.nan_to_num(axis.x_at(np.array([found.before, found.after])))
        x = first_zero(lambda at: relative_curves(model.rows, draws, at) - share, *cells)
        level = from_axis(np.where(np.isnan(found.position), np.nan, x), problem.options.log)
        return np.maximum(level, problem.lowest_level(table[:, _GRID < 0]))

    return [levels(share) for share in shares]
