"""NUTS, compiled once for each kind of model, and run again with more care if it goes badly."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro import diagnostics
from numpyro.infer import NUTS
from numpyro.infer.util import ParamInfo
from scipy.special import ndtri
from tqdm import tqdm

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.devices import in_this_threads_place

MAX_R_HAT, MIN_ESS = 1.01, 400
# The short one is for coordinates that are already of about unit size in the posterior.
SHORT_WARMUP, LONG_WARMUP = 300, 1000
# Each attempt's target acceptance rate and thinning.
_ATTEMPTS = ((0.88, 1), (0.97, 2), (0.995, 4))
# With more coordinates than this, a second attempt rescales them but does not turn them.
_MOST_DENSE = 32


class Draw(NamedTuple):
    """Named values, and their log prior by parts.

    `adjustment` is the rest of the log density, bar the likelihood: the log Jacobian of the
    sampler's coordinates, and any terms of a hierarchy. `unreported` values are for the
    likelihood alone.
    """

    values: dict[str, Any]
    log_prior: dict[str, Any]
    adjustment: Any
    unreported: dict[str, Any] | None = None


class Coordinates(Protocol):
    """A pytree that maps the sampler's vector to a model's parameters."""

    def draw_at(self, x: Array) -> Draw: ...


class Likelihood(Protocol):
    """A pytree that gives the log-likelihood of named values."""

    @property
    def needs_forward_mode(self) -> bool: ...

    def __call__(self, values: dict[str, Array]) -> Array: ...


class Settings(NamedTuple):
    chains: int
    draws: int
    warmup: int
    progress: bool = False


class Chains(NamedTuple):
    """`stats` are (chain, draw), and the rest run the chains together. No `trouble` is good."""

    values: dict[str, Floats]
    log_prior: dict[str, Floats]
    stats: dict[str, Any]
    trouble: str
    mean_fit: float
    """The mean log-likelihood, less binomial coefficients."""


def run(
    coordinates: Coordinates,
    likelihood: Likelihood,
    starts: Floats,
    settings: Settings,
    random: np.random.Generator,
) -> Chains:
    origin, size = starts.mean(axis=0), starts.shape[1]
    is_dense = size <= _MOST_DENSE
    shape = np.eye(size) if is_dense else np.ones(size)
    for acceptance, thinning in _ATTEMPTS:
        effort = settings.warmup, settings.draws, acceptance, np.int32(thinning)
        chain = partial(_chain, coordinates, likelihood, (origin, shape), effort)
        relative = (
            np.linalg.solve(shape, (starts - origin).T).T if is_dense else (starts - origin) / shape
        )
        seeds = random.integers(2**63, size=settings.chains)
        points, draws, stats = _each_chain(chain, relative, seeds, settings.progress)
        trouble = _trouble(points, draws.values, stats["diverging"])
        flat = points.reshape(-1, points.shape[-1])
        if not trouble or not np.isfinite(flat).all():
            break
        # What the failed run saw of the posterior sets the axes of the next.
        origin, starts, variances = flat.mean(axis=0), points[:, -1], flat.var(axis=0) + 1e-22
        shape = (
            np.linalg.cholesky(np.cov(flat.T) + 1e-8 * np.diag(variances))
            if is_dense
            else variances**0.5
        )
    values, log_prior = jax.tree.map(np.concatenate, draws[:2])
    fit = stats["lp"] - sum(draws.log_prior.values()) - draws.adjustment
    return Chains(values, log_prior, stats, trouble, float(fit.mean()))


def _each_chain(chain: Callable[..., Any], starts: Floats, seeds: Any, progress: bool) -> Any:
    pool = ThreadPoolExecutor(os.process_cpu_count())
    try:
        chains = pool.map(in_this_threads_place(chain), starts, seeds)
        # The delay outlasts a compile.
        bar = tqdm(
            chains, total=len(seeds), unit=" chains", delay=15, leave=False, disable=not progress
        )
        return jax.tree.map(lambda *parts: np.stack(parts), *bar)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@compiled
def _chain(
    coordinates: Coordinates,
    likelihood: Likelihood,
    axes: tuple[Array, Array],
    effort: tuple[int, int, Array, Array],
    start: Array,
    seed: Array,
) -> tuple[Array, Draw, dict[str, Array]]:
    # MCMC.run would compile again for every data set, so the kernel is driven from here.
    warmup, draws, acceptance, thinning = effort

    def point(x: Array) -> Array:
        return axes[0] + (jnp.sum(axes[1] * x, axis=1) if axes[1].ndim > 1 else axes[1] * x)

    def potential(x: Array) -> Array:
        draw = coordinates.draw_at(point(x))
        fit = likelihood(draw.values | (draw.unreported or {}))
        return -(sum(draw.log_prior.values()) + draw.adjustment + fit)

    kernel = NUTS(
        potential_fn=potential,
        target_accept_prob=acceptance,
        step_size=0.5,
        forward_mode_differentiation=likelihood.needs_forward_mode,
    )

    def transition(index: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
        state, is_probe = carry[0], index < 0
        # A probe has no momentum, so it stays where it is and learns the potential there.
        spread = jnp.where(is_probe, 0, state.adapt_state.mass_matrix_sqrt)
        adaptation = state.adapt_state._replace(mass_matrix_sqrt=spread)
        new = kernel.sample(state._replace(adapt_state=adaptation), (), {})
        probed = state._replace(potential_energy=new.potential_energy, z_grad=new.z_grad)
        state = lax.cond(is_probe, lambda: probed, lambda: new)
        return state, carry[1] | state.diverging

    def step(state: Any, _: None) -> tuple[Any, tuple[Array, dict[str, Array]]]:
        first = -jnp.int32(state.i == 0)
        state, diverging = lax.fori_loop(first, thinning, transition, (state, jnp.zeros((), bool)))
        stats = {
            "diverging": diverging,
            "energy": state.energy,
            "lp": -state.potential_energy,
            "acceptance_rate": state.accept_prob,
            "n_steps": state.num_steps,
            "step_size": state.adapt_state.step_size,
        }
        return state, (point(state.z), stats)

    # Left to find the potential at the start, `init` would compile the whole model a second time.
    unknown: Any = ParamInfo(start, jnp.full((), jnp.inf, start.dtype), jnp.zeros_like(start))
    state = kernel.init(jax.random.key(seed, impl="threefry2x32"), warmup, unknown)
    kept = lax.scan(step, state, length=warmup + draws)[1]
    points, stats = jax.tree.map(lambda values: values[warmup:], kept)
    return points, jax.vmap(coordinates.draw_at)(points)._replace(unreported=None), stats


def _trouble(points: Floats, values: dict[str, Floats], diverging: np.ndarray) -> str:
    problems = [f"{diverging.sum()} divergences"] if diverging.any() else []
    columns = [draws.reshape(*draws.shape[:2], -1) for draws in values.values() if draws.size]
    draws = np.concatenate(
        [points, *(c[..., np.ptp(c, axis=(0, 1)) != 0] for c in columns)], axis=2
    )
    if not np.isfinite(draws).all() or (np.ptp(points, axis=1) == 0).any():
        return ", ".join([*problems, "a chain that did not move or is not finite"])
    r_hat, ess = convergence(draws)
    if not r_hat < MAX_R_HAT - 0.001:
        problems.append(f"R-hat {r_hat:.3f}")
    if not ess > 1.1 * min(MIN_ESS, diverging.size / 10):
        problems.append(f"bulk ESS {ess:.0f}")
    return ", ".join(problems)


def convergence(draws: Floats) -> tuple[float, float]:
    """The worst rank-normalised split R-hat and bulk ESS of (chain, draw, quantity) draws."""
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, half : 2 * half]])

    scores = ndtri((np.arange(split[..., 0].size) + 0.5) / split[..., 0].size)

    def normal_scores(values: Floats) -> Floats:
        flat = values.reshape(len(scores), -1).T.copy()
        np.put_along_axis(flat, flat.argsort(axis=1), scores, 1)
        return flat.T.reshape(values.shape)

    bulk, folded = normal_scores(split), normal_scores(abs(split - np.median(split, axis=(0, 1))))
    r_hat = np.max([diagnostics.gelman_rubin(bulk), diagnostics.gelman_rubin(folded)])
    ess = diagnostics.effective_sample_size(bulk)
    # Antithetic chains can make the estimate negative.
    return float(r_hat), float(np.where(ess > 0, ess, np.inf).min())
