"""`bq.Experiment`: a live sequential test."""

import math
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from bquantal.core import checks
from bquantal.core.compiling import compiled
from bquantal.core.data import Data
from bquantal.core.errors import BquantalError, InputError
from bquantal.core.rows import Rows
from bquantal.designs.base import DesignProtocol, require_design
from bquantal.designs.estimators import ESTIMATORS, Estimate, Estimator
from bquantal.designs.seeds import checked_seed, proposal_key
from bquantal.fitting.table import caveats, format_table, quantile_table

_FIRST_CAPACITY = 128


@compiled
def _begin(design: DesignProtocol, capacity: int, seed: Any) -> tuple[Any, Array]:
    state = design.init(capacity)
    return state, design.propose(state, proposal_key(seed, 0, 0))


@compiled
def _advance(
    design: DesignProtocol, state: Any, level: Any, response: Any, seed: Any, runs: Any
) -> tuple[Any, Array]:
    state = design.update(state, level, response)
    return state, design.propose(state, proposal_key(seed, 0, runs))


@compiled
def _own_estimate(design: DesignProtocol, state: Any) -> Array:
    return design.estimate(state)


@compiled
def _estimate(estimator: Estimator, own: Any, runs: Rows) -> Estimate:
    return estimator(own, runs)


class Experiment:
    """A live test: `ask` for a level, test a specimen there, and `tell` what happened.

    Args:
        design: The rule that chooses the levels.
        seed: For designs that randomise.
        estimator: "design", "mle" or "firth". Each design has its own default.
    """

    def __init__(
        self, design: DesignProtocol, *, seed: int = 0, estimator: str | None = None
    ) -> None:
        require_design(design)
        self.design = design
        self._seed = checked_seed(seed)
        self._estimator = Estimator.of(design, estimator, None)
        self._replay([])

    def ask(self) -> float:
        """The level to test next. Asking again changes nothing."""
        if not math.isfinite(self._proposal):
            raise BquantalError(f"The design proposed {self._proposal} after {len(self)} runs.")
        return self._proposal

    def tell(self, response: Any, level: float | None = None) -> None:
        """Record 1 (a response) or 0, at the level asked for or at the `level` really applied."""
        run = (
            self._checked_level(self.ask() if level is None else level),
            _checked_response(response),
        )
        if len(self) == self._capacity:
            self._replay([*self._runs, run])
            return
        state, proposal = _advance(
            self.design, self._state, *run, self._seed, np.int32(len(self) + 1)
        )
        self._state, self._proposal, self._runs = state, float(proposal), [*self._runs, run]

    def undo(self) -> None:
        """Take back the last run."""
        if not self._runs:
            raise InputError("There is no run to undo.")
        self._replay(self._runs[:-1])

    def __len__(self) -> int:
        return len(self._runs)

    @property
    def data(self) -> Data:
        """The runs so far, in order, without any fake data."""
        return Data(*np.reshape(self._runs, (-1, 2)).T)

    def estimate(self, confidence: float = 0.95, *, estimator: str | None = None) -> pd.DataFrame:
        """L_p with a profile interval from the real runs: the same table as `Fit.quantile`.

        A limit is infinite until the data bound it.
        """
        method = Estimator.of(self.design, estimator or self._estimator.name, confidence)
        data, own = self.data, float(_own_estimate(self.design, self._state))
        runs = Rows.pack(data.level, data.responses, data.trials)
        level, lower, upper, other_ray = map(float, _estimate(method, own, runs))
        name, notes = method.name, []
        if math.isnan(level) and name != "design":
            name, level, notes = "design", own, ["no MLE yet, so this is the design's estimate"]
        if 0 < data.responses.sum() < len(data):
            is_open = upper == math.inf or lower == (0 if method.log else -math.inf)
            notes += caveats(level, (data.level.min(), data.level.max()), is_open, other_ray)
        else:
            notes.append("rests on the prior guess: both outcomes have not been seen")
        label = f"{ESTIMATORS[name]}, {100 * confidence:g}% profile interval"
        row = np.array([[method.p], [level], [lower], [upper]])
        return quantile_table(row[0], row[1], row[2], row[3], ["; ".join(notes)], label)

    def __repr__(self) -> str:
        table = self.estimate()
        return (
            f"Experiment with {self.design!r}\n"
            f"{len(self)} runs, {self.data.responses.sum():g} responses; "
            f"next level {self._proposal:.10g}\n"
            f"L_p by {table.attrs['method']}:\n{format_table(table)}"
        )

    def _replay(self, runs: list[tuple[float, float]]) -> None:
        capacity = _FIRST_CAPACITY
        while capacity < len(runs):
            capacity *= 8
        state, proposal = _begin(self.design, capacity, self._seed)
        for count, run in enumerate(runs, 1):
            state, proposal = _advance(self.design, state, *run, self._seed, np.int32(count))
        self._state, self._proposal = state, float(proposal)
        self._runs, self._capacity = runs, capacity

    def _checked_level(self, level: Any) -> float:
        level = checks.number("level", level)
        if self._estimator.log:
            checks.require(level > 0, "level", level, "with log=True it must be positive")
        return float(level)


def _checked_response(response: Any) -> float:
    is_binary = not isinstance(response, str) and np.ndim(response) == 0 and response in (0, 1)
    checks.require(is_binary, "response", response, "it must be 1 (responded) or 0 (did not)")
    return float(response)
