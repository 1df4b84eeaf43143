"""The base class of the built-in designs."""

import dataclasses
import math
from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.data import FakeData
from bquantal.core.errors import InputError
from bquantal.core.links import as_link
from bquantal.core.rows import Rows
from bquantal.designs.apparatus import Apparatus, as_levels, as_resolution
from bquantal.designs.protocol import BOUNDED_CALIBRATION_TESTS, CALIBRATION_TESTS
from bquantal.models.asymptotes import Asymptotes
from bquantal.models.curve import Curve
from bquantal.models.priors.density import Density
from bquantal.models.priors.fake import matching_fake_data
from bquantal.models.priors.forms import PriorForm, as_form
from bquantal.models.priors.student import DESIGN_DEFAULT

# In guessed scales. Searches widen geometrically, and must stay finite.
FARTHEST = 1e12


class Design(eqx.Module):
    """The settings that all designs share, with units and the apparatus handled once.

    A subclass writes `start`, `learn` and `aim` in standard units: the guessed location is 0, the
    guessed scale is 1 and the curve rises.

    Attributes:
        p: The share of responses whose level, L_p, is wanted.
        location: The guessed location of the curve.
        scale: The guessed scale; negative for a falling curve; in ln units if `log`.
        link: The working model.
        log: Run the design in ln(level).
        prior: `FakeData`, a `Belief`, a dict of NumPyro distributions or a NumPyro model. It can
            stand in for the guess. Rules that maximise a likelihood start from it as `fake` data.
        limits: The lowest and highest level that may be proposed; either may be None.
        resolution: Propose only multiples of this.
        levels: Or propose only these.
    """

    _: dataclasses.KW_ONLY
    p: Any = eqx.field(default=0.5, converter=partial(checks.probability, "p"))
    location: Any = None
    scale: Any = None
    link: Any = "logit"
    log: bool = eqx.field(default=False, static=True)
    prior: Any = None
    limits: Any = eqx.field(default=None, converter=partial(checks.limits, "limits"))
    resolution: Any = eqx.field(default=None, converter=as_resolution)
    levels: Any = eqx.field(default=None, converter=as_levels)

    fake: FakeData | None = eqx.field(default=None, repr=False)

    default_estimator: ClassVar[str] = "design"

    def __post_init__(self) -> None:
        self.link = as_link(self.link)
        prior = as_form(self.prior, self.log)
        guess = prior.guessed_curve(
            self.link, self.location, self.scale, self.log, type(self).__name__
        )
        self.prior, self.location, self.scale = prior.stated, guess.location, guess.scale
        self._adopt_prior(prior)

    def _adopt_prior(self, prior: PriorForm) -> None:
        self.fake = prior.fake
        if prior.stated is not None and prior.fake is None:
            density = prior.density_in(self.guess, DESIGN_DEFAULT)
            self.fake = matching_fake_data(density, self.guess, checks.probability("p", self.p))

    def prior_density(self) -> Density:
        return as_form(self.prior, self.log).density_in(self.guess, DESIGN_DEFAULT)

    def __check_init__(self) -> None:
        self.apparatus.check()

    def start(self, capacity: int) -> Any:
        """The state before any run."""
        raise NotImplementedError

    def learn(self, state: Any, u: Array, response: Array) -> Any:
        """The state after a response at u."""
        raise NotImplementedError

    def aim(self, state: Any) -> Array:
        """The design's estimate of L_p."""
        raise NotImplementedError

    def target(self, state: Any, key: Array) -> Array:
        """Where to test next, before the apparatus has its say."""
        return self.aim(state)

    def init(self, capacity: int) -> Any:
        return self.start(capacity)

    def propose(self, state: Any, key: Array) -> Array:
        return self.setting(self.target(state, key))

    def update(self, state: Any, level: Array, response: Array) -> Any:
        return self.learn(state, self.guess.standardize(level), response)

    def estimate(self, state: Any) -> Array:
        return self.guess.level_at(self.aim(state))

    @property
    def guess(self) -> Curve:
        return Curve(self.link, self.location, self.scale, self.log)

    @property
    def apparatus(self) -> Apparatus:
        return Apparatus(self.limits, self.resolution, self.levels, self.log)

    @property
    def z_p(self) -> Array:
        """The guessed L_p, in standard units."""
        return self.link.quantile(self.p)

    def fake_rows(self, room: int) -> Rows:
        """The fake data in standard units, with room for real runs."""
        fake = self.fake
        if fake is None:
            return Rows.history(room)
        return Rows.history(room, self.guess.standardize(fake.level), fake.responses, fake.trials)

    def reachable(self, u: Array) -> Array:
        """u held within the range of the apparatus."""
        ends = self.guess.standardize(self.apparatus.span())
        return jnp.clip(u, ends.min(), ends.max())

    def setting(self, target: Array) -> Array:
        """The level, in the user's units, that the apparatus gives for a target."""
        return self.apparatus.nearest(self.guess.level_at(target))

    def followed(self, target: Array, applied: Array) -> Array:
        """Whether the level applied is the one proposed for this target."""
        level = self.guess.level_at(applied)
        unit = jnp.abs(self.scale) * (level if self.log else 1)
        return jnp.abs(level - self.setting(target)) <= 1e-9 * unit + 1e-14 * jnp.abs(level)

    def step_origin(self, target: Array, applied: Array) -> Array:
        """Where a stepping rule steps from: its unrounded target, unless it was overridden.

        Stepping from the rounded level would round every small step back, and stall.
        """
        return jnp.where(self.followed(target, applied), self.reachable(target), applied)

    def __repr__(self) -> str:
        unset = {"limits": (-math.inf, math.inf), "resolution": 0.0, "log": False}
        settings = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.repr
        }
        settings["link"] = self.link.name
        shown = [
            f"{name}={_brief(value)}"
            for name, value in settings.items()
            if value is not None and not (name in unset and value == unset[name])
        ]
        return f"{type(self).__name__}({', '.join(shown)})"


class BetweenAsymptotes:
    """For a design that has a `floor` and a `ceiling`, and no posterior to keep up as it runs."""

    @property
    def asymptotes(self: Any) -> Asymptotes:
        return Asymptotes(self.floor, self.ceiling)

    @property
    def calibration_tests(self) -> int:
        return CALIBRATION_TESTS if self.asymptotes.are_plain else BOUNDED_CALIBRATION_TESTS


def _brief(value: Any) -> str:
    if isinstance(value, FakeData):
        return f"FakeData({len(value)} rows)"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {type(each).__name__}' for name, each in value.items())}}}"
    if isinstance(value, np.ndarray):
        return np.array2string(value, threshold=6, separator=", ")
    return f"{value:.6g}" if isinstance(value, float) else repr(value)


def as_bounds(bounds: Any) -> tuple[Any, Any]:
    """The range in which an adaptive rule trusts its fitted scale, in multiples of the guess."""
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise InputError(f"bounds is {bounds!r}; give a pair, (lowest, highest).")
    lower, upper = (checks.positive("bounds", value) for value in bounds)
    checks.require(lower <= upper, "bounds", bounds, "the lowest cannot exceed the highest")
    return lower, upper
