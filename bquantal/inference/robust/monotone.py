"""The monotone curve nearest to a fitted one."""

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.crossings import Function
from bquantal.core.knots import Knots

_POINTS = 1025


class Monotone:
    """A least-squares projection, weighted by where the trials lie. Constant beyond them."""

    def __init__(self, knots: Knots, curves: Function, direction: bool | str) -> None:
        from scipy.optimize import isotonic_regression

        self._grid = knots.spaced(_POINTS)
        self._curves = curves(self._grid)
        defined = ~np.isnan(self._curves[0])
        trials_below = np.cumsum(knots.trials) - knots.trials / 2
        weights = np.gradient(np.interp(self._grid, knots.level, trials_below))[defined] + 1e-12

        def projected(values: Floats, direction: str) -> Floats:
            return isotonic_regression(values, weights=weights, increasing=direction == "rising").x

        estimate = self._curves[0, defined]
        self.direction = min(
            [direction] if isinstance(direction, str) else ["rising", "falling"],
            key=lambda option: weights @ (projected(estimate, option) - estimate) ** 2,
        )
        for curve in self._curves:
            curve[defined] = projected(curve[defined], self.direction)

    def __call__(self, position: Floats) -> Floats:
        return np.array([np.interp(position, self._grid, curve) for curve in self._curves])
