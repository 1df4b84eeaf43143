"""A prior in each of its forms: a NumPyro model, fake data, and the curves that it predicts."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np

from bquantal.core import checks
from bquantal.core.axis import checked_levels
from bquantal.core.checks import Floats
from bquantal.core.data import FakeData
from bquantal.core.evaluation import host_chances, host_quantiles
from bquantal.core.links import Link, LinkLike, as_link
from bquantal.core.table import Confidence, Summarised, estimate_table
from bquantal.models.curve import Curve
from bquantal.models.priors.density import Density, Reframed
from bquantal.models.priors.fake import matching_fake_data
from bquantal.models.priors.forms import Guess, PriorForm, as_form
from bquantal.models.priors.student import DESIGN_DEFAULT, StudentPrior


class _CompletedForm(PriorForm):
    """A `Prior`, whose own guess fixes its units wherever it is used."""

    def __init__(self, prior: Prior, form: PriorForm) -> None:
        self.stated, self._form = prior, form

    @property
    def names(self) -> Collection[str]:
        return self._form.names

    def density_in(self, frame: Curve, base: StudentPrior) -> Density:
        return Reframed(self.stated.density, self.stated.guess, frame)

    def sites(self, frame: Curve, base: StudentPrior) -> Any:
        return self._form.sites(self.stated.guess, DESIGN_DEFAULT)

    def numpyro_model(self, frame: Curve, base: StudentPrior) -> Callable[[], dict[str, Any]]:
        return self._form.numpyro_model(self.stated.guess, DESIGN_DEFAULT)

    def implied_guess(self, link: Link, log: bool) -> Guess:
        return self.stated.guess.location, self.stated.guess.scale

    def direction(self, link: Link, log: bool) -> float:
        return float(np.sign(self.stated.guess.scale))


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
        form = as_form(prior, log)
        self.guess = form.guessed_curve(as_link(link).traced(), location, scale, log, "The prior")
        self.density, self._fake = form.density_in(self.guess, DESIGN_DEFAULT), form.fake
        self.form = _CompletedForm(self, form)

    def __call__(self) -> dict[str, Any]:
        return self._model()

    @cached_property
    def _model(self) -> Callable[[], dict[str, Any]]:
        return self.form.numpyro_model(self.guess, DESIGN_DEFAULT)

    def fake_data(self, p: float = 0.5) -> FakeData:
        """Fake data from which a repeated-MLE rule starts at the prior's L_p, with its spread."""
        if self._fake is not None:
            return self._fake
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
        p, asked = checks.probabilities("p", p), Confidence.of(confidence)
        location, log_scale = self.density.draw(np.random.default_rng(0), 20_000)
        z = host_quantiles(self.guess.link, p)[:, None]
        levels = self.guess.level_at(location + z * np.exp(log_scale))
        limits = np.quantile(levels, asked.chances, axis=1).T
        return estimate_table(p, limits, [()] * len(p), asked.label("the median", "prior"))

    def describe(self) -> list[str]:
        return [f"Prior for a {self.guess.link.name} curve."]

    def _summary_table(self) -> Any:
        return self.quantile([0.1, 0.5, 0.9])
