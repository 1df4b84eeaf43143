"""The border with JAX gives what plain JAX gives, whatever a user's function holds."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from bquantal.core.compiling import compiled

X = np.random.default_rng(0).uniform(0.1, 0.9, 200)
ON_A_CONSTANT = jnp.arange(200)
FUNCTIONS = {
    "loops": lambda x: lax.scan(lambda a, b: (jnp.sin(a) + b, a), 0.0, x)[1],
    "branches": lambda x: lax.switch(jnp.argmax(x) % 2, [jnp.cumsum, jnp.cumprod], x),
    "random": lambda x: x * jax.random.normal(jax.random.key(1), x.shape),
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
