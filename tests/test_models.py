"""Models with named parameters, against the link fit, SciPy and the true parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binom

import bquantal as bq

GAP = bq.ShatterGap(intact=(1700, 60), transition=(2050, 50), shattered=(2450, 70))
ASSAY = bq.Data([1, 2, 4, 8, 16], [2, 5, 9, 15, 18], 20)


def fit_model(data, model, **settings):
    return bq.fit(data, model=model, **settings)


def logistic(level, middle=1.0, width=1.0):
    return jax.nn.sigmoid((level - middle) / width)


def plateau(level, top, middle):
    return top * level**2 / (level**2 + middle**2)


def shots(count, seed):
    random = np.random.default_rng(seed)
    velocity = random.uniform(1432, 2773, count)
    return bq.Data(velocity, random.random(count) < GAP.predict(velocity))


@pytest.mark.parametrize(
    ("data", "log"),
    [(ASSAY, True), (ASSAY, False), (bq.Data([1, 2, 4, 8, 16], [1, 14, 5, 19, 18], 20), True)],
)
def test_a_logistic_model_is_the_logit_fit(data, log):
    ours, link = fit_model(data, logistic, log=log), bq.fit(data, log=log)
    assert ours.parameters["width"] == pytest.approx(link.scale, rel=1e-7)
    assert (ours.loglik, ours.dispersion) == pytest.approx((link.loglik, link.dispersion))
    found, expected = ours.quantile([0.5, 0.99], 0.8), link.quantile([0.5, 0.99], 0.8)
    columns = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(found[columns], expected[columns], rtol=2e-3)
    assert found.note.tolist() == expected.note.tolist()


def test_an_open_side_is_infinite():
    data = bq.Data([1, 2, 3, 4], [1, 1, 2, 3], 10)
    (row,) = fit_model(data, bq.Model(logistic, {"middle": 5, "width": 2})).quantile().itertuples()
    assert row.lower == pytest.approx(bq.fit(data).quantile().lower[0], rel=1e-4)
    assert row.upper == np.inf


@pytest.mark.parametrize("top", [(0, 1), (0, 0.5), (-np.inf, 0.5), (0.7, np.inf)])
def test_bounds_match_scipy(top):
    data = bq.Data([1, 2, 4, 8, 16, 32], [1, 4, 9, 11, 13, 12], 20)
    start = {"top": np.clip(0.6, *top), "middle": 4}
    found = fit_model(data, bq.Model(plateau, start, {"top": top, "middle": (0, np.inf)}))
    expected = minimize(
        lambda x: -binom.logpmf(data.responses, 20, plateau(data.level, *x)).sum(),
        list(start.values()),
        bounds=[np.clip(top, 0.01, 0.99), (0.1, 50)],
        tol=1e-14,
    )
    np.testing.assert_allclose(list(found.parameters.values()), expected.x, rtol=1e-4)
    assert found.loglik == pytest.approx(-expected.fun)
    assert found.at_bound == (() if top == (0, 1) else ("top",))
    # The function is even, so it also crosses 0.3 at a negative level. It never reaches 0.9.
    table = found.quantile([0.3, 0.9])
    assert (table.p.tolist(), table.attrs["unreached"]) == ([0.3], [0.9])


def test_shatter_gap_is_the_published_formula():
    x = np.linspace(1432, 2773, 9)
    shattering = expit((x - 2050) / 50)
    expected = (1 - shattering) * expit((x - 1700) / 60) + shattering * expit((x - 2450) / 70)
    np.testing.assert_allclose(GAP.predict(x), expected, rtol=1e-12)
    np.testing.assert_allclose(jax.jit(GAP)(x), expected, rtol=1e-4)


@pytest.mark.parametrize("count", [70, 700, 3000])
def test_shatter_gap_fits_at_least_as_well_as_the_truth(count):
    for seed in range(3 if count > 1000 else 25):
        data = shots(count, seed)
        truth = binom.logpmf(data.responses, 1, GAP.predict(data.level)).sum()
        assert fit_model(data, bq.ShatterGap()).loglik >= truth


def test_shatter_gap_finds_three_v50s_in_any_unit(no_compile):
    data = shots(300, 1)
    table = fit_model(data, bq.ShatterGap()).quantile(0.5)
    assert table.direction.tolist() == ["rising", "falling", "rising"]
    assert ((table.lower < [1700, 2050, 2450]) & (table.upper > [1700, 2050, 2450])).all()
    columns = ["estimate", "lower", "upper"]
    with no_compile():
        moved = fit_model(bq.Data(1e-9 * (data.level - 1e6), data.responses), bq.ShatterGap())
        np.testing.assert_allclose(1e9 * moved.quantile()[columns] + 1e6, table[columns], atol=0.05)


def test_a_scale_that_collapses_is_flagged():
    data = bq.Data(np.arange(1500, 2701, 200), [0, 4, 9, 3, 1, 6, 10], 10)
    found = fit_model(data, bq.ShatterGap())
    assert found.at_bound == ("intact_scale",)
    assert "At a bound: intact_scale" in repr(found)


def test_a_fitted_curve_is_differentiable_and_can_be_a_truth(x64):
    found = fit_model(ASSAY, logistic, log=True)
    value, gradient = jax.value_and_grad(bq.log_likelihood)(found.curve, ASSAY)
    assert float(value) == pytest.approx(found.loglik)
    np.testing.assert_allclose(gradient.values, 0, atol=1e-6)
    design = bq.designs.RobbinsMonro(location=4, scale=0.7, log=True)
    simulation = bq.simulate(design, found, runs=60, replications=200, seed=0)
    assert np.median(simulation.estimate) == pytest.approx(found.quantile().estimate[0], rel=0.06)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_model(ASSAY, plateau), "a value for each parameter"),
        (lambda: fit_model(ASSAY, bq.ShatterGap), r"give ShatterGap\(\)"),
        (lambda: fit_model(ASSAY, "probit"), "a JAX function"),
        (lambda: fit_model(ASSAY, bq.ShatterGap()), "has 6 parameters"),
        (lambda: fit_model(ASSAY, lambda x, a=0.2: a * x), "no probability .* at level 8"),
        (lambda: fit_model(ASSAY, lambda x, a=0.2: 1 / (1 + np.exp(a * x))), "jax.numpy"),
        (lambda: fit_model(bq.Data([1, 2, 3], [0, 0, 0]), logistic), "same outcome"),
        (lambda: fit_model(bq.Data([1, 2, 3, 4], [0, 0, 1, 1]), logistic), "found no maximum"),
        (lambda: bq.Model(logistic, bounds={"widht": (0, 1)}), "'widht'"),
        (lambda: bq.Model(logistic, bounds={"width": (2, 3)}), "within its bounds"),
        (lambda: bq.ShatterGap(intact=(1, 2)), "all three parts"),
        (lambda: bq.ShatterGap()(jnp.ones(2)), "no parameters yet"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(bq.BquantalError, match=message):
        call()


def test_responding_controls_are_treated_as_with_a_link():
    data = bq.Data([0, 1, 2, 4, 8, 16], [4, 5, 8, 12, 17, 19], 20)
    ours, link = fit_model(data, logistic, log=True), bq.fit(data, log=True)
    for absolute in False, True:
        found, expected = (fit.quantile(absolute=absolute).iloc[:, :4] for fit in (ours, link))
        np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert bq.mrr1(data, log=True).quantile().estimate[0] == pytest.approx(3.81, abs=0.1)


def test_a_curve_of_a_dose_has_no_negative_limit():
    def quantal_linear(dose, background=0.05, rate=0.005):
        return background + (1 - background) * -jnp.expm1(-rate * dose)

    model = bq.Model(quantal_linear, bounds={"background": (0, 1), "rate": (0, np.inf)})
    data = bq.Data([0, 25, 50, 100], [2, 3, 5, 8], 25)
    prior = {"background": dist.Uniform(0, 0.4), "rate": dist.LogNormal(-5, 2)}
    result = bq.posterior(data, 0.1, model=model, prior=prior, chains=8, draws=500)
    assert result.posterior["rate"].shape == (8, 500)
    sampled = bq.summary(result, side="lower").table
    for table in fit_model(data, model).quantile(0.1, side="lower"), sampled:
        assert table.lower[0] == 0
    assert fit_model(data, model).quantile(0.3, side="lower").lower[0] > 25
