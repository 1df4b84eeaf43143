"""Links evaluated on NumPy arrays of any shape, without a compile for each."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.links import Link
from bquantal.models.asymptotes import BoundedLink


def host_log_tails(link: Link | BoundedLink, z: Floats) -> Floats:
    """The log probabilities of a response and of none, stacked on a new first axis."""
    link = link if isinstance(link, BoundedLink) else BoundedLink(link)
    return in_pieces(_stacked_log_tails, link, z.ravel()).reshape(2, *z.shape)


def host_chances(link: Link, z: Floats, floor: Any = 0.0, ceiling: Any = 1.0) -> Floats:
    """The probability of a response. The floor and ceiling broadcast against z."""
    return floor + (ceiling - floor) * np.exp(host_log_tails(link, z)[0])


def host_quantiles(link: Link, p: Floats) -> Floats:
    return np.array([_link_quantile(link, value) for value in p])


def in_pieces(function: Callable[..., Floats], settings: Any, values: Floats) -> Floats:
    """Apply an elementwise function to any length with one of two compiled shapes."""
    size = 512 if len(values) < 30_000 else 65_536
    padded = np.zeros((max(1, -(-len(values) // size)), size))
    padded.flat[: len(values)] = values
    pieces = [function(settings, piece) for piece in padded]
    return np.concatenate(pieces, axis=-1)[..., : len(values)]


@compiled
def _stacked_log_tails(link: BoundedLink, z: ArrayLike) -> Array:
    return jnp.stack(link.log_tails(z))


@compiled
def _link_quantile(link: Link, p: ArrayLike) -> Array:
    return link.quantile(p)
