"""Goodness of fit, and the rule that widens intervals when data scatter more than binomially."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, fdtri, xlogy

from bquantal.core.checks import Floats
from bquantal.core.data import Counts
from bquantal.core.likelihood import log_terms

SIGNIFICANCE = 0.05
MIN_TYPICAL_TRIALS = 5


class Dispersion(NamedTuple):
    """The factor on the binomial variance. `df` is set where it was estimated."""

    factor: float = 1.0
    df: int | None = None

    def cutoff(self, confidence: float) -> float:
        """The largest likelihood-ratio statistic that an interval admits."""
        if self.df is None:
            return self.factor * float(chdtri(1, 1 - confidence))
        return self.factor * float(fdtri(1, self.df, confidence))


class PearsonTest(NamedTuple):
    statistic: float
    df: int
    p_value: float

    @property
    def dispersion(self) -> Dispersion:
        if self.p_value < SIGNIFICANCE:
            return Dispersion(self.statistic / self.df, self.df)
        return Dispersion()


def deviance(data: Counts, log_tails: Floats) -> float:
    misses = data.trials - data.responses
    saturated = xlogy(data.responses, data.responses / data.trials) + xlogy(
        misses, misses / data.trials
    )
    return 2 * float(np.sum(saturated - log_terms((log_tails[0], log_tails[1]), data, np)))


def pearson(data: Counts, log_tails: Floats) -> float:
    return _chi_square(_observed(data), data.trials * np.exp(log_tails))


def is_testable(data: Counts) -> bool:
    return bool(data.trials.max() >= MIN_TYPICAL_TRIALS <= np.median(data.trials))


def pearson_test(data: Counts, log_tails: Floats, parameters: int) -> PearsonTest | None:
    """Pearson's test, with sparse rows pooled. None if that leaves no degree of freedom."""
    expected = data.trials * np.exp(log_tails)
    pools = _pools(data, expected, log_tails[0] - log_tails[1])
    observed, expected = (
        np.array([np.bincount(pools, outcome) for outcome in table])
        for table in (_observed(data), expected)
    )
    df = observed.shape[1] - parameters
    if df < 1:
        return None
    statistic = _chi_square(observed, expected)
    return PearsonTest(statistic, df, float(chdtrc(df, statistic)))


def _observed(data: Counts) -> Floats:
    return np.array([data.responses, data.trials - data.responses])


def _chi_square(observed: Floats, expected: Floats) -> float:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return float(np.where(observed == expected, 0, (observed - expected) ** 2 / expected).sum())


def _pools(data: Counts, expected: Floats, log_odds: Floats) -> np.ndarray:
    """Number the rows' pools, each of which expects at least one of either outcome.

    Pooling runs from each tail inward, so that it treats rising and falling curves alike.
    """
    if expected.min() >= 1:
        return np.arange(len(data))
    rarer = expected.min(axis=0)
    inward = np.lexsort((np.abs(data.responses - expected[0]), data.trials, -np.abs(log_odds)))
    pools, count, unfinished = np.empty(len(data), int), 0, []
    for tail in (inward[log_odds[inward] < 0], inward[log_odds[inward] >= 0]):
        first, labels, held = count, [], 0.0
        for amount in rarer[tail].tolist():
            labels.append(count)
            held += amount
            if held >= 1:
                count, held = count + 1, 0.0
        pools[tail] = np.minimum(labels, count - 1)
        if count == first:
            unfinished.append(tail)
    # A tail too thin for a pool of its own joins the innermost pool of the other.
    for tail in unfinished:
        pools[tail] = max(count - 1, 0)
    return pools
