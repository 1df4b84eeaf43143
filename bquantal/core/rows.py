"""Data in a buffer of fixed size, so that their length can change without a compile."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from bquantal.core.devices import placement
from bquantal.core.padding import capacity_for, padded

HISTORY_BLOCK = 4
SMALLEST_CAPACITY = 352
_SMALL_BLOCK, _LARGE_BLOCK = 32, 704


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rows:
    """The first `count` rows are data. The rest have no trials, and sums skip them by the block."""

    level: Any
    responses: Any
    trials: Any
    count: Any
    block: int = field(metadata={"static": True})

    @classmethod
    def pack(
        cls, level: Any, responses: Any, trials: Any, smallest: int = SMALLEST_CAPACITY
    ) -> Rows:
        """Pad host arrays. The capacities have their edges away from round sample sizes."""
        count, capacity = len(level), capacity_for(len(level), smallest)
        block = _SMALL_BLOCK if capacity == smallest else _LARGE_BLOCK
        if placement(3 * capacity).device.platform != "cpu":
            # An accelerator would wait for the host between one block and the next.
            block = capacity
        columns = padded((level, responses, trials), capacity)
        # The last block repeats a real level, at which a user's curve is sure to be defined.
        columns[0, count : count + block] = columns[0, 0]
        return cls(columns[0], columns[1], columns[2], np.int32(count), block)

    @classmethod
    def history(cls, room: int, level: Any = (), responses: Any = (), trials: Any = ()) -> Rows:
        """Any initial rows, with room to append more."""
        count = len(level)
        padding = (0, room + -(room + count) % HISTORY_BLOCK)
        level, responses, trials = (
            jnp.pad(jnp.asarray(values, dtype=float), padding)
            for values in (level, responses, trials)
        )
        return cls(level, responses, trials, jnp.int32(count), HISTORY_BLOCK)

    @classmethod
    def single(cls, level: ArrayLike, response: ArrayLike) -> Rows:
        return cls(level, response, 1.0, 1, 1)

    @property
    def capacity(self) -> int:
        return self.level.shape[-1]

    def at_levels(self, level: Any) -> Rows:
        return Rows(level, self.responses, self.trials, self.count, self.block)

    def first(self, count: Any) -> Rows:
        """Later rows lose their trials but stay in `count`, which tests side by side can share."""
        kept = jnp.arange(self.capacity) < count
        level, responses, trials = (
            jnp.where(kept, values, 0.0) for values in (self.level, self.responses, self.trials)
        )
        return Rows(level, responses, trials, self.count, self.block)

    def in_blocks_of(self, block: int) -> Rows:
        return Rows(
            self.level, self.responses, self.trials, self.count, math.gcd(block, self.block)
        )

    def append(self, level: ArrayLike, response: ArrayLike) -> Rows:
        def put(values: Array, value: ArrayLike) -> Array:
            return lax.dynamic_update_index_in_dim(
                values,
                jnp.asarray(value, values.dtype),
                self.count,
                0,
                allow_negative_indices=False,
            )

        columns = put(self.level, level), put(self.responses, response), put(self.trials, 1)
        return Rows(*columns, self.count + 1, self.block)

    def fold[T](self, summary: Callable[[Rows], T], merge: Callable[..., Array], empty: T) -> T:
        """Merge the summaries of the blocks that hold data."""

        def add_block(index: Array, so_far: T) -> T:
            level, responses, trials = (
                lax.dynamic_slice_in_dim(
                    values, index * self.block, self.block, allow_negative_indices=False
                )
                for values in (self.level, self.responses, self.trials)
            )
            block = Rows(level, responses, trials, self.block, self.block)
            return jax.tree.map(merge, so_far, summary(block))

        blocks = lax.div(self.count + (self.block - 1), jnp.int32(self.block))
        return lax.fori_loop(jnp.int32(0), blocks, add_block, empty)

    def total[T](self, summary: Callable[[Rows], T], zero: T) -> T:
        return self.fold(summary, jnp.add, zero)
