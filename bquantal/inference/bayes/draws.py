"""From draws of the parameters to draws of the curve and of L_p."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.axis import from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.crossings import first_zero, passes
from bquantal.inference.bayes.model import FunctionFamily, LinkFamily
from bquantal.inference.bayes.problem import Problem

_INSIDE, _OUTSIDE = np.linspace(0, 1, 257), np.geomspace(0.01, 100, 32)


def with_levels(
    problem: Problem, draws: dict[str, Floats], p: Floats, absolute: bool
) -> dict[str, Floats]:
    """The draws as they are reported: with L_p for each p, and the scale signed."""
    family, level = problem.model.family, problem.assay.data.level
    if isinstance(family, LinkFamily):
        levels = [_link_levels(family, draws, each, absolute) for each in p]
        draws = draws | {"scale": family.sign * draws["scale"]}
    else:
        tested = to_axis(level[level > 0] if family.log else level, family.log)
        levels = _first_crossings(family, draws, p, tested)
    return {"L_p": np.stack(levels, axis=-1), **draws}


@compiled
def curves(family: LinkFamily | FunctionFamily, draws: dict[str, Array], levels: Array) -> Array:
    """The probability of a response, (draw, level). Each draw may have its own row of levels."""
    by_draw = 0 if levels.ndim > 1 else None
    return jax.vmap(lambda values, at: family(values)(at), (0, by_draw))(draws, levels)


@compiled
def _link_levels(family: LinkFamily, draws: dict[str, Array], p: Any, absolute: bool) -> Array:
    curve = family(draws)
    share = curve.bounded_link.relative(p) if absolute else p
    return curve.level_at(curve.link.quantile(jnp.where(abs(share - 0.5) < 0.5, share, jnp.nan)))


def _first_crossings(
    family: FunctionFamily, draws: dict[str, Floats], p: Floats, tested: Floats
) -> list[Floats]:
    """Each draw's lowest crossing of each p among the tested levels, else its nearest outside."""
    place = np.concatenate([-_OUTSIDE[::-1], _INSIDE, 1 + _OUTSIDE])
    remoteness = np.maximum(0, np.maximum(-place[:-1], place[1:] - 1))
    grid, on_axis = tested.min() + np.ptp(tested) * place, family._replace(log=False)
    table = curves(on_axis, draws, grid)

    def crossing(share: float) -> Floats:
        cells = passes(table, share)
        cell = np.where(cells, remoteness, np.inf).argmin(axis=1)
        found = first_zero(lambda at: curves(on_axis, draws, at) - share, *grid[[cell, cell + 1]])
        return from_axis(np.where(cells.any(axis=1), found, np.nan), family.log)

    return [crossing(share) for share in p]
