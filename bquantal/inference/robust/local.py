"""`bq.local_fit`: local logistic regression."""

from functools import cached_property

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.knots import Knots, curve_rows
from bquantal.inference.pointwise import Mixture
from bquantal.inference.protocol import FlexibleFit
from bquantal.inference.robust.bandwidth import RULES, Bandwidth, candidates
from bquantal.inference.robust.mixing import bandwidth_weights
from bquantal.inference.robust.smoother import Smoother

# Beyond this many pairs of a knot and a level asked for, the curve is interpolated.
_MOST_PAIRS = 1_000_000
_POINTS_PER_WIDTH, _FEWEST_POINTS, _MOST_POINTS = 40, 257, 2049
_NEGLIGIBLE = 1e-4


def local_fit(
    data: Data,
    bandwidth: Bandwidth = "average",
    degree: int = 1,
    *,
    log: bool = False,
    dispersion: float | None = None,
) -> "LocalFit":
    """Fit a logit near each level, weighting the data by the Epanechnikov kernel.

    Args:
        data: One group of observations.
        bandwidth: The kernel's half-width, in the level's units (ln units with `log=True`). A
            number gives the exact local MLE, which is NaN where the window is empty or separated.
            The rules "average", "cv" and "amise" always give a finite curve.
        degree: 1 for a local line in the log odds, 2 for a local parabola.
        log: Fit in ln(level). Rows at level 0 are then left out.
        dispersion: The factor on the binomial variance, as in `fit`.
    """
    data = curve_rows(data, log)
    smoother = candidates(Knots.pool(data, log), bandwidth, degree)
    weights = bandwidth_weights(smoother)
    return LocalFit(data, smoother, weights, bandwidth, dispersion)


def _pruned(weights: Floats) -> Floats:
    kept = weights * (weights >= _NEGLIGIBLE)
    return np.asarray(kept / kept.sum())


class LocalFit(FlexibleFit):
    """The result of `bq.local_fit`.

    Attributes:
        bandwidth: The kernel's half-width; the weighted mean, if the curve is an average.
        degree: Of the local polynomial.
        weights: Of the bandwidths that are averaged.
    """

    def __init__(
        self,
        data: Data,
        smoother: Smoother,
        weights: Floats,
        rule: Bandwidth,
        dispersion: float | None,
    ) -> None:
        super().__init__(data, smoother.knots, dispersion)
        self.smoother, self.degree = smoother, smoother.degree
        self.weights = _pruned(weights)
        self.method = f"local {'linear' if self.degree == 1 else 'quadratic'} logistic fit"
        chosen, mean_width = isinstance(rule, str), self.weights @ smoother.widths
        self.bandwidth = float(mean_width * self.knots.span.length if chosen else rule)
        self._rule = RULES[rule] if isinstance(rule, str) else "as given"

    def mixture(self, position: Floats) -> Mixture:
        if not self._is_many(position):
            return self._exact(position)
        grid, table = self._table
        mixture = np.array([[np.interp(position, grid, row) for row in part] for part in table])
        beyond = (position < 0) | (position > 1)
        if self.smoother.exact and beyond.any():
            mixture[..., beyond] = self._exact(position[beyond])
        return Mixture(*mixture)

    def _probability(self, position: Floats) -> Floats:
        if self.smoother.exact:
            return self.mixture(position).probability
        if self._is_many(position):
            grid, table = self._table
            return np.asarray(np.interp(position, grid, table.probability))
        used = np.flatnonzero(self.weights)
        return self.weights[used] @ self.smoother.only(used).at(position).probability

    @cached_property
    def narrower_weights(self) -> Floats:
        """The same weights, moved to a half and a quarter of each bandwidth.

        The bandwidth that gives the best curve leaves a bias as large as the noise. Intervals that
        ignore it cover too seldom, so they must hold this less biased curve's interval as well.
        """
        widths = self.smoother.widths
        # Below the bandwidth that suits a wavy curve at this sample size, a step mostly adds noise.
        least = np.minimum(0.7 * widths, 0.22 * self.degree * self.knots.trials.sum() ** -0.2)
        wanted = np.maximum(np.outer([1 / 2, 1 / 4], widths), least)
        moved = np.abs(np.log(wanted[..., None] / widths)).argmin(axis=-1)
        return _pruned(np.bincount(moved.ravel(), np.tile(self.weights / 2, 2)).astype(float))

    def _is_many(self, position: Floats) -> bool:
        return len(position) > max(_MOST_POINTS, _MOST_PAIRS / self.knots.size)

    def _exact(self, position: Floats) -> Mixture:
        rows = np.array([self.weights, self.narrower_weights][: len(self.weights)])
        used = np.flatnonzero(rows.any(axis=0))
        return self.smoother.only(used).at(position).mixed(rows[:, used])

    @cached_property
    def _table(self) -> tuple[Floats, Mixture]:
        narrowest = self.smoother.widths[self.weights > 0].min()
        points = np.clip(_POINTS_PER_WIDTH / narrowest, _FEWEST_POINTS, _MOST_POINTS)
        grid = self.knots.spaced(int(points))
        return grid, self._exact(grid)

    @property
    def df(self) -> float:
        return float(self.weights @ self.smoother.df)

    def _description(self) -> list[str]:
        lines = [
            f"Bandwidth {self.bandwidth:.4g}, {self._rule}; {self.df:.1f} effective parameters."
        ]
        undefined = np.isnan(self._on_grid.probability)
        if undefined.any():
            first, last = self.knots.span.level(self.grid[undefined][[0, -1]])
            lines.append(
                f"The curve is undefined at some levels from {first:.6g} to {last:.6g}, where the "
                "window is empty or separated. A wider or automatic bandwidth avoids that."
            )
        return lines
