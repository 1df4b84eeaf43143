"""`bq.simulate`: one design against one true curve, many times over."""

from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import closing
from functools import cached_property
from typing import Any

import jax
import numpy as np

from bquantal.core import checks
from bquantal.core.calls import remembered
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.designs.estimators import ESTIMATORS, INTERVALS, Estimator
from bquantal.designs.protocol import DesignProtocol, Driven
from bquantal.designs.seeds import checked_seed
from bquantal.designs.stopping import DECISIONS, Stop
from bquantal.simulation import engine
from bquantal.simulation.calibration.calibration import Calibration, Test, calibrated
from bquantal.simulation.calibration.pool import showing_progress
from bquantal.simulation.engine import Job, Outcome, Report, Stages
from bquantal.simulation.tally import Tally
from bquantal.simulation.targets import Crossing, TrueLevels, checked_crossing
from bquantal.simulation.truths import as_truth
from bquantal.simulation.workers import Workers

MAX_KEPT = 200_000_000
MAX_PATH_CELLS = 400_000_000
_TALLY_ROWS = 2**18
_DECIDED = "; declared below in {below_share:.1%} and above in {above_share:.1%}"


class Simulation:
    """The result of `bq.simulate`. Arrays have one entry, or one row, for each replication.

    With `keep=False` all of them are None, and only `summary()` and `failures` remain.

    Attributes:
        estimate: L_p; NaN where no estimate exists.
        lower, upper: The interval, if a `confidence` was given.
        responded: The number of specimens that responded.
        levels, responses: Every run, if `paths=True`. After a stop they are NaN and -1.
        runs_used: The length of each test, if there was a stopping rule.
        decision: "below", "above" or "undecided", if that rule had a requirement.
    """

    def __init__(
        self, job: Job, runs: int, found: Outcome | Tally, crossing: Crossing = None
    ) -> None:
        self.design, self.truth, self.runs = job.design.rule, job.truth, runs
        self.p, self.estimator, self._found = job.estimator.p, job.estimator.name, found
        kept: Any = found if isinstance(found, Outcome) else Outcome(Report(*[None] * 6))
        *figures, sides = jax.tree.map(lambda stages: stages[:, 0], kept.report)
        self.estimate, self.lower, self.upper, self.responded, self.runs_used = figures
        self.decision = None if sides is None else DECISIONS[sides]
        self.interval, self._job, self._crossing = job.estimator.interval, job, crossing
        self.levels, self.responses = kept.levels, kept.responses
        self.replications = found.tests if isinstance(found, Tally) else len(self.estimate)

    @cached_property
    def _target(self) -> TrueLevels:
        if isinstance(self._found, Tally):
            return self._found.target
        return TrueLevels.of(self._job, self.estimate, self._crossing)

    @cached_property
    def _tally(self) -> Tally:
        if isinstance(self._found, Tally):
            return self._found
        tally = Tally(self._job, [self.runs], self._crossing)
        for first in range(0, self.replications, _TALLY_ROWS):
            tally.add(self._found.report.part(rows=slice(first, first + _TALLY_ROWS)))
        return tally

    @property
    def failures(self) -> int:
        """The number of replications without an estimate."""
        if self.estimate is None:
            return round(self.summary()["failure_share"] * self.replications)
        return int(np.count_nonzero(~np.isfinite(self.estimate)))

    @property
    def crossings(self) -> Floats:
        """Every level at which the true curve passes p; for drawn curves, the L_p of each."""
        return self._target.levels

    @property
    def error(self) -> Floats:
        """Estimate less the true L_p; less the chosen `crossing`, if there are several."""
        if self.estimate is None:
            raise InputError("The estimates were not kept: use summary(), or keep=True.")
        return self.estimate - self._target.nearest(self.estimate)

    def summary(self) -> dict[str, float]:
        """Bias, RMSE with its Monte Carlo error, and the other figures of a row of `bq.compare`.

        Errors, coverage and widths count only the replications that gave an estimate.
        """
        return {name: float(values[0]) for name, values in self._tally.summary().items()}

    def __repr__(self) -> str:
        accuracy, length = f"the true curve never reaches p = {self.p:g}", f"{self.runs} runs"
        if self.crossings.size:
            figures = self.summary()
            accuracy = (
                "bias {bias:.3g}, RMSE {rmse:.4g} (Monte Carlo error {rmse_se:.2g}), "
                "median absolute error {median_abs_error:.3g}"
                + (", coverage {coverage:.1%}" if "coverage" in figures else "")
                + (f" ({INTERVALS[self.interval]})" if self.interval else "")
                + (_DECIDED if "below_share" in figures else "")
            ).format(**figures)
            if (scored := self._target.describe()) is not None:
                accuracy += f"; {scored}"
            if "mean_runs" in figures:
                length = f"{figures['mean_runs']:.1f} runs on average, at most {self.runs},"
        return (
            f"{self.replications:,} simulated tests of {length} with {self.design!r}\n"
            f"L_p by {ESTIMATORS[self.estimator]}: {accuracy}; {self.failures:,} failures"
        )


class Store:
    """Joins the outcomes of successive tasks."""

    def __init__(self, replications: int) -> None:
        self._replications, self._done = replications, 0
        self.whole: Any = None

    def add(self, part: Outcome) -> None:
        if self.whole is None:
            self.whole = jax.tree.map(
                lambda values: np.empty((self._replications, *values.shape[1:]), values.dtype), part
            )
        first, self._done = self._done, self._done + len(part.report.estimate)
        for whole, values in zip(*map(jax.tree.leaves, (self.whole, part)), strict=True):
            whole[first : self._done] = values


def will_keep(keep: bool | None, tests: int, most_unasked: int = MAX_KEPT) -> bool:
    if keep:
        rule = f"keep=True holds at most {MAX_KEPT:,}"
        checks.require(tests <= MAX_KEPT, "The number of simulated tests", tests, rule)
    return tests <= most_unasked if keep is None else bool(keep)


@remembered
def simulate(
    design: DesignProtocol,
    truth: Any,
    runs: int | None = None,
    replications: int = 10_000,
    seed: int = 0,
    *,
    estimator: str | None = None,
    settings: Mapping[str, Any] | None = None,
    confidence: float | None = None,
    interval: str | None = None,
    p: float | None = None,
    crossing: Crossing = None,
    stop: Stop | None = None,
    paths: bool = False,
    keep: bool | None = None,
    executor: Executor | None = None,
    device: Any = None,
    chunk_size: int | None = None,
    progress: bool = True,
) -> Simulation:
    """Run a design against simulated specimens.

    Args:
        design: The rule that chooses the levels.
        truth: A `Curve`, a fit, a posterior, one of `bq.truths`, or a JAX function from level to
            probability.
        runs: Specimens in each test. By default 40, a fixed plan's own, or ample for `stop`.
        replications: Tests to simulate.
        seed: Fixes the specimens. Every design meets the same ones.
        estimator: "design", "mle", "firth", "posterior", or a model-free method of `bq.fit`. Each
            design has its own default.
        settings: Those of a model-free estimator, such as {"discard": 2}.
        confidence: Also compute intervals, `.lower` and `.upper`.
        interval: As in `Experiment.estimate`: by default calibrated to the design.
        p: The L_p to estimate. By default the design's, or the first of its several.
        crossing: The one to score against, if the truth passes p more than once within the design's
            limits: "lowest", "highest", "nearest" to each estimate, or an index from 0. By default
            the lowest, unless the design seeks the highest.
        stop: A rule that may end a test before `runs`.
        paths: Also keep `.levels` and `.responses`.
        keep: Keep each test's results, not only their summary. By default up to 200 million.
        executor: A `concurrent.futures` executor to do the work. By default, a thread a core.
        device: "cpu" or "gpu" for all devices of that kind, or one or several JAX devices.
        chunk_size: Replications computed side by side. It changes speed, not results.
        progress: Show a bar once a simulation has taken two seconds.
    """
    checks.require(stop is None or isinstance(stop, Stop), "stop", stop, "give a bq.Stop")
    if runs is None:
        runs = (stop and stop.ample_runs) or Driven.of(design).total_trials or 40
    runs, replications = engine.checked_runs(runs), engine.checked_replications(replications)
    keep, crossing = will_keep(keep, replications), checked_crossing(crossing)
    if paths:
        cells = runs * replications
        rule = f"paths=True keeps at most {MAX_PATH_CELLS:,} runs"
        checks.require(cells <= MAX_PATH_CELLS, "runs * replications", cells, rule)
        checks.require(keep, "keep", keep, "paths=True needs every test kept")
    workers = Workers(executor, device, chunk_size, progress)
    truths, root = (as_truth(truth),), checked_seed(seed)
    driven = Driven.of(design if stop is None else stop.told_to(design, p))
    method = Estimator.of(driven, estimator, confidence, p=p, interval=interval, settings=settings)
    watch = None
    with showing_progress(progress):
        tests: list[Test] = [runs]
        if stop is not None:
            watch = Calibration.of(driven).watch(stop, estimator, p)
            tests = [watch, runs] if runs < watch.last_run else [watch]
            runs = int(min(runs, watch.last_run))
        method = calibrated(method, driven, tests)
    stages, capacity = Stages.final(runs), engine.capacity_for(runs)
    job = Job(driven, truths, np.int32(0), method, stages, root, capacity, watch, bool(paths))
    store, tally = Store(replications), Tally(job, [runs], crossing)
    with closing(workers.run([[job]], replications)) as parts:
        for _, (part,) in parts:
            if keep:
                store.add(part)
            else:
                tally.add(part.report)
    return Simulation(job, runs, store.whole if keep else tally, crossing)
