"""Wu and Tian's (2014) three-phase optimal design, 3pod."""

from enum import IntEnum, auto
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from bquantal.core import checks
from bquantal.core.compiling import is_traced
from bquantal.designs.base import FARTHEST
from bquantal.designs.classical import TIE
from bquantal.designs.d_optimal import DOptimalDesign, History, WorkingCurve
from bquantal.designs.joseph import NormalBelief, probit_slope

# In squared scales: a 95% interval for L_p of 3 to 5 scales either way.
_VARIANCE_BOUNDS = (2.3429, 6.5079)


class _Stage(IntEnum):
    """What the run now proposed is for."""

    FIRST = auto()
    SECOND = auto()
    FIND_BOTH = auto()
    HALVE = auto()
    # A pair of levels is fixed at once, and the second waits in `queued`.
    WIDEN_BELOW = auto()
    WIDEN_ABOVE = auto()
    FIRST_PROBE = auto()
    SECOND_PROBE = auto()
    STRENGTHEN = auto()
    END_PHASE_1 = auto()
    PHASE_2 = auto()
    PHASE_3 = auto()


class _Step(NamedTuple):
    stage: Any
    target: Any
    queued: Any = 0.0


class _State(NamedTuple):
    step: _Step
    history: History
    curve: WorkingCurve
    guessed_scale: Array
    belief: NormalBelief

    @property
    def target(self) -> Array:
        return self.step.target


def _as_run_count(runs: Any) -> Any:
    """A float, so that another count costs no compile."""
    return runs if is_traced(runs) else float(checks.whole("phase3_start", runs, 0, 10**9))


def _first_that_holds[T](*cases: tuple[Any, T], otherwise: T) -> T:
    for holds, value in reversed(cases):
        otherwise = jax.tree.map(lambda a, b, h=holds: jnp.where(h, a, b), value, otherwise)
    return otherwise


class ThreePod(DOptimalDesign):
    """Search for overlap (I), test at D-optimal levels (II), then close in on L_p (III).

    Phase III is Joseph's rule, started from the fit with a variance that does not depend on units.

    Attributes:
        phase3_start: The number of runs in phases I and II. Phase III waits longer if phase I has
            not ended, or while the fitted curve slopes the wrong way.
    """

    phase3_start: Any = eqx.field(default=25, converter=_as_run_count, kw_only=True)

    def start(self, capacity: int) -> _State:
        zero, one = jnp.zeros(()), jnp.ones(())
        step = _Step(jnp.int32(_Stage.FIRST), zero - 0.5 * self.half_range, zero)
        history = History.empty(capacity)
        return _State(step, history, WorkingCurve(zero, one), one, NormalBelief(zero, one, one))

    def learn(self, state: _State, u: Array, response: Array) -> _State:
        history, stage = state.history.append(u, response), state.step.stage
        searching, scale = self._phase_1(state, history, u, response)

        fits = (stage == _Stage.END_PHASE_1) | (stage == _Stage.PHASE_2)
        fitted, rises = self.refit(history, state.curve, fits)
        guessed = WorkingCurve(jnp.where(history.overlap.both_outcomes, history.middle, u), scale)
        curve = history.clip(_first_that_holds((fits, fitted), otherwise=guessed))
        closes_in = fits & rises & (history.rows.count >= self.phase3_start)
        information = self.information(
            history, _first_that_holds((closes_in, fitted), otherwise=curve)
        )
        belief = _first_that_holds(
            (closes_in, self._first_belief(curve, fitted, information)),
            otherwise=state.belief.after(self.step_origin(state.belief.mean, u), response, self.p),
        )
        stage, target, queued = _first_that_holds(
            (closes_in | (stage == _Stage.PHASE_3), _Step(_Stage.PHASE_3.value, belief.mean)),
            (fits, _Step(_Stage.PHASE_2.value, self.d_optimal(history, curve, information))),
            otherwise=searching,
        )
        step = _Step(stage.astype(jnp.int32), jnp.clip(target, -FARTHEST, FARTHEST), queued)
        return _State(step, history, curve, scale, belief)

    def restart(self, state: _State, level: Array) -> _State:
        u, step = self.guess.standardize(level), state.step
        step = step._replace(target=jnp.where(step.stage == _Stage.PHASE_3, u, step.target))
        return state._replace(step=step, belief=state.belief._replace(mean=u))

    def aim(self, state: _State) -> Array:
        fitted = state.curve.location + self.z_p * state.curve.scale
        return jnp.where(state.step.stage == _Stage.PHASE_3, state.belief.mean, fitted)

    def _phase_1(
        self, state: _State, history: History, u: Array, response: Array
    ) -> tuple[_Step, Array]:
        """The next step of the search, and the guessed scale as it then stands."""
        (stage, _, queued), both = state.step, history.overlap.both_outcomes
        gap, middle, tries = history.gap, history.middle, history.rows.count - 1
        overlaps = gap < -TIE * state.guessed_scale
        factor = _first_that_holds(
            (~both & (tries > 0) & (tries % 3 == 0), 2.0),
            ((stage == _Stage.SECOND_PROBE) & ~overlaps, 2 / 3),
            otherwise=1.0,
        )
        scale = jnp.clip(factor * state.guessed_scale, 1 / FARTHEST, FARTHEST)
        outward = (1 - 2 * response) * (self.half_range + 1.5 * tries * scale)
        wide = self.half_range + 3 * scale
        spacing = self.spacing(jnp.where(both, middle, u))
        # Once one level has given both outcomes, a probe that rounds back to it cannot succeed.
        beyond = 0.5 * gap + jnp.maximum(0.3 * scale, jnp.where(gap < 0.5 * spacing, spacing, 0))
        mostly_misses = 2 * history.rows.responses.sum() < history.rows.count
        probe = jnp.where(mostly_misses, beyond, -beyond)
        cases = [
            (stage == _Stage.FIRST, _Stage.SECOND, 0.5 * self.half_range),
            (~both, _Stage.FIND_BOTH, outward),
            ((stage == _Stage.SECOND) & (response == 0), _Stage.WIDEN_BELOW, -wide, wide),
            (stage == _Stage.WIDEN_BELOW, _Stage.WIDEN_ABOVE, queued),
            (stage == _Stage.STRENGTHEN, _Stage.END_PHASE_1, queued),
            (-gap >= scale * (1 - TIE), _Stage.END_PHASE_1, middle),
            (overlaps, _Stage.STRENGTHEN, middle + 0.5 * scale, middle - 0.5 * scale),
            (stage == _Stage.FIRST_PROBE, _Stage.SECOND_PROBE, queued),
            (gap >= 1.5 * jnp.maximum(scale * (1 - TIE), spacing), _Stage.HALVE, middle),
        ]
        step = _first_that_holds(
            *((holds, _Step(int(then), *levels)) for holds, then, *levels in cases),
            otherwise=_Step(_Stage.FIRST_PROBE.value, middle + probe, middle - probe),
        )
        return step, scale

    def _first_belief(
        self, clipped: WorkingCurve, fitted: WorkingCurve, information: Array
    ) -> NormalBelief:
        (total, first), (_, second) = information
        # The paper leaves out the covariance of location and scale.
        variance = (second + self.z_p**2 * total) / (total * second - first * first)
        variance = jnp.fmax(jnp.fmin(variance, _VARIANCE_BOUNDS[1]), _VARIANCE_BOUNDS[0])
        return NormalBelief(
            clipped.location + self.z_p * clipped.scale,
            fitted.scale**2 * variance,
            0.5 * probit_slope(self.link, self.p) / clipped.scale,
        )
