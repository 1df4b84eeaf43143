"""Priors written in NumPyro, run inside a user's model or traced to plain JAX functions."""

from collections.abc import Mapping
from functools import cached_property, partial
from threading import RLock
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import ExpTransform, biject_to

from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled, own_settings
from bquantal.core.errors import InputError
from bquantal.core.syntax import spelled
from bquantal.core.user_code import Traced, explaining_trace_errors
from bquantal.models.curve import Curve
from bquantal.models.priors.density import Density, in_standard_units
from bquantal.models.priors.fake import FakePrior
from bquantal.models.priors.marginal import InvertedSites, LogDensity, OwnSites, Tabulated, middle
from bquantal.models.priors.student import TOO_SMALL_GUESS, StudentPrior

# NumPyro keeps its handlers on one stack for all threads.
_HANDLER_STACK = RLock()
_ROLE = "the prior"
_KEY_DATA = np.zeros(2, np.uint32)
# A prior with factors or bounds is drawn this many times over, and resampled by weight.
_OVERSAMPLING = 16
_DRAWS, _TABULATED_DRAWS = 4000, 160_000


class Draws(NamedTuple):
    """The values of all named sites, and the unconstrained form of the random ones."""

    values: dict[str, Any]
    unconstrained: dict[str, Any]


class Sites:
    """A dict of distributions or a model. `bounds` truncate the sites that they name."""

    def __init__(self, prior: Any, bounds: Mapping[str, tuple[float, float]] | None = None) -> None:
        self._model = partial(_independent, prior) if isinstance(prior, Mapping) else prior
        self._bounds = {n: ends for n, ends in (bounds or {}).items() if np.isfinite(ends).any()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Sites, (self._model, self._bounds)

    def __call__(self) -> dict[str, Array]:
        """Run the prior inside another model, and return its named values."""
        with _Recorder() as recorder:
            self._model()
        if self._bounds:
            numpyro.factor("bounds", self._log_indicator(recorder.values))
        return recorder.values

    def _log_indicator(self, values: dict[str, Array]) -> Any:
        return sum(
            jnp.where((low <= values[name]) & (values[name] <= high), 0, -jnp.inf).sum()
            for name, (low, high) in self._bounds.items()
        )

    def _run(self, handler: Any) -> tuple[dict[str, Any], dict[str, Array]]:
        """The sample sites and the named values, apart from any model that is running."""
        with _HANDLER_STACK, handlers.block(), handlers.trace() as trace, handler:
            try:
                self._model()
            except NotImplementedError:
                raise InputError("The prior cannot be sampled; it must be proper.") from None
        values = {name: site["value"] for name, site in trace.items() if _is_named(site)}
        return {name: site for name, site in trace.items() if site["type"] == "sample"}, values

    def _transform(self, site: dict[str, Any]) -> Any:
        support = site["fn"].support
        if site["name"] in self._bounds:
            bounds: tuple[Any, Any] = self._bounds[site["name"]]
            low, high = bounds
            has_low = np.isfinite(low) or hasattr(support, "lower_bound")
            has_high = np.isfinite(high) or hasattr(support, "upper_bound")
            low = jnp.maximum(low, getattr(support, "lower_bound", low))
            high = jnp.minimum(high, getattr(support, "upper_bound", high))
            one_sided = constraints.greater_than(low) if has_low else constraints.less_than(high)
            support = constraints.interval(low, high) if has_low and has_high else one_sided
        return biject_to(support)

    def _draw_one(self, key_data: Any) -> tuple[Draws, Array]:
        key = jax.random.wrap_key_data(key_data, impl="threefry2x32")
        sites, values = self._run(handlers.seed(rng_seed=key))
        latent = {name: site for name, site in sites.items() if not site["is_observed"]}
        self._supports = {name: type(site["fn"].support) for name, site in latent.items()}
        unconstrained = {
            name: self._transform(site).inv(site["value"])
            for name, site in latent.items()
            if not site["fn"].support.is_discrete
        }
        # Forward draws know nothing of observed sites, factors, scaling or bounds.
        log_weight = jnp.zeros(()) + self._log_indicator(values)
        for name, site in sites.items():
            if name not in latent or site["scale"] is not None:
                log_weight += _log_prob(site, less=int(name in latent))
        return Draws(values, unconstrained), log_weight

    @cached_property
    def _example(self) -> Draws:
        with own_settings(), explaining_trace_errors(_ROLE):
            return jax.eval_shape(lambda key: self._draw_one(key)[0], _KEY_DATA)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of each named site."""
        return {name: value.shape for name, value in self._example.values.items()}

    @cached_property
    def sampler(self) -> Traced:
        return Traced(self._draw_one, _KEY_DATA, role=_ROLE)

    def draw(self, random: np.random.Generator, count: int) -> Draws:
        return _draws(self.sampler, random, count)

    def curve_draws(self, random: np.random.Generator, count: int, log: bool) -> Draws:
        """Draws that are checked for a usable location and scale."""
        draws = self.draw(random, count)
        for name in ("location", "scale"):
            if name not in draws.values or draws.values[name].ndim != 1:
                raise InputError(
                    f"The prior needs a scalar site {name!r}; it has {[*draws.values]}."
                )
        if draws.values["scale"].min() <= 0:
            raise InputError(
                "The prior gives scales that are not positive. Put it on the size of the scale; "
                "the curve's direction is set apart from it."
            )
        if log and np.mean(draws.values["location"] <= 0) > 0.01:
            raise InputError(
                f"With {spelled(log=True)} the prior's location is in the level's own units, and "
                "must be positive."
            )
        return draws

    def constrainer(self, draws: Draws) -> Traced:
        """Map unconstrained values to the named ones, the sites' log priors and log Jacobian."""
        if not self._supports or len(draws.unconstrained) < len(self._supports):
            raise InputError(
                "NUTS needs a prior with at least one random site, and all of them continuous."
            )

        def constrained(free: dict[str, Array]) -> tuple[Any, ...]:
            log_jacobians = []

            def value_of(site: dict[str, Any]) -> Array | None:
                if site["type"] != "sample" or site["name"] not in free:
                    return None
                transform, given = self._transform(site), free[site["name"]]
                log_jacobians.append(transform.log_abs_det_jacobian(given, transform(given)).sum())
                return transform(given)

            sites, values = self._run(handlers.substitute(substitute_fn=value_of))
            log_priors = {name: _log_prob(site) for name, site in sites.items()}
            return values, log_priors, sum(log_jacobians) + self._log_indicator(values)

        return Traced(constrained, jax.tree.map(lambda x: x[0], draws.unconstrained), role=_ROLE)

    def is_unbounded_pair(self, log: bool) -> bool:
        """Whether it is just a location and a scale, with no bounds of their own."""
        kinds = {"location": constraints.positive if log else constraints.real}
        kinds["scale"] = constraints.positive
        return set(self.shapes) == set(self._supports) == set(kinds) and all(
            self._supports[name] is type(kind) for name, kind in kinds.items()
        )

    def density(self, frame: Curve) -> Density:
        """That of the location and the scale, with any other sites integrated out."""
        draws = self.curve_draws(np.random.default_rng(0), _DRAWS, frame.log)
        pair = in_standard_units(frame, draws.values)
        middles = [middle(each) for each in pair]
        shape = self._shape(frame, draws, pair)
        return _SitesDensity(self.sampler, shape, frame, (*middles[0], *middles[1]))

    def _shape(self, frame: Curve, draws: Draws, pair: tuple[Floats, Floats]) -> LogDensity:
        """Exact where the sites allow it, and else from their draws."""
        fixed = {
            name: float(values[0]) if np.ptp(values) == 0 else None
            for name, values in zip(("location", "scale"), pair, strict=True)
        }
        if set(self._supports) == {name for name, value in fixed.items() if value is None}:
            log_prob = Traced(self._log_density, {"location": 1.0, "scale": 1.0}, role=_ROLE)
            return OwnSites(log_prob, frame, tuple(fixed.values()))
        free = draws.unconstrained
        is_two = len(self._supports) == 2 and [each.ndim for each in free.values()] == [1, 1]
        if is_two and (inverted := InvertedSites.of(self.constrainer(draws), frame, free, pair)):
            return inverted
        random = np.random.default_rng(1)
        batches = [self.draw(random, _DRAWS).values for _ in range(_TABULATED_DRAWS // _DRAWS)]
        return Tabulated.of(np.hstack([in_standard_units(frame, each) for each in batches]))

    def _log_density(self, values: dict[str, Array]) -> Any:
        return jnp.zeros(()) + sum(
            jnp.where(s["is_observed"] or s["fn"].support(s["value"]), _log_prob(s), -jnp.inf)
            for s in self._run(handlers.substitute(data=values))[0].values()
        )


class _Recorder(numpyro.primitives.Messenger):
    """Keeps values as the prior names them, before an outer handler renames or conditions them."""

    def __enter__(self) -> _Recorder:
        self.values: dict[str, Array] = {}
        self._names: list[Any] = []
        super().__enter__()
        return self

    def process_message(self, site: dict[str, Any]) -> None:
        self._names.append(site["name"] if _is_named(site) else None)

    def postprocess_message(self, site: dict[str, Any]) -> None:
        if (name := self._names.pop()) is not None:
            self.values[name] = site["value"]


def _is_named(site: dict[str, Any]) -> bool:
    if site["type"] == "sample":
        return not site["is_observed"]
    return site["type"] == "deterministic"


def _log_prob(site: dict[str, Any], less: int = 0) -> Array:
    power = (1 if site["scale"] is None else site["scale"]) - less
    return jnp.sum(power * site["fn"].log_prob(site["value"]))


def _independent(distributions: Mapping[str, Any]) -> None:
    for name, distribution in distributions.items():
        if isinstance(distribution, dist.Distribution):
            numpyro.sample(name, distribution)
        else:
            numpyro.deterministic(name, jnp.asarray(distribution, float))


@compiled
def _draw_batch(sampler: Traced, seed: Any, first: Any) -> tuple[Draws, Array]:
    # A design starts from these draws, so other keys would move the levels of stored tests.
    key_of = partial(jax.random.fold_in, jax.random.key(seed, impl="threefry2x32"))
    return jax.vmap(sampler)(jax.random.key_data(jax.vmap(key_of)(first + jnp.arange(_DRAWS))))


def _draw_each(sampler: Traced, seed: Any, count: int) -> tuple[Draws, Array]:
    """In batches of one size, so that no count costs a compile."""
    batches = [_draw_batch(sampler, seed, first) for first in np.arange(0, count or 1, _DRAWS)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *batches)


def _draws(sampler: Traced, random: np.random.Generator, count: int) -> Draws:
    batches = [_draw_each(sampler, random.integers(2**63), count)]
    if not batches[0][1].any():
        return batches[0][0]
    more = min(_OVERSAMPLING, 10**6 // count) - 1
    batches += [_draw_each(sampler, random.integers(2**63), count) for _ in range(more)]
    draws, log_weights = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
    if not np.isfinite(log_weights).any():
        raise InputError("The prior has no weight within the model's bounds and its own factors.")
    weights = np.nan_to_num(np.exp(log_weights - np.nanmax(log_weights)))
    chosen = random.choice(len(weights), count, p=weights / weights.sum())
    return jax.tree.map(lambda values: values[chosen], draws)


class _SitesDensity(NamedTuple):
    """The `Density` of a model."""

    sampler: Traced
    shape: LogDensity
    frame: Curve
    extent: tuple[Any, Any, Any, Any]

    def log_density(self, location: Array, log_scale: Array) -> Array:
        return jnp.vectorize(self.shape)(location, log_scale)

    def draw(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        return in_standard_units(self.frame, _draws(self.sampler, random, count).values)


def default_sites(frame: Curve, base: StudentPrior) -> dict[str, dist.Distribution]:
    """For a location or a scale that a dict leaves out."""
    unit, centre = abs(frame.scale), to_axis(frame.location, frame.log)
    with own_settings():
        location = _student(base.df, centre, unit * base.spread, frame.log)
        return {"location": location, "scale": _scale_prior(base, np.log(unit))}


def density_sites(density: Any, frame: Curve) -> dict[str, Array]:
    """A t prior or fake data as a NumPyro model: "scale", then "location", in the user's units."""
    base, unit = density.base if isinstance(density, FakePrior) else density, abs(frame.scale)
    scale = numpyro.sample("scale", _scale_prior(base, jnp.log(unit)))
    if isinstance(density, StudentPrior):
        centre = frame.axis.x_at(density.centre - density.anchor * scale / unit)
        prior = _student(density.df, centre, unit * density.spread_at(scale / unit), frame.log)
        return {"location": numpyro.sample("location", prior), "scale": scale}
    support = constraints.positive if frame.log else constraints.real
    location = jnp.asarray(numpyro.sample("location", dist.ImproperUniform(support, (), ())))
    log_scale = jnp.log(scale / unit)
    joint = density.log_density(frame.standardize(location), log_scale)
    stretch = jnp.log(unit * (location if frame.log else 1))
    numpyro.factor("fake_data", joint - base.of_scale(log_scale) - stretch)
    return {"location": location, "scale": scale}


def _student(df: Any, centre: Any, spread: Any, in_logs: bool) -> dist.Distribution:
    student = dist.StudentT(df, centre, spread)
    return dist.TransformedDistribution(student, ExpTransform()) if in_logs else student


def _scale_prior(prior: StudentPrior, log_unit: Any) -> dist.Distribution:
    centre, chance = log_unit + prior.scale_centre, prior.chance_too_small
    if chance is None:
        return _student(prior.scale_df, centre, prior.scale_spread, True)
    shift, spread, df = np.array([(0.0, prior.scale_spread, prior.scale_df), TOO_SMALL_GUESS]).T
    shares = dist.Categorical(np.array([1 - chance, chance]))
    mixture = dist.MixtureSameFamily(shares, dist.StudentT(df, centre + shift, spread))
    return dist.TransformedDistribution(mixture, ExpTransform())
