"""Start values for links whose likelihood can have several maxima."""

import jax.numpy as jnp
from jax import Array, lax

from bquantal.core.rows import Rows

SAMPLE_ROWS = 352
_SAMPLE_BLOCK = 32
_STEPS_TRIED = 4


def thinned(rows: Rows) -> Rows:
    """An even sample small enough to search from many starts; the rows themselves if they are."""
    if rows.capacity <= SAMPLE_ROWS:
        return rows
    stride = (rows.count + SAMPLE_ROWS - 1) // SAMPLE_ROWS
    level, responses, trials = (
        jnp.take(values, stride * jnp.arange(SAMPLE_ROWS), fill_value=0)
        for values in (rows.level, rows.responses, rows.trials)
    )
    return Rows(level, responses, trials, (rows.count + stride - 1) // stride, _SAMPLE_BLOCK)


def step_starts(rows: Rows) -> Array:
    """Steep lines (intercept, slope) at the steps that misclassify the fewest trials.

    A heavy-tailed link forgives outliers, so its other maxima lie near such steps.
    """
    level, responses, trials = lax.sort(
        (jnp.where(rows.trials > 0, rows.level, jnp.inf), rows.responses, rows.trials)
    )
    gap = jnp.diff(level)
    usable = jnp.isfinite(gap) & (gap > 0)
    excess_misses = jnp.cumsum(trials - 2 * responses)[:-1]
    misses = jnp.sum(trials - responses)
    errors = jnp.stack([misses - excess_misses, jnp.sum(responses) + excess_misses])
    _, best = lax.top_k(jnp.where(usable, -errors, -jnp.inf).ravel(), min(_STEPS_TRIED, gap.size))
    falling, index = jnp.divmod(best, gap.size)
    slope = jnp.where(falling, -2, 2) / gap[index]
    starts = jnp.column_stack([-slope * (level[index] + 0.5 * gap[index]), slope])
    return jnp.where(usable[index, None], starts, 0)
