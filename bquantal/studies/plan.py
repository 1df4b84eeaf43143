"""`bq.plan`: how many runs a stated precision takes."""

from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.errors import BquantalError
from bquantal.designs.estimators import ESTIMATORS, Estimator
from bquantal.designs.protocol import DesignProtocol, Driven
from bquantal.designs.seeds import checked_seed
from bquantal.simulation import engine
from bquantal.simulation.engine import Job, Stages
from bquantal.simulation.tally import Tally
from bquantal.simulation.truths import as_truth
from bquantal.simulation.workers import Workers

_FIRST_TRY = 48
# One compile then serves every try up to here.
_FIRST_CAPACITY = 192
_TRIES_AT_ONCE = 6
# Closer than this share of the runs, the search would only follow Monte Carlo error.
_FINEST = 0.02
_COLUMNS = ["assurance", "median_half_width", "coverage", "rmse", "failure_share"]


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """The result of `bq.plan`. It can stand for its number of runs.

    Attributes:
        runs: The fewest that gave the precision asked for.
        assurance: The share of simulated tests of that length that gave it.
        coverage: The share of their intervals that held the true L_p.
        table: The same for every number of runs that was tried.
    """

    runs: int
    assurance: float
    coverage: float
    table: pd.DataFrame
    half_width: float
    confidence: float
    estimator: str
    replications: int

    def __index__(self) -> int:
        return self.runs

    def __repr__(self) -> str:
        noise = 2 * np.sqrt(self.confidence * (1 - self.confidence) / self.replications)
        too_narrow = self.coverage < self.confidence - noise - 0.02
        return (
            f"{self.runs} runs: the {100 * self.confidence:g}% interval for L_p had a half-width "
            f"within {self.half_width:g} in {self.assurance:.1%} of {self.replications:,} "
            f"simulated tests\nL_p by {ESTIMATORS[self.estimator]}; {self.coverage:.1%} of the "
            f"intervals held the truth{', so they are too narrow here' if too_narrow else ''}"
        )


def plan(
    design: DesignProtocol,
    truth: Any,
    half_width: float,
    *,
    assurance: float = 0.8,
    confidence: float = 0.95,
    max_runs: int = 1000,
    replications: int = 2000,
    seed: int = 0,
    estimator: str | None = None,
    p: float | None = None,
    executor: Executor | None = None,
    device: Any = None,
    chunk_size: int | None = None,
    progress: bool = True,
) -> Plan:
    """Find by simulation how many runs make the interval for L_p narrow enough.

    A test without an estimate counts as not precise enough. See `simulate` for shared arguments.

    Args:
        half_width: Half the width of the interval, in the level's units.
        assurance: The chance that a test is to reach it.
        max_runs: Give up beyond this.
    """
    driven = Driven.of(design)
    half_width = checks.positive("half_width", half_width)
    assurance = checks.probability("assurance", assurance)
    max_runs = engine.checked_runs(max_runs, "max_runs")
    replications, root = engine.checked_replications(replications), checked_seed(seed)
    method = Estimator.of(driven, estimator, checks.probability("confidence", confidence), p=p)
    truths, workers = (as_truth(truth),), Workers(executor, device, chunk_size, progress)

    def try_between(too_few: int, most: int) -> pd.DataFrame:
        runs = np.unique(np.ceil(np.linspace(too_few, most, _TRIES_AT_ONCE + 1)[1:]).astype(int))
        capacity = engine.capacity_for(_FIRST_CAPACITY if most <= _FIRST_CAPACITY else max_runs)
        job = Job(driven, truths, np.int32(0), method, Stages.at(runs.tolist()), root, capacity)
        return _precision(job, runs, half_width, replications, workers)

    table = try_between(0, min(_FIRST_TRY, max_runs))
    while True:
        short = table.index[table["assurance"] < assurance]
        too_few = short.max() if short.size else 0
        if too_few == max_runs:
            raise BquantalError(_out_of_reach(table.iloc[-1], half_width, max_runs))
        if too_few == table.index[-1]:
            # Widths shrink as the root of the runs, and the margin is for the widest of them.
            growth = 1.7 * (table["median_half_width"].iloc[-1] / half_width) ** 2
            most = min(max_runs, int(too_few * np.fmin(np.maximum(growth, 1.5), 4)))
        else:
            most = table.index[table.index > too_few][0]
            if most - too_few <= max(1, _FINEST * most):
                break
        table = table.combine_first(try_between(too_few, most))[_COLUMNS]
    found = table.loc[most]
    settings = half_width, confidence, method.name, replications
    return Plan(int(most), found["assurance"], found["coverage"], table.reset_index(), *settings)


def _precision(
    job: Job, runs: np.ndarray, half_width: float, replications: int, workers: Workers
) -> pd.DataFrame:
    tally, precise = Tally(job.truth, job.estimator.p, runs), 0
    with closing(workers.run([[job]], replications)) as parts:
        for _, (outcome,) in parts:
            report = outcome.report
            tally.add(report)
            is_narrow = report.upper - report.lower <= 2 * half_width
            precise += np.sum(is_narrow & np.isfinite(report.estimate), axis=0)
    table = pd.DataFrame(tally.summary(), pd.Index(runs, name="runs"))
    table["assurance"], table["median_half_width"] = precise / replications, table.median_width / 2
    return table[_COLUMNS]


def _out_of_reach(last: pd.Series, half_width: float, max_runs: int) -> str:
    return (
        f"Even {max_runs} runs gave a half-width within {half_width:g} in only "
        f"{last['assurance']:.1%} of tests: the median was {last['median_half_width']:.3g}, and "
        f"{last['failure_share']:.1%} had no estimate. Raise max_runs, ask for less precision, or "
        "try another design."
    )
