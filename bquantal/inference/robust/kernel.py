"""The compiled part of local logistic regression: many small weighted fits, in one shape."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.knots import Knots
from bquantal.core.likelihood import log_terms
from bquantal.core.links import LINKS
from bquantal.core.newton import Quadratic, climb, eliminated, root_slopes
from bquantal.core.padding import padded
from bquantal.core.rows import Rows

# Automatic bandwidths fit every knot many times, which costs the square of their number.
EXACT_KNOTS, AUTOMATIC_KNOTS = 4096, 256
_BLOCK = 32
# Windows are solved a chunk at a time, because a batch waits for its slowest member.
_CHUNK, _CHUNKS = 32, 8
_EXACT_TOLERANCE, _TOLERANCE = 1e-10, 1e-2
_MAX_ITERATIONS = 60
# The slope's trace of a prior matters only where a window sees one tight cluster of levels.
RIDGE_SHARES = (0.0, 1e-6, 1.0)


class Windows(NamedTuple):
    """One local fit for each entry. Centres and half-widths are shares of the tested range.

    `fake` is the number of fake trials spread over the window, half of which respond. `ridge` is
    the precision of a prior on the square term.
    """

    centre: Any
    width: Any
    fake: Any
    ridge: Any


def solve(knots: Knots, windows: Windows, degree: int, exact: bool) -> Floats:
    """The log odds at each window's centre, and their variance. NaN where a fit failed."""
    columns = padded(knots[:3], (EXACT_KNOTS if exact else AUTOMATIC_KNOTS) + _BLOCK)
    shape = np.broadcast(*windows).shape
    count = math.prod(shape)
    if not count:
        return np.empty((2, *shape))
    flat = np.empty((len(windows), count + -count % (_CHUNK * _CHUNKS)))
    for row, values in zip(flat, windows, strict=True):
        row[:count].reshape(shape)[...] = values
    flat[:, count:] = flat[:, count - 1 : count]
    table = flat.reshape(len(windows), -1, _CHUNK)
    edges = (table[0] - table[1]).min(axis=1), (table[0] + table[1]).max(axis=1)
    reach, chunks = np.searchsorted(knots.level, edges).astype(np.int32), -(-count // _CHUNK)
    pieces = [
        _solve(
            columns,
            table[:, at : at + _CHUNKS],
            reach[:, at : at + _CHUNKS],
            np.int32(min(_CHUNKS, chunks - at)),
            degree,
            exact,
        )
        for at in range(0, chunks, _CHUNKS)
    ]
    return np.concatenate(pieces, axis=1).reshape(2, -1)[:, :count].reshape(2, *shape)


@compiled
def _solve(
    columns: Array, table: Array, reach: Array, chunks: Array, degree: int, exact: bool
) -> Array:
    def add_chunk(index: Array, results: Array) -> Array:
        fit = partial(_fit_window, columns, reach[0, index], reach[1, index], degree, exact)
        return results.at[:, index].set(jax.vmap(fit, out_axes=1)(Windows(*table[:, index])))

    return lax.fori_loop(jnp.int32(0), chunks, add_chunk, jnp.zeros((2, _CHUNKS, _CHUNK)))


def _fit_window(
    columns: Array, first: Array, end: Array, degree: int, exact: bool, window: Windows
) -> Array:
    def totals(terms: Callable[[Array, Rows], list[Array]], count: int) -> list[Array]:
        def add_block(index: Array, so_far: list[Array]) -> list[Array]:
            level, responses, trials = lax.dynamic_slice_in_dim(
                columns, first + index * _BLOCK, _BLOCK, axis=1, allow_negative_indices=False
            )
            u = jnp.clip((level - window.centre) * (1 / window.width), -1, 1)
            # Epanechnikov, with a peak of 1: a trial at the centre counts as one trial.
            weight = jnp.where(trials > 0, 1 - u * u, 0)
            block = terms(weight, Rows(u, responses, trials, _BLOCK, _BLOCK))
            # On a CPU, these products are several times faster than the sums that they equal.
            return [old + new @ jnp.ones(_BLOCK) for old, new in zip(so_far, block, strict=True)]

        blocks = lax.div(end - first + (_BLOCK - 1), jnp.int32(_BLOCK))
        return lax.fori_loop(jnp.int32(0), blocks, add_block, [jnp.zeros(())] * count)

    size = degree + 1
    (total_weight,) = totals(lambda weight, _: [weight], 1)
    fake = window.fake / jnp.maximum(total_weight, 1e-100)
    prior = window.ridge * jnp.array(RIDGE_SHARES[:size])

    def expand(theta: Array) -> Quadratic:
        def terms(weight: Array, block: Rows) -> list[Array]:
            u = block.level
            counts = weight * (block.responses + fake / 2), weight * (block.trials + fake)
            # The log odds are linear in theta, so autodiff need only supply derivatives in them.
            value, score, bend = root_slopes(
                lambda z: log_terms(LINKS["logit"].log_tails(z), Rows(u, *counts, _BLOCK, _BLOCK)),
                sum((theta[power] * u**power for power in range(1, size)), theta[0]),
            )
            scores = [score * u**power for power in range(size)]
            return [value, *scores, *(bend * u**power for power in range(2 * size - 1))]

        value, *rest = totals(terms, 3 * size)
        hessian = jnp.array([rest[size + row : 2 * size + row] for row in range(size)])
        pull = prior * theta
        return Quadratic(
            value - 0.5 * jnp.sum(pull * theta),
            jnp.stack(rest[:size]) - pull,
            hessian - prior * np.eye(size),
        )

    tolerance = _EXACT_TOLERANCE if exact else _TOLERANCE
    found = climb(expand, jnp.zeros(size), tolerance, _MAX_ITERATIONS)
    information = eliminated(-found.local.hessian, 1)
    return jnp.where(found.converged, jnp.stack([found.x[0], 1 / information[0, 0]]), jnp.nan)
