"""Staircases with a fixed step: the Bruceton test and the biased coin."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bquantal.designs.block_rules import Block, BlockDesign
from bquantal.designs.classical import TIE, Classical


class _Staircase(NamedTuple):
    target: Array
    block: Block


class Bruceton(BlockDesign):
    """Dixon and Mood's up-and-down test: start at `location`, and move in steps of `scale`.

    After a level off the staircase, it moves on from the nearest stair.
    """

    def start(self, capacity: int) -> _Staircase:
        return _Staircase(jnp.zeros(()), Block(*jnp.zeros(2)))

    def learn(self, state: _Staircase, u: Array, response: Array) -> _Staircase:
        origin = self.step_origin(state.target, u)
        block, move = self.extend(state.block, origin, response)
        nearest_stair = jnp.ceil(block.level - 0.5 - TIE)
        return _Staircase(jnp.where(move == 0, origin, nearest_stair + move), block)


class _Toss(NamedTuple):
    """The next level is `moved` with probability `chance`, else `stayed`."""

    stayed: Array
    moved: Array
    chance: Array


class BiasedCoin(Classical):
    """Durham and Flournoy's staircase, which settles at L_p for any p.

    It starts at `location` and moves in steps of `scale`: always after the outcome that is the
    rarer at L_p, and by the toss of a coin after the other.
    """

    def start(self, capacity: int) -> _Toss:
        return _Toss(*jnp.zeros(3))

    def learn(self, state: _Toss, u: Array, response: Array) -> _Toss:
        # Only the applied level tells how the coin fell. Where a coarse apparatus hides that, the
        # expected move is taken: assuming either side would bias or stall the walk.
        stayed, moved = (self.step_origin(level, u) for level in state[:2])
        hidden = self.setting(state.stayed) == self.setting(state.moved)
        shown = jnp.where(self.followed(state.stayed, u), stayed, moved)
        origin = jnp.where(hidden, stayed + state.chance * (moved - stayed), shown)
        odds = self.p / (1 - self.p)
        chance = jnp.minimum(jnp.where(response > 0, 1 / odds, odds), 1)
        return _Toss(origin, origin + (1 - 2 * response), chance)

    def aim(self, state: _Toss) -> Array:
        return state.stayed + state.chance * (state.moved - state.stayed)

    def target(self, state: _Toss, key: Array) -> Array:
        return jnp.where(jax.random.uniform(key) < state.chance, state.moved, state.stayed)
