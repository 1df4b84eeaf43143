"""MRR1: its formula, its leave-one-out step, the theorems, and its intervals."""

import json
import pickle

import numpy as np
import pytest
from scipy.special import expit

import bquantal as bq

VELOCITY = np.linspace(1432, 2773, 25)
LOGIT = bq.Curve("logit", 2100, 170)
GAP = bq.ShatterGap(intact=(1700, 60), transition=(2050, 50), shattered=(2450, 70))
SEVERAL = bq.Data(np.arange(1500, 2701, 200), [0, 4, 9, 3, 1, 6, 10], 10)
SKEWED = bq.Data(np.arange(8), [3, 2, 5, 6, 10, 15, 18, 19], 20)
LIMITS = ["estimate", "lower", "upper"]


def samples(truth, n, count, level=VELOCITY):
    trials = n // len(level)
    counts = np.random.default_rng(n).binomial(trials, truth.predict(level), (count, len(level)))
    return [bq.Data(level, responses, trials) for responses in counts]


def refits(data, fitter):
    """The probability at each level, without one response there and without one miss."""
    return np.array(
        [
            [
                fitter(bq.Data(data.level, data.responses - y * one, data.trials - one)).predict(at)
                for at, one in zip(data.level, np.eye(len(data)), strict=True)
            ]
            for y in (1, 0)
        ]
    )


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_one_step_is_close_to_exact_refits(link):
    robust = bq.mrr1(SKEWED, link, bandwidth=3)
    f = refits(SKEWED, lambda data: bq.fit(data, link))
    g = refits(SKEWED, lambda data: bq.local_fit(data, 3))
    steps = (
        robust.inference.model_at_knots.left_out(),
        robust.inference.local.smoother.fitted.left_out(),
    )
    for fit, exact, step in zip((robust.parametric, robust.local), (f, g), steps, strict=True):
        change = np.linalg.norm(exact - fit.predict(SKEWED.level))
        assert np.linalg.norm(step.squeeze() - exact) < 0.2 * change
    counts = np.array([SKEWED.responses, SKEWED.trials - SKEWED.responses])
    expected = np.sum(counts * (f - g) * ([[1], [0]] - g)) / np.sum(counts * (f - g) ** 2)
    assert robust.mixing == pytest.approx(np.clip(expected, 0, 1), abs=0.12)


def test_in_sample_mixing_is_the_printed_formula():
    (data,) = samples(LOGIT, 100, 1)
    robust = bq.mrr1(data, "probit", bandwidth=1e4, mixing="in-sample")
    f, g = robust.parametric.predict(VELOCITY), robust.local.predict(VELOCITY)
    expected = (f - g) @ (data.responses / data.trials - g) / ((f - g) @ (f - g))
    assert robust.mixing == pytest.approx(np.clip(expected, 0, 1))
    assert "does not judge" in repr(robust)


@pytest.mark.parametrize("settings", [{}, {"mixing": 0.3}, {"bandwidth": 3}])
def test_the_curve_is_the_mixture_of_its_parts(settings):
    robust, at = bq.mrr1(SKEWED, **settings), np.linspace(-0.5, 7.5, 11)
    assert 0 < robust.mixing < 1
    f, g = bq.fit(SKEWED).predict(at), robust.local.predict(at)
    np.testing.assert_allclose(robust.predict(at), robust.mixing * f + (1 - robust.mixing) * g)
    np.testing.assert_allclose(robust.band(at).estimate, robust.predict(at))


@pytest.mark.parametrize("bandwidth", ["average", "cv", "amise"])
def test_grouping_order_unit_and_origin_do_not_matter(bandwidth):
    grouped = bq.mrr1(SKEWED, bandwidth=bandwidth, dispersion=1)
    order = np.random.default_rng(0).permutation(160)
    level = np.repeat(SKEWED.level, 20)[order]
    responses = (np.arange(20) < SKEWED.responses[:, None]).ravel()[order]
    for unit, origin in [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9), (-1, 0)]:
        single = bq.mrr1(bq.Data(origin + unit * level, responses), bandwidth=bandwidth)
        assert single.mixing == pytest.approx(grouped.mixing, abs=1e-4)
        assert single.bandwidth / abs(unit) == pytest.approx(grouped.bandwidth, rel=1e-4)
        found = np.sort((single.quantile()[LIMITS] - origin) / unit)
        np.testing.assert_allclose(found, np.sort(grouped.quantile()[LIMITS]), atol=1e-4)


def test_every_crossing_comes_with_its_direction():
    robust = bq.mrr1(SEVERAL)
    table = robust.quantile(0.5)
    assert table.direction.tolist() == ["rising", "falling", "rising"]
    np.testing.assert_allclose(table.estimate, [1750, 2030, 2460], atol=30)
    np.testing.assert_allclose(robust.predict(table.estimate), 0.5, atol=1e-6)
    np.testing.assert_allclose(robust.band([table.lower[2]]).upper, 0.5, atol=1e-6)
    np.testing.assert_allclose(robust.curve(VELOCITY), robust.predict(VELOCITY), atol=1e-3)
    assert "Do not trust the model" in repr(robust)


def test_a_curve_that_never_reaches_p_has_no_row(shared):
    robust = bq.mrr1(bq.read(shared / "data/kyphosis.csv"))
    table = robust.quantile([0.2, 0.5])
    assert (table.p.tolist(), table.attrs["unreached"]) == ([0.2, 0.2], [0.5])
    assert "No L50 within the tested levels" in repr(robust)


@pytest.mark.parametrize("sign", [1, -1])
def test_monotone(sign):
    robust = bq.mrr1(bq.Data(sign * SEVERAL.level, SEVERAL.responses, 10), monotone=True)
    assert (np.diff(robust.predict(sign * np.linspace(1000, 3000, 999))) >= 0).all()
    (row,) = robust.quantile(0.6).itertuples()
    assert row.direction == ("rising" if sign > 0 else "falling")
    assert row.lower < row.estimate < row.upper
    rising = bq.mrr1(SKEWED, mixing=1, monotone="rising")
    np.testing.assert_allclose(rising.predict([2, 5]), rising.parametric.predict([2, 5]), atol=1e-5)


@pytest.mark.parametrize(
    ("data", "settings", "words"),
    [
        (bq.Data(range(8), [0] * 4 + [1] * 4), {}, "Firth"),
        (bq.Data(range(8), [0] * 4 + [1] * 4), {"bandwidth": 2.5}, "Firth"),
        (bq.Data([1, 2, 3], [1, 5, 1], 6), {}, "constant"),
        (bq.Data([0, 1, 2, 4, 8], [3, 4, 8, 12, 17], 20), {"log": True}, "20 controls"),
        (bq.Data(np.repeat(range(5), 2), [0, 9, 2, 12, 4, 16, 8, 19, 11, 20], 20), {}, "widened"),
        (samples(LOGIT, 1000, 1)[0], {}, "can be trusted"),
    ],
)
def test_the_summary_says_what_happened(data, settings, words):
    robust = bq.mrr1(data, **settings)
    assert words in repr(robust)
    assert np.isfinite(robust.band()).all(axis=None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mixing": 1.5}, "from 0 to 1"),
        ({"mixing": "loo"}, "'leave-one-out'"),
        ({"bandwidth": 0.1}, "no window holds 2 levels"),
        ({"monotone": "up"}, "'rising'"),
        ({"link": "probit", "model": GAP}, "only one"),
        ({"data": bq.Data([1, 2], [0, 0])}, "all 2 trials"),
    ],
)
def test_errors_name_the_cause(settings, message):
    with pytest.raises(bq.BquantalError, match=message):
        bq.mrr1(**{"data": SKEWED} | settings)


def test_other_lengths_cost_no_compile(no_compile):
    bq.mrr1(SKEWED).quantile()
    data = [samples(LOGIT, n, 1, np.linspace(1432, 2773, n))[0] for n in (30, 31, 300)]
    with no_compile():
        for each in data:
            bq.mrr1(each).quantile()


def errors(truth, n, count, **settings):
    """n * MSE of the parametric, local, oracle-mixed and mixed curves; and the median mixing."""
    level = np.linspace(1432, 2773, 50)
    p, found, mixings = truth.predict(level), [], []
    for data in samples(truth, n, count, level):
        robust = bq.mrr1(data, **settings)
        f, g = robust.parametric.predict(level), robust.local.predict(level)
        oracle = np.clip((f - g) @ (p - g) / ((f - g) @ (f - g)), 0, 1)
        found.append([f, g, g + oracle * (f - g), robust.predict(level)])
        mixings.append(robust.mixing)
    return *(n * np.mean((np.array(found) - p) ** 2, axis=(0, 2))), np.median(mixings)


@pytest.mark.parametrize("bandwidth", ["average", "amise"])
def test_a_right_model_gives_the_parametric_rate(bandwidth):
    few, many = (errors(LOGIT, n, 250, bandwidth=bandwidth) for n in (100, 25_600))
    for parametric, _, oracle, mixed, _ in (few, many):
        assert oracle < mixed < 1.5 * parametric
    assert many[3] < 1.3 * few[3]
    assert many[4] > 0.9


def test_the_printed_formula_distrusts_a_right_model():
    _, local, _, mixed, mixing = errors(LOGIT, 1600, 40, bandwidth="amise", mixing="in-sample")
    assert mixing < 0.1
    assert mixed == pytest.approx(local, rel=0.1)


@pytest.mark.parametrize("bandwidth", ["average", "amise"])
def test_a_wrong_model_gives_the_local_rate(bandwidth):
    few, many = (errors(GAP, n, 40, bandwidth=bandwidth) for n in (100, 25_600))
    for _, local, _, mixed, mixing in (few, many):
        assert mixed < 1.1 * local
        assert mixing < 0.05
    assert np.log(many[3] / few[3]) / np.log(256) / 2 - 0.5 == pytest.approx(-0.4, abs=0.07)


def test_a_right_shatter_gap_model_beats_the_local_fit():
    parametric, local, _, mixed, mixing = errors(GAP, 25_600, 25, model=bq.ShatterGap())
    assert mixed < min(1.5 * parametric, 0.8 * local)
    assert local < 6 * parametric
    assert mixing > 0.7


def test_accuracy_against_mgcv(shared):
    ratios = []
    for cell in json.loads((shared / "data/smoothing-panel.json").read_text()):
        level = cell["level"]
        curves = [
            bq.mrr1(bq.Data(level, y, cell["trials"])).predict(level) for y in cell["responses"]
        ]
        ratios.append(np.mean((np.array(curves) - cell["probability"]) ** 2) / cell["mgcv_mse"])
    assert np.exp(np.log(ratios).mean()) <= 0.98
    assert max(ratios) <= 1.25


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("power", [1, 2.5])
def test_the_band_covers_l50(power, n):
    """A power of the logistic curve is skewed, so that the logit is then a wrong model."""
    level, random = np.linspace(-4, 5, 25), np.random.default_rng(0)
    l50, covered = -np.log(2 ** (1 / power) - 1), []
    for responses in random.binomial(n // 25, expit(level) ** power, (250, 25)):
        (row,) = bq.mrr1(bq.Data(level, responses, n // 25)).band([l50], 0.9).itertuples()
        covered.append(row.lower <= 0.5 <= row.upper)
    assert 0.87 <= np.mean(covered) <= 0.95


def test_the_band_allows_for_the_bias_of_smoothing():
    """At the bends of a plateau, the estimate's own interval covers too seldom."""
    level, at = np.linspace(0, 1, 25), np.array([0.35, 0.65])
    chance, true = (np.interp(x, [0, 0.35, 0.65, 1], [0.02, 0.5, 0.5, 0.98]) for x in (level, at))
    covered = []
    for responses in np.random.default_rng(0).binomial(20, chance, (200, 25)):
        band = bq.mrr1(bq.Data(level, responses, 20)).band(at, 0.9)
        covered.append((band.lower <= true) & (true <= band.upper))
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize("call", [bq.mrr1, bq.local_fit])
def test_levels_without_a_response_do_not_rule_out_a_small_probability(call):
    band = call(bq.Data(range(10), [0, 0, 0, 0, 0, 2, 6, 9, 10, 10], 10)).band([0, 1], 0.9)
    assert (band.lower < 1e-4).all()


def test_a_one_sided_bound_is_a_limit_of_the_wider_interval():
    robust = bq.mrr1(SKEWED)
    bound, interval = robust.quantile(0.5, 0.95, side="upper"), robust.quantile(0.5, 0.9)
    assert (bound.lower[0], bound.upper[0]) == (-np.inf, pytest.approx(interval.upper[0]))
    assert "95% pointwise upper bound" in bound.attrs["method"]


@pytest.mark.parametrize("options", [{}, {"link": "probit"}, {"monotone": True}])
def test_a_fit_can_be_sent_to_another_process(options):
    robust = bq.mrr1(SKEWED, **options)
    expected = robust.quantile(0.5)
    assert pickle.loads(pickle.dumps(robust)).quantile(0.5).equals(expected)


def test_data_without_overlap_do_not_condemn_the_model():
    codes = {note.code for note in bq.mrr1(bq.Data([1, 2, 3], [0, 0, 1])).notes}
    assert "model-not-judged" in codes
    assert "model-distrusted" not in codes
