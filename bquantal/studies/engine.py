"""The compiled loop that runs a design against simulated specimens."""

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
from bquantal.studies.truths import Truth

MAX_CHUNKS_PER_TASK = 8
_SMALLEST_CAPACITY = 48


class Job(NamedTuple):
    """Everything that defines a simulation. Plain integers and booleans are static."""

    design: DesignProtocol
    truth: Truth
    estimator: Estimator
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
    # The first level at which the truth gave no probability, else NaN.
    invalid_at: Any


def capacity_for(runs: int) -> int:
    capacity = _SMALLEST_CAPACITY
    while capacity < runs:
        capacity *= 2
    return capacity


def replicate(job: Job, replication: Array) -> Outcome:
    """One whole experiment. A specimen responds if its uniform draw is below the true curve."""
    design = job.design
    draws = specimens(job.seed, replication, job.capacity)
    keeps_runs = job.paths or job.estimator.needs_runs

    def run(index: Array, carry: tuple[Any, Rows, Array]) -> tuple[Any, Rows, Array]:
        state, record, invalid_at = carry
        level = jnp.asarray(
            design.propose(state, proposal_key(job.seed, replication, index)), float
        )
        probability = job.truth(level)
        specimen = lax.dynamic_index_in_dim(draws, index, 0, False, allow_negative_indices=False)
        response = (specimen < probability).astype(float)
        valid = (probability >= 0) & (probability <= 1 + 1e-6)
        invalid_at = jnp.where(valid | ~jnp.isnan(invalid_at), invalid_at, level)
        record = record.append(level, response) if keeps_runs else record
        return design.update(state, level, response), record, invalid_at

    start = design.init(job.capacity), Rows.history(job.capacity), jnp.array(jnp.nan, float)
    state, record, invalid_at = lax.fori_loop(jnp.int32(0), job.runs, run, start)
    level, lower, upper, _ = job.estimator(jnp.asarray(design.estimate(state), float), record)
    paths = (record.level, record.responses.astype(jnp.int8)) if job.paths else (None, None)
    return Outcome(level, lower, upper, *paths, invalid_at)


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
    return lax.fori_loop(
        0, chunks, store, Outcome(blank(True), limits, limits, *paths, blank(True))
    )


def run_task(job: Job, first: int, count: int, chunk_size: int) -> Outcome:
    """Replications `first` to `first + count`, as NumPy."""
    outcome = _run_chunks(job, np.int64(first), np.int64(-(-count // chunk_size)), chunk_size)

    def trim(values: Array) -> np.ndarray:
        rows = np.asarray(values).reshape(-1, *values.shape[2:])[:count]
        return rows if rows.ndim == 1 else rows[:, : job.runs]

    return jax.tree.map(trim, outcome)


def default_chunk_size(job: Job) -> int:
    """A chunk should stay in cache, and it waits for its slowest member."""
    if jax.default_backend() == "cpu":
        return max(16, min(512, 512 * 96 // job.capacity))
    return max(256, 2**18 * 48 // job.capacity)
