"""The safeguarded Newton solver, with derivatives from autodiff.

One loop serves every problem. In one dimension a bracket guards Halley's third-order step, and the
objective's value is not needed. In several, a trust radius guards Newton's step.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

type Objective = Callable[[Array], Array]

MAX_ITERATIONS = 200
_FIRST_REACH = 4.0


class Solution(NamedTuple):
    """Where the solver stopped. `x` is the answer only if `converged` is true."""

    x: Array
    value: Array
    converged: Array
    iterations: Array


class Slopes(NamedTuple):
    """The first three derivatives of a function of one number."""

    first: Array
    second: Array
    third: Array


class Quadratic(NamedTuple):
    """The value and first two derivatives of a function of a vector."""

    value: Array
    gradient: Array
    hessian: Array

    def extrapolate(self, step: Array) -> Array:
        return self.value + jnp.sum(step * (self.gradient + 0.5 * jnp.sum(self.hessian * step, -1)))

    def through(self, inner: Callable[[Array], Array], x: Array) -> Quadratic:
        """The chain rule: these derivatives are at inner(x), and those returned are in x."""
        at = inner(x)
        return quadratic(lambda x: self.extrapolate(inner(x) - at), x)


class Search(NamedTuple):
    """The solver's state: `local` holds the derivatives at `at`, and `x` is the step from there."""

    x: Array
    at: Array
    local: Any
    guard: Any
    converged: Array
    iterations: Array


class _Bracket(NamedTuple):
    lower: Array
    upper: Array
    last_step: Array
    last_halley: Array


def maximize(
    objective: Objective,
    start: ArrayLike,
    *,
    tolerance: float = 1e-10,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """Climb from `start`, a number or a vector, to a local maximum of a JAX function.

    Works under `jit`, `vmap` and `grad`; the answer is differentiated implicitly with respect to
    whatever `objective` closes over. Where there is no maximum, `converged` is false.
    """
    start = jnp.asarray(start, dtype=jnp.result_type(float))
    if start.ndim == 0:
        root = find_root(
            partial(derivative, objective),
            start,
            tolerance=tolerance,
            max_iterations=max_iterations,
        )
        return root._replace(value=objective(root.x))

    def flat(x: Array) -> Array:
        return objective(x.reshape(start.shape))

    def search(_: Objective, x: Array) -> Search:
        return climb(partial(quadratic, flat), x, tolerance, max_iterations)

    found = _implicit(jax.jacfwd(flat), start.ravel(), search)
    return found._replace(x=found.x.reshape(start.shape), value=flat(found.x))


def find_root(
    falling: Objective,
    start: ArrayLike,
    *,
    tolerance: float = 1e-10,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """Find where a function of one number falls through zero."""

    def search(function: Objective, x: Array) -> Search:
        return climb_line(partial(root_slopes, function), x, tolerance, max_iterations)

    return _implicit(falling, jnp.asarray(start, dtype=jnp.result_type(float)), search)


def _implicit(
    equation: Objective, start: Array, search: Callable[[Objective, Array], Search]
) -> Solution:
    def solve(function: Objective, x: Array) -> tuple[Array, Array]:
        found = search(function, x)
        # custom_root cannot differentiate past integer or boolean extras.
        return found.x, jnp.stack([found.converged, found.iterations]).astype(x.dtype)

    def solve_linear(linear: Objective, y: Array) -> Array:
        if y.ndim == 0:
            return y / linear(jnp.ones_like(y))
        return jnp.linalg.solve(jax.jacfwd(linear)(jnp.zeros_like(y)), y)

    x, (converged, iterations) = lax.custom_root(equation, start, solve, solve_linear, has_aux=True)
    return Solution(x, equation(x), converged > 0, iterations.astype(int))


def derivative(function: Objective, x: Array) -> Array:
    """Forward mode, elementwise."""
    return jax.jvp(function, (x,), (jnp.ones_like(x),))[1]


def root_slopes(function: Objective, x: Array) -> Slopes:
    """A function and its next two derivatives, read as the slopes of its integral."""

    def with_slope(x: Array) -> tuple[Array, Array]:
        return jax.jvp(function, (x,), (jnp.ones_like(x),))

    (first, second), (_, third) = jax.jvp(with_slope, (x,), (jnp.ones_like(x),))
    return Slopes(first, second, third)


def slopes(objective: Objective, x: Array) -> Slopes:
    return root_slopes(partial(derivative, objective), x)


def quadratic(objective: Objective, x: Array) -> Quadratic:
    def gradient(x: Array) -> tuple[Array, tuple[Array, Array]]:
        first, value = jax.jacfwd(lambda x: (objective(x),) * 2, has_aux=True)(x)
        return first, (value, first)

    hessian, (value, first) = jax.jacfwd(gradient, has_aux=True)(x)
    return Quadratic(value, first, hessian)


def climb_line(
    expand: Callable[[Array], Slopes],
    start: Array,
    tolerance: float = 1e-10,
    max_iterations: ArrayLike = MAX_ITERATIONS,
    *,
    known: Slopes | None = None,
    bracket: tuple[ArrayLike, ArrayLike] = (-jnp.inf, jnp.inf),
    stride: float = jnp.inf,
) -> Search:
    """Maximise over one number.

    `known` gives the slopes at `start`, and saves an evaluation. A finite `stride` keeps the first
    steps about that short, so that the search ends at the nearest maximum.
    """
    zero = jnp.zeros_like(start)
    guard = _Bracket(zero + bracket[0], zero + bracket[1], zero + stride, zero + jnp.inf)
    step = partial(_bracketed_step, tolerance=_reachable(tolerance, start))
    search = _begin(start, Slopes(zero, zero, zero), guard)
    if known is not None:
        search = step(search, known)
    return _iterate(expand, step, search, max_iterations)


def climb(
    expand: Callable[[Array], Quadratic],
    start: Array,
    tolerance: float = 1e-10,
    max_iterations: ArrayLike = MAX_ITERATIONS,
    *,
    held: int = 0,
    negligible: ArrayLike | None = None,
) -> Search:
    """Maximise over a vector, leaving its first `held` entries as they are.

    The search also ends, unconverged, once a step would gain less than `negligible`. Its value is
    then that of a supremum.
    """
    nothing = Quadratic(
        jnp.full((), -jnp.inf, start.dtype),
        jnp.zeros_like(start),
        jnp.zeros(start.shape * 2, start.dtype),
    )
    radius = _FIRST_REACH * (1 + jnp.linalg.norm(start))
    step = partial(_trusted_step, tolerance=_reachable(tolerance, start), held=held)

    def ending_early(search: Search, trial: Quadratic) -> Search:
        search = step(search, trial)
        gain = jnp.sum(search.local.gradient * (search.x - search.at))
        stalled = gain < jnp.asarray(negligible)
        return search._replace(iterations=jnp.where(stalled, max_iterations, search.iterations))

    begun = _begin(start, nothing, radius)
    return _iterate(expand, step if negligible is None else ending_early, begun, max_iterations)


def best_climb(
    expand: Callable[[Array], Quadratic],
    starts: Any,
    tolerance: float = 1e-10,
    max_iterations: ArrayLike = MAX_ITERATIONS,
    *,
    held: int = 0,
    negligible: ArrayLike | None = None,
) -> Search:
    """`climb` from each row of `starts`, and keep the highest."""

    def from_start(start: Array) -> Search:
        return climb(expand, start, tolerance, max_iterations, held=held, negligible=negligible)

    if len(starts) == 1:
        return from_start(jnp.asarray(starts[0]))
    searches = lax.map(from_start, starts)
    # Of searches that end at one maximum, prefer one that knows it.
    best = jnp.argmax(searches.local.value + 1e-4 * searches.converged)
    return jax.tree.map(lambda leaf: leaf[best], searches)


def _reachable(tolerance: float, x: Array) -> float:
    return max(tolerance, 4 * float(jnp.finfo(x.dtype).eps))


def _begin(start: Array, local: Any, guard: Any) -> Search:
    return Search(start, start, local, guard, jnp.zeros((), bool), jnp.zeros((), jnp.int32))


def _iterate(
    expand: Callable[[Array], Any],
    step: Callable[[Search, Any], Search],
    search: Search,
    max_iterations: ArrayLike,
) -> Search:
    return lax.while_loop(
        lambda search: ~search.converged & (search.iterations < max_iterations),
        lambda search: step(search, expand(search.x)),
        search,
    )


def _bracketed_step(search: Search, local: Slopes, tolerance: float) -> Search:
    x, (lower, upper, last_step, last_halley) = search.x, search.guard
    # Where the objective is undefined, turn back.
    rising = jnp.where(jnp.isnan(local.first), x < search.at, local.first > 0)
    lower, upper = jnp.where(rising, x, lower), jnp.where(rising, upper, x)

    inverse = 1 / local.second
    newton = -local.first * inverse
    bend = 0.5 * newton * local.third * inverse
    halley = newton / (1 + jnp.clip(bend, -0.5, 1))
    size = jnp.abs(halley)
    concave = local.second < 0
    # Halley's error is cubic in the step. The second test holds in the objective's own units.
    converged = concave & (
        (size * jnp.maximum(size * size, bend * bend) <= tolerance)
        & (jnp.abs(local.first) * size <= tolerance ** (1 / 3))
        | (size <= 4 * jnp.finfo(x.dtype).eps * jnp.abs(x))
    )

    reach = jnp.where(jnp.isinf(last_step), _FIRST_REACH + 0.5 * jnp.abs(x), 2 * last_step)
    reach = jnp.where(jnp.isinf(upper - lower), reach, jnp.inf)
    inside = (lower < x + halley) & (x + halley < upper)
    # Steps that stop shrinking are crawling along an exponential tail.
    trusted = concave & inside & (size < reach) & (size < 0.6 * jnp.fmin(last_step, last_halley))
    widen = x + jnp.where(rising, reach, -reach)
    fallback = jnp.where(jnp.isinf(upper - lower), widen, 0.5 * (lower + upper))
    target = jnp.where(converged | trusted, x + halley, fallback)
    guard = _Bracket(lower, upper, jnp.abs(target - x), size)
    return Search(target, x, local, guard, converged, search.iterations + 1)


def _trusted_step(search: Search, trial: Quadratic, tolerance: float, held: int) -> Search:
    eps = jnp.finfo(search.x.dtype).eps
    best = search.local.value
    accepted = jnp.isfinite(trial.hessian.sum() + trial.gradient.sum() + trial.value) & (
        trial.value >= best - 256 * eps * (1 + jnp.abs(best))
    )
    tried = jnp.linalg.norm(search.x - search.at)
    radius = jnp.where(accepted, jnp.maximum(search.guard, 3 * tried), 0.25 * tried)
    at, local = jax.tree.map(
        partial(jnp.where, accepted), (search.x, trial), (search.at, search.local)
    )

    newton, concave = ascent(local.gradient[held:], -local.hessian[held:, held:])
    newton = jnp.pad(newton, (held, 0))
    # Newton's error is quadratic in the step. The second test holds in the objective's own units.
    converged = (
        concave
        & jnp.all(jnp.abs(newton) <= 0.1 * tolerance**0.5 * (1 + jnp.abs(at)))
        & (jnp.sum(newton * local.gradient) <= tolerance**0.5 + 256 * eps * jnp.abs(local.value))
    )
    shrink = jnp.where(converged, 1, jnp.fmin(1, radius / jnp.linalg.norm(newton)))
    return Search(at + shrink * newton, at, local, radius, converged, search.iterations + 1)


def ascent(gradient: Array, curvature: Array) -> tuple[Array, Array]:
    """Solve curvature @ step = gradient, flipping any pivot that would lead downhill.

    Written out because LAPACK would be called once for each member of a batch of tiny systems.
    """
    info = jnp.finfo(gradient.dtype)
    system = jnp.column_stack([curvature, gradient])
    concave = jnp.ones((), bool)
    for k in range(gradient.size):
        floor = 4 * info.eps * jnp.abs(curvature[k, k]) + info.tiny**0.25
        concave &= system[k, k] > floor
        row = system[k] / jnp.maximum(jnp.abs(system[k, k]), floor)
        is_pivot_row = (jnp.arange(gradient.size) == k)[:, None]
        system = jnp.where(is_pivot_row, row, system - system[:, k, None] * row)
    return system[:, -1], concave


def eliminated(hessian: Any, kept: int) -> Any:
    """The Hessian in the first `kept` parameters, with the others at their maximum."""
    while len(hessian) > kept:
        hessian = hessian[:-1, :-1] - hessian[:-1, -1:] * hessian[-1:, :-1] / hessian[-1, -1]
    return hessian
