"""The MRR1 posterior, against the profile interval and known truths."""

import numpy as np
import pytest

import bquantal as bq
from bquantal.inference.bayes.robust_draws import (
    crossing_draws,
    level_draws,
    local_draws,
    paired,
    with_open_tails,
)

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
    assert np.isposinf(draws["L_p"].sel(p=0.9999)).mean() > 0.9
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


def test_one_outcome_is_refused():
    with pytest.raises(bq.InputError, match="needs both outcomes"):
        robust(bq.Data([1, 2, 3], [0, 0, 0]))


def test_pairing_keeps_the_errors_of_both_parts_together():
    fit, random = bq.mrr1(sample(LOGIT, 0)).inference, np.random.default_rng(0)
    first, second = (local_draws(fit, 300, random) for _ in range(2))
    partners = paired(fit, first, second)
    np.testing.assert_array_equal(np.sort(partners, axis=0), np.sort(second, axis=0))
    assert np.corrcoef(first.mean(axis=1), partners.mean(axis=1))[0, 1] > 0.9


def test_draws_near_an_end_become_symmetric_on_the_arcsine_scale():
    skewed = np.random.default_rng(0).lognormal(np.log(0.004), 0.6, 1001)
    curves = np.column_stack([skewed, 1 - skewed, skewed - np.median(skewed) + 0.5])
    low, high, central = with_open_tails(curves).T
    lower, middle, upper = np.arcsin(np.sqrt(np.quantile(low, [0.05, 0.5, 0.95])))
    assert middle - lower == pytest.approx(upper - middle, rel=0.01)
    np.testing.assert_allclose(*(np.quantile(x, [0.5, 0.95]) for x in (low, skewed)))
    np.testing.assert_allclose([1 - high, central], [low, curves[:, 2]], atol=1e-12)
    assert (np.diff(low[skewed.argsort()]) >= 0).all()


def test_local_draws_vary_as_refits_to_new_data_do():
    level, random = np.linspace(1432, 2773, 25), np.random.default_rng(0)
    chance = LOGIT.predict(level)
    fit = bq.mrr1(bq.Data(level, np.rint(40 * chance), 40), bandwidth="amise").inference
    at, width = fit.grid[[100, 125, 150, 200]], fit.bandwidth / 2
    refits = [
        bq.local_fit(bq.Data(level, responses, 40), width).predict(fit.axis.level_at(at))
        for responses in random.binomial(40, chance, (300, 25))
    ]
    draws = local_draws(fit, 2000, random)[:, [100, 125, 150, 200]]
    np.testing.assert_allclose(np.corrcoef(draws.T), np.corrcoef(refits, rowvar=False), atol=0.15)
    # A local line's inverse information is 1.25 times its variance.
    np.testing.assert_allclose(draws.std(axis=0), 1.25**0.5 * np.std(refits, axis=0), rtol=0.12)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_curve_that_does_not_cross_has_its_level_beyond_the_proper_end(sign):
    grid, middle = np.linspace(0, 1, 101), np.array([-0.3, -0.1, 0.2, 0.5, 0.7, 1.2])
    curves = 0.5 + sign * 0.3 * (grid - middle[:, None])
    expected = np.array([-np.inf, -np.inf, 0.2, 0.5, 0.7, np.inf])
    for rows in (slice(None), slice(2), slice(5, None)):
        np.testing.assert_allclose(level_draws(grid, curves[rows], 0.5)[:2], [expected[rows]] * 2)


def test_the_side_follows_the_trend_or_the_hump_and_not_the_width_of_the_band():
    grid, z = np.linspace(0, 1, 101), np.linspace(-1, 1, 21)[:, None]
    fanning = 0.4 + 0.1 * grid + 0.45 * z * grid
    assert np.isneginf(level_draws(grid, fanning, 0.1)[0]).all()
    humps = (0.45 + 0.2 * z) * np.sin(0.3 + 2.7 * grid)
    lowest, highest, count = level_draws(grid, humps, 0.5)
    assert set(count) == {0, 2}
    np.testing.assert_array_equal([lowest == np.inf, highest == -np.inf], [count == 0] * 2)
    assert (lowest[count > 0] > 0).all()


def test_draws_beyond_the_tested_levels_leave_a_limit_open():
    data = bq.Data(range(6), [2, 3, 6, 9, 13, 15], 20)
    result = robust(data, p=[0.13, 0.45, 0.72, 0.82, 0.999])
    low, middle, high, beyond, far = bq.summary(result, 0.9).table.itertuples()
    assert low.lower == -np.inf
    assert 0 < low.estimate < low.upper < 3
    assert 0 < middle.lower < middle.upper < 5
    assert not middle.note
    assert 3 < high.lower < high.estimate < 5
    assert high.upper == np.inf
    assert low.note.codes == high.note.codes == ("open-side",)
    assert np.isnan(beyond.estimate)
    assert 3 < beyond.lower < 5
    assert beyond.upper == np.inf
    assert np.isnan([far.estimate, far.lower, far.upper]).all()
    assert beyond.note.codes == far.note.codes == ("not-reached",)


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
    np.testing.assert_array_equal(np.isposinf(lowest), count == 0)
    assert (lowest <= highest)[5:].all()


def test_crossings_of_draws():
    grid = np.linspace(0, 1, 501)
    curves = np.array([grid, 0.25 * grid, 0.25 + np.cos(3 * np.pi * grid) / 4 + 0.05])
    expected = [[0.3, np.nan, 1 / 6], [0.3, np.nan, 5 / 6], [1, 0, 3]]
    np.testing.assert_allclose(crossing_draws(grid, curves, 0.3), expected, atol=1e-6)
