"""How well a fitted curve fits, whatever its kind."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.likelihood import host_log_likelihoods
from bquantal.inference import scatter


class Goodness(ABC):
    data: Data
    _fixed_dispersion: scatter.Dispersion | None

    @property
    @abstractmethod
    def df(self) -> float:
        """The number of parameters, or the effective number."""

    @property
    @abstractmethod
    def _log_tails(self) -> Floats:
        """The fitted log probabilities of both outcomes, for each row of `data`."""

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood, with binomial coefficients and without any penalty."""
        return float(host_log_likelihoods(self._log_tails, self.data).sum())

    @property
    def deviance(self) -> float:
        return scatter.deviance(self.data, self._log_tails)

    @property
    def pearson(self) -> float:
        """Pearson's statistic over the rows as given."""
        return scatter.pearson(self.data, self._log_tails)

    @cached_property
    def pearson_test(self) -> scatter.PearsonTest | None:
        """The test behind the dispersion rule; None where the data are too sparse for it."""
        if not scatter.is_testable(self.data) or np.isnan(self._log_tails).any():
            return None
        return scatter.pearson_test(self.data, self._log_tails, round(self.df))

    @property
    def dispersion(self) -> float:
        """The factor on the binomial variance that the intervals use."""
        return float(self._dispersion.factor)

    @cached_property
    def _dispersion(self) -> scatter.Dispersion:
        if self._fixed_dispersion is not None:
            return self._fixed_dispersion
        return self.pearson_test.dispersion if self.pearson_test else scatter.Dispersion()
