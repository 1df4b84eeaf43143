"""The mean of the levels at which a staircase turns (Wetherill's estimate)."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core import checks
from bquantal.core.axis import Axis
from bquantal.core.errors import FitError
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.inference.model_free.factors import normal_limits, tolerance_table
from bquantal.inference.model_free.method import TIE, Account, Ask, Method, Sample

_MOST_CORRELATION = 0.8
_ODD = Note(
    "odd-reversals",
    "peaks and valleys are unequal in number, which tilts the mean; discard one more to even them",
)


def _checked_discard(discard: Any) -> np.int32:
    return np.int32(checks.whole("discard", discard, 0, 100_000))


class Working(NamedTuple):
    """`turns` has, for each run, 1 at a peak, -1 at a valley and else 0."""

    estimate: Any
    position: Any
    turns: Any
    is_used: Any


class Reversals(Method):
    """It estimates the level at which the staircase balances. `discard` drops the first ones."""

    discard: Any = eqx.field(default=0, converter=_checked_discard)

    name: ClassVar[str] = "reversals"
    title: ClassVar[str] = "the mean of reversals"
    interval: ClassVar[str] = "mid-run t"
    takes_asymptotes: ClassVar[bool] = True
    finds_balance: ClassVar[bool] = True

    def work(self, sample: Sample, p: Any) -> Working:
        position, turns = sample.rows.level, _turns(sample.rows)
        is_used = (turns != 0) & (jnp.cumsum(turns != 0) > self.discard)
        mean = jnp.mean(position, where=is_used)
        return Working(jnp.where(is_used.sum() > 1, mean, jnp.nan), position, turns, is_used)

    def ask(self, p: float, miss: float) -> Ask:
        return Ask(p, miss, tolerance_table(0.5, miss))

    def limits(self, working: Working, ask: Ask) -> tuple[Array, Array]:
        """Student's t on the mid-runs: the means of the first two reversals, the next two, ..."""
        is_used, offset = working.is_used, working.position - working.estimate
        pair, pairs = jnp.maximum(jnp.cumsum(is_used) - 1, 0) // 2, is_used.sum() // 2
        middles = jnp.zeros_like(offset).at[pair].add(jnp.where(is_used, offset / 2, 0))
        is_pair = jnp.arange(len(offset)) < pairs
        middles = jnp.where(is_pair, middles - jnp.mean(middles, where=is_pair), 0)
        squares = middles @ middles
        deviation = jnp.sqrt(squares / (pairs - 1))
        # Each mid-run starts where the last ended, so they are worth fewer independent values. A
        # short series hides some of that correlation, which Kendall's correction puts back.
        seen = middles[1:] @ middles[:-1] / squares
        correlation = jnp.clip(seen + (1 + 4 * seen) / pairs, 0, _MOST_CORRELATION)
        deviation_of_mean = deviation * jnp.sqrt((1 + correlation) / (1 - correlation))
        lower, upper = normal_limits(working.estimate, deviation_of_mean, 1.0 * pairs, ask.factors)
        # Mid-runs that are all alike say only that it lies between the peaks and the valleys.
        swing = jnp.max(abs(offset), where=is_used, initial=0)
        is_regular = deviation <= TIE * swing
        return (
            jnp.where(is_regular, working.estimate - swing, lower),
            jnp.where(is_regular, working.estimate + swing, upper),
        )

    def account(self, working: Working, axis: Axis) -> Account:
        (runs,), used = np.nonzero(working.turns), int(working.is_used.sum())
        dropped = f", less the first {self.discard}" if self.discard else ""
        if used < 2:
            raise FitError(
                f"The mean of reversals needs two, and the runs have {len(runs)}{dropped}.",
                "too-few-reversals",
                "Rows must be in the order of testing.",
            )
        level, mean = axis.level_at(working.position[runs]), axis.level_at(working.estimate)
        kind = np.where(axis.unit * working.turns[runs] > 0, "peak", "valley")
        return Account(
            {"reversals": len(runs), "used": used, "mean": mean},
            [f"{'Geometric mean' if axis.log else 'Mean'} of {len(runs)} reversals{dropped}"],
            {"run": runs + 1, "level": level, "turn": kind, "used": working.is_used[runs]},
            [_ODD] * (used % 2),
        )


def _turns(rows: Rows) -> Array:
    index, tested = jnp.arange(rows.capacity), rows.trials > 0
    step = jnp.roll(rows.level, -1) - rows.level
    has_next = jnp.append(tested[1:], False)
    moves = jnp.where(has_next & (abs(step) > 1e-14 * abs(rows.level)), jnp.sign(step), 0)

    # The last run's move is not in the data. It moves if it ends as long a streak of one outcome
    # at one level as the latest move that way took.
    is_fresh = (jnp.roll(moves, 1) != 0) | (rows.responses != jnp.roll(rows.responses, 1))
    streak = index - lax.cummax(jnp.where(is_fresh, index, 0))
    last = tested.sum() - 1
    way = 1 - 2 * rows.responses[last]
    latest = jnp.max(jnp.where(moves == way, index, -1))
    moves = moves.at[last].set(jnp.where((latest < 0) | (streak[last] >= streak[latest]), way, 0))

    previous = jnp.append(-1, lax.cummax(jnp.where(moves != 0, index, -1))[:-1])
    return jnp.where((previous >= 0) & (moves * moves[previous] < 0), -moves, 0)
