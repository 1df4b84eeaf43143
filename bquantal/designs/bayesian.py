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
from bquantal.core.overlap import Overlap
from bquantal.core.rows import Rows
from bquantal.designs.base import FARTHEST, Design
from bquantal.inference.bayes.grid import Grid, layered, robust_moments, settled
from bquantal.inference.calibrated.signed_root import Evidence
from bquantal.models.asymptotes import Asymptotes, BoundedLink
from bquantal.models.curve import checked_location
from bquantal.models.priors.density import Density
from bquantal.models.priors.forms import PriorForm
from bquantal.models.priors.student import DESIGN_DEFAULT

_WHOLE_CURVE = (0.5, 0.05, 0.25, 0.75, 0.95)
_CANDIDATES, _BATCH_CANDIDATES = 7, 25
# Candidates reach this many predictive spreads from the predicted median threshold.
_REACH = 1.38
# Errors beyond about this many mean deviations count no further: variance would chase the tails.
_SATURATION, _SCALE_SATURATION = 1.2, 3.0
# Some effort goes to the scale, on which every honest interval depends. It grows with the runs, and
# more is needed for a middling p, whose own best levels say nothing of the scale.
_SCALE_WEIGHT, _MIDDLE_SCALE_WEIGHT, _RAMP_RUNS = 0.025, 0.185, 40
# Runs packed into a small part of a shallow curve can pass for a steep one. So once the scale seems
# larger than guessed, by more than this in ln units, doubt about it earns further effort.
_SURPRISE, _SURPRISE_WEIGHT = 0.5, 1.2
# Until the outcomes overlap, the scale may be far smaller than guessed. Only levels near the middle
# can show that, so the aim is drawn in by this factor, and the scale counts for more.
_EARLY_AIM, _EARLY_SCALE_WEIGHT = 0.68, 0.2
# An error counts for more on a steep curve than on a shallow one.
_STEEPNESS_POWER = 0.75
# Between its scheduled moves the grid moves only in need, since a whole batch waits for it.
_SLACK = 5.0
_TIE = 1e-7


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

    It needs no overlap, and always has an estimate: the posterior median.

    Attributes:
        p: One share, several, or "curve" for the whole curve.
        rule: "information" tests the level most correlated with the error of L_p. "median" tests
            at the posterior median of the first L_p, as the repeated MLE does at the mode.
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
        checks.one_of("rule", self.rule, ["information", "median"])
        self.floor, self.ceiling = Asymptotes.checked(self.floor, self.ceiling)
        self.density = prior.density_in(self.guess, DESIGN_DEFAULT)
        if self.requirement is not None:
            self.requirement = checked_location(self.requirement, self.log, "requirement")
            rule = 'rule="median" tests at its estimate, whatever the requirement'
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
        return _State(
            Rows.history(capacity), settled(self.density, self._model, Rows.history(1), 3)
        )

    def learn(self, state: _State, u: Array, response: Array) -> _State:
        runs = state.runs.append(u, response)
        grid = state.grid.observe(self._model, Rows.single(u, response))
        # The posterior moves less and less, so the grid follows it less and less often: four
        # times while the number of runs doubles.
        period = 1 << jnp.maximum(29 - lax.clz(runs.count), 0)
        return _State(
            runs, grid.refreshed(self.density, self._model, runs, runs.count % period == 0, _SLACK)
        )

    def posterior(self, state: _State) -> Grid:
        return state.grid.refreshed(self.density, self._model, state.runs, 0)

    def aim(self, state: _State) -> Array:
        return state.grid.quantiles(self.z_p, jnp.array([0.5]))[0]

    def target(self, state: _State, key: Array) -> Array:
        return jnp.clip(self.aim(state), -FARTHEST, FARTHEST)

    def propose(self, state: _State, key: Array) -> Array:
        if self.rule == "median":
            return super().propose(state, key)
        levels = self._candidates(state.grid, _CANDIDATES)
        _, mean, covariances = self._forecast(state, levels)
        level = levels[_best(covariances, mean * (1 - mean))]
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
        return jnp.where(best.trend > 0, levels[_first_of_best(divergence)], until_rising)

    def propose_batch(self, state: _State, key: Array, size: int) -> Array:
        """Levels to be tested together. Each adds the most, given those chosen before it."""
        if self.rule == "median":
            chances = (jnp.arange(size) + 0.5) / size
            levels = self.guess.level_at(state.grid.quantiles(self.z_p, chances))
            return jax.vmap(self.apparatus.nearest)(levels)
        levels = self._candidates(state.grid, _BATCH_CANDIDATES)
        chance, mean, covariances = self._forecast(state, levels)
        shared = (chance * state.grid.weights.ravel()) @ chance.T - jnp.outer(mean, mean)
        noise = mean * (1 - mean) - jnp.diag(shared)

        def choose(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
            covariances, shared = carry
            variance = jnp.diag(shared) + noise
            best = _best(covariances, variance)
            explained = shared[best] / (variance[best] + 1e-12)
            rest = (matrix - jnp.outer(matrix[:, best], explained) for matrix in carry)
            return tuple(rest), levels[best]  # type: ignore[return-value]

        spread = lax.scan(choose, (covariances, shared), length=size)[1]
        if self.requirement is None:
            return spread
        return spread.at[size // 2 :].set(self.propose(state, key))

    def _candidates(self, grid: Grid, count: int) -> Array:
        """Levels that the apparatus can give, across the range where the outcome is in doubt."""
        centre, spread = robust_moments(grid.location, grid.weights)
        scale = jnp.exp(jnp.sum(grid.weights * grid.log_scale))
        low, middle, high = self.link.quantile(jnp.array([0.25, 0.5, 0.75]))
        width = jnp.hypot(spread, scale * (high - low) / 1.349)
        u = centre + scale * middle + width * _REACH * np.linspace(-1, 1, count)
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

    def _forecast(self, state: _State, levels: Array) -> tuple[Array, Array, Array]:
        """For each level: the chance of a response at each node, its mean, and its covariance
        with each thing that the design wants to learn."""
        grid, weights = state.grid, state.grid.weights
        overlap = Overlap.of(state.runs).exists
        scale_weight = jnp.where(overlap, self._scale_weight(state), _EARLY_SCALE_WEIGHT)
        targets = self._z_targets * jnp.where(overlap, 1, _EARLY_AIM)

        def direction(values: Array, importance: Array | float, saturation: float) -> Array:
            centre, spread = robust_moments(values, weights)
            error = importance * jnp.tanh((values - centre) / (saturation * spread))
            error -= jnp.sum(weights * error)
            return weights * error * lax.rsqrt(jnp.sum(weights * error**2) + 1e-300)

        steepness = jnp.exp(-_STEEPNESS_POWER * grid.log_scale)
        aims = [direction(grid.levels(z_p), steepness, _SATURATION) for z_p in targets]
        of_scale = direction(grid.log_scale + 0 * weights, 1.0, _SCALE_SATURATION)
        aims.append((scale_weight * len(aims)) ** 0.5 * of_scale)
        chance = grid.chances(self._model, self.guess.standardize(levels)).reshape(len(levels), -1)
        moments = jnp.stack([weights, *aims]).reshape(len(aims) + 1, -1) @ chance.T
        return chance, moments[0], moments[1:]

    def _scale_weight(self, state: _State) -> Array:
        """How much the scale counts beside L_p, once the outcomes overlap."""
        p, log_scale = jnp.asarray(self.p), state.grid.log_scale[:, 0]
        ramp = jnp.minimum((state.runs.count + 5) / (_RAMP_RUNS + 5), 1) ** 0.8
        steady = _SCALE_WEIGHT + _MIDDLE_SCALE_WEIGHT * jnp.min(4 * p * (1 - p))
        mass = state.grid.weights.sum(axis=1)
        mean = jnp.sum(mass * log_scale)
        variance = jnp.sum(mass * (log_scale - mean) ** 2)
        return steady * ramp + _SURPRISE_WEIGHT * variance * jnp.clip(mean - _SURPRISE, 0, 1)


def _best(covariances: Array, variance: Array) -> Array:
    return _first_of_best(jnp.sum(covariances**2, axis=0) / (jnp.abs(variance) + 1e-12))


def _first_of_best(gain: Array) -> Array:
    """So that rounding noise cannot decide between equals."""
    return jnp.argmax(gain >= gain.max() * (1 - _TIE))
