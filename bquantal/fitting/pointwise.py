"""A fit seen one level at a time: its log odds and their variance, alone or in a mixture."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bquantal.core.checks import Floats
from bquantal.fitting.knots import Knots

# A trial that alone decides the fit at its level would send the leave-one-out step to infinity.
_MAX_LEVERAGE = 0.95


class Pointwise(NamedTuple):
    """The last axis runs over levels. Any axis before it runs over rival fits."""

    log_odds: Floats
    variance: Floats

    @property
    def probability(self) -> Floats:
        return np.asarray(expit(self.log_odds))

    @property
    def leverage(self) -> Floats:
        """Of one trial at each level."""
        return self.variance * _information(self.log_odds)

    def left_out(self) -> Floats:
        """The probability refitted without one response (first row), or one miss, at each level.

        This is one scoring step, theta - (J - J_i)^-1 s_i. A trial's information has rank one, so
        the step needs only the variance of the log odds.
        """
        p = self.probability
        reach = self.variance / (1 - np.minimum(self.leverage, _MAX_LEVERAGE))
        return np.asarray(expit(self.log_odds - reach * np.array([1 - p, -p])))

    def alone(self) -> "Mixture":
        noise = self.variance * _information(self.log_odds) ** 2
        return Mixture(self.probability, noise, np.zeros_like(noise))

    def mixed(self, weights: Floats) -> "Mixture":
        p, noise, _ = self.alone()
        mean = weights @ p
        return Mixture(mean, weights @ noise, weights @ (p - mean) ** 2)


class Mixture(NamedTuple):
    """A weighted mean of fitted probabilities, and the two parts of its variance.

    `noise` is the mean of the fits' variances. `discord` is the spread between the fits, and stands
    in for the bias of choosing among them.
    """

    probability: Floats
    noise: Floats
    discord: Floats

    def joined(self, weight: float, other: "Mixture") -> "Mixture":
        """This one with the given weight, and the other with the rest."""
        mean, noise, discord = weight * np.array(self) + (1 - weight) * np.array(other)
        gap = self.probability - other.probability
        return Mixture(mean, noise, discord + weight * (1 - weight) * gap**2)

    def limits(self, cutoff: float, dispersion: float) -> Floats:
        """Wilson's score limits, for the number of trials that would give this variance."""
        p = self.probability
        variance = self.noise + self.discord / dispersion
        pull = cutoff * variance / np.maximum(p * (1 - p), 1e-300)
        half_width = np.sqrt(cutoff * variance + pull**2 / 4)
        lower, upper = (p + pull / 2 + np.array([-half_width, half_width])) / (1 + pull)
        return np.array([np.clip(lower, 0, p), np.clip(upper, p, 1)])


def _information(log_odds: Floats) -> Floats:
    return np.asarray(expit(log_odds) * expit(-log_odds))


def information(knots: Knots, log_odds: Floats, gradient: Floats) -> Floats:
    """The expected information, given the gradient of the log odds as one row a parameter."""
    return (gradient * (knots.trials * _information(log_odds))) @ gradient.T


def linearized(log_odds: Floats, gradient: Floats, covariance: Floats) -> Pointwise:
    return Pointwise(log_odds, np.maximum(np.sum(gradient * (covariance @ gradient), axis=0), 0))
