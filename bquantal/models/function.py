"""A family of curves with named parameters, and one member of it."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import checked_levels, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.errors import InputError
from bquantal.core.knots import Knots
from bquantal.core.links import Pair
from bquantal.models.evaluation import in_pieces


@jax.tree_util.register_static
class Family(NamedTuple):
    """What must be compiled of a model. Its numbers stay outside, so new ones cost no compile.

    `function` gives the probability, or else the probabilities of both outcomes as a pair.
    """

    function: Callable[..., Any]
    names: tuple[str, ...]

    def tails(self, values: Any, level: Any) -> Pair:
        found = self.function(level, **dict(zip(self.names, values, strict=True)))
        hit, miss = found if isinstance(found, tuple) else (found, 1 - found)
        return jnp.broadcast_to(hit, jnp.shape(level)), jnp.broadcast_to(miss, jnp.shape(level))

    def log_tails(self, values: Any, level: Any) -> Pair:
        """NaN where the function is no probability, so that a search turns back."""
        hit, miss = self.tails(values, level)
        precision = jnp.finfo(jnp.result_type(hit, 0.0))
        valid = jnp.minimum(hit, miss) >= -8 * precision.eps
        # The floor keeps second derivatives finite where a tail underflows.
        hit, miss = (jnp.log(jnp.maximum(tail, precision.tiny**0.3)) for tail in (hit, miss))
        return jnp.where(valid, hit, jnp.nan), jnp.where(valid, miss, jnp.nan)


class ModelCurve(eqx.Module):
    """A model at given parameters. A JAX pytree: calling it is traceable."""

    family: Family
    values: Any
    log: bool = eqx.field(static=True, default=False)

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(zip(self.family.names, self.values, strict=True))

    def __call__(self, level: Any) -> Array:
        return self.family.tails(self.values, to_axis(jnp.asarray(level, float), self.log))[0]

    def log_tails(self, level: Any) -> Pair:
        """The log probabilities of a response and of none."""
        return self.family.log_tails(self.values, to_axis(jnp.asarray(level, float), self.log))

    def predict(self, levels: Any) -> Floats:
        """The probability of a response at each level, as float64 NumPy."""
        return in_pieces(_call, self, checked_levels(levels, self.log)).reshape(np.shape(levels))


_call = compiled(ModelCurve.__call__)


class SearchSpace(NamedTuple):
    """Where a fit looks: rows of start values, and each parameter's bounds."""

    starts: Floats
    lower: Floats
    upper: Floats


class Model:
    """A family of curves: `function(level, **parameters)` gives the probability of a response.

    Args:
        function: Written in JAX, for an array of levels. With `log=True` it is given ln(level).
        start: A first guess at each parameter. By default, the function's own defaults.
        bounds: (lower, upper) for any parameters that have limits. Either may be infinite.
        name: For summaries.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        start: Mapping[str, float] | None = None,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        checks.require(callable(function), "model", function, "give a bq.Model or a JAX function")
        start = _defaults(function) if start is None else start
        try:
            inspect.signature(function).bind(0.0, **start)
        except TypeError as error:
            raise InputError(
                f"The model cannot be called with the level and {list(start)}: {error}. Give "
                "bq.Model(function, start={...}) with a value for each parameter."
            ) from None
        checks.require(len(start) > 0, "start", start, "a model needs at least one parameter")
        self.start = {key: checks.number(f"start of {key}", start[key]) for key in start}
        self.function, self.family = function, Family(function, tuple(start))
        self.name = name or getattr(function, "__name__", "custom").replace("<lambda>", "custom")
        self.bounds = dict.fromkeys(start, (-np.inf, np.inf))
        for key, pair in (bounds or {}).items():
            checks.one_of("A name in bounds", key, start)
            checks.require(np.shape(pair) == (2,), f"bounds of {key}", pair, "give (lower, upper)")
            lower, upper = (checks.number(f"A bound of {key}", end, infinite=True) for end in pair)
            inside = lower < upper and lower <= self.start[key] <= upper
            rule = f"it must lie within its bounds, {lower:g} to {upper:g}"
            checks.require(inside, f"start of {key}", self.start[key], rule)
            self.bounds[key] = lower, upper

    @property
    def curve(self) -> ModelCurve:
        """The curve at the start values."""
        return ModelCurve(self.family, tuple(self.start.values()))

    def __call__(self, level: Any) -> Array:
        return self.curve(level)

    def predict(self, levels: Any) -> Floats:
        return self.curve.predict(levels)

    def search_space(self, knots: Knots) -> SearchSpace:
        """A subclass may derive its starts and bounds from the data."""
        lower, upper = np.array(list(self.bounds.values())).T
        return SearchSpace(np.array([list(self.start.values())]), lower, upper)

    def __repr__(self) -> str:
        values = ", ".join(f"{key}={value:g}" for key, value in self.start.items())
        return f"{self.name} model({values})"


ModelLike: TypeAlias = Model | Callable[..., Any]


def as_model(model: ModelLike) -> Model:
    if isinstance(model, type):
        raise InputError(f"model is the class {model.__name__}; give {model.__name__}().")
    return model if isinstance(model, Model) else Model(model)


def _defaults(function: Callable[..., Any]) -> dict[str, float]:
    _, *parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}
