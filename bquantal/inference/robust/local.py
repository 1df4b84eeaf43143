"""Local logistic regression."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.notes import Note
from bquantal.inference.pointwise import Band, ShrunkBand
from bquantal.inference.problem import Problem
from bquantal.inference.protocol import GRID_POINTS, Inference
from bquantal.inference.robust.bandwidth import RULES, Bandwidth, candidates
from bquantal.inference.robust.mixing import bandwidth_weights
from bquantal.inference.robust.smoother import Smoother

# Beyond this many pairs of a knot and a level asked for, the curve is interpolated.
_MOST_PAIRS = 1_000_000
_POINTS_PER_WIDTH, _FEWEST_POINTS, _MOST_POINTS = 40, 257, 2049
_NEGLIGIBLE = 1e-4


def _pruned(weights: Floats) -> Floats:
    kept = weights * (weights >= _NEGLIGIBLE)
    return np.asarray(kept / kept.sum())


class LocalFit(Inference):
    """A weighted mean of the smoother's curves. The controls alone estimate their asymptote."""

    attributes = ("bandwidth", "degree", "weights")

    def __init__(
        self, problem: Problem, smoother: Smoother, weights: Floats, rule: Bandwidth
    ) -> None:
        super().__init__(problem)
        self.smoother, self.knots, self.degree = smoother, smoother.knots, smoother.degree
        self.weights = _pruned(weights)
        self.method = f"local {'linear' if self.degree == 1 else 'quadratic'} logistic fit"
        chosen, mean_width = isinstance(rule, str), self.weights @ smoother.widths
        self.bandwidth = float(mean_width * self.axis.unit if chosen else rule)
        self._rule = RULES[rule] if isinstance(rule, str) else "as given"
        self._background = problem.controls[0] / max(problem.controls[1], 1)
        self.asymptotes = problem.asymptotes.filled(defaultdict(lambda: self._background))

    @classmethod
    def of(cls, problem: Problem, bandwidth: Bandwidth, degree: int) -> LocalFit:
        smoother = candidates(problem.knots, bandwidth, degree)
        return cls(problem, smoother, bandwidth_weights(smoother), bandwidth)

    @property
    def asymptote_covariance(self) -> Floats:
        variance = self._background * (1 - self._background) / max(self.problem.controls[1], 1)
        return variance * np.diag([isinstance(end, str) for end in self.problem.asymptotes])

    @cached_property
    def grid(self) -> Floats:
        return self.knots.spaced(GRID_POINTS)

    def band(self, position: Floats) -> Band:
        if not self._is_many(position):
            return self._exact(position)
        grid, table = self._table
        parts = np.array([[np.interp(position, grid, row) for row in part] for part in table])
        beyond = (position < 0) | (position > 1)
        if self.smoother.exact and beyond.any():
            parts[..., beyond] = self._exact(position[beyond])
        return type(table)(*parts)

    def probability(self, position: Floats) -> Floats:
        if self.smoother.exact:
            return self.band(position).probability
        if self._is_many(position):
            grid, table = self._table
            return np.asarray(np.interp(position, grid, table.probability))
        used = np.flatnonzero(self.weights)
        return self.weights[used] @ self.smoother.only(used).at(position).probability

    @cached_property
    def with_halves(self) -> tuple[Smoother, Floats]:
        """The bandwidths in use and their halves, with a row of weights for each of the two sets.

        The bandwidth that gives the best curve leaves a bias as large as the noise, so limits must
        also hold for an undersmoothed curve. Bias goes as h^2 for a line and h^4 for a parabola,
        and noise as h^-1/2: half the bandwidth cuts their ratio 5.7-fold and 23-fold.
        """
        used = self.weights > 0
        wanted = np.outer([1, 1 / 2], self.smoother.widths[used])
        # Most halves are rungs of the same ladder, and are fitted only once.
        _, first, index = np.unique(np.log(wanted).round(9), True, True)
        rows = [np.bincount(row, self.weights[used], len(first)) for row in index.reshape(2, -1)]
        return replace(self.smoother, widths=wanted.ravel()[first]), np.array(rows)

    def _is_many(self, position: Floats) -> bool:
        return len(position) > max(_MOST_POINTS, _MOST_PAIRS / self.knots.size)

    def _exact(self, position: Floats) -> Band:
        if self.smoother.exact:
            return self.smoother.at(position).alone()
        smoother, rows = self.with_halves
        return ShrunkBand(*smoother.at(position).mixed(rows))

    @cached_property
    def _table(self) -> tuple[Floats, Band]:
        narrowest = self.smoother.widths[self.weights > 0].min()
        points = np.clip(_POINTS_PER_WIDTH / narrowest, _FEWEST_POINTS, _MOST_POINTS)
        grid = self.knots.spaced(int(points))
        return grid, self._exact(grid)

    @cached_property
    def df(self) -> float:  # type: ignore[override]
        return float(self.weights @ self.smoother.df) + bool(self.problem.controls[1])

    @property
    def notes(self) -> list[Note]:
        text = f"bandwidth {self.bandwidth:.4g}, {self._rule}; {self.df:.1f} effective parameters"
        found = [Note("bandwidth", text)]
        if (undefined := np.isnan(self.band_on_grid.probability)).any():
            first, last = self.axis.level_at(self.grid[undefined][[0, -1]])
            text = (
                f"the curve is undefined at some levels from {first:.6g} to {last:.6g}, where the "
                "window is empty or separated. A wider or automatic bandwidth avoids that"
            )
            found.append(Note("undefined", text))
        return found
