import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import LINKS, location_mle
from scipy import special, stats

import bquantal as bq

DATA = bq.Data([1, 2, 3, 4], [2, 7, 13, 18], 20)


@pytest.mark.parametrize("link", LINKS)
def test_log_likelihood_matches_scipy(link, x64):
    expected = stats.binom.logpmf(DATA.responses, 20, LINKS[link].cdf(DATA.level, 2.2, 0.8))
    curve = bq.Curve(link, 2.2, 0.8)
    np.testing.assert_allclose(bq.log_likelihood(curve, DATA, pointwise=True), expected)
    np.testing.assert_allclose(bq.log_likelihood(lambda x: curve(x), DATA), expected.sum())


@pytest.mark.parametrize("precise", [False, True])
def test_log_likelihood_under_grad_jit_and_vmap(precise):
    def at(location, data):
        return bq.log_likelihood(bq.Curve("logit", location, 1.0), data)

    locations = np.array([1.0, 2.0, 3.5])
    expected = (20 * special.expit(DATA.level - locations[:, None]) - DATA.responses).sum(axis=1)
    with jax.enable_x64(precise):
        score = jax.jit(jax.vmap(jax.grad(at), (0, None)))(locations, DATA)
        by_curve = jax.grad(bq.log_likelihood)(bq.Curve("logit", 2.0, 1.0), DATA)
    np.testing.assert_allclose(score, expected, rtol=1e-4)
    np.testing.assert_allclose(by_curve.location, expected[1], rtol=1e-4)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_unseen_outcomes_far_out_count_for_nothing(link, x64):
    data = bq.Data([0, 1, 1e300], [0, 1, 1])
    value, slope = jax.value_and_grad(bq.log_likelihood)(bq.Curve(link, 1, 0.1, log=True), data)
    assert value == pytest.approx(LINKS[link].logcdf(0))
    assert np.isfinite([slope.location, slope.scale]).all()


def location_fit(level, responses, link="logit", start=0.0):
    data = bq.Data(level, responses)
    return bq.maximize(lambda at: bq.log_likelihood(bq.Curve(link, at, 1.0), data), start)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_solver_reaches_the_maximum_from_far_away(link, x64):
    level, responses = [0.0, 1, 2, 3], [0, 1, 0, 1]
    found = jax.vmap(lambda start: location_fit(level, responses, link, start))(
        jnp.array([-1e4, -200, -20, 0, 30, 1e6])
    )
    assert found.converged.all()
    np.testing.assert_allclose(found.x, location_mle(link, level, responses), atol=1e-6)


@pytest.mark.parametrize("precise", [False, True])
def test_solver_reports_each_member_of_a_batch(precise):
    responses = np.array([[0, 1, 0, 1], [1, 1, 1, 1], [0, 0, 0, 0.0]])
    with jax.enable_x64(precise):
        found = jax.jit(jax.vmap(location_fit, (None, 0)))(np.arange(4.0), responses)
    assert found.converged.tolist() == [True, False, False]
    assert float(found.x[0]) == pytest.approx(1.5, abs=1e-5)


def test_solver_is_differentiable(x64):
    level, responses = np.array([0.0, 1, 2, 5]), [0, 1, 0, 1]
    information = stats.logistic.pdf(level - location_mle("logit", level, responses))
    influence = jax.jit(jax.grad(lambda x: location_fit(x, responses).x))(level)
    np.testing.assert_allclose(influence, information / information.sum(), rtol=1e-6)


@pytest.mark.parametrize("precise", [False, True])
def test_solver_in_two_dimensions(precise):
    def solve(a):
        return bq.maximize(
            lambda x: -((a - x[0]) ** 2) - 100 * (x[1] - x[0] ** 2) ** 2, jnp.array([-1.2, 1])
        )

    with jax.enable_x64(precise):
        found = jax.jit(jax.vmap(solve))(jnp.array([1.0, 2.0]))
        slope = jax.grad(lambda a: solve(a).x[1])(2.0)
    assert found.converged.all()
    np.testing.assert_allclose(found.x, [[1, 1], [2, 4]], rtol=1e-4)
    assert float(slope) == pytest.approx(4, rel=1e-2)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_solver_in_extreme_units(unit, x64):
    def objective(x):
        return -jnp.sum(jnp.cosh(x / unit - 3))

    for start in (0.0, jnp.zeros(2)):
        found = bq.maximize(objective, start)
        assert found.converged
        np.testing.assert_allclose(found.x / unit, 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("objective", "start"),
    [
        (lambda x: x, 0.0),
        (lambda x: x**2, 0.0),
        (lambda x: jnp.nan * x, 0.0),
        (lambda x: x[0] ** 2 - x[1] ** 2, [0.0, 1.0]),
        (lambda x: -jnp.exp(-x[0]) - x[1] ** 2, [0.0, 1.0]),
    ],
)
def test_solver_admits_failure(objective, start, x64):
    assert not bq.maximize(objective, start).converged


def test_solver_turns_back_where_the_objective_is_undefined(x64):
    found = bq.maximize(lambda x: jnp.sum(jnp.sqrt(x) - 10 * x), [3.0])
    assert found.converged
    assert found.x[0] == pytest.approx(1 / 400)


def test_scores_match_the_papers_formulas(x64):
    t = np.linspace(-4, 4, 17)
    np.testing.assert_allclose(bq.Scores("logit").r(t), special.expit(t))
    np.testing.assert_allclose(bq.Scores("logit").q(t), special.expit(t) - 1)
    probit = np.sqrt(2 * np.pi) / 4 * stats.norm.pdf(t) / stats.norm.sf(t)
    np.testing.assert_allclose(bq.Scores("probit").r(t), probit)
    cauchy = 1 / ((1 + (np.pi * t) ** 2) * (2 - 4 / np.pi * np.arctan(np.pi * t)))
    np.testing.assert_allclose(bq.Scores("cauchit", scale=1 / np.pi).r(t), cauchy)
    np.testing.assert_allclose(bq.LinearScores(2, 0.3).q(t), -0.3 + 2 * t, atol=1e-15)


@pytest.mark.parametrize("link", LINKS)
def test_scores_are_normalised_and_their_root_is_the_mle(link, x64):
    scores = bq.Scores(link, 0.9, bq.matched_scale(link, 0.25, 0.9))
    assert [scores.r(0), scores.q(0)] == pytest.approx([0.1, -0.9])
    assert 0.9 * jax.grad(scores.r)(0.0) + 0.1 * jax.grad(scores.q)(0.0) == pytest.approx(0.25)
    location = location_mle(link, DATA.level, DATA.responses, 20, scores.scale)
    root = location + scores.scale * LINKS[link].ppf(0.9)
    assert jax.jit(scores.S)(root, DATA) == pytest.approx(0, abs=1e-5)
