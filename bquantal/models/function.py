"""`bq.Model`: curves given by a user's function with named parameters."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import LOG_ZERO, checked_levels, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled, is_traced
from bquantal.core.errors import InputError
from bquantal.core.knots import Knots
from bquantal.core.links import Pair
from bquantal.core.padding import in_pieces
from bquantal.core.user_code import TracedElementwise
from bquantal.models.asymptotes import Asymptotes
from bquantal.models.model import CurveModel, SearchSpace, Values, log_odds_and_gradient


class Model:
    """A family of curves: `function(level, **parameters)` gives the probability of a response.

    Args:
        function: Written in JAX, for an array of levels. With `log=True` it is given ln(level). It
            may return the probabilities of a response and of none, as a pair.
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
        self.start = {key: _checked_start(key, value) for key, value in start.items()}
        self.function, self.names = function, tuple(start)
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

    def search_space(self, knots: Knots) -> SearchSpace:
        """The starts and bounds of a fit. A subclass may derive them from the data."""
        lower, upper = np.array(list(self.bounds.values())).T
        return SearchSpace(np.array([list(self.start.values())]), lower, upper)

    def family(self, log: bool = False) -> FunctionFamily:
        """The curves that the function gives now."""
        example = {name: np.zeros(np.shape(self.start.get(name, 0))) for name in self.names}
        tails = partial(_both_tails, self.function)
        traced = TracedElementwise(tails, 0.0, example, role=f"the {self.name} model")
        return FunctionFamily(traced, None, self.names, log, _Host(self))

    @property
    def curve(self) -> ModelCurve:
        """The curve at the start values."""
        return self.family().curve(self.start, Asymptotes())

    def __call__(self, level: Any) -> Array:
        return self.curve(level)

    def predict(self, levels: Any) -> Floats:
        return self.curve.predict(levels)

    def __repr__(self) -> str:
        return f"{self.name} model({listed(self.start)})"


type ModelLike = Model | Callable[..., Any]


class _Host:
    """Holds what only the host reads, so that it tells no two compiled programs apart."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Host)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FunctionFamily:
    """The `Family` of a `Model`.

    `controls` is None if the function has its own value at level 0. Otherwise it holds the G of a
    control, 0 or 1, and a tested x at which the function can safely be run in its place.
    """

    function: TracedElementwise
    controls: tuple[float, float] | None
    names: tuple[str, ...] = field(metadata={"static": True})
    log: bool = field(metadata={"static": True})
    host: _Host = field(metadata={"static": True})

    def tails(self, values: Values, x: Any) -> Pair:
        """G and 1 - G."""
        values = {name: values[name] for name in self.names}
        if self.controls is None:
            return self.function(x, values)
        (at_control, tested), is_control = self.controls, x == LOG_ZERO
        hit, miss = self.function(jnp.where(is_control, tested, x), values)
        return jnp.where(is_control, at_control, hit), jnp.where(is_control, 1 - at_control, miss)

    def log_tails(self, values: Values, x: Any) -> Pair:
        hit, miss = self.tails(values, x)
        precision = jnp.finfo(hit.dtype)
        valid = jnp.minimum(hit, miss) >= -8 * precision.eps
        # The least value keeps second derivatives finite where a tail underflows.
        hit, miss = (jnp.log(jnp.maximum(tail, precision.tiny**0.3)) for tail in (hit, miss))
        return jnp.where(valid, hit, jnp.nan), jnp.where(valid, miss, jnp.nan)

    def from_parameters(self, parameters: Values) -> Values:
        return parameters

    def parameters(self, values: Values) -> dict[str, float]:
        return {name: float(values[name]) for name in self.names}

    def search_space(self, knots: Knots, controls: Floats, asymptotes: Asymptotes) -> SearchSpace:
        model = self.host.model
        rule = f"the {model.name} model has {len(self.names)} parameters, and needs as many"
        levels = knots.size + bool(controls[1] and self.controls is None)
        checks.require(levels >= len(self.names), "The number of distinct levels", levels, rule)
        space, x = model.search_space(knots), knots.axis.x_at(knots.level)
        log_odds, gradient, _ = log_odds_and_gradient(CurveModel(self), space.starts[0], x)
        if np.isnan(log_odds).any():
            raise InputError(
                f"At its start values the {model.name} model gives no probability from 0 to 1 at "
                f"level {knots.axis.level_at(knots.level[np.isnan(log_odds)][0]):.10g}. Check the "
                "function and its start values."
            )
        sensitivity = np.sqrt(np.mean(gradient**2, axis=1))
        return space._replace(unit=1 / np.where(sensitivity > 0, sensitivity, 1))

    @property
    def can_be_fitted(self) -> bool:
        """Whether its parameters are single numbers, and nothing in it waits on a user's trace."""
        return not is_traced(self) and not any(map(np.ndim, self.host.model.start.values()))

    def has_own_background(self) -> bool:
        """Whether the function itself lets controls respond: at level 0 it is neither 0 nor 1."""
        model = self.host.model
        # A background that starts at 0 still counts, so each start is moved a little.
        near = {
            name: np.clip(value + np.array([-1e-6, 1e-6]), *model.bounds[name])
            for name, value in model.start.items()
            if np.ndim(value) == 0
        }
        starts = [model.start | {name: ends[i] for name, ends in near.items()} for i in (0, 1)]
        chances = [self.curve(start, Asymptotes()).predict(0.0) for start in starts if start]
        return any(1e-12 < chance < 1 - 1e-12 for chance in chances)

    def curve(self, values: Values, asymptotes: Asymptotes) -> ModelCurve:
        return ModelCurve(self, tuple(values[name] for name in self.names), asymptotes)


class ModelCurve(NamedTuple):
    """A model at given parameters. A JAX pytree: calling it is traceable."""

    family: FunctionFamily
    values: tuple[Any, ...]
    asymptotes: Asymptotes

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(zip(self.family.names, self.values, strict=True))

    def __call__(self, level: Any) -> Array:
        return self.asymptotes.absolute(self.family.tails(self.parameters, self._x(level))[0])

    def log_tails(self, level: Any) -> Pair:
        """The log probabilities of a response and of none."""
        return self.asymptotes.log_tails(self.family.log_tails(self.parameters, self._x(level)))

    def predict(self, levels: Any) -> Floats:
        """The probability of a response at each level, as float64 NumPy."""
        flat = checked_levels(levels, self.family.log)
        return in_pieces(_call, self, flat).reshape(np.shape(levels))

    def _x(self, level: Any) -> Array:
        return to_axis(jnp.asarray(level, float), self.family.log)


_call = compiled(ModelCurve.__call__)


def as_model(model: ModelLike) -> Model:
    if isinstance(model, type):
        raise InputError(f"model is the class {model.__name__}; give {model.__name__}().")
    return model if isinstance(model, Model) else Model(model)


def listed(values: Values) -> str:
    return ", ".join(f"{name} {value:.6g}" for name, value in values.items())


def _checked_start(name: str, value: Any) -> Any:
    """A posterior's parameters may be arrays."""
    return value if np.ndim(value) else checks.number(f"start of {name}", value)


def _both_tails(function: Callable[..., Any], x: Array, values: Values) -> Pair:
    found = function(x[None], **values)
    pair = found if isinstance(found, tuple) else (found, 1 - found)
    hit, miss = (jnp.asarray(tail, float).reshape(()) for tail in pair)
    return hit, miss


def _defaults(function: Callable[..., Any]) -> dict[str, float]:
    _, *parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}
