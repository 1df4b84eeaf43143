"""True response curves for simulations, and where they cross p."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.curves import Curve
from bquantal.core.errors import InputError

Truth: TypeAlias = Callable[[Array], Array]

_GRID = 2049
_FARTHEST = 1e7


def as_truth(truth: Any) -> Truth:
    truth = getattr(truth, "curve", truth)
    if not callable(truth):
        raise InputError(
            f"truth is {truth!r}; give a bq.Curve, a fit, or a JAX function of the level."
        )
    return truth


@compiled
def _evaluate(truth: Truth, levels: Floats) -> Array:
    return jax.vmap(lambda level: jnp.asarray(truth(level), float))(levels)


def crossings(truth: Truth, p: float, centre: float, spread: float) -> Floats:
    """Every level at which the curve passes p, by a jump too. The search is finest at `centre`."""
    if isinstance(truth, Curve):
        return np.atleast_1d(truth.quantile(p))

    def passes(levels: Floats) -> list[tuple[float, float]]:
        excess = np.asarray(_evaluate(truth, levels)) - p
        decided = np.abs(excess) > 0
        levels, above = levels[decided], excess[decided] > 0
        return [(levels[i], levels[i + 1]) for i in np.flatnonzero(above[1:] != above[:-1])]

    found = []
    reach = np.arcsinh(_FARTHEST)
    for bracket in passes(centre + spread * np.sinh(np.linspace(-reach, reach, _GRID))):
        for _ in range(5):
            bracket = passes(np.linspace(*bracket, _GRID))[0]
        found.append(np.mean(bracket))
    return np.array(found)
