"""A test of whether another variable explains the responses beyond the level.

The null model is a flexible logistic curve in the level for each group, plus any covariates. The
alternative lets the variable shift that curve. Weak normal priors keep both fits finite where the
data are separated, and the drop in penalised deviance is referred to chi-square; for counts, to F
with Pearson's dispersion, so that extra scatter is not taken for an effect. The likelihood does
not depend on how levels were chosen, so a sequential test needs no other rule.

It is NumPy only, since reading a file should compile nothing.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bquantal.core.checks import Floats

# Prior standard deviations, in log odds for each standard deviation of a column.
_LINE, _BEND, _EFFECT = 20.0, 1.0, 10.0
# The dispersion is shrunk towards 1 with this many degrees of freedom.
_PRIOR_DF = 2
_MOST_LABELS = 40


class Terms(NamedTuple):
    """Columns of a design matrix, each multiplied by its prior standard deviation."""

    columns: Floats
    df: int

    @classmethod
    def of_numbers(cls, values: Floats) -> Terms:
        return cls(_EFFECT * _standardised(values)[:, None], 1)

    @classmethod
    def of_labels(cls, codes: np.ndarray) -> Terms:
        """The rarest of many labels share one term. The more labels, the more each is shrunk."""
        sizes = np.bincount(codes)
        common = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_LABELS)]
        df = len(common) - int(np.count_nonzero(sizes) <= _MOST_LABELS)
        return cls(_EFFECT / max(df, 1) * (codes[:, None] == common), df)


class NullModel:
    """The responses as the level, the groups and the covariates explain them."""

    def __init__(
        self,
        level: Floats,
        responses: Floats,
        trials: Floats,
        groups: np.ndarray,
        known: list[Terms],
    ) -> None:
        self._responses, self._trials = responses, trials
        curves = [_curve(level, groups == group) for group in np.unique(groups)]
        self._design = np.hstack(curves + [terms.columns for terms in known])
        self._theta, self._deviance = self._fit(self._design, np.zeros(self._design.shape[1]))

    def p_value(self, terms: Terms) -> float:
        from scipy.special import chdtrc, fdtrc

        design = np.hstack([self._design, terms.columns])
        theta, deviance = self._fit(
            design, np.append(self._theta, np.zeros(terms.columns.shape[1]))
        )
        drop = max(self._deviance - deviance, 0)
        if self._trials.max() <= 1:
            return float(chdtrc(terms.df, drop))
        residuals, weights, information = self._at(design, theta)
        fitted_df = len(theta) - np.trace(np.linalg.inv(information))
        # A row far out in a tail says little about scatter, so it counts as part of one.
        df = max(np.minimum(weights, 1).sum() - fitted_df, 0) + _PRIOR_DF
        pearson = np.sum(residuals**2 / np.maximum(weights, 1))
        return float(fdtrc(terms.df, df, drop / terms.df / max((pearson + _PRIOR_DF) / df, 1)))

    def _at(self, design: Floats, theta: Floats) -> tuple[Floats, Floats, Floats]:
        chance = (1 + np.tanh(design @ theta / 2)) / 2
        weights = self._trials * chance * (1 - chance)
        information = design.T @ (weights[:, None] * design) + np.eye(len(theta))
        return self._responses - self._trials * chance, weights, information

    def _penalised(self, design: Floats, theta: Floats) -> float:
        odds = design @ theta
        return float(
            2 * (self._trials @ np.logaddexp(0, odds) - self._responses @ odds) + theta @ theta
        )

    def _fit(self, design: Floats, theta: Floats) -> tuple[Floats, float]:
        """Newton's method with step halving, on a strictly convex function."""
        value = self._penalised(design, theta)
        for _ in range(50):
            residuals, _, information = self._at(design, theta)
            gradient = design.T @ residuals - theta
            step = np.linalg.solve(information, gradient)
            if step @ gradient < 1e-4:
                break
            while (lower := self._penalised(design, theta + step)) > value:
                step /= 2
            theta, value = theta + step, lower
        return theta, value


def _curve(level: Floats, rows: np.ndarray) -> Floats:
    """A line in the level and one in its rank, which serves a log axis; a bend; and controls."""
    x = level[rows]
    rank = _standardised(pd.factorize(x, sort=True)[0].astype(float))
    columns = np.zeros((len(level), 5))
    terms = np.ones(len(x)), _standardised(x), rank, rank**2, x == 0
    columns[rows] = np.column_stack(terms) * [_LINE, _LINE, _LINE, _BEND, _BEND]
    return columns


def _standardised(values: Floats) -> Floats:
    """A missing value counts as the mean."""
    known = ~np.isnan(values)
    centred = np.where(known, values / (np.abs(values[known]).max() or 1), 0)
    centred[known] -= centred[known].mean()
    spread = centred.std()
    return centred / spread if spread > 1e-13 else 0 * centred
