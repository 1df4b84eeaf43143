"""The Bayesian design: test where the answer is expected to narrow L_p the most."""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import rel_entr

from bquantal.core import checks
from bquantal.core.compiling import is_traced
from bquantal.core.rows import Rows
from bquantal.core.syntax import spelled
from bquantal.designs.base import FARTHEST, Design
from bquantal.designs.expected_loss import Loss, WeightedCurves, first_of_best
from bquantal.inference.bayes.grid import Grid, layered, settled
from bquantal.inference.calibrated.signed_root import Evidence
from bquantal.models.asymptotes import Asymptotes, BoundedLink
from bquantal.models.curve import checked_location
from bquantal.models.priors.density import Density
from bquantal.models.priors.forms import PriorForm
from bquantal.models.priors.student import DESIGN_DEFAULT

_WHOLE_CURVE = (0.5, 0.05, 0.25, 0.75, 0.95)
_RULES = ("information", "interval", "median")
# Weights of the scale in the loss. Fieller's is the square of a 95% bound's normal quantile.
_FIELLER_WEIGHT = 1.645**2
# The estimate wants none, but with less than these its interval is often open. A tail needs more,
# since runs near its L_p seldom show the rarer outcome.
_MIDDLE_WEIGHT, _TAIL_WEIGHT = 1 / 3, 1.0
_CANDIDATES, _BATCH_CANDIDATES = 7, 15
# Candidates reach this many predictive spreads from the predicted median threshold. On a known
# curve the best levels for an extreme p lie there, and none is best further out.
_REACH = 1.6
# The default prior is smooth. One that a user states may have edges, or several modes.
_SHAPE, _STATED_SHAPE = (12, 12), (16, 40)
# Between its scheduled moves the grid moves only in need, since a whole batch waits for it.
_SLACK = 5.0


class _State(NamedTuple):
    runs: Rows
    grid: Grid


def _as_targets(p: Any) -> Any:
    if isinstance(p, str):
        checks.one_of("p", p, ["curve"])
        return _WHOLE_CURVE
    if is_traced(p) or np.ndim(p) == 0:
        return checks.probability("p", p)
    return tuple(checks.probabilities("p", p).tolist())


class Bayesian(Design):
    """Keep the posterior of location and scale by quadrature, and test where it will shrink most.

    It needs no overlap, and always has an estimate: the posterior median. With
    `estimator="design"` it is the level that minimises the design's loss.

    Attributes:
        p: One share, several, or "curve" for the whole curve.
        rule: "information" tests where the error of L_p is expected to fall the most. "interval"
            spends more runs on the scale, which narrows a calibrated interval or bound. "median"
            tests at the posterior median of the first L_p, as the repeated MLE does at the mode.
        floor, ceiling: A number, or "estimate". p is then the share of the way between them.
        requirement: Aim at deciding on which side of this level L_p lies, and not at its value.
            A `Stop` with only a requirement sets this.
    """

    p: Any = eqx.field(default=0.5, converter=_as_targets, kw_only=True)
    rule: str = eqx.field(default="information", static=True, kw_only=True)
    floor: Any = eqx.field(default=None, kw_only=True)
    ceiling: Any = eqx.field(default=None, kw_only=True)
    requirement: Any = eqx.field(default=None, kw_only=True)
    density: Any = eqx.field(default=None, repr=False, kw_only=True)

    default_estimator: ClassVar[str] = "posterior"
    calibration_tests: ClassVar[int] = 8192

    def _adopt_prior(self, prior: PriorForm) -> None:
        checks.one_of("rule", self.rule, _RULES)
        self.floor, self.ceiling = Asymptotes.checked(self.floor, self.ceiling)
        self.density = prior.density_in(self.guess, DESIGN_DEFAULT)
        if self.requirement is not None:
            self.requirement = checked_location(self.requirement, self.log, "requirement")
            rule = f"{spelled(rule='median')} tests at its estimate, whatever the requirement"
            checks.require(self.rule != "median", "requirement", self.requirement, rule)

    def deciding(self, requirement: float) -> Bayesian:
        return self if self.rule == "median" else replace(self, requirement=requirement)

    def prior_density(self) -> Density:
        return self.density

    @property
    def _model(self) -> BoundedLink:
        return layered(self.link, Asymptotes(self.floor, self.ceiling))

    @property
    def z_p(self) -> Array:
        return self._z_targets[0]

    @property
    def _z_targets(self) -> Array:
        return self.link.quantile(jnp.atleast_1d(jnp.asarray(self.p)))

    def start(self, capacity: int) -> _State:
        shape = _SHAPE if self.prior is None else _STATED_SHAPE
        grid = settled(self.density, self._model, Rows.history(1), 3, shape)
        return _State(Rows.history(capacity), grid)

    def learn(self, state: _State, u: Array, response: Array) -> _State:
        runs = state.runs.append(u, response)
        grid = state.grid.observe(self._model, Rows.single(u, response))
        # The posterior moves less and less, so the grid follows it less and less often: twice
        # while the number of runs doubles.
        period = 1 << jnp.maximum(30 - lax.clz(runs.count), 0)
        return _State(
            runs, grid.refreshed(self.density, self._model, runs, runs.count % period == 0, _SLACK)
        )

    def posterior(self, state: _State) -> Grid:
        return state.grid.refreshed(self.density, self._model, state.runs, 0)

    def aim(self, state: _State) -> Array:
        if self.rule == "median":
            return state.grid.quantiles(self.z_p, jnp.array([0.5]))[0]
        curves = WeightedCurves.of(state.grid)
        return curves.location + self.z_p * curves.scale

    def target(self, state: _State, key: Array) -> Array:
        return jnp.clip(self.aim(state), -FARTHEST, FARTHEST)

    def propose(self, state: _State, key: Array) -> Array:
        if self.rule == "median":
            return super().propose(state, key)
        curves = WeightedCurves.of(state.grid)
        reach = _REACH * jnp.sqrt(curves.covariance[0, 0])
        levels = self._candidates(curves.location, reach, curves.typical_scale, _CANDIDATES)
        mean, gain = self._loss.forecast(state.grid, self._model, self.guess.standardize(levels))
        level = levels[first_of_best(gain)]
        if self.requirement is None:
            return level
        return self._most_decisive(state, levels, mean, level)

    def _most_decisive(
        self, state: _State, levels: Array, expected: Array, until_rising: Array
    ) -> Array:
        """Chernoff's rule: the level at which the posterior differs most from the likeliest curve
        that would leave the requirement open."""
        levels = jnp.append(self.apparatus.nearest(jnp.asarray(self.requirement)), levels)
        u = self.guess.standardize(levels)
        at_requirement = jnp.sum(state.grid.chances(self._model, u[0]) * state.grid.weights)
        expected = jnp.clip(jnp.append(at_requirement, expected), 0, 1)
        best = Evidence(self.link, Asymptotes(self.floor, self.ceiling), state.runs).best()
        rival = best.rival(self._z_targets, self.guess.standardize(self.requirement), u)
        divergence = rel_entr(expected, rival) + rel_entr(1 - expected, 1 - rival)
        return jnp.where(best.trend > 0, levels[first_of_best(divergence)], until_rising)

    def propose_batch(self, state: _State, key: Array, size: int) -> Array:
        """Levels to be tested together. Each adds the most, given those chosen before it."""
        if self.rule == "median":
            chances = (jnp.arange(size) + 0.5) / size
            levels = self.guess.level_at(state.grid.quantiles(self.z_p, chances))
            return jax.vmap(self.apparatus.nearest)(levels)
        grid = state.grid
        low, location, high = grid.quantiles(0.0, jnp.array([0.25, 0.5, 0.75]))
        reach, scale = (high - low) / 2, jnp.exp(jnp.sum(grid.weights * grid.log_scale))
        levels = self._candidates(location, reach, scale, _BATCH_CANDIDATES)
        u = self.guess.standardize(levels)
        spread = levels[self._loss.batch(grid, self._model, u, size)]
        if self.requirement is None:
            return spread
        return spread.at[size // 2 :].set(self.propose(state, key))

    def _candidates(self, location: Array, reach: Array, scale: Array, count: int) -> Array:
        """Levels that the apparatus can give, across the range where the outcome is in doubt: that
        of a curve with this scale, whose location may be off by `reach`."""
        low, middle, high = self.link.quantile(jnp.array([0.25, 0.5, 0.75]))
        width = jnp.hypot(reach, _REACH * scale * (high - low) / 1.349)
        u = location + scale * middle + width * np.linspace(-1, 1, count)
        wanted = self.guess.level_at(jnp.clip(u, -FARTHEST, FARTHEST))
        # On a coarse apparatus they could all round to one level, so both ends round outward.
        ends = wanted[:: count - 1]
        outward = jnp.sign(ends - ends[::-1])
        if self.levels is None:
            ends += 0.49 * self.resolution * outward
        else:
            beyond = (self.levels - ends[:, None]) * outward[:, None]
            ends += outward * jnp.where(beyond >= 0, beyond, jnp.inf).min(axis=1)
        return jax.vmap(self.apparatus.nearest)(jnp.concatenate([ends[:1], wanted[1:-1], ends[1:]]))

    @property
    def _loss(self) -> Loss:
        if self.rule == "interval":
            return Loss(self._z_targets, _FIELLER_WEIGHT)
        tail = jnp.abs(2 * jnp.asarray(self.p) - 1).min()
        return Loss(self._z_targets, _MIDDLE_WEIGHT + (_TAIL_WEIGHT - _MIDDLE_WEIGHT) * tail)
