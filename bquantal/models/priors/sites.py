"""Priors written in NumPyro: a dict of distributions, or a model without arguments."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.distributions.transforms import ExpTransform

from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled, own_settings
from bquantal.core.errors import InputError
from bquantal.models.curve import Curve
from bquantal.models.priors.student import SHALLOW, StudentPrior

_EXTENT_DRAWS = 4000


class Sites(NamedTuple):
    """A NumPyro model and its argument. As a pytree, new numbers in a dict cost no compile."""

    model: Callable[..., Any]
    arguments: tuple[Any, ...] = ()

    @classmethod
    def of(cls, prior: Any) -> "Sites":
        return cls(_independent, (dict(prior),)) if isinstance(prior, Mapping) else cls(prior)

    def __call__(self) -> dict[str, Array]:
        """Run the model inside another, and return its named values."""
        with handlers.trace() as sites:
            self.model(*self.arguments)
        return {
            name: site["value"]
            for name, site in sites.items()
            if site["type"] == "deterministic" or _is_latent(site)
        }

    def _trace(self, key: Array) -> dict[str, Any]:
        return handlers.trace(handlers.seed(self.model, key)).get_trace(*self.arguments)

    @own_settings()
    def supports(self) -> dict[str, Any]:
        """The support of each latent site."""
        found: dict[str, Any] = {}

        def inspect(key: Array) -> None:
            sites = self._trace(key)
            found.update({name: s["fn"].support for name, s in sites.items() if _is_latent(s)})

        try:
            jax.eval_shape(inspect, jax.random.key(0))
        except NotImplementedError:
            raise InputError("The prior cannot be sampled; it must be proper.") from None
        return found

    def draw(self, random: np.random.Generator, count: int) -> dict[str, Floats]:
        values, log_weights = _draw(self, np.int64(random.integers(2**63)), count)
        if not log_weights.any():
            return values
        # A model's own factors are not in its forward draws.
        weights = np.exp(log_weights - log_weights.max())
        chosen = random.choice(count, count, p=weights / weights.sum())
        return {name: draws[chosen] for name, draws in values.items()}


def _is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def _independent(distributions: dict[str, Any]) -> None:
    for name, distribution in distributions.items():
        if isinstance(distribution, dist.Distribution):
            numpyro.sample(name, distribution)
        else:
            numpyro.deterministic(name, jnp.asarray(distribution, float))


@compiled
def _draw(sites: Sites, seed: Any, count: int) -> tuple[dict[str, Array], Array]:
    def one(key: Array) -> tuple[dict[str, Array], Array]:
        with handlers.trace() as trace, handlers.seed(rng_seed=key):
            values = sites()
        observed = [s for s in trace.values() if s["type"] == "sample" and s["is_observed"]]
        return values, sum((s["fn"].log_prob(s["value"]).sum() for s in observed), jnp.zeros(()))

    return jax.vmap(one)(jax.random.split(jax.random.key(seed), count))


def completed(prior: Any, frame: Curve, base: StudentPrior) -> Sites:
    """The prior's sites, with the default for a location or scale that a dict leaves out."""
    if not isinstance(prior, Mapping):
        return Sites(prior)
    unit, centre = abs(frame.scale), to_axis(frame.location, frame.log)
    with jax.enable_x64(True):
        defaults = {
            "location": student_site(base.df, centre, unit * base.spread, frame.log),
            "scale": scale_site(base, np.log(unit)),
        }
    return Sites.of({**prior, **{name: x for name, x in defaults.items() if name not in prior}})


def student_site(df: Any, centre: Any, spread: Any, in_logs: bool) -> dist.Distribution:
    student = dist.StudentT(df, centre, spread)
    return dist.TransformedDistribution(student, ExpTransform()) if in_logs else student


def scale_site(prior: StudentPrior, log_unit: Any) -> dist.Distribution:
    centre = log_unit + prior.scale_centre
    if prior.doubt is None:
        return student_site(prior.scale_df, centre, prior.scale_spread, True)
    shift, spread, df = jnp.array([(0.0, prior.scale_spread, prior.scale_df), SHALLOW]).T
    shares = dist.Categorical(jnp.array([1 - prior.doubt, prior.doubt]))
    mixture = dist.MixtureSameFamily(shares, dist.StudentT(df, centre + shift, spread))
    return dist.TransformedDistribution(mixture, ExpTransform())


def curve_draws(
    sites: Sites, random: np.random.Generator, count: int, log: bool
) -> dict[str, Floats]:
    """Draws of every site, checked for a usable location and scale."""
    draws = sites.draw(random, count)
    for name in ("location", "scale"):
        if name not in draws or draws[name].ndim != 1:
            raise InputError(f"The prior needs a scalar site {name!r}; it has {list(draws)}.")
    if draws["scale"].min() <= 0:
        raise InputError(
            "The prior gives scales that are not positive. Put it on the size of the scale; the "
            "curve's direction is set apart from it."
        )
    if log and np.mean(draws["location"] <= 0) > 0.01:
        raise InputError(
            "With log=True the prior's location is in the level's own units, and must be positive."
        )
    return draws


class NumPyroPrior(NamedTuple):
    """The density, in standard units, of a model whose latent sites are location and scale."""

    sites: Sites
    frame: Curve
    extent: tuple[Any, Any, Any, Any]

    def log_density(self, location: Array, log_scale: Array) -> Array:
        return jnp.vectorize(self._at)(location, log_scale)

    def _at(self, location: Array, log_scale: Array) -> Array:
        frame = self.frame
        values = {
            "location": frame.level_at(location),
            "scale": abs(frame.scale) * jnp.exp(log_scale),
        }
        total = log_scale + (frame.scale * location if frame.log else 0)
        with handlers.trace() as trace, handlers.substitute(data=values):
            self.sites()
        for site in trace.values():
            if site["type"] == "sample":
                allowed = site["is_observed"] or site["fn"].support(site["value"])
                total += jnp.where(allowed, site["fn"].log_prob(site["value"]), -jnp.inf).sum()
        return total

    def draw(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        draws = curve_draws(self.sites, random, count, self.frame.log)
        log_scale = np.log(draws["scale"] / abs(self.frame.scale))
        return self.frame.standardize(draws["location"]), log_scale


def as_density(sites: Sites, frame: Curve) -> NumPyroPrior | StudentPrior:
    """The model's own density or, if it has other latent sites, a t prior matched to its draws."""
    exact = NumPyroPrior(sites, frame, (0.0, 1.0, 0.0, 1.0))
    location, log_scale = exact.draw(np.random.default_rng(0), _EXTENT_DRAWS)
    if set(sites.supports()) == {"location", "scale"}:
        return exact._replace(extent=(*_middle(location), *_middle(log_scale)))
    scale = np.exp(np.clip(log_scale, *np.percentile(log_scale, [2, 98])))
    anchor = -np.cov(location, scale)[0, 1] / np.var(scale) if np.ptp(scale) > 1e-9 else 0.0
    anchored = location + anchor * np.exp(log_scale)
    return StudentPrior(*_middle(anchored), 10.0, *_middle(log_scale), 10.0, anchor)


def _middle(draws: Floats) -> tuple[float, float]:
    low, median, high = np.percentile(draws, [15, 50, 85])
    return median, max((high - low) / 2.2, 1e-4)
