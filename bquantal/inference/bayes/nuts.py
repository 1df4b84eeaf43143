"""NUTS, compiled once for each kind of model, and run again with more care if it goes badly."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro import diagnostics, handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer import NUTS
from numpyro.infer.util import potential_energy
from scipy.special import ndtri

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled

MAX_R_HAT, MIN_ESS = 1.01, 400
# Each attempt's target acceptance rate and thinning.
_ATTEMPTS = ((0.88, 1), (0.97, 2), (0.995, 4))


class Coordinates(Protocol):
    """A pytree that maps a vector to a model's unconstrained values, with the log Jacobian."""

    def prepared(self) -> Callable[[Array], tuple[dict[str, Array], Array]]:
        """The map, after any work that has to be done only once."""


class Settings(NamedTuple):
    chains: int
    draws: int
    warmup: int


class Chains(NamedTuple):
    """Arrays are (chain, draw, ...). `trouble` is empty if the diagnostics are good."""

    values: dict[str, Floats]
    stats: dict[str, Any]
    trouble: str

    @property
    def flat(self) -> dict[str, Floats]:
        return {name: x.reshape(-1, *x.shape[2:]) for name, x in self.values.items()}


def run(
    model: Any,
    coordinates: Coordinates,
    starts: Floats,
    settings: Settings,
    random: np.random.Generator,
) -> Chains:
    """`model` is a pytree, and a NumPyro model that returns the values to be kept."""
    origin, shape = starts.mean(axis=0), np.eye(starts.shape[1])
    for acceptance, thinning in _ATTEMPTS:
        seed = np.int64(random.integers(2**63))
        relative = np.linalg.solve(shape, (starts - origin).T).T
        points, values, stats = _sample(
            model,
            coordinates,
            (origin, shape),
            relative,
            settings,
            seed,
            acceptance,
            np.int32(thinning),
        )
        trouble = _trouble(points, values, stats["diverging"])
        flat = points.reshape(-1, points.shape[-1])
        if not trouble or not np.isfinite(flat).all():
            break
        # What the failed run saw of the posterior sets the axes of the next.
        covariance = np.atleast_2d(np.cov(flat.T))
        ridge = 1e-8 * np.diag(np.diag(covariance)) + 1e-30 * np.eye(len(origin))
        origin = flat.mean(axis=0)
        shape = np.linalg.cholesky(covariance + ridge)
        starts = points[:, -1]
    return Chains(values, stats, trouble)


@compiled
def _sample(
    model: Any,
    coordinates: Coordinates,
    axes: tuple[Array, Array],
    starts: Array,
    settings: Settings,
    seed: Any,
    acceptance: Any,
    thinning: Any,
) -> tuple[Array, dict[str, Array], dict[str, Array]]:
    # MCMC.run would compile again for every data set, so the kernel is driven from here.
    unconstrained = coordinates.prepared()

    def point(x: Array) -> Array:
        return axes[0] + jnp.sum(axes[1] * x, axis=1)

    def potential(x: Array) -> Array:
        values, log_jacobian = unconstrained(point(x))
        return potential_energy(model, (), {}, values) - log_jacobian

    def constrained(x: Array) -> dict[str, Array]:
        values = unconstrained(point(x))[0]

        def value_of(site: dict[str, Any]) -> Array | None:
            known = site["type"] == "sample" and site["name"] in values
            return biject_to(site["fn"].support)(values[site["name"]]) if known else None

        return handlers.substitute(model, substitute_fn=value_of)()

    kernel = NUTS(
        potential_fn=jax.jit(potential),
        target_accept_prob=acceptance,
        step_size=0.5,
        forward_mode_differentiation=getattr(model, "needs_forward_mode", False),
    )

    def chain(arguments: tuple[Array, Array]) -> tuple[Array, dict[str, Array]]:
        def step(state: Any, _: None) -> tuple[Any, tuple[Array, dict[str, Array]]]:
            def transition(_: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
                state = kernel.sample(carry[0], (), {})
                return state, carry[1] | state.diverging

            state, diverging = lax.fori_loop(0, thinning, transition, (state, jnp.zeros((), bool)))
            stats = {
                "diverging": diverging,
                "energy": state.energy,
                "lp": -state.potential_energy,
                "acceptance_rate": state.accept_prob,
                "n_steps": state.num_steps,
                "step_size": state.adapt_state.step_size,
            }
            return state, (state.z, stats)

        state = kernel.init(arguments[0], settings.warmup, arguments[1])
        kept = lax.scan(step, state, length=settings.warmup + settings.draws)[1]
        return jax.tree.map(lambda values: values[settings.warmup :], kept)

    xs, stats = lax.map(chain, (jax.random.split(jax.random.key(seed), settings.chains), starts))
    return jax.vmap(jax.vmap(point))(xs), jax.vmap(jax.vmap(constrained))(xs), stats


def _trouble(points: Floats, values: dict[str, Floats], diverging: np.ndarray) -> str:
    problems = [f"{diverging.sum()} divergences"] if diverging.any() else []
    columns = [draws.reshape(*draws.shape[:2], -1) for draws in values.values()]
    draws = np.concatenate([points, *(c for c in columns if np.ptp(c) > 0)], axis=2)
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

    def normal_scores(values: Floats) -> Floats:
        flat = values.reshape(-1, values.shape[2])
        return ndtri((flat.argsort(axis=0).argsort(axis=0) + 0.5) / len(flat)).reshape(values.shape)

    bulk, folded = normal_scores(split), normal_scores(abs(split - np.median(split, axis=(0, 1))))
    r_hat = np.max([diagnostics.gelman_rubin(bulk), diagnostics.gelman_rubin(folded)])
    ess = diagnostics.effective_sample_size(bulk)
    # Antithetic chains can make the estimate negative.
    return float(r_hat), float(np.where(ess > 0, ess, np.inf).min())
