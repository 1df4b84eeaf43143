"""Link functions: the two log tails of a distribution, accurate far from its centre.

Each built-in link states its hazards, g / G and g / (1 - G), as the derivatives of its log tails.
Autodiff then gives scores without computing a logarithm, and without 0 / 0 in a tail.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc, ndtri
from jax.typing import ArrayLike

from bquantal.core.errors import InputError
from bquantal.core.newton import find_root

Pair: TypeAlias = tuple[Array, Array]
Elementwise: TypeAlias = Callable[[Array], Array]


@jax.tree_util.register_static
@dataclass(frozen=True)
class Link:
    """A distribution function G, given as JAX functions for log G(z) and log(1 - G(z)).

    Set `log_concave` only if both are concave. Fits then skip the search for a second maximum.
    `inverse` is G's quantile function; without it, G is inverted numerically.
    """

    log_cdf: Elementwise
    log_sf: Elementwise
    name: str = "custom"
    log_concave: bool = False
    inverse: Elementwise | None = None
    _both: Callable[[Array], Pair] | None = field(default=None, repr=False)

    def __hash__(self) -> int:
        return hash(self.log_cdf)

    def __repr__(self) -> str:
        return f"Link({self.name!r})"

    def log_tails(self, z: ArrayLike) -> Pair:
        """log G(z) and log(1 - G(z))."""
        z = _floating(z)
        return self._both(z) if self._both else (self.log_cdf(z), self.log_sf(z))

    def hazards(self, z: ArrayLike) -> Pair:
        """g / G and g / (1 - G), whose product is the Fisher information of one trial."""
        z = _floating(z)
        lower, upper = jax.jvp(self.log_tails, (z,), (jnp.ones_like(z),))[1]
        return lower, -upper

    def cdf(self, z: ArrayLike) -> Array:
        if self._both is None:
            return jnp.exp(self.log_cdf(_floating(z)))
        lower, upper = self.hazards(jnp.clip(_floating(z), -1e15, 1e15))
        return upper / (lower + upper)

    def density(self, z: ArrayLike) -> Array:
        return self.cdf(z) * self.hazards(z)[0]

    def quantile(self, p: ArrayLike) -> Array:
        """The z at which G(z) = p."""
        p = _floating(p)
        return self.inverse(p) if self.inverse else jnp.vectorize(self._invert)(p)

    def _invert(self, p: Array) -> Array:
        def excess_log_odds(z: Array) -> Array:
            log_cdf, log_sf = self.log_tails(z)
            return _log_odds(p) - (log_cdf - log_sf)

        return find_root(excess_log_odds, jnp.zeros_like(p)).x


LinkLike: TypeAlias = str | Link | tuple[Elementwise, Elementwise]


def _floating(value: ArrayLike) -> Array:
    return jnp.asarray(value, dtype=jnp.result_type(value, 0.0))


def _log_odds(p: Array) -> Array:
    return jnp.log(p) - jnp.log1p(-p)


def _with_derivatives(
    pair: Callable[[Array], Pair], derivatives: Callable[[Array], Pair]
) -> Callable[[Array], Pair]:
    function = jax.custom_jvp(pair)

    @function.defjvp
    def rule(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Pair, Pair]:
        first, second = derivatives(*primals)
        return function(*primals), (first * tangents[0], second * tangents[0])

    return function


def _built_in(
    name: str,
    log_tails: Callable[[Array], Pair],
    hazards: Callable[[Array], Pair],
    hazard_slopes: Callable[[Array, Array, Array], Pair],
    inverse: Elementwise,
    log_concave: bool = True,
) -> Link:
    def tail_slopes(z: Array) -> Pair:
        lower, upper = smooth_hazards(z)
        return lower, -upper

    # The inner jits are traced once for each shape, however deeply derivatives nest.
    hazard_slopes = jax.jit(hazard_slopes)
    smooth_hazards: Callable[[Array], Pair] = _with_derivatives(
        jax.jit(hazards), lambda z: hazard_slopes(z, *smooth_hazards(z))
    )
    both = _with_derivatives(jax.jit(log_tails), tail_slopes)
    return Link(
        lambda z: both(_floating(z))[0],
        lambda z: both(_floating(z))[1],
        name,
        log_concave,
        inverse,
        both,
    )


def _by_side(z: Array, small_tail: Array, large_tail: Array) -> Pair:
    """For a symmetric link, sort values for the two tails into (lower, upper)."""
    return jnp.where(z < 0, small_tail, large_tail), jnp.where(z < 0, large_tail, small_tail)


def _logit_log_tails(z: Array) -> Pair:
    large = -jnp.log1p(jnp.exp(-jnp.abs(z)))
    return _by_side(z, large - jnp.abs(z), large)


def _logit_hazards(z: Array) -> Pair:
    odds = jnp.exp(-jnp.abs(z))
    large = 1 / (1 + odds)
    return _by_side(z, large, odds * large)


def _logit_hazard_slopes(z: Array, lower: Array, upper: Array) -> Pair:
    return -lower * upper, lower * upper


def _normal_far_tail(z: Array) -> tuple[Array, Array]:
    """Where erfc is about to underflow, and there the hazard less |z| by its asymptotic series."""
    start = 25.0 if z.dtype == jnp.float64 else 7.0
    inverse = 1 / jnp.maximum(jnp.abs(z), start)
    square = inverse * inverse
    series = 1 + square * (-2 + square * (10 + square * (-74 + square * (706 - 8162 * square))))
    return jnp.abs(z) > start, inverse * series


def _normal_small_tail(z: Array) -> Array:
    return 0.5 * erfc(jnp.abs(z) * math.sqrt(0.5))


def _probit_log_tails(z: Array) -> Pair:
    far, excess = _normal_far_tail(z)
    tail = _normal_small_tail(z)
    small = jnp.log(jnp.where(far, 1 / (math.sqrt(2 * math.pi) * (jnp.abs(z) + excess)), tail))
    return _by_side(z, jnp.where(far, small - 0.5 * z * z, small), jnp.log1p(-tail))


def _probit_hazards(z: Array) -> Pair:
    far, excess = _normal_far_tail(z)
    tail = _normal_small_tail(z)
    ratio = jnp.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * jnp.where(far, 1, tail * (1 - tail)))
    small = jnp.where(far, jnp.abs(z) + excess, ratio * (1 - tail))
    return _by_side(z, small, ratio * jnp.where(far, 1, tail))


def _probit_hazard_slopes(z: Array, lower: Array, upper: Array) -> Pair:
    far, excess = _normal_far_tail(z)
    return (
        -lower * jnp.where(far & (z < 0), excess, lower + z),
        upper * jnp.where(far & (z > 0), excess, upper - z),
    )


def _capped_exp(z: Array) -> Array:
    """exp(z), kept far enough below overflow that sums and derivatives stay finite."""
    return jnp.exp(jnp.minimum(z, 0.45 * math.log(jnp.finfo(z.dtype).max)))


def _cloglog_deficit(rate: Array) -> Array:
    """1 - rate / expm1(rate) by its series, for a small rate."""
    rate = jnp.minimum(rate, 0.1)
    square = rate * rate
    return rate / 2 - square * (1 / 12 - square * (1 / 720 - square * (1 / 30240)))


def _cloglog_log_tails(z: Array) -> Pair:
    rate = _capped_exp(z)
    small = z < -3
    part = jnp.log1p(-jnp.where(small, _cloglog_deficit(rate), jnp.exp(-rate)))
    return jnp.where(small, z - rate - part, part), -rate


def _cloglog_hazards(z: Array) -> Pair:
    rate = _capped_exp(z)
    survival = jnp.exp(-rate)
    return jnp.where(z < -3, 1 - _cloglog_deficit(rate), rate * survival / (1 - survival)), rate


def _cloglog_hazard_slopes(z: Array, lower: Array, upper: Array) -> Pair:
    return lower * (jnp.where(z < -3, _cloglog_deficit(upper), 1 - lower) - upper), upper


def _cauchy_small_tail(z: Array) -> Array:
    """arctan2(1, |z|) / pi. XLA's own arctangent is not vectorised, and five times slower."""
    distance, angle, sine, cosine = jnp.abs(z), 0.0, 0.0, 1.0
    for eighths in range(1, 5):
        turn = eighths * math.pi / 8
        nearer = distance < 1 / math.tan(turn - math.pi / 16)
        angle, sine, cosine = (
            jnp.where(nearer, new, old)
            for new, old in ((turn, angle), (math.sin(turn), sine), (math.cos(turn), cosine))
        )
    rest = (cosine - distance * sine) / (distance * cosine + sine)
    series = 0.0
    for power in range(21, 0, -2):
        series = 1 / power - rest * rest * series
    return (angle + rest * series) / math.pi


def _cauchit_log_tails(z: Array) -> Pair:
    tail = _cauchy_small_tail(z)
    return _by_side(z, jnp.log(tail), jnp.log1p(-tail))


def _cauchit_hazards(z: Array) -> Pair:
    tail = _cauchy_small_tail(z)
    ratio = 1 / (math.pi * (1 + z * z) * tail * (1 - tail))
    return _by_side(z, ratio * (1 - tail), ratio * tail)


def _cauchit_hazard_slopes(z: Array, lower: Array, upper: Array) -> Pair:
    log_density_slope = -2 * z / (1 + z * z)
    return lower * (log_density_slope - lower), upper * (log_density_slope + upper)


def _cauchit_inverse(p: Array) -> Array:
    tail = jnp.minimum(p, 1 - p)
    far = jnp.sign(p - 0.5) / jnp.tan(math.pi * tail)
    return jnp.where(tail < 0.25, far, jnp.tan(math.pi * (p - 0.5)))


def _cloglog_inverse(p: Array) -> Array:
    return jnp.log(-jnp.log1p(-p))


LINKS = {
    link.name: link
    for link in (
        _built_in("logit", _logit_log_tails, _logit_hazards, _logit_hazard_slopes, _log_odds),
        _built_in("probit", _probit_log_tails, _probit_hazards, _probit_hazard_slopes, ndtri),
        _built_in(
            "cloglog",
            _cloglog_log_tails,
            _cloglog_hazards,
            _cloglog_hazard_slopes,
            _cloglog_inverse,
        ),
        _built_in(
            "cauchit",
            _cauchit_log_tails,
            _cauchit_hazards,
            _cauchit_hazard_slopes,
            _cauchit_inverse,
            log_concave=False,
        ),
    )
}


def as_link(link: LinkLike) -> Link:
    """The link for a name, a `Link` or a pair of functions (log-cdf, log-sf)."""
    if isinstance(link, Link):
        return link
    if isinstance(link, str) and link.lower() in LINKS:
        return LINKS[link.lower()]
    if isinstance(link, tuple) and len(link) == 2 and all(map(callable, link)):
        return Link(*link)
    raise InputError(
        f"link is {link!r}; use one of {', '.join(LINKS)}, or bq.Link(log_cdf, log_sf)."
    )
