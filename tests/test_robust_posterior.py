"""The MRR1 posterior, against the profile interval and known truths."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest

import bquantal as bq
from bquantal.inference.bayes.robust_draws import bootstrap, crossing_draws, level_draws, paired

VELOCITY = np.linspace(1432, 2773, 10)
LOGIT = bq.Curve("logit", 2100, 170)
GAP = bq.ShatterGap(intact=(1700, 60), transition=(2050, 50), shattered=(2450, 70))


def sample(truth, seed):
    return bq.Data(
        VELOCITY, np.random.default_rng(seed).binomial(100, truth.predict(VELOCITY)), 100
    )


def robust(data, **settings):
    return bq.posterior(data, robust=True, dispersion=1, **settings)


def test_a_right_model_is_trusted_and_agrees_with_its_fit():
    results = [robust(sample(LOGIT, seed)).posterior for seed in range(5)]
    assert np.median([draws["mixing"].mean() for draws in results]) > 0.55
    ours = np.array([np.quantile(draws["L_p"], [0.05, 0.5, 0.95]) for draws in results])
    tables = [bq.fit(sample(LOGIT, seed), dispersion=1).quantile(0.5, 0.9) for seed in range(5)]
    lower, estimate, upper = np.vstack(
        [table[["lower", "estimate", "upper"]] for table in tables]
    ).T
    np.testing.assert_allclose(ours[:, 1], estimate, atol=20)
    assert 1 < np.median((ours[:, 2] - ours[:, 0]) / (upper - lower)) < 2


def test_a_shatter_gap_is_not_trusted_and_has_three_crossings():
    data = sample(GAP, 0)
    result = robust(data, p=[0.5, 0.9999])
    draws = result.posterior
    assert draws["mixing"].mean() < 0.2
    assert (draws["crossings"].sel(p=0.5) == 3).all()
    assert np.median(draws["L_p"].sel(p=0.5)) == pytest.approx(1700, abs=35)
    assert np.median(draws["L_p_highest"].sel(p=0.5)) == pytest.approx(2450, abs=35)
    assert np.isnan(draws["L_p"].sel(p=0.9999)).all()
    curve = draws["curve"].mean(["chain", "draw"])
    np.testing.assert_allclose(curve, GAP.predict(curve["curve_level"].values), atol=0.12)
    predicted = result.posterior_predictive["responses"].mean(["chain", "draw"])
    np.testing.assert_allclose(predicted, data.responses, atol=8)
    assert "more than once" in result.attrs["summary"]
    assert "do not cross 0.9999" in result.attrs["summary"]


def test_the_seed_fixes_the_draws_and_new_data_cost_no_compile(no_compile):
    first = robust(sample(LOGIT, 0), seed=3).posterior["L_p"].values
    with no_compile():
        robust(bq.Data(range(9), [0, 1, 1, 3, 5, 4, 8, 9, 9], 10))
    np.testing.assert_array_equal(first, robust(sample(LOGIT, 0), seed=3).posterior["L_p"])


def test_a_curve_of_ones_own_can_be_the_model():
    def logistic(level, middle, width):
        return jax.nn.sigmoid((level - middle) / width)

    prior = {"middle": dist.Normal(2000, 500), "width": dist.LogNormal(5, 1)}
    draws = robust(sample(LOGIT, 0), model=logistic, prior=prior).posterior
    assert np.median(draws["L_p"]) == pytest.approx(2100, abs=45)
    assert np.median(draws["width"]) == pytest.approx(170, abs=30)


def test_one_outcome_is_refused():
    with pytest.raises(bq.InputError, match="needs both outcomes"):
        robust(bq.Data([1, 2, 3], [0, 0, 0]))


def test_pairing_keeps_the_errors_of_both_parts_together():
    fit, random = bq.mrr1(sample(LOGIT, 0)).inference, np.random.default_rng(0)
    first, second = (bootstrap(fit, 4, 300, random) for _ in range(2))
    partners = paired(fit, first, second)
    np.testing.assert_array_equal(np.sort(partners, axis=0), np.sort(second, axis=0))
    assert np.corrcoef(first.mean(axis=1), partners.mean(axis=1))[0, 1] > 0.9


def test_curves_that_cross_once_keep_their_own_crossing():
    grid, random = np.linspace(0, 1, 2001), np.random.default_rng(0)
    middle, slope = random.uniform(0.3, 0.7, 300), random.uniform(0.5, 2, 300)
    for sign in (1, -1):
        curves = 0.5 + sign * slope[:, None] * (grid - middle[:, None])
        expected = [middle, middle, np.ones(300)]
        np.testing.assert_allclose(level_draws(grid, curves, 0.5), expected, atol=5e-4)


def test_wiggles_on_a_plateau_do_not_drag_the_level_down():
    grid, random = np.linspace(0, 1, 501), np.random.default_rng(0)
    wiggles = 0.11 * np.sin(60 * grid + random.uniform(0, 2 * np.pi, (400, 1)))
    curves = np.interp(grid, [0, 0.1, 0.7, 0.9], [0, 0.4, 0.4, 1]) + wiggles
    curves[:5] = 0
    lowest, highest, count = level_draws(grid, curves, 0.5)
    assert np.nanmedian(crossing_draws(grid, curves, 0.5)[0]) < 0.25
    assert np.nanmedian(lowest) == pytest.approx(0.733, abs=0.02)
    np.testing.assert_array_equal(np.isnan(lowest), count == 0)
    assert (lowest <= highest)[5:].all()


def test_crossings_of_draws():
    grid = np.linspace(0, 1, 501)
    curves = np.array([grid, 0.25 * grid, 0.25 + np.cos(3 * np.pi * grid) / 4 + 0.05])
    expected = [[0.3, np.nan, 1 / 6], [0.3, np.nan, 5 / 6], [1, 0, 3]]
    np.testing.assert_allclose(crossing_draws(grid, curves, 0.3), expected, atol=1e-6)
