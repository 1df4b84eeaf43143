"""The running maximum-likelihood estimate of the location, with the scale held at 1."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bquantal.core.likelihood import link_log_likelihood
from bquantal.core.links import Link
from bquantal.core.newton import MAX_ITERATIONS, Search, Slopes, climb_line, slopes
from bquantal.core.rows import Rows

TOLERANCE = 1e-6
# How far, in scales, a probe's tangent is followed when judging whether a higher peak may be near.
_PROBE_REACH = 3.0
_PROBE_MARGIN = 1.0
_FIRST_STRIDE = 0.25
# On a parabola the rise to the peak is half of what the tangent gains. A probe whose share is far
# from that may have another peak in between.
_FLANK = (0.4, 1.1)
_TIE = 1e-9


class Probes(NamedTuple):
    """The log-likelihood and its slope with the location put at each level tested."""

    value: Array
    slope: Array


class LocationFit(NamedTuple):
    """`slopes` are exact at `at`. Carrying them over makes the next Newton step almost free."""

    rows: Rows
    responses: Array
    trials: Array
    location: Array
    at: Array
    slopes: Slopes
    probes: Probes | None

    @property
    def exists(self) -> Array:
        """Sellke's condition (2.6)."""
        return (self.responses > 0) & (self.responses < self.trials)


def begin(link: Link, rows: Rows, fake: bool) -> LocationFit:
    zero = jnp.zeros(())
    probes = None
    if not link.log_concave:
        # XLA would try to simplify the probes of no rows, and log an error when it gave up.
        probes = _probe(link, rows.level, rows) if fake else Probes(*jnp.zeros((2, rows.capacity)))
    totals = rows.responses.sum(), rows.trials.sum()
    empty = LocationFit(rows, *totals, zero, zero, Slopes(zero, zero, zero), probes)
    return _refit(link, empty, None) if fake else empty


def observe(link: Link, fit: LocationFit, u: Array, response: Array) -> LocationFit:
    row, rows = Rows.single(u, response), fit.rows.append(u, response)
    known = Slopes(
        *map(jnp.add, fit.slopes, slopes(partial(_log_likelihood, link, row), fit.at), strict=True)
    )
    probes = fit.probes
    if probes is not None:
        shifted = map(jnp.add, probes, _probe(link, rows.level, row), strict=True)
        newest = rows.total(partial(_probe, link, u), Probes(*jnp.zeros(2)))
        probes = Probes(
            *(a.at[fit.rows.count].set(b) for a, b in zip(shifted, newest, strict=True))
        )
    grown = fit._replace(
        rows=rows, responses=fit.responses + response, trials=fit.trials + 1, probes=probes
    )
    return _refit(link, grown, known)


def _log_likelihood(link: Link, rows: Rows, location: Array) -> Array:
    return link_log_likelihood(link, rows.level - location, rows)


def _probe(link: Link, locations: Array, rows: Rows) -> Probes:
    def at(location: Array) -> tuple[Array, Array]:
        return jax.jvp(partial(_log_likelihood, link, rows), (location,), (jnp.ones(()),))

    return Probes(*jnp.vectorize(at)(locations))


def _climb(link: Link, fit: LocationFit, start: Array, active: Array, **options: Any) -> Search:
    def expand(location: Array) -> Slopes:
        return fit.rows.total(
            lambda block: slopes(partial(_log_likelihood, link, block), location),
            Slopes(*[jnp.zeros(())] * 3),
        )

    iterations = jnp.where(active, MAX_ITERATIONS, 0)
    return climb_line(expand, start, TOLERANCE, iterations, **options)


def _refit(link: Link, fit: LocationFit, known: Slopes | None) -> LocationFit:
    search = _climb(link, fit, fit.at, fit.exists, known=known)
    if fit.probes is not None:
        search = _highest_peak(link, fit, fit.probes, search)
    return fit._replace(location=search.x, at=search.at, slopes=search.local)


def _highest_peak(link: Link, fit: LocationFit, probes: Probes, nearest: Search) -> Search:
    """Climb from every probe that may lie under a peak higher than those found so far."""
    rows = fit.rows
    promise = probes.value + _PROBE_REACH * jnp.abs(probes.slope) + _PROBE_MARGIN

    def survey(peak: Array) -> tuple[Array, Array]:
        """A peak's height, and the probes on its flanks, which would only lead to it again."""
        value = rows.total(lambda block: _log_likelihood(link, block, peak), jnp.zeros(()))
        distance, slack = peak - rows.level, 1e-5 * (1 + jnp.abs(probes.slope))
        rise, tangent = value - probes.value, probes.slope * distance
        return value, (rise >= _FLANK[0] * tangent - slack) & (rise <= _FLANK[1] * tangent + slack)

    def climb_next(carry: tuple[Search, Array, Array]) -> tuple[Search, Array, Array]:
        best, best_value, untried = carry
        start = rows.level[jnp.argmax(jnp.where(untried, promise, -jnp.inf))]
        search = _climb(link, fit, start, untried.any(), stride=_FIRST_STRIDE)
        value, flanks = survey(search.x)
        best, best_value = jax.tree.map(
            partial(jnp.where, value > best_value + _TIE), (search, value), (best, best_value)
        )
        return best, best_value, untried & ~flanks & (rows.level != start) & (promise > best_value)

    value, flanks = survey(nearest.x)
    untried = fit.exists & (rows.trials > 0) & ~flanks & (promise > value)
    return lax.while_loop(lambda carry: carry[2].any(), climb_next, (nearest, value, untried))[0]
