"""The compiled loop that runs a design against simulated specimens."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core.compiling import compiled
from bquantal.core.rows import Rows
from bquantal.designs.base import DesignProtocol
from bquantal.designs.estimators import Estimator
from bquantal.designs.seeds import proposal_key, specimens
from bquantal.designs.stopping import Watch
from bquantal.studies.truths import Truth

MAX_CHUNKS_PER_TASK = 8
_SMALLEST_CAPACITY = 48


class Job(NamedTuple):
    """Everything that defines a simulation. Plain integers and booleans are static."""

    design: DesignProtocol
    truth: Truth
    estimator: Estimator
    watch: Watch | None
    runs: np.int32
    seed: np.int64
    capacity: int
    paths: bool


class Outcome(NamedTuple):
    """One value, or one row, for each replication. None where it was not asked for."""

    estimate: Any
    lower: Any
    upper: Any
    levels: Any
    responses: Any
    runs_used: Any
    # The first level at which the truth gave no probability, else NaN.
    invalid_at: Any


def capacity_for(runs: int) -> int:
    capacity = _SMALLEST_CAPACITY
    while capacity < runs:
        capacity *= 2
    return capacity


class _Progress(NamedTuple):
    state: Any
    record: Rows
    invalid_at: Array


def replicate(job: Job, replication: Array) -> Outcome:
    """One whole experiment. A specimen responds if its uniform draw is below the true curve."""
    design, draws = job.design, specimens(job.seed, replication, job.capacity)

    def run(index: Array, progress: _Progress) -> _Progress:
        state, record, invalid_at = progress
        key = proposal_key(job.seed, replication, index)
        level = jnp.asarray(design.propose(state, key), float)
        probability = job.truth(level)
        specimen = lax.dynamic_index_in_dim(draws, index, 0, False, allow_negative_indices=False)
        response = (specimen < probability).astype(float)
        valid = (probability >= 0) & (probability <= 1 + 1e-6)
        invalid_at = jnp.where(valid | ~jnp.isnan(invalid_at), invalid_at, level)
        # The compiler drops the record where nothing reads it.
        return _Progress(
            design.update(state, level, response), record.append(level, response), invalid_at
        )

    def report(progress: _Progress) -> tuple[Any, ...]:
        return job.estimator(design, progress.state, progress.record)[:3]

    def run_until_stopped(index: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        # A stopped test runs on unseen, which keeps the whole batch at one run count.
        progress, found, used, stopped = run(index, carry[0]), *carry[1:]
        found = jax.tree.map(partial(jnp.where, stopped), found, report(progress))
        return progress, found, used + ~stopped, stopped | job.watch(design, *progress[:2])  # type: ignore[misc]

    progress = _Progress(
        design.init(job.capacity), Rows.history(job.capacity), jnp.array(jnp.nan, float)
    )
    if job.watch is None:
        progress = lax.fori_loop(jnp.int32(0), job.runs, run, progress)
        found, used = report(progress), None
    else:
        limit = None if job.estimator.cutoff is None else jnp.zeros(())
        start = progress, (jnp.zeros(()), limit, limit), jnp.int32(0), jnp.zeros((), bool)
        progress, found, used, _ = lax.fori_loop(jnp.int32(0), job.runs, run_until_stopped, start)
    levels = responses = None
    if job.paths:
        tested = jnp.arange(job.capacity) < (job.runs if used is None else used)
        levels = jnp.where(tested, progress.record.level, jnp.nan)
        responses = jnp.where(tested, progress.record.responses, -1).astype(jnp.int8)
    return Outcome(*found, levels, responses, used, progress.invalid_at)  # type: ignore[call-arg]


@compiled
def _run_chunks(job: Job, first: Any, chunks: Any, chunk_size: int) -> Outcome:
    def chunk(index: Any) -> Outcome:
        replications = first + index * chunk_size + jnp.arange(chunk_size)
        return jax.vmap(lambda replication: replicate(job, replication))(replications)

    def store(index: Array, outcomes: Outcome) -> Outcome:
        return jax.tree.map(lambda all_, new: all_.at[index].set(new), outcomes, chunk(index))

    def blank(wanted: bool, *shape: int, dtype: Any = float) -> Array | None:
        return jnp.zeros((MAX_CHUNKS_PER_TASK, chunk_size, *shape), dtype) if wanted else None

    limits = blank(job.estimator.cutoff is not None)
    paths = blank(job.paths, job.capacity), blank(job.paths, job.capacity, dtype=jnp.int8)
    used = blank(job.watch is not None, dtype=jnp.int32)
    empty = Outcome(blank(True), limits, limits, *paths, used, blank(True))
    return lax.fori_loop(0, chunks, store, empty)


def run_task(job: Job, first: int, count: int, chunk_size: int) -> Outcome:
    """Replications `first` to `first + count`, as NumPy."""
    outcome = _run_chunks(job, np.int64(first), np.int64(-(-count // chunk_size)), chunk_size)

    def trim(values: Array) -> np.ndarray:
        rows = np.asarray(values).reshape(-1, *values.shape[2:])[:count]
        return rows if rows.ndim == 1 else rows[:, : job.runs]

    return jax.tree.map(trim, outcome)


def default_chunk_size(job: Job) -> int:
    """A chunk should stay in cache, and it waits for its slowest member."""
    on_grid = job.estimator.density is not None or job.watch is not None
    weight = max(job.capacity, 3072 if on_grid else 96)
    if jax.default_backend() == "cpu":
        return max(16, 512 * 96 // weight)
    return max(256, 2**18 * 96 // weight)
