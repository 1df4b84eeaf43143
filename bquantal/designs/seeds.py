"""Random keys, derived so that neither chunking nor the choice of design changes any draw."""

from typing import Any

import jax
import numpy as np
from jax import Array, lax

from bquantal.core import checks

# No user's seed is negative, so a simulation never meets the specimens that calibrated it.
CALIBRATION_SEED = np.int64(-1)


def checked_seed(seed: Any) -> np.int64:
    return np.int64(checks.whole("seed", seed, 0, 2**63 - 1))


def specimens(seed: Any, replication: Any, count: int) -> Array:
    """An even number of uniform draws, two from each hash. More draws only extend the list."""
    bits = jax.random.bits(_key(seed, 0, replication), (count // 2,), np.uint64)
    return (lax.bitcast_convert_type(bits, np.uint32).ravel() + 0.5) * 2.0**-32


def proposal_key(seed: Any, replication: Any, run: Any) -> Array:
    """A live test draws as replication 0 does."""
    return jax.random.fold_in(_key(seed, 1, replication), run)


def level_noise(seed: Any, replication: Any, run: Any) -> Array:
    """A standard normal draw, for the gap between the level asked for and the level applied."""
    return jax.random.normal(jax.random.fold_in(_key(seed, 2, replication), run))


def _key(seed: Any, stream: int, replication: Any) -> Array:
    root = jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), stream)
    return jax.random.fold_in(root, replication)
