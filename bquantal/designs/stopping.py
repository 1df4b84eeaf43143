"""When a test has learned enough. The live test and the simulator both ask this one rule."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.core.overlap import Overlap
from bquantal.core.rows import Rows
from bquantal.designs.estimators import Estimator
from bquantal.designs.protocol import Driven


class Stop(eqx.Module):
    """Stop when either condition holds, but never before both outcomes have been seen.

    Args:
        half_width: Half the width of the interval for L_p is at most this, in the level's units.
        requirement: L_p lies on one side of this level with posterior probability `chance`.
        confidence: Of the interval.
        min_runs: Never stop sooner.
    """

    half_width: float | None
    requirement: float | None
    chance: float
    confidence: float
    min_runs: float

    def __init__(
        self,
        *,
        half_width: float | None = None,
        requirement: float | None = None,
        chance: float = 0.95,
        confidence: float = 0.95,
        min_runs: int = 0,
    ) -> None:
        if half_width is None and requirement is None:
            raise InputError("Stop needs a half_width, a requirement or both.")
        self.half_width = None if half_width is None else checks.positive("half_width", half_width)
        self.requirement = (
            None if requirement is None else checks.number("requirement", requirement)
        )
        self.chance = checks.probability("chance", chance)
        self.confidence = checks.probability("confidence", confidence)
        self.min_runs = float(checks.whole("min_runs", min_runs, 0, 10**9))

    def watching(self, design: Driven, estimator: str | None, p: float | None = None) -> Watch:
        confidence = None if self.half_width is None else self.confidence
        return Watch(self, Estimator.of(design, estimator, confidence, self.requirement, p))


class Watch(eqx.Module):
    """A stopping rule, with the estimator that feeds it."""

    rule: Stop
    estimator: Estimator

    def __call__(self, design: Driven, state: Any, runs: Rows) -> Array:
        rule, found = self.rule, self.estimator(design, state, runs)
        enough = jnp.zeros((), bool)
        if found.lower is not None and found.upper is not None and rule.half_width is not None:
            # Without overlap a profile interval can be narrow by luck, and then covers too seldom.
            sound = self.estimator.name == "posterior" or Overlap.of(runs).exists
            sound &= (found.lower <= found.level) & (found.level <= found.upper)
            enough |= sound & (found.upper - found.lower <= 2 * rule.half_width)
        if found.chance_below is not None:
            enough |= jnp.maximum(found.chance_below, 1 - found.chance_below) >= rule.chance
        responses = runs.responses.sum()
        mixed = (responses > 0) & (responses < runs.count)
        return enough & mixed & jnp.isfinite(found.level) & (runs.count >= rule.min_runs)
