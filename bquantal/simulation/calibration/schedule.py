"""How a test's levels were chosen: earlier data, then one design after another, with batches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core.rows import Rows
from bquantal.designs.estimators import Estimator
from bquantal.designs.protocol import Driven
from bquantal.designs.seeds import CALIBRATION_SEED, proposal_key, specimens
from bquantal.simulation.engine import capacity_for


class Turn(NamedTuple):
    """One design's part of a test, from run `first` on. Each batch is (first run, size)."""

    design: Driven
    first: int = 0
    batches: tuple[tuple[int, int], ...] = ()
    stands_in: bool = False


class Schedule(NamedTuple):
    """Runs are counted from 0, and the `earlier` levels come first."""

    turns: tuple[Turn, ...]
    earlier: tuple[float, ...] = ()

    @classmethod
    def of(cls, design: Driven) -> Schedule:
        return cls((Turn(design),))

    @property
    def design(self) -> Driven:
        return self.turns[-1].design

    @property
    def inherited(self) -> int:
        """The runs that were there before the test began, sequential or not."""
        return next((turn.first for turn in self.turns if not turn.stands_in), 0)

    def without_batches(self) -> Schedule:
        return self._replace(turns=tuple(turn._replace(batches=()) for turn in self.turns))

    def shrunk(self, factor: float) -> Schedule:
        """The same proportions in a shorter test."""
        kept = int(len(self.earlier) * factor)
        picks = ((np.arange(kept) + 0.5) * len(self.earlier) / max(kept, 1)).astype(int)

        def shrunk(turn: Turn) -> Turn:
            spans = [(int(at * factor), int((at + size) * factor)) for at, size in turn.batches]
            batches = tuple((at, end - at) for at, end in spans if end - at > 1)
            return turn._replace(first=int(turn.first * factor), batches=batches)

        return Schedule(tuple(map(shrunk, self.turns)), tuple(np.sort(self.earlier)[picks]))

    def script(self, runs: int) -> Script:
        capacity = capacity_for(runs)
        ends = [*(turn.first for turn in self.turns[1:]), runs]
        parts = [
            _Part.of(turn, min(end, runs), capacity)
            for turn, end in zip(self.turns, ends, strict=True)
            if turn.first < min(end, runs)
        ]
        return Script(np.resize(self.earlier or [0.0], capacity), tuple(parts))


class _Part(NamedTuple):
    """A turn as arrays. Each run `asks` for: 0 nothing, 1 a level, 2 or more a batch."""

    design: Driven
    end: np.int32
    asks: np.ndarray
    sizes: tuple[int, ...]
    restarts: np.ndarray
    restart_from: Estimator | None

    @classmethod
    def of(cls, turn: Turn, end: int, capacity: int) -> _Part:
        design, batches = turn.design, [batch for batch in turn.batches if batch[0] < end]
        sizes = tuple(sorted({size for _, size in batches}))
        runs = np.arange(capacity)
        asks, restarts = (runs >= turn.first).astype(np.int32), (runs == turn.first) & (runs > 0)
        for first, size in batches:
            asks[first : first + size], asks[first] = 0, 2 + sizes.index(size)
            restarts |= runs == first + size
        restarts &= (runs < end) & bool(design.restart)
        estimator = Estimator.of(design, "posterior") if restarts.any() else None
        return cls(design, np.int32(end), asks, sizes, restarts, estimator)

    def levels(self, planned: Array, responds: Any, replication: Array) -> Array:
        """Those planned so far, with this design's own choices after them."""
        design, capacity = self.design, len(planned)

        def ask(size: int) -> Any:
            def asked(planned: Array, state: Any, index: Array) -> Array:
                key = proposal_key(CALIBRATION_SEED, replication, index)
                if size > 1 and design.propose_batch:
                    chosen = design.propose_batch(state, key, size)
                else:
                    chosen = jnp.full(size, design.propose(state, key), float)
                if size == 1:
                    return lax.dynamic_update_slice(planned, chosen, (index,))
                return planned.at[index + jnp.arange(size)].set(chosen, mode="drop")

            return asked

        asking: Sequence[Any] = [lambda planned, *_: planned, *map(ask, (1, *self.sizes))]

        def restarted(state: Any, record: Rows) -> Any:
            assert self.restart_from is not None
            return design.restart(state, self.restart_from(design, state, record).level)

        def run(index: Array, carry: tuple[Array, Any, Rows]) -> tuple[Array, Any, Rows]:
            planned, state, record = carry
            if self.restart_from is not None:
                state = lax.cond(self.restarts[index], restarted, lambda s, _: s, state, record)
            planned = lax.switch(self.asks[index], asking, planned, state, index)
            outcome = planned[index], responds(planned[index], index)
            return planned, design.update(state, *outcome), record.append(*outcome)

        start = planned, design.init(capacity), Rows.history(capacity)
        return lax.fori_loop(jnp.int32(0), self.end, run, start)[0]


class Script(NamedTuple):
    """A schedule in the form that compiled code can follow."""

    earlier: np.ndarray
    parts: tuple[_Part, ...]

    def run(self, chance: Any, replication: Array) -> tuple[Array, Array]:
        """The levels and responses of one simulated test, on the curve that `chance` gives."""
        draws = specimens(CALIBRATION_SEED, replication, len(self.earlier))

        def responds(level: Array, index: Array) -> Array:
            return (draws[index] < chance(level)).astype(float)

        levels = jnp.asarray(self.earlier)
        for part in self.parts:
            levels = part.levels(levels, responds, replication)
        return levels, draws < jax.vmap(chance)(levels)
