"""Neyer's (1994) D-optimal test."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bquantal.designs.base import FARTHEST
from bquantal.designs.classical import TIE
from bquantal.designs.d_optimal import DOptimalDesign, History, WorkingCurve

_SHRINK = 0.8


class _State(NamedTuple):
    target: Array
    history: History
    curve: WorkingCurve
    guessed_scale: Array


class Neyer(DOptimalDesign):
    """Find both outcomes, halve the gap between them, then test at D-optimal levels.

    The levels serve the whole curve, and do not depend on `p`. Until the outcomes overlap the
    guessed scale shrinks, but never so far that the apparatus would round the search to a stop.
    """

    def start(self, capacity: int) -> _State:
        zero, one = jnp.zeros(()), jnp.ones(())
        return _State(zero, History.empty(capacity), WorkingCurve(zero, one), one)

    def learn(self, state: _State, u: Array, response: Array) -> _State:
        history = state.history.append(u, response)
        both, gap = history.overlap.both_outcomes, history.gap
        spacing = self.spacing(jnp.where(both, history.middle, u))
        scale = jnp.maximum(state.guessed_scale, 0.5 * spacing)
        overlaps = gap < -TIE * scale
        # The case is chosen afresh for every run: as the scale shrinks, halving can resume.
        halves = gap > jnp.maximum(scale * (1 + TIE), 1.5 * spacing)

        outward = self._outward(history, response, scale)
        fitted, _ = self.refit(history, state.curve, overlaps)
        guessed = WorkingCurve(jnp.where(both, history.middle, u), scale)
        curve = history.clip(
            jax.tree.map(lambda *pair: jnp.where(overlaps, *pair), fitted, guessed)
        )
        optimal = self.d_optimal(history, curve, self.information(history, curve))
        target = jnp.where(both, jnp.where(halves, history.middle, optimal), outward)
        scale = jnp.where(halves | overlaps, state.guessed_scale, _SHRINK * scale)
        return _State(jnp.clip(target, -FARTHEST, FARTHEST), history, curve, scale)

    def _outward(self, history: History, response: Array, scale: Array) -> Array:
        """The next level while all responses are alike."""
        lowest, highest = history.overlap.tested
        direction, edge = 1 - 2 * response, jnp.where(response > 0, lowest, highest)
        to_range = 0.5 * (self.half_range - direction * edge)
        return edge + direction * jnp.maximum(to_range, jnp.maximum(2 * scale, highest - lowest))

    def aim(self, state: _State) -> Array:
        return state.curve.location + self.z_p * state.curve.scale
