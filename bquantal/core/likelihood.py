"""The binomial log-likelihood that every fit, design and posterior uses."""

from collections.abc import Callable
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from scipy import special

from bquantal.core.data import Counts
from bquantal.core.links import Link, Pair
from bquantal.core.rows import Rows


class Tallies(Protocol):
    """Responses out of trials: `Data`, `Rows` or anything like them."""

    @property
    def responses(self) -> Any: ...
    @property
    def trials(self) -> Any: ...


class HasLogTails(Protocol):
    def log_tails(self, level: Any) -> Pair: ...


type CurveLike = HasLogTails | Callable[[Array], Array]


def log_tails(curve: CurveLike, level: Any) -> Pair:
    """The log probabilities of a response and of none, for a `Curve` or a plain JAX function."""
    if hasattr(curve, "log_tails"):
        return curve.log_tails(level)
    probability = curve(level)
    return jnp.log(probability), jnp.log1p(-probability)


def log_likelihood(curve: CurveLike, data: Counts, *, pointwise: bool = False) -> Array:
    """The log-likelihood of a curve, binomial coefficients included.

    `curve` is a `Curve` or any JAX function from level to probability. Works under `grad`, `jit`
    and `vmap`, in the caller's precision. `pointwise=True` gives one value for each row.
    """
    terms = log_terms(log_tails(curve, data.level), data) + log_coefficients(data)
    return terms if pointwise else terms.sum(axis=-1)


def log_terms(tails: Any, data: Tallies, xp: Any = jnp) -> Any:
    """Each row's log-likelihood, less its coefficient. An outcome not seen counts for nothing."""
    misses = data.trials - data.responses
    of_responses = data.responses * xp.where(data.responses > 0, tails[0], 0)
    return of_responses + misses * xp.where(misses > 0, tails[1], 0)


def log_coefficients(data: Counts | Rows, log_gamma: Any = gammaln) -> Any:
    misses = data.trials - data.responses
    return log_gamma(data.trials + 1) - log_gamma(data.responses + 1) - log_gamma(misses + 1)


def host_log_likelihoods(tails: Any, data: Counts) -> Any:
    """Each row's whole log-likelihood, in NumPy."""
    return log_terms(tails, data, np) + log_coefficients(data, special.gammaln)


def scattered_terms(tails: Pair, data: Counts | Rows, correlation: Array) -> Array:
    """`log_terms` for beta-binomial rows, whose trials are correlated."""
    # The gamma functions of a larger size would cancel to noise.
    size = (1 - correlation) / (correlation + 1e-7) + 1e-7
    total = gammaln(size) - gammaln(size + data.trials)
    for log_tail, count in zip(tails, (data.responses, data.trials - data.responses), strict=True):
        # Gamma(a + 1) = a * Gamma(a) keeps a vanishing tail out of the gamma function.
        share = size * jnp.exp(log_tail)
        rising = (
            jnp.log(size) + log_tail + gammaln(share + jnp.maximum(count, 1)) - gammaln(share + 1)
        )
        total += jnp.where(count > 0, rising, 0)
    return total


def link_log_likelihood(link: Link, z: Array, rows: Counts | Rows) -> Array:
    """The sum of `log_terms`, given the link's argument for each row."""
    return jnp.sum(log_terms(link.log_tails(z), rows))
