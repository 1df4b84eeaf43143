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


def log_terms(tails: Pair, data: Counts | Rows, xp: Any = jnp) -> Any:
    """Each row's log-likelihood, less its coefficient. An outcome not seen counts for nothing."""
    misses = data.trials - data.responses
    return data.responses * xp.where(data.responses > 0, tails[0], 0) + misses * xp.where(
        misses > 0, tails[1], 0
    )


def log_coefficients(data: Counts | Rows, log_gamma: Any = gammaln) -> Any:
    misses = data.trials - data.responses
    return log_gamma(data.trials + 1) - log_gamma(data.responses + 1) - log_gamma(misses + 1)


def link_log_likelihood(link: Link, z: Array, rows: Counts | Rows) -> Array:
    """The sum of `log_terms`, given the link's argument for each row."""
    return jnp.sum(log_terms(link.log_tails(z), rows))
