"""One meaning for `prior=`. Each form that a user may give answers the same questions."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from bquantal.core import checks
from bquantal.core.advice import on_a_log_axis
from bquantal.core.axis import from_axis, is_dosed, to_axis
from bquantal.core.compiling import is_traced
from bquantal.core.data import FakeData
from bquantal.core.errors import InputError
from bquantal.core.links import Link
from bquantal.core.syntax import option
from bquantal.models.curve import Curve
from bquantal.models.priors.belief import Belief
from bquantal.models.priors.density import Density, in_user_units, level_frame
from bquantal.models.priors.fake import FakePrior
from bquantal.models.priors.student import DESIGN_DEFAULT, StudentPrior

if TYPE_CHECKING:
    from bquantal.models.priors.sites import Sites

type Guess = tuple[float | None, float | None]


class PriorForm:
    """This base class is the default prior. `base` supplies whatever a prior leaves unsaid."""

    stated: Any = None
    """As the user gave it."""
    fake: FakeData | None = None

    @property
    def depends_on_traced_values(self) -> bool:
        """Inside a user's model it may hang on values that are not known yet."""
        return False

    @property
    def names(self) -> Collection[str]:
        """Of the parameters that it names."""
        return ()

    def density_in(self, frame: Curve, base: StudentPrior) -> Density:
        return base

    def sites(self, frame: Curve, base: StudentPrior) -> Sites | None:
        """Its NumPyro sites, if it was written as such."""
        return None

    def numpyro_model(self, frame: Curve, base: StudentPrior) -> Callable[[], dict[str, Any]]:
        from bquantal.models.priors.sites import density_sites

        own = self.sites(frame, base)
        return own or partial(density_sites, self.density_in(frame, base), frame)

    def implied_guess(self, link: Link, log: bool) -> Guess:
        """The location and scale that it suggests; None for one that it leaves open."""
        return None, None

    def direction(self, link: Link, log: bool) -> float:
        """1 if it has the curve rise, -1 if fall, and 0 if it does not say."""
        return 0.0

    def guessed_curve(self, link: Link, location: Any, scale: Any, log: bool, owner: str) -> Curve:
        """The user's guess, completed from the prior."""
        guess = {"location": location, "scale": scale}
        if location is None or scale is None:
            for name, implied in zip(guess, self.implied_guess(link, log), strict=True):
                if guess[name] is None and implied is None:
                    raise InputError(
                        f"{owner} needs your guess of the curve's {name}, as {option(name)}."
                    )
                guess[name] = implied if guess[name] is None else guess[name]
        return Curve(link, guess["location"], guess["scale"], log)

    def _median_curve(self, frame: Curve) -> Guess:
        draws = self.density_in(frame, DESIGN_DEFAULT).draw(np.random.default_rng(0), 4000)
        location, size = in_user_units(frame.axis, *np.median(draws, axis=1)).values()
        return float(location), float(np.copysign(size, frame.scale))


class _FakeDataForm(PriorForm):
    fake: FakeData

    def __init__(self, fake: FakeData, log: bool) -> None:
        rule = on_a_log_axis()
        checks.require_rows(is_dosed(fake.level, log), "fake level", fake.level, rule)
        self.stated = self.fake = fake

    def density_in(self, frame: Curve, base: StudentPrior) -> Density:
        return FakePrior.of(self.fake, frame, base)

    def implied_guess(self, link: Link, log: bool) -> Guess:
        return float(from_axis(np.median(to_axis(self.fake.level, log)), log)), None

    def direction(self, link: Link, log: bool) -> float:
        return float(np.sign(level_frame(self.fake, log)[1]))


class _BeliefForm(PriorForm):
    def __init__(self, belief: Belief) -> None:
        self.stated = belief

    def density_in(self, frame: Curve, base: StudentPrior) -> Density:
        return self.stated.fitted(frame, base)

    def implied_guess(self, link: Link, log: bool) -> Guess:
        return self._median_curve(self.stated.rough_curve(link, log))

    def direction(self, link: Link, log: bool) -> float:
        return float(np.sign(self.stated.rough_curve(link, log).scale))


class NumPyroForm(PriorForm):
    """A dict of distributions, or a model without arguments."""

    def __init__(self, prior: Any) -> None:
        self.is_dict = isinstance(prior, Mapping)
        for name, each in prior.items() if self.is_dict else ():
            is_usable = hasattr(each, "log_prob") or isinstance(each, jax.Array | np.ndarray | Real)
            rule = "give a number, or a distribution from numpyro.distributions"
            checks.require(is_usable, f"The prior of {name}", type(each), rule)
        # Whole numbers would be compiled in.
        as_float = partial(jax.tree.map, lambda x: float(x) if isinstance(x, int) else x)
        self.stated = as_float(dict(prior)) if self.is_dict else prior

    @cached_property
    def own_sites(self) -> Sites:
        from bquantal.models.priors.sites import Sites

        return Sites(self.stated)

    @property
    def names(self) -> Collection[str]:
        return self.stated if self.is_dict else self.own_sites.shapes

    @property
    def depends_on_traced_values(self) -> bool:
        return is_traced(self.own_sites.sampler)

    def require_only(self, names: Collection[str]) -> None:
        """A model's other sites may shape the curve's parameters. A dict's could do nothing."""
        if self.is_dict and (unknown := sorted(set(self.stated) - set(names))):
            raise InputError(f"The prior names {unknown}; only {', '.join(names)} apply here.")

    def sites(self, frame: Curve, base: StudentPrior) -> Sites:
        from bquantal.models.priors.sites import Sites, default_sites

        if not self.is_dict or {"location", "scale"} <= set(self.stated):
            return self.own_sites
        return Sites(default_sites(frame, base) | self.stated)

    def density_in(self, frame: Curve, base: StudentPrior) -> Density:
        self.require_only(["location", "scale"])
        return self.sites(frame, base).density(frame)

    def implied_guess(self, link: Link, log: bool) -> Guess:
        self.require_only(["location", "scale", "floor", "ceiling"])
        sites = self.sites(Curve(link, float(log), 1, log), DESIGN_DEFAULT)
        draws = sites.curve_draws(np.random.default_rng(0), 4000, log).values
        location, scale = (
            float(np.median(draws[name])) if name in self.names else None
            for name in ("location", "scale")
        )
        return location, scale


def as_form(prior: Any, log: bool) -> PriorForm:
    """The one place that asks what kind of prior was given."""
    if prior is None:
        return PriorForm()
    if isinstance(prior, FakeData):
        return _FakeDataForm(prior, log)
    if isinstance(prior, Belief):
        return _BeliefForm(prior)
    if isinstance(getattr(prior, "form", None), PriorForm):
        if prior.guess.log != log:
            raise InputError(
                f"The prior was made with log={prior.guess.log}, but log is {log} here."
            )
        return prior.form
    if callable(prior) and not hasattr(prior, "log_prob"):
        try:
            inspect.signature(prior).bind()
        except TypeError as error:
            message = f"A prior model is called without arguments, but it is {error}."
            raise InputError(message) from None
    elif not isinstance(prior, Mapping):
        raise InputError(
            f"prior is a {type(prior).__name__}; give bq.FakeData, bq.Belief, a dict of NumPyro "
            'distributions for "location" and "scale", or a NumPyro model with those sites.'
        )
    return NumPyroForm(prior)
