"""A design's state, kept in step with a list of runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array, lax

from bquantal.core.compiling import compiled
from bquantal.designs.base import DesignProtocol
from bquantal.designs.seeds import proposal_key
from bquantal.lab.record import Run

_FIRST_CAPACITY = 128
_RUNS_PER_CALL = 64


@compiled
def _begin(design: DesignProtocol, capacity: int) -> Any:
    return design.init(capacity)


@compiled
def _update(design: DesignProtocol, state: Any, runs: Any, count: Any) -> Any:
    return lax.fori_loop(0, count, lambda i, state: design.update(state, *runs[i]), state)


@compiled
def _propose(design: Any, state: Any, seed: Any, runs: Any, size: int | None) -> Array:
    key = proposal_key(seed, 0, runs)
    return design.propose(state, key) if size is None else design.propose_batch(state, key, size)


class Driver(NamedTuple):
    design: DesignProtocol
    seed: np.int64
    runs: tuple[Run, ...] = ()
    capacity: int = 0
    state: Any = None
    proposal: float = np.nan

    def following(self, runs: tuple[Run, ...]) -> "Driver":
        """Add the new runs, or start again if earlier ones changed or there is no room."""
        if runs is self.runs and self.capacity:
            return self
        capacity, state, known = self.capacity, self.state, len(self.runs)
        if not len(runs) < capacity or runs[:known] != self.runs:
            capacity, known = _FIRST_CAPACITY, 0
            while capacity <= len(runs):
                capacity *= 8
            state = _begin(self.design, capacity)
        for first in range(known, len(runs), _RUNS_PER_CALL):
            state = _update(self.design, state, *_padded(runs[first : first + _RUNS_PER_CALL]))
        proposal = float(_propose(self.design, state, self.seed, np.int32(len(runs)), None))
        return Driver(self.design, self.seed, runs, capacity, state, proposal)

    def batch(self, size: int) -> list[float]:
        """A design without a batch rule tests the whole group at its next level."""
        if not hasattr(self.design, "propose_batch"):
            return [self.proposal] * size
        return _propose(self.design, self.state, self.seed, np.int32(len(self.runs)), size).tolist()


def _padded(runs: Sequence[Run]) -> tuple[np.ndarray, np.int32]:
    padded = np.zeros((_RUNS_PER_CALL, 2))
    padded[: len(runs)] = [run[:2] for run in runs]
    return padded, np.int32(len(runs))
