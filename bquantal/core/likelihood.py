"""The binomial log-likelihood that every fit, design and posterior uses."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from bquantal.core.curves import CurveLike, log_tails
from bquantal.core.data import Counts
from bquantal.core.links import Link, Pair
from bquantal.core.rows import Rows


def log_likelihood(curve: CurveLike, data: Counts, *, pointwise: bool = False) -> Array:
    """The log-likelihood of a curve, binomial coefficients included.

    `curve` is a `Curve` or any JAX function from level to probability. Works under `grad`, `jit`
    and `vmap`, in the caller's precision. `pointwise=True` gives one value for each row.
    """
    terms = log_terms(log_tails(curve, data.level), data) + log_coefficients(data)
    return terms if pointwise else terms.sum(axis=-1)


def log_terms(tails: tuple[Any, Any], data: Counts | Rows, xp: Any = jnp) -> Any:
    """Each row's log-likelihood, less its coefficient. An outcome not seen counts for nothing."""
    misses = data.trials - data.responses
    return data.responses * xp.where(data.responses > 0, tails[0], 0) + misses * xp.where(
        misses > 0, tails[1], 0
    )


def log_coefficients(data: Counts | Rows, log_gamma: Any = gammaln) -> Any:
    misses = data.trials - data.responses
    return log_gamma(data.trials + 1) - log_gamma(data.responses + 1) - log_gamma(misses + 1)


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
