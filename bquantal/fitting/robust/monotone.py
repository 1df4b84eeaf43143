"""The monotone curve nearest to a fitted one."""

import numpy as np
from scipy.optimize import isotonic_regression

from bquantal.core.checks import Floats
from bquantal.fitting.crossings import Function
from bquantal.fitting.knots import Knots

_POINTS = 1025


class Monotone:
    """A least-squares projection, weighted by where the trials lie. Constant beyond them."""

    def __init__(self, knots: Knots, curve: Function, direction: bool | str) -> None:
        grid = knots.spaced(_POINTS)
        values = curve(grid)
        trials_below = np.cumsum(knots.trials) - knots.trials / 2
        weights = np.gradient(np.interp(grid, knots.level, trials_below)) + 1e-12
        defined = ~np.isnan(values)
        self._grid = grid
        values, weights = values[defined], weights[defined]
        options = {
            name: isotonic_regression(values, weights=weights, increasing=name == "rising").x
            for name in ([direction] if isinstance(direction, str) else ["rising", "falling"])
        }
        self.direction = min(options, key=lambda name: weights @ (options[name] - values) ** 2)
        self._values = np.full(_POINTS, np.nan)
        self._values[defined] = options[self.direction]

    def __call__(self, position: Floats) -> Floats:
        return np.asarray(np.interp(position, self._grid, self._values))
