"""A prior in each of its forms: a NumPyro model, fake data, and the curves that it predicts."""

from typing import Any

import numpy as np

from bquantal.core import checks
from bquantal.core.axis import checked_levels
from bquantal.core.checks import Floats
from bquantal.core.data import FakeData
from bquantal.core.links import LinkLike, as_link
from bquantal.core.table import Summarised, quantile_table
from bquantal.models.evaluation import host_chances, host_quantiles
from bquantal.models.priors.belief import Belief
from bquantal.models.priors.fake import matching_fake_data
from bquantal.models.priors.forms import DESIGN_DEFAULT, as_density, checked_prior, guessed_curve


class Prior(Summarised):
    """A prior of any form, with the link and the guess that complete it.

    Calling it runs it as a NumPyro model with the sites "location" and "scale".

    Args:
        prior: `FakeData`, a `Belief`, a dict of NumPyro distributions, a NumPyro model, or None for
            the default prior of a design.
        location, scale: Your guess, needed only for what the prior leaves open. Fake data say
            nothing about the scale.
    """

    def __init__(
        self,
        prior: Any = None,
        *,
        link: LinkLike = "logit",
        location: float | None = None,
        scale: float | None = None,
        log: bool = False,
    ) -> None:
        self.stated_prior = checked_prior(prior, log)
        self.guess = guessed_curve(
            self.stated_prior, as_link(link), location, scale, log, "The prior"
        )
        self.density = as_density(self.stated_prior, self.guess, DESIGN_DEFAULT)

    def __call__(self) -> dict[str, Any]:
        return self.sites()()

    def sites(self) -> Any:
        from bquantal.inference.bayes.model import density_sites
        from bquantal.models.priors.sites import Sites, completed

        if self.stated_prior is None or isinstance(self.stated_prior, FakeData | Belief):
            return Sites(density_sites, (self.density, self.guess))
        return completed(self.stated_prior, self.guess, DESIGN_DEFAULT)

    def fake_data(self, p: float = 0.5) -> FakeData:
        """Fake data from which a repeated-MLE rule starts at the prior's L_p, with its spread."""
        if isinstance(self.stated_prior, FakeData):
            return self.stated_prior
        return matching_fake_data(self.density, self.guess, checks.probability("p", p))

    def draw(self, count: int = 1000, seed: int = 0) -> tuple[Floats, Floats]:
        """Locations and signed scales."""
        count = checks.whole("count", count, 1, 10**8)
        location, log_scale = self.density.draw(np.random.default_rng(seed), count)
        return self.guess.level_at(location), self.guess.scale * np.exp(log_scale)

    def curves(self, levels: Any, count: int = 100, seed: int = 0) -> Floats:
        """Prior predictive curves: the probability of a response, (draw, level)."""
        location, log_scale = self.density.draw(
            np.random.default_rng(seed), checks.whole("count", count, 1, 10**6)
        )
        u = self.guess.standardize(checked_levels(levels, self.guess.log))
        z = (u - location[:, None]) * np.exp(-log_scale[:, None])
        return host_chances(self.guess.link, z)

    def quantile(self, p: Any = 0.5, confidence: float = 0.95) -> Any:
        """The prior's L_p, in the same table as `Fit.quantile`."""
        p, half = checks.probabilities("p", p), checks.probability("confidence", confidence) / 2
        location, log_scale = self.density.draw(np.random.default_rng(0), 20_000)
        z = host_quantiles(self.guess.link, p)[:, None]
        levels = self.guess.level_at(location + z * np.exp(log_scale))
        columns = np.quantile(levels, [0.5, 0.5 - half, 0.5 + half], axis=1)
        method = f"the prior median, {100 * confidence:g}% interval"
        return quantile_table(p, columns[0], columns[1], columns[2], [""] * len(p), method)

    def _summary(self) -> tuple[list[str], Any]:
        table = self.quantile([0.1, 0.5, 0.9])
        return [f"Prior for a {self.guess.link.name} curve. L_p by {table.attrs['method']}:"], table
