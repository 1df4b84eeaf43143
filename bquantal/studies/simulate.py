"""`bq.simulate`: one design against one true curve, many times over."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.designs.base import DesignProtocol, require_design
from bquantal.designs.estimators import ESTIMATORS, Estimator
from bquantal.designs.seeds import checked_seed
from bquantal.designs.stopping import Stop
from bquantal.studies import engine
from bquantal.studies.engine import Job, Outcome
from bquantal.studies.truths import Truth, as_truth, crossings

MAX_RUNS = 100_000
MAX_REPLICATIONS = 200_000_000
MAX_PATH_CELLS = 400_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """The result of `bq.simulate`. Arrays have one entry, or one row, for each replication.

    Attributes:
        estimate: L_p; NaN where no estimate exists.
        lower, upper: The interval, if a `confidence` was given.
        levels, responses: Every run, if `paths=True`. After a stop they are NaN and -1.
        runs_used: The length of each test, if there was a stopping rule.
    """

    design: DesignProtocol
    truth: Truth
    p: float
    runs: int
    estimator: str
    estimate: Floats
    lower: Floats | None
    upper: Floats | None
    levels: Floats | None
    responses: np.ndarray | None
    runs_used: np.ndarray | None

    @property
    def failures(self) -> int:
        """The number of replications without an estimate."""
        return int(np.count_nonzero(~np.isfinite(self.estimate)))

    @cached_property
    def crossings(self) -> Floats:
        """Every level at which the true curve passes p."""
        sample = self.estimate[:10_000]
        sample = sample[np.isfinite(sample)]
        low, centre, high = np.percentile(sample, [10, 50, 90]) if sample.size else (0, 0, 0)
        return crossings(self.truth, self.p, centre, high - low or 1e-3 * abs(centre) or 1.0)

    @property
    def error(self) -> Floats:
        """Estimate less the true L_p; less the nearest one, if the curve passes p more than once."""
        levels = self.crossings
        if not levels.size:
            raise InputError(f"The true curve never reaches p = {self.p:g}, so it has no L_p.")
        return (
            self.estimate - levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, self.estimate)]
        )

    def summary(self) -> dict[str, float]:
        """Bias, RMSE, its Monte Carlo error and the median absolute error, with the failure share.

        The errors count only the replications that gave an estimate.
        """
        error = self.error[np.isfinite(self.estimate)]
        error = error if error.size else np.array([np.nan])
        rmse = np.sqrt(np.mean(error**2))
        return {
            "bias": float(error.mean()),
            "rmse": float(rmse),
            "rmse_se": float(np.std(error**2) / (2 * rmse * np.sqrt(error.size)) if rmse else 0),
            "median_abs_error": float(np.median(np.abs(error))),
            "failure_share": self.failures / self.estimate.size,
        }

    def __repr__(self) -> str:
        accuracy = f"the true curve never reaches p = {self.p:g}"
        if self.crossings.size:
            accuracy = (
                "bias {bias:.3g}, RMSE {rmse:.4g} (Monte Carlo error {rmse_se:.2g}), "
                "median absolute error {median_abs_error:.3g}"
            ).format(**self.summary())
        return (
            f"{self.estimate.size:,} simulated tests of {self.runs} runs with {self.design!r}\n"
            f"L_p by {ESTIMATORS[self.estimator]}: {accuracy}; {self.failures:,} failures"
        )


def simulate(
    design: DesignProtocol,
    truth: Any,
    runs: int = 40,
    replications: int = 10_000,
    seed: int = 0,
    *,
    estimator: str | None = None,
    confidence: float | None = None,
    p: float | None = None,
    stop: Stop | None = None,
    paths: bool = False,
    chunk_size: int | None = None,
    progress: bool = True,
) -> Simulation:
    """Run a design against simulated specimens.

    Args:
        design: The rule that chooses the levels.
        truth: A `Curve`, a fit, or a JAX function from level to probability.
        runs: Specimens in each test.
        replications: Tests to simulate.
        seed: Fixes the specimens. Every design meets the same ones.
        estimator: "design", "mle", "firth" or "posterior". Each design has its own default.
        confidence: Also compute intervals, `.lower` and `.upper`.
        p: The L_p to estimate. By default the design's, or the first of its several.
        stop: A rule that may end a test before `runs`.
        paths: Also keep `.levels` and `.responses`.
        chunk_size: Replications computed side by side. It changes speed, not results.
        progress: Show a bar once a simulation has taken two seconds.
    """
    require_design(design)
    runs = checks.whole("runs", runs, 1, MAX_RUNS)
    replications = checks.whole("replications", replications, 1, MAX_REPLICATIONS)
    if paths:
        cells = runs * replications
        rule = f"paths=True keeps at most {MAX_PATH_CELLS:,} runs"
        checks.require(cells <= MAX_PATH_CELLS, "runs * replications", cells, rule)
    method = Estimator.of(design, estimator, confidence, p=p)
    job = Job(
        design,
        as_truth(truth),
        method,
        None if stop is None else stop.watching(design, estimator, p),
        np.int32(runs),
        checked_seed(seed),
        engine.capacity_for(runs),
        bool(paths),
    )
    if chunk_size is None:
        chunk_size = engine.default_chunk_size(job)
    outcome = _collect(
        job, replications, checks.whole("chunk_size", chunk_size, 1, 2**22), progress
    )
    return Simulation(design, job.truth, method.p, runs, method.name, *outcome[:-1])


def _collect(job: Job, replications: int, chunk_size: int, progress: bool) -> Outcome:
    whole: Any = None
    done = 0
    with tqdm(
        total=replications,
        unit=" tests",
        unit_scale=True,
        delay=2,
        leave=False,
        disable=not progress,
    ) as bar:
        for part in _parts(job, replications, chunk_size):
            invalid = part.invalid_at[~np.isnan(part.invalid_at)]
            if invalid.size:
                raise InputError(
                    f"The true curve gives no probability between 0 and 1 at level {invalid[0]:.6g}."
                    " Mend the curve, or give the design limits."
                )
            part, count = part._replace(invalid_at=None), len(part.estimate)
            if whole is None:
                whole = jax.tree.map(
                    lambda a: np.empty((replications, *a.shape[1:]), a.dtype), part
                )
            for target, values in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
                target[done : done + count] = values
            done += count
            bar.update(count)
    return whole


def _parts(job: Job, replications: int, chunk_size: int) -> Iterator[Outcome]:
    """Results in order, from a thread for each core, with only a few tasks waiting at a time."""
    workers = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    chunks = int(np.clip(replications // (4 * workers * chunk_size), 1, engine.MAX_CHUNKS_PER_TASK))
    size = chunks * chunk_size
    # The first task compiles, and threads that started with it would each compile again.
    yield engine.run_task(job, 0, min(chunk_size, replications), chunk_size)
    pool, waiting = ThreadPoolExecutor(workers), deque[Future[Outcome]]()
    try:
        for first in range(chunk_size, replications, size):
            count = min(size, replications - first)
            waiting.append(pool.submit(engine.run_task, job, first, count, chunk_size))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
