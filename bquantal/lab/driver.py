"""A design's state, kept in step with a list of runs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core.compiling import compiled
from bquantal.core.padding import capacity_for, padded
from bquantal.designs.estimators import Estimator
from bquantal.designs.protocol import Driven
from bquantal.designs.seeds import proposal_key
from bquantal.lab.estimating import estimate_by
from bquantal.lab.record import Run
from bquantal.lab.runs import as_rows

_FIRST_CAPACITY = 128
_RUNS_PER_CALL = 64


@compiled
def _begin(design: Driven, capacity: int) -> Any:
    state = design.init(capacity)
    if not any(map(_is_bare_integer, jax.tree.leaves(state))):
        return state
    # A loop would widen such a number to what `update` makes of it, but NumPy fixes its type.
    updated = jax.eval_shape(design.update, state, 0.0, 0.0)
    return jax.tree.map(lambda leaf, later: jnp.asarray(leaf, later.dtype), state, updated)


def _is_bare_integer(leaf: Any) -> bool:
    kind = jax.typeof(leaf)
    return kind.weak_type and jnp.issubdtype(kind.dtype, jnp.integer)


@compiled
def _update(design: Driven, state: Any, runs: Any, count: Any) -> Any:
    return lax.fori_loop(0, count, lambda i, state: design.update(state, *runs[:, i]), state)


@compiled
def _propose(design: Driven, state: Any, seed: Any, runs: Any, size: int | None) -> Array:
    key = proposal_key(seed, 0, runs)
    return design.propose(state, key) if size is None else design.propose_batch(state, key, size)


@compiled
def _restart(design: Driven, state: Any, level: float) -> Any:
    return design.restart(state, level)


class Driver(NamedTuple):
    design: Driven
    seed: np.int64
    runs: tuple[Run, ...] = ()
    restart_at: frozenset[int] = frozenset()
    capacity: int = 0
    state: Any = None
    proposal: float = np.nan

    def following(self, runs: tuple[Run, ...], restart_at: frozenset[int]) -> Driver:
        """Add the new runs, or start again if earlier ones changed or there is no room.

        A rule that steps from its last level would forget runs that it did not choose in turn. So
        at each count in `restart_at` it restarts from the posterior median of all runs so far.
        """
        if runs is self.runs and self.capacity:
            return self
        capacity, state, known = self.capacity, self.state, len(self.runs)
        if not len(runs) < capacity or runs[:known] != self.runs:
            capacity, known = capacity_for(len(runs) + 1, _FIRST_CAPACITY, growth=8), 0
            state = _begin(self.design, capacity)
        restarts = restart_at if self.design.restart else frozenset()
        ends = {count for count in restarts if known < count < len(runs)}
        for end in [*sorted(count for count in ends if count + 1 not in restarts), len(runs)]:
            for first in range(known, end, _RUNS_PER_CALL):
                new = runs[first : min(first + _RUNS_PER_CALL, end)]
                columns = padded(list(zip(*new, strict=True))[:2], _RUNS_PER_CALL)
                state = _update(self.design, state, columns, np.int32(len(new)))
            if end in restarts:
                estimator = Estimator.of(self.design, "posterior", None)
                found = estimate_by(estimator, self.design, state, as_rows(runs[:end]))
                state = _restart(self.design, state, found.level)
            known = end
        proposal = float(_propose(self.design, state, self.seed, np.int32(len(runs)), None))
        return Driver(self.design, self.seed, runs, restart_at, capacity, state, proposal)

    def batch(self, size: int) -> list[float]:
        """A design without a batch rule tests the whole group at its next level."""
        if not self.design.propose_batch:
            return [self.proposal] * size
        return _propose(self.design, self.state, self.seed, np.int32(len(self.runs)), size).tolist()
