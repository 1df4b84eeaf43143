"""The compiled loop that runs a design against simulated specimens."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core import checks, padding
from bquantal.core.compiling import compiled
from bquantal.core.errors import InputError
from bquantal.core.rows import Rows
from bquantal.designs.estimators import Estimator
from bquantal.designs.protocol import Driven
from bquantal.designs.seeds import level_noise, proposal_key, specimens
from bquantal.designs.stopping import Watch
from bquantal.simulation.truths import expose

MAX_RUNS = 100_000
# Each replication's random numbers come from its 32-bit number.
MAX_REPLICATIONS = 4_000_000_000
_SMALLEST_CAPACITY = 48
_FEWEST_STAGES = 12


class Stages(NamedTuple):
    """The rising run counts at which a test reports. Entries from `used` on are padding."""

    runs: Any
    with_interval: Any
    used: Any

    @classmethod
    def final(cls, runs: int) -> Stages:
        return cls(np.array([runs], np.int32), np.array([True]), np.int32(1))

    @classmethod
    def at(cls, in_full: Sequence[int], estimate_only: Sequence[int] = ()) -> Stages:
        """Padded to a few sizes, so that other run counts cost no compile."""
        runs = np.union1d(in_full, estimate_only).astype(np.int32)
        size = padding.capacity_for(runs.size, _FEWEST_STAGES)
        padded = np.pad(runs, (0, size - runs.size), mode="edge")
        return cls(padded, np.isin(padded, in_full), np.int32(runs.size))

    @property
    def in_full(self) -> list[int]:
        """Each stage's runs, or 0 where it has no interval."""
        return (self.runs * (self.with_interval & (np.arange(self.runs.size) < self.used))).tolist()


class Job(NamedTuple):
    """Everything that defines a simulation. Plain integers and booleans are static.

    It holds every truth of a study and the number of one, so that all share one compile.
    """

    design: Driven
    truths: tuple[Any, ...]
    truth_number: np.int32
    estimator: Estimator
    stages: Stages
    seed: np.int64
    capacity: int
    watch: Watch | None = None
    paths: bool = False

    @property
    def truth(self) -> Any:
        return self.truths[self.truth_number]


class Report(NamedTuple):
    """One row for each replication and one column for each stage. None was not asked for."""

    estimate: Any
    lower: Any
    upper: Any
    responded: Any
    runs_used: Any
    decision: Any

    def part(self, rows: slice = slice(None), stages: Any = slice(None)) -> Report:
        return jax.tree.map(lambda values: values[rows, stages], self)


class Outcome(NamedTuple):
    report: Report
    levels: Any = None
    responses: Any = None
    # The first level at which the truth gave no probability, else NaN.
    invalid_at: Any = None


class _Progress(NamedTuple):
    state: Any
    record: Rows
    responded: Array
    invalid_at: Array


class _Stopped(NamedTuple):
    done: Array
    side: Array
    runs: Array
    state: Any


type _Run = Callable[[Array, _Progress], _Progress]


def checked_runs(runs: Any, name: str = "runs") -> int:
    return checks.whole(name, runs, 1, MAX_RUNS)


def checked_replications(replications: Any) -> int:
    return checks.whole("replications", replications, 1, MAX_REPLICATIONS)


def capacity_for(runs: int) -> int:
    return padding.capacity_for(runs, _SMALLEST_CAPACITY, growth=2)


def chunks_per_task(job: Job, chunk_size: int) -> int:
    """Enough that a task outlasts its dispatch, and few enough that Ctrl-C is prompt."""
    fewest = min(8, -(-2048 // chunk_size))
    return min(max(2**19 // (chunk_size * job.capacity), fewest), 32)


def replicate(job: Job, replication: Array) -> Outcome:
    """One whole experiment. A specimen responds if its uniform draw is below the true curve."""
    design, draws = job.design, specimens(job.seed, replication, job.capacity)

    def run(index: Array, progress: _Progress) -> _Progress:
        state, record, responded, invalid_at = progress
        asked = design.propose(state, proposal_key(job.seed, replication, index))
        noise = partial(level_noise, job.seed, replication, index)
        exposures = [partial(expose, truth, noise=noise) for truth in job.truths]
        chance, level = lax.switch(
            job.truth_number, exposures, jnp.asarray(asked, float), replication
        )
        specimen = lax.dynamic_index_in_dim(draws, index, 0, False, allow_negative_indices=False)
        response = (specimen < chance).astype(float)
        valid = (chance >= 0) & (chance <= 1 + 1e-6)
        return _Progress(
            design.update(state, level, response),
            # The compiler drops the record where nothing reads it.
            record.append(level, response),
            responded + response,
            jnp.where(valid | ~jnp.isnan(invalid_at), invalid_at, level),
        )

    zero = jnp.zeros(())
    start = _Progress(design.init(job.capacity), Rows.history(job.capacity), zero, zero + jnp.nan)
    progress, report = (_by_stages if job.watch is None else _until_stopped)(job, run, start)
    levels = responses = None
    if job.paths:
        tested = True if job.watch is None else jnp.arange(job.capacity) < report.runs_used
        levels = jnp.where(tested, progress.record.level, jnp.nan)
        responses = jnp.where(tested, progress.record.responses, -1).astype(jnp.int8)
    return Outcome(report, levels, responses, progress.invalid_at)


def _report(job: Job, progress: _Progress, test: Any, with_interval: Any = True) -> Report:
    estimator = job.estimator
    if estimator.cutoff is not None:
        # An infinite cutoff bounds nothing, so no limit is searched for.
        cutoff = jnp.where(with_interval, estimator.cutoff, jnp.inf)
        estimator = dataclasses.replace(estimator, cutoff=cutoff)
    found = estimator(job.design, progress.state, progress.record, test)
    responded = progress.responded.astype(jnp.int32)
    return Report(found.level, found.lower, found.upper, responded, None, None)


def _blank_report(job: Job, *shape: int) -> Report:
    shape += (job.stages.runs.size,)
    estimate, count = jnp.zeros(shape), jnp.zeros(shape, jnp.int32)
    limit = None if job.estimator.interval is None else estimate
    watched = None if job.watch is None else count
    is_deciding = job.watch is not None and job.watch.rule.requirement is not None
    return Report(estimate, limit, limit, count, watched, count if is_deciding else None)


def _put(index: Any, whole: Any, part: Any) -> Any:
    return jax.tree.map(lambda a, b: lax.dynamic_update_index_in_dim(a, b, index, 0), whole, part)


def _by_stages(job: Job, run: _Run, start: _Progress) -> tuple[_Progress, Report]:
    runs, with_interval, used = job.stages

    def stage(index: Any, carry: tuple[_Progress, Report]) -> tuple[_Progress, Report]:
        progress = lax.fori_loop(carry[0].record.count, runs[index], run, carry[0])
        return progress, _put(index, carry[1], _report(job, progress, index, with_interval[index]))

    carry = start, _blank_report(job)
    return stage(0, carry) if runs.size == 1 else lax.fori_loop(jnp.int32(0), used, stage, carry)


def _until_stopped(job: Job, run: _Run, start: _Progress) -> tuple[_Progress, Report]:
    watch = job.watch
    assert watch is not None

    def watched_run(index: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        # A stopped test runs on unseen, which keeps the whole batch at one run count.
        progress, at_stop = run(index, carry[0]), carry[1]
        verdict = watch(job.design, progress.state, progress.record)
        now = _Stopped(verdict.done, verdict.sides[0], index + 1, progress.state)
        return progress, jax.tree.map(partial(jnp.where, at_stop.done), at_stop, now)

    going = _Stopped(jnp.zeros((), bool), jnp.int32(0), jnp.int32(0), start.state)
    progress, end = lax.fori_loop(jnp.int32(0), job.stages.runs[0], watched_run, (start, going))
    record = progress.record.first(end.runs)
    at_stop = _Progress(end.state, record, record.responses.sum(), progress.invalid_at)
    # The first cutoffs are for a test that the rule has ended, and the last for one cut short.
    report = _report(job, at_stop, jnp.where(end.done, 0, -1))
    decision = None if watch.rule.requirement is None else end.side
    report = report._replace(runs_used=end.runs, decision=decision)
    return progress, jax.tree.map(lambda value: value[None], report)


@compiled
def _run_chunks(job: Job, first: Any, chunks: Any, chunk_size: int) -> Outcome:
    def store(index: Array, outcomes: Outcome) -> Outcome:
        replications = first + index * chunk_size + jnp.arange(chunk_size)
        return _put(index, outcomes, jax.vmap(partial(replicate, job))(replications))

    shape = chunks_per_task(job, chunk_size), chunk_size
    levels, responses = (
        jnp.zeros((*shape, job.capacity), dtype) if job.paths else None
        for dtype in (float, jnp.int8)
    )
    blank = Outcome(_blank_report(job, *shape), levels, responses, jnp.zeros(shape))
    return lax.fori_loop(0, chunks, store, blank)


def run_task(job: Job, first: int, count: int, chunk_size: int) -> Outcome:
    """Replications `first` to `first + count`, as NumPy."""
    chunks = np.int64(-(-count // chunk_size))
    outcome = jax.tree.map(
        lambda values: values.reshape(-1, *values.shape[2:])[:count],
        _run_chunks(job, np.int64(first), chunks, chunk_size),
    )
    report, levels, responses, invalid_at = outcome
    invalid = invalid_at[~np.isnan(invalid_at)]
    if invalid.size:
        raise InputError(
            f"The true curve gives no probability between 0 and 1 at level {invalid[0]:.6g}."
            " Mend the curve, or give the design limits."
        )
    paths = jax.tree.map(lambda values: values[:, : job.stages.runs[-1]], (levels, responses))
    return Outcome(report.part(stages=slice(job.stages.used)), *paths)
