"""A fixed assay as a design, so that it can be simulated beside the sequential ones."""

from typing import Any, NamedTuple, NoReturn

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core import checks
from bquantal.core.axis import is_dosed
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.rows import Rows
from bquantal.designs.allocation import as_allocation
from bquantal.designs.base import BetweenAsymptotes, Design
from bquantal.designs.classical import middle_and_half_width
from bquantal.inference.bayes.grid import Grid, layered, settled
from bquantal.models.asymptotes import ESTIMATE, Asymptotes
from bquantal.models.priors.density import Density
from bquantal.models.priors.forms import PriorForm
from bquantal.models.priors.student import DESIGN_DEFAULT

# With no guess, the levels are taken to reach this many scales from the location.
_HALF_RANGE = 2.0
_DEFAULTS = {"p": 0.5, "link": "logit", "log": False, "floor": None, "ceiling": None}


class _State(NamedTuple):
    """`dealt` counts the runs that each level of the plan has had."""

    dealt: Array
    runs: Rows


class Fixed(Design, BetweenAsymptotes):
    """Test at levels that were chosen in advance, whatever the responses.

    The levels take turns in proportion to their trials. So the plan's total of runs is exactly the
    plan, and any other number is the plan scaled.

    Attributes:
        allocation: The result of `bq.allocate`, whose p and curve are then the defaults. Or a table
            of level and trials, a dict from level to trials, or a list of levels.
        location, scale: They set the direction and the default prior, not the levels. By default
            the middle of the levels, and a quarter of their range.
        floor, ceiling: A number, or "estimate". With `log`, trials at level 0 are controls, and
            the end of the curve that they show is estimated by default.
    """

    allocation: Any
    p: Any = eqx.field(default=None, kw_only=True)
    link: Any = eqx.field(default=None, kw_only=True)
    log: Any = eqx.field(default=None, static=True, kw_only=True)
    floor: Any = eqx.field(default=None, kw_only=True)
    ceiling: Any = eqx.field(default=None, kw_only=True)
    density: Any = eqx.field(default=None, repr=False, kw_only=True)
    has_controls: bool = eqx.field(default=False, repr=False, static=True, kw_only=True)
    has_a_slope: bool = eqx.field(default=True, repr=False, static=True, kw_only=True)

    def __post_init__(self) -> None:
        planned = _DEFAULTS | getattr(self.allocation, "attrs", {}).get("design", {})
        for name in _DEFAULTS:
            if getattr(self, name) is None:
                setattr(self, name, planned[name])
        self.p, self.log = checks.probability("p", self.p), bool(self.log)
        self.allocation = as_allocation(self.allocation, self.log)
        level = self.allocation.level
        dosed = level[is_dosed(level, self.log)]
        checks.require(dosed.size, "allocation", self.allocation, "it has only controls")
        self.has_controls, self.has_a_slope = dosed.size < level.size, dosed.size > 1
        if self.prior is None:
            self._complete_guess(dosed, planned)
        super().__post_init__()
        self._adopt_asymptotes()

    def _complete_guess(self, dosed: Floats, planned: dict[str, Any]) -> None:
        location, scale = planned.get("location"), planned.get("scale")
        # A table that was edited since, say into other units, has outlived its guess.
        if self.log != planned["log"] or not np.isin(dosed, planned.get("levels", [])).any():
            location, scale, direction = None, None, np.sign(scale or 1)
            if self.has_a_slope:
                ends = dosed.min(), dosed.max()
                location, half_width = middle_and_half_width("allocation", ends, self.log)
                scale = direction * half_width / _HALF_RANGE
        self.location = location if self.location is None else self.location
        self.scale = scale if self.scale is None else self.scale

    def _adopt_asymptotes(self) -> None:
        shown = "floor" if self.scale > 0 else "ceiling"
        if self.has_controls and getattr(self, shown) is None:
            setattr(self, shown, ESTIMATE)
        self.floor, self.ceiling = Asymptotes.checked(self.floor, self.ceiling)
        rule = "the allocation has controls, which are there to estimate it"
        checks.require(not self.has_controls or getattr(self, shown), shown, 0, rule)

    def _adopt_prior(self, prior: PriorForm) -> None:
        self.density = prior.density_in(self.guess, DESIGN_DEFAULT)

    def prior_density(self) -> Density:
        return self.density

    @property
    def default_estimator(self) -> str:  # type: ignore[override]
        return "mle" if self.asymptotes.are_plain and self.has_a_slope else "posterior"

    @property
    def balance_point(self) -> NoReturn:
        """The mean of reversals asks for this, and would be the middle of the levels."""
        raise InputError("estimator is 'reversals'; a fixed plan's levels ignore the responses.")

    @property
    def total_trials(self) -> int:
        return int(self.allocation.trials.sum())

    def start(self, capacity: int) -> _State:
        return _State(jnp.zeros(len(self.allocation.level)), Rows.history(capacity))

    def learn(self, state: _State, u: Array, response: Array) -> _State:
        return _State(self._deal(state.dealt)[0], state.runs.append(u, response))

    def propose(self, state: _State, key: Array) -> Array:
        return self._deal(state.dealt)[1]

    def propose_batch(self, state: _State, key: Array, size: int) -> Array:
        return lax.scan(lambda dealt, _: self._deal(dealt), state.dealt, length=size)[1]

    def _deal(self, dealt: Array) -> tuple[Array, Array]:
        """Webster's apportionment, a run at a time. A tie goes to the earlier row."""
        rows = np.arange(len(dealt))
        row = jnp.argmin((dealt + 0.5) / self.allocation.trials)
        level = jnp.asarray(self.allocation.level)[row]
        is_control = self.has_controls & (level == 0)
        return dealt + (rows == row), jnp.where(is_control, 0, self.apparatus.nearest(level))

    def posterior(self, state: _State) -> Grid:
        return settled(self.density, layered(self.link, self.asymptotes), state.runs)

    def aim(self, state: _State) -> Array:
        return self.posterior(state).quantiles(self.z_p, jnp.array([0.5]))[0]
