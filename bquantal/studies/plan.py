"""`bq.plan`: how many runs a stated precision, bound or decision takes."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.calls import remembered
from bquantal.core.errors import BquantalError, InputError
from bquantal.core.syntax import option, spelled
from bquantal.core.table import Confidence
from bquantal.designs.estimators import ESTIMATORS, INTERVALS, Estimator
from bquantal.designs.protocol import DesignProtocol, Driven
from bquantal.designs.seeds import checked_seed
from bquantal.simulation import engine
from bquantal.simulation.calibration.pool import showing_progress
from bquantal.simulation.targets import Crossing, checked_crossing
from bquantal.simulation.truths import as_truth
from bquantal.simulation.workers import Workers
from bquantal.studies.goals import Decision, Precision, Trial

_FIRST_TRY = 48
_TRIES_AT_ONCE = 4
# Closer than this share of the runs, the search would only follow Monte Carlo error.
_FINEST = 0.02


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """The result of `bq.plan`. It can stand for its number of runs.

    Attributes:
        runs: The fewest that reached the goal. For a requirement, the `max_runs` to give `Stop`.
        assurance: The share of simulated tests of that length that reached it.
        coverage: The share of their intervals or bounds that held; NaN for a requirement.
        table: The same for every number of runs that was tried.
        goal: In words.
    """

    runs: int
    assurance: float
    coverage: float
    table: pd.DataFrame
    goal: str
    half_width: float | None
    confidence: float
    estimator: str
    interval: str | None
    replications: int

    def __index__(self) -> int:
        return self.runs

    def __repr__(self) -> str:
        reached = (
            f"{self.runs} runs: {self.goal} in {self.assurance:.1%} of {self.replications:,} "
            "simulated tests\n"
        )
        if self.interval is None:
            used = self.table["mean_runs"][self.table["runs"] == self.runs].item()
            limit = spelled(max_runs=self.runs)
            return f"{reached}With {limit}, they stopped after {used:.1f} on average"
        noise = 2 * np.sqrt(self.confidence * (1 - self.confidence) / self.replications)
        too_narrow = self.coverage < self.confidence - noise - 0.02
        return (
            f"{reached}L_p by {ESTIMATORS[self.estimator]}; the {INTERVALS[self.interval]} limits "
            f"held in {self.coverage:.1%}{', so they are too narrow here' if too_narrow else ''}"
        )


@remembered
def plan(
    design: DesignProtocol,
    truth: Any,
    half_width: float | None = None,
    *,
    side: str = "both",
    requirement: float | None = None,
    assurance: float = 0.8,
    confidence: float = 0.95,
    interval: str | None = None,
    max_runs: int = 1000,
    replications: int = 2000,
    seed: int = 0,
    estimator: str | None = None,
    p: float | None = None,
    crossing: Crossing = None,
    executor: Executor | None = None,
    device: Any = None,
    chunk_size: int | None = None,
    progress: bool = True,
) -> Plan:
    """Find by simulation how many runs give a narrow interval, a close bound or a decision.

    A test without an estimate counts as not precise enough. See `simulate` for shared arguments.

    Args:
        half_width: Half the width of the interval, in the level's units.
        side: With "lower" or "upper", `half_width` is the distance from the true L_p to that bound.
        requirement: In place of `half_width`: a level that a `Stop` is to decide rightly.
        assurance: The chance that a test is to reach the goal.
        confidence: Of the interval, the bound or the decision.
        max_runs: Give up beyond this.
    """
    asked, assurance = Confidence.of(confidence, side), checks.probability("assurance", assurance)
    max_runs = engine.checked_runs(max_runs, "max_runs")
    goal: Precision | Decision
    if half_width is not None and requirement is None:
        goal, driven = (
            Precision(checks.positive("half_width", half_width), asked),
            Driven.of(design),
        )
        method = Estimator.of(driven, estimator, asked.two_sided, p=p, interval=interval)
    elif requirement is not None and half_width is None:
        checks.require(side == "both", "side", side, "a requirement is decided on either side")
        checks.require(interval is None, "interval", interval, "a decision is always calibrated")
        goal = Decision(checks.number("requirement", requirement), asked.level)
        driven = Driven.of(goal.stop(max_runs).told_to(design, p))
        method = Estimator.of(driven, estimator, p=p)
    else:
        raise InputError(f"Give either {option('half_width')} or {option('requirement')}.")
    replications = engine.checked_replications(replications)
    workers = Workers(executor, device, chunk_size, progress)
    trial = Trial(
        driven,
        as_truth(truth),
        method,
        checked_seed(seed),
        replications,
        workers,
        checked_crossing(crossing),
    )
    with showing_progress(progress):
        runs, table = _fewest_runs(goal, trial, assurance, max_runs)
    found = table.loc[runs]
    return Plan(
        runs,
        found["assurance"],
        found.get("coverage", np.nan),
        table.reset_index(),
        str(goal),
        half_width,
        confidence,
        method.name,
        method.interval,
        replications,
    )


def _fewest_runs(
    goal: Precision | Decision, trial: Trial, assurance: float, max_runs: int
) -> tuple[int, Any]:
    def try_between(too_few: int, most: int) -> pd.DataFrame:
        runs = np.unique(np.ceil(np.linspace(too_few, most, _TRIES_AT_ONCE + 1)[1:]).astype(int))
        return goal.tried(trial, runs.tolist())

    table = try_between(0, min(_FIRST_TRY, max_runs))
    while True:
        short = table.index[table["assurance"] < assurance]
        too_few, longest = short.max() if short.size else 0, table.iloc[-1]
        if too_few == max_runs:
            raise BquantalError(
                f"Even {max_runs} runs gave {goal} in only {longest['assurance']:.1%} of tests: "
                f"{goal.shortfall(longest)}. Raise {option('max_runs')}, ask for less, or try "
                "another design."
            )
        if too_few == table.index[-1]:
            most = min(max_runs, int(too_few * np.fmin(np.maximum(goal.growth(longest), 1.5), 4)))
        else:
            most = table.index[table.index > too_few][0]
            if most - too_few <= max(1, _FINEST * most):
                return int(most), table
        table = table.combine_first(try_between(too_few, most))[table.columns]
