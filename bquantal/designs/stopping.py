"""When a test has learned enough. The live test and the simulator both ask this one rule."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.advice import either, on_a_log_axis
from bquantal.core.errors import InputError
from bquantal.core.rows import Rows
from bquantal.core.syntax import option
from bquantal.designs.estimators import Estimator
from bquantal.designs.protocol import Driven
from bquantal.inference.calibrated.frame import Frame
from bquantal.inference.calibrated.quantities import Quantity
from bquantal.inference.calibrated.signed_root import Best

DEFAULT_MAX_RUNS = 100
MAX_REVERSALS = 1000
# Three times what three in a row takes for a reversal, and four reversals' worth to find the curve.
_RUNS_PER_REVERSAL, _APPROACH = 16, 4
# By the sign of L_p less the requirement.
DECISIONS = np.array(["undecided", "above", "below"])


class Stop(eqx.Module):
    """Stop when any one condition holds for every p of the design, or at `max_runs`.

    Args:
        half_width: Half the width of the interval for L_p is at most this, in the level's units.
        requirement: L_p is shown to lie below this level, or above it.
        reversals: An up-and-down rule has changed direction this often.
        chance: A wrong side is declared in at most 1 - chance of tests, whatever the true curve.
        confidence: Of the interval.
        min_runs: Never stop sooner.
        max_runs: Stop here in any case. With a requirement, the default is 100 runs after any
            earlier data. Fewer make for a lower threshold, and so for a quicker decision.
    """

    half_width: float | None
    requirement: float | None
    reversals: float | None
    chance: float
    confidence: float
    min_runs: float
    max_runs: float | None

    def __init__(
        self,
        *,
        half_width: float | None = None,
        requirement: float | None = None,
        reversals: int | None = None,
        chance: float = 0.95,
        confidence: float = 0.95,
        min_runs: int = 0,
        max_runs: int | None = None,
    ) -> None:
        if half_width is None and requirement is None and reversals is None:
            raise InputError(
                "Stop needs a half_width, a requirement or a number of reversals.",
                advice=either("", "Give --half-width, --requirement or --reversals."),
            )
        self.reversals = None
        if reversals is not None:
            self.reversals = float(checks.whole("reversals", reversals, 1, MAX_REVERSALS))
        self.half_width = None if half_width is None else checks.positive("half_width", half_width)
        self.requirement = (
            None if requirement is None else checks.number("requirement", requirement)
        )
        self.chance = checks.probability("chance", chance)
        checks.require(self.chance > 0.5, "chance", chance, "a decision needs over 0.5")
        self.confidence = checks.probability("confidence", confidence)
        least = checks.whole("min_runs", min_runs, 0, 10**9)
        self.min_runs = float(least)
        self.max_runs = None
        if max_runs is not None:
            self.max_runs = float(checks.whole("max_runs", max_runs, max(least, 1), 10**9))

    def last_run(self, earlier: int = 0) -> float:
        """The most runs that a test may have, counting its earlier data."""
        if self.max_runs is not None:
            return self.max_runs
        if self.requirement is None:
            return math.inf
        return max(float(earlier + DEFAULT_MAX_RUNS), self.min_runs)

    @property
    def ample_runs(self) -> int | None:
        """How long to simulate a test, if the rule says."""
        if self.max_runs is None and self.reversals is not None:
            return int(max(_RUNS_PER_REVERSAL * (self.reversals + _APPROACH), self.min_runs))
        return None if self.max_runs is None else int(self.max_runs)

    @property
    def weighs_evidence(self) -> bool:
        """Whether it fits a curve after each run."""
        return self.half_width is not None or self.requirement is not None

    def told_to(self, design: Any, p: float | None = None) -> Any:
        """The design, aimed at deciding the requirement if that is all that is asked of it."""
        driven = Driven.of(design)
        if self.requirement is not None and driven.first_crossing:
            raise InputError(
                "A requirement's error rate is calibrated on monotone curves, which this design "
                f"does not assume. Use {option('half_width')}, or read the chance from "
                f"{either('estimate(requirement=)', 'status --requirement')}."
            )
        if self.requirement is not None and driven.log:
            rule = on_a_log_axis()
            checks.require(self.requirement > 0, "requirement", self.requirement, rule)
        rule = f"only an up-and-down rule counts them, and this is {type(design).__name__}"
        checks.require(not self.reversals or driven.reversals, "reversals", self.reversals, rule)
        is_own_p = p is None or [p] == driven.targets
        only_decides = self.requirement is not None and self.half_width is None
        if only_decides and is_own_p and driven.deciding:
            return driven.deciding(self.requirement)
        return design


class Verdict(NamedTuple):
    """`sides` has an index into DECISIONS for each p."""

    done: Any
    sides: Any


class Watch(eqx.Module):
    """A stopping rule, with all that it needs to judge one design's runs.

    A calibration supplies `thresholds`, as (p, side, r or trend), and `cutoffs` for each p.
    """

    rule: Stop
    frame: Frame
    estimators: tuple[Estimator, ...]
    last_run: float
    thresholds: Any = None
    cutoffs: Any = None

    @classmethod
    def of(
        cls, rule: Stop, design: Driven, frame: Frame, estimator: str | None, p: Any, earlier: int
    ) -> Watch:
        confidence = None if rule.half_width is None else rule.confidence
        shares = design.targets if p is None else [p]
        estimators = tuple(Estimator.of(design, estimator, confidence, p=p) for p in shares)
        return cls(rule, frame, estimators, rule.last_run(earlier))

    @property
    def p(self) -> list[float]:
        return [estimator.p for estimator in self.estimators]

    def __call__(self, design: Driven, state: Any, runs: Rows) -> Verdict:
        sides, enough = jnp.zeros(len(self.p), jnp.int32), jnp.zeros((), bool)
        if self.rule.reversals is not None:
            enough |= design.reversals(state) >= self.rule.reversals
        if self.rule.weighs_evidence:
            best, z_p = self.frame.best(runs), self.frame.link.quantile(jnp.array(self.p))
        if self.rule.requirement is not None:
            requirement = self.frame.axis.standardize(self.rule.requirement)
            r = jax.lax.map(lambda z: best.root(Quantity.level(z), requirement)[0], z_p)
            decided = self.decided(r, best.trend, self.thresholds)
            sides = (decided * jnp.sign(self.frame.axis.unit)).astype(jnp.int32)
            enough |= (sides != 0).all()
        if self.rule.half_width is not None:
            level, lower, upper = self._intervals(design, state, runs, best, z_p).T
            holds_estimate = (lower <= level) & (level <= upper)
            holds_estimate &= True if design.first_crossing else best.trend > 0
            enough |= (holds_estimate & (upper - lower <= 2 * self.rule.half_width)).all()
        may_end = runs.count >= self.rule.min_runs
        return Verdict(enough & may_end | (runs.count >= self.last_run), sides * may_end)

    @staticmethod
    def decided(r: Any, trend: Any, thresholds: Any) -> Any:
        """1 where L_p is shown to lie further along the rising axis than the requirement, -1 where
        it is shown to lie before it, and else 0. The last axis is for p."""
        beyond = (-r >= thresholds[:, 0, 0]) & (trend >= thresholds[:, 0, 1])
        before = (r >= thresholds[:, 1, 0]) & (trend >= thresholds[:, 1, 1])
        return 1 * beyond - 1 * before

    def _intervals(self, design: Driven, state: Any, runs: Rows, best: Best, z_p: Array) -> Array:
        """For each p, the estimate and its limits."""
        if self.estimators[0].interval == "credible":
            return jnp.array([each(design, state, runs)[:3] for each in self.estimators])
        levels = [
            replace(each, interval=None)(design, state, runs).level for each in self.estimators
        ]
        found = jax.lax.map(lambda each: self.frame.level_bounds(best, *each), (z_p, self.cutoffs))
        # A gap can be narrow by luck. The calibration allows for stops after overlap only.
        found = jnp.where(best.overlaps, found, jnp.array([-jnp.inf, jnp.inf]))
        return jnp.column_stack([jnp.array(levels), found])
