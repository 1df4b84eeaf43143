"""The border with JAX gives what plain JAX gives, whatever a user's function holds."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

from bquantal.core import one_kernel
from bquantal.core.compiling import compiled

X = np.random.default_rng(0).uniform(0.1, 0.9, 200)
ON_A_CONSTANT = jnp.arange(200)
FUNCTIONS = {
    "loops": lambda x: lax.scan(lambda a, b: (jnp.sin(a) + b, a), 0.0, x)[1],
    "branches": lambda x: lax.switch(jnp.argmax(x) % 2, [jnp.cumsum, jnp.cumprod], x),
    "gamma": lambda x: special.gammainc(2.0, x) + special.betainc(2.0, 3.0, x),
    "interpolation": lambda x: jnp.interp(x, jnp.linspace(0, 1, 9), jnp.arange(9.0) ** 2),
    "sorting": lambda x: jnp.sort(x) + lax.top_k(x, 1)[0],
    "one scatter": lambda x: x.at[3].add(1.0),
    "many scatters": lambda x: jnp.zeros(5).at[(5 * x).astype(int)].add(x),
    "small product": lambda x: x.reshape(10, 20) @ x.reshape(20, 10),
    "large product": lambda x: jnp.outer(x, x) @ jnp.outer(x, 1 - x),
    "large sum": lambda x: jnp.exp(x[:, None, None] * x[:, None] * x).sum(axis=1),
    "LAPACK": lambda x: jnp.linalg.solve(x[:9].reshape(3, 3), x[:3]),
    "callback": lambda x: jax.pure_callback(np.flip, jax.typeof(x), x),
    "random": lambda x: jax.random.gamma(jax.random.key(1), x),
    "JAX constant": lambda x: x * ON_A_CONSTANT,
    "large constant": lambda x: jnp.asarray(np.arange(1e5))[(1e5 * x).astype(int)],
    "no work": lambda x: x,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_are_those_of_plain_jax(name, x64):
    found = compiled(FUNCTIONS[name])(X)
    assert type(found) is np.ndarray
    np.testing.assert_allclose(found, jax.jit(FUNCTIONS[name])(X), rtol=1e-10)


@pytest.mark.parametrize("idle", [np.ones(3), np.ones(5000), np.ones(5000, np.int8), np.ones(0)])
def test_an_argument_may_turn_out_not_to_matter(idle):
    @compiled
    def ignoring(x, idle):
        return x + jnp.concatenate([jnp.ones(1), idle])[0]

    np.testing.assert_array_equal(ignoring(np.ones(2000), idle), 2)


def test_random_keys_and_jax_arrays_can_go_out_and_come_back(x64):
    key, large = compiled(lambda: (jax.random.key(7), jnp.ones(5000)))()
    drawn = compiled(lambda key, x: jax.random.normal(key) * x)(key, jnp.asarray(large))
    np.testing.assert_allclose(drawn, jax.random.normal(jax.random.key(7)))


def test_a_users_mesh_is_left_to_them():
    with jax.set_mesh(jax.make_mesh((1,), ("x",), axis_types=(jax.sharding.AxisType.Explicit,))):
        assert compiled(lambda x: 2 * x)(1.5) == 3
        assert not jax.sharding.get_abstract_mesh().empty


def test_threads_share_one_compile():
    traces = []

    @compiled
    def doubled(x):
        traces.append(x)
        return 2 * x

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(doubled, [1.0, 2.0, 3.0, 4.0])) == [2, 4, 6, 8]
    assert len(traces) == 1


@pytest.mark.skipif(not one_kernel._IS_TESTED, reason="this JAX runs the plain program")
@pytest.mark.parametrize(("name", "is_merged"), [("loops", True), ("sorting", False)])
def test_the_fast_path_is_taken(name, is_merged, x64, monkeypatch):
    plain, original = [], one_kernel.compile_plainly
    monkeypatch.setattr(
        one_kernel, "compile_plainly", lambda *a, **k: plain.append(a) or original(*a, **k)
    )
    program = one_kernel.compile_for_cpu(FUNCTIONS[name], (X,), keep_device=False)
    assert bool(plain) != is_merged
    assert program(X).devices().isdisjoint(jax.devices())
