"""Local logistic fits at several bandwidths at once, kept finite where the data are thin."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.knots import Knots
from bquantal.inference.pointwise import Pointwise
from bquantal.inference.robust.kernel import RIDGE_SHARES, Windows, solve

# Half of them respond. This is close to Firth's correction, which adds one for each coefficient.
_FAKE_TRIALS = 1.5
_CURVATURE_PRECISION = 0.1
_LEAST_TRIALS = 5
# A window is widened until the last level that it needs has a fair weight.
_MARGIN = 1.3


@dataclass(frozen=True)
class Smoother:
    """One curve for each of `widths`, which are half-widths as shares of the tested range.

    An `exact` smoother gives the local MLE, and NaN where there is none; with `rescue`, a separated
    window gets fake data instead. Otherwise thin windows are widened, all get fake data, and the
    curve is constant beyond the tested levels.
    """

    knots: Knots
    widths: Floats
    degree: int
    exact: bool = False
    rescue: bool = False

    def at(self, position: Floats) -> Pointwise:
        return self.fitted if np.array_equal(position, self.knots.level) else self._fit(position)

    @cached_property
    def fitted(self) -> Pointwise:
        """At the knots."""
        return self._fit(self.knots.level)

    @cached_property
    def df(self) -> Floats:
        """The effective number of parameters of each curve."""
        return np.asarray(np.fmax(self.fitted.leverage, 0) @ self.knots.trials)

    def only(self, chosen: np.ndarray) -> Self:
        if len(chosen) == len(self.widths):
            return self
        smoother = replace(self, widths=self.widths[chosen])
        if "fitted" in vars(self):
            vars(smoother)["fitted"] = Pointwise(*(values[chosen] for values in self.fitted))
        return smoother

    def influence(self, position: Floats, probability: Floats) -> Floats:
        """How a standard error in each knot's count moves the log odds: (width, position, knot).

        This is the fit's first-order expansion about a curve with this `probability` at the knots.
        """
        knots = self.knots
        u = np.clip((knots.level - position[:, None]) / self._widened(position)[..., None], -1, 1)
        kernel, variance = 1 - u * u, knots.trials * probability * (1 - probability)
        design = u[..., None] ** np.arange(self.degree + 1)
        information = design.mT @ (design * (kernel * variance)[..., None])
        information += np.diag(_CURVATURE_PRECISION * np.array(RIDGE_SHARES[: self.degree + 1]))
        of_intercept = np.linalg.inv(information)[..., :1]
        return np.asarray((design @ of_intercept)[..., 0] * kernel * np.sqrt(variance))

    def _fit(self, position: Floats) -> Pointwise:
        # Neighbouring windows share their rows, so they are solved in order.
        order = np.argsort(position, kind="stable")
        centre, width = position[order], self.widths[:, None]
        if self.exact:
            usable, has_maximum = self._survey(centre, width)
            usable &= has_maximum | self.rescue
            # A window of no width holds no rows, and so costs nothing.
            width, guarded = np.where(usable, width, 1e-30), ~has_maximum
        else:
            centre = np.minimum(np.maximum(centre, 0), 1)
            width, guarded = self._widened(centre), np.array(True)
        windows = Windows(centre, width, _FAKE_TRIALS * guarded, _CURVATURE_PRECISION * guarded)
        solved = solve(self.knots, windows, self.degree, self.exact)
        if self.exact:
            solved = np.where(usable, solved, np.nan)
        return Pointwise(*solved[..., np.argsort(order)])

    def _widened(self, centre: Floats) -> Floats:
        return np.maximum(self.widths[:, None], _MARGIN * self._reach(centre))

    def _reach(self, centre: Floats) -> Floats:
        """The distance within which lie enough levels for a fit."""
        level, size = self.knots.level, self.knots.size
        needed = max(self.degree + 1, math.ceil(_LEAST_TRIALS * size / self.knots.trials.sum()))
        needed = min(needed, size)
        starts = np.searchsorted(level, centre) - np.arange(needed + 1)[:, None]
        starts = np.minimum(np.maximum(starts, 0), size - needed)
        distance = np.maximum(centre - level[starts], level[starts + needed - 1] - centre)
        return np.asarray(distance.min(axis=0))

    def _survey(self, centre: Floats, width: Floats) -> tuple[np.ndarray, np.ndarray]:
        """Which windows hold enough levels, and in which a maximum exists.

        No polynomial separates the outcomes if they alternate over degree + 2 levels, or if both
        occur at each of degree + 1 levels.
        """
        knots, inside = self.knots, width * (1 - 1e-7)
        first = np.searchsorted(knots.level, centre - inside)
        end = np.searchsorted(knots.level, centre + inside)
        seen = knots.outcomes > 1e-12
        both = np.concatenate([[0], np.cumsum(seen.all(axis=0))])
        exists = both[end] - both[first] > self.degree
        places = [np.append(np.flatnonzero(outcome), knots.size) for outcome in seen]
        for leading in (0, 1):
            at = first - 1
            for turn in range(self.degree + 2):
                wanted = places[(leading + turn) % 2]
                at = wanted[np.minimum(np.searchsorted(wanted, at, "right"), len(wanted) - 1)]
            exists |= at < end
        return end - first > self.degree, exists
