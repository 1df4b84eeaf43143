"""The estimates made for up-and-down data. Levels are on the link's axis; NaN means none exists."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri

from bquantal.core.rows import Rows

# Dixon and Mood's standard deviation holds only above this variance, in squared steps.
_LEAST_VARIANCE = 0.3
_TIE = 1e-9


def dixon_mood(rows: Rows, step: Any, p: Any) -> Array:
    """L_p of a normal curve, from a classical Bruceton test. The step is negative if it falls."""
    misses = rows.trials - rows.responses
    counts_misses = misses.sum() < rows.responses.sum()
    counts = jnp.where(counts_misses, misses, rows.responses)
    stairs = jnp.where(counts > 0, (rows.level - rows.level[0]) / step, 0)
    mean = jnp.sum(counts * stairs) / counts.sum()
    variance = jnp.sum(counts * (stairs - mean) ** 2) / counts.sum()
    deviation = jnp.where(variance > _LEAST_VARIANCE + _TIE, 1.62 * (variance + 0.029), jnp.nan)
    to_tail = jnp.where(p == 0.5, 0, ndtri(p) * deviation)
    return rows.level[0] + step * (mean + jnp.where(counts_misses, 0.5, -0.5) + to_tail)


def centred_isotonic(rows: Rows, direction: Any, p: Any) -> Array:
    """Oron and Flournoy's L_p, which assumes only that the curve rises (`direction` 1) or falls.

    Pooling adjacent violators traces the convex hull from below of the cumulative counts. Only the
    two pools either side of p matter, and they meet where responses less p * trials is least.
    """
    origin, tested = rows.level[0], rows.trials > 0
    offset = jnp.where(tested, direction * (rows.level - origin), jnp.inf)
    offset, *counts = lax.sort((offset, rows.responses, rows.trials), num_keys=1)
    moments = counts[1] * jnp.where(counts[1] > 0, offset, 0)
    responses, trials, moment = (jnp.pad(jnp.cumsum(c), (1, 0)) for c in (*counts, moments))
    # A cut lies between two rows, and never among the rows of one level.
    is_cut = jnp.append(-jnp.inf, offset) < jnp.append(offset, jnp.inf)
    excess = jnp.where(is_cut, responses - p * trials, jnp.inf)
    meeting = jnp.argmax(excess <= excess.min() + _TIE)

    def pool(side: int) -> tuple[Array, Array]:
        """The level and share of the pool below (-1) or above (1) the meeting point."""
        size = trials - trials[meeting]
        share = (responses - responses[meeting]) / size
        rank = jnp.where(is_cut & (side * size > 0), side * share, jnp.inf)
        ties = jnp.isfinite(rank) & (rank <= rank.min() + _TIE)
        # Equal shares are pooled too, but not a run of levels with one outcome only.
        is_pure = (share == 0) | (share == 1)
        end = jnp.argmax(jnp.where(ties, jnp.where(is_pure, -side, side) * size, -jnp.inf))
        level = (moment[end] - moment[meeting]) / size[end]
        return jnp.where(ties.any(), level, jnp.nan), jnp.where(ties.any(), share[end], jnp.nan)

    (below, share_below), (above, share_above) = pool(-1), pool(1)
    between = below + (above - below) * (p - share_below) / (share_above - share_below)
    return origin + direction * jnp.where(share_above <= p + _TIE, above, between)
