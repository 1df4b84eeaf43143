import pickle

import jax
import numpy as np
import oracles
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracles import LINKS
from scipy import special, stats

import bquantal as bq

SEPARATED = bq.Data([800, 810, 820, 840, 850, 860], [0, 0, 0, 1, 1, 1])
REGULAR = bq.Data([1, 2, 3, 4], [2, 7, 13, 18], 20)
CUTOFF = stats.chi2.ppf(0.95, 1)


def numbers(table):
    return table[["estimate", "lower", "upper"]].to_numpy().squeeze()


def test_no_overlap_is_refused_with_the_way_on():
    with pytest.raises(bq.FitError, match=r'820 to 840.*813\.34 and 846\.66.*"firth".*posterior'):
        bq.fit(SEPARATED)
    with pytest.raises(bq.FitError, match=r"820 to 840.*813\.34 and 846\.66"):
        bq.fit(bq.Data(SEPARATED.level, 1 - SEPARATED.responses))


def test_firth_needs_no_overlap():
    fit = bq.fit(SEPARATED, method="firth")
    assert fit.coefficient_vector == pytest.approx([-77.88857, 0.09384165], rel=1e-6)

    def penalised(z):
        weight, x = stats.logistic.pdf(z), SEPARATED.level - 830
        determinant = weight.sum(-1) * (weight * x**2).sum(-1) - (weight * x).sum(-1) ** 2
        return oracles.loglik("logit", z, SEPARATED.responses) + 0.5 * np.log(determinant)

    peak = penalised((SEPARATED.level - fit.location) / fit.scale)
    for limit in numbers(fit.quantile())[1:]:
        offset, slopes = SEPARATED.level - limit, np.linspace(-0.3, 0.3, 999)
        _, best = oracles.grid_maximum(lambda b, offset=offset: penalised(b * offset), slopes)
        assert 2 * (peak - best) == pytest.approx(CUTOFF, abs=1e-6)


def test_one_partial_response():
    with pytest.raises(bq.FitError, match=r"only at level 4.*3\.788\d and 5\.465"):
        bq.fit(bq.Data([1, 2, 4, 8, 16], [0, 0, 3, 10, 10], 10), log=True)


def test_where_plain_newton_diverges():
    fit = bq.fit(bq.Data([1, 2, 100], [3, 79, 1], [12, 80, 1]))
    assert [*fit.coefficient_vector, fit.loglik] == pytest.approx([-6.566675, 5.468062, -2.348118])


def test_weak_slope():
    table = bq.fit(bq.Data([1, 2, 3, 4], [1, 1, 2, 3], 10), "probit").quantile(0.5)
    assert numbers(table) == pytest.approx([5.993, 3.769, np.inf], abs=1e-3)
    for caveat in ("extrapolation", "direction is not established", "-4.099"):
        assert caveat in table.note[0]


def test_counts_with_trials():
    assert bq.fit(REGULAR).loglik == pytest.approx(-5.93607, abs=1e-5)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (bq.Data([1, 2, 3], [1, 1, 1]), {}, "all 3 trials responded"),
        (bq.Data([1, 2, 3], [0, 0, 0]), {"method": "firth"}, "all 3 trials failed"),
        (bq.Data([5, 5], [0, 1]), {"ceiling": 0.9}, "single level 5.*Without ceiling="),
        (bq.Data([], []), {}, "no trials"),
        (bq.Data([1, 2, 3], [1, 4, 1], 5), {}, "slope is zero"),
        (bq.Data([1, -2, 3], [1, 2, 4], 5), {"log": True}, "row 2 is -2"),
        (bq.Data([0, 1, 2], [1, 2, 4], 5), {"log": True, "floor": 0}, "row 1 is 1.*control"),
        (bq.Data([0, 1, 2], [0, 4, 2], 5), {"log": True}, "against the trend"),
        (REGULAR, {"floor": 0.6, "ceiling": 0.5}, "below the ceiling"),
        (REGULAR, {"floor": 0.1, "method": "firth"}, "floor or a ceiling"),
        (bq.Data([1, 2, 3, 4], [5, 5, 10, 10], 10), {"floor": 0.5}, "a step"),
        (REGULAR, {"method": "bayes"}, "'mle', 'firth'"),
        (REGULAR, {"dispersion": 0}, "dispersion is 0"),
        ([1, 2], {}, "bq.Data"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(bq.BquantalError, match=message):
        bq.fit(data, **options)


@pytest.mark.parametrize("p", [0, 1, 50, np.nan])
def test_p_outside_the_unit_interval(p):
    with pytest.raises(bq.InputError, match=f"p in row 2 is {p}"):
        bq.fit(REGULAR).quantile([0.5, p])


def test_silent_controls_change_nothing():
    with_controls = bq.fit(bq.Data([0, 1, 2, 3, 4], [0, 2, 7, 13, 18], 20), log=True)
    assert numbers(with_controls.quantile()) == pytest.approx(
        numbers(bq.fit(REGULAR, log=True).quantile())
    )
    assert "20 controls" in repr(with_controls)
    assert with_controls.predict([0, with_controls.location]) == pytest.approx([0, 0.5])


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e9), (-3, 7)])
def test_units_origin_and_direction_do_not_matter(link, unit, origin):
    moved = bq.fit(bq.Data(origin + unit * REGULAR.level, REGULAR.responses, 20), link)
    plain = bq.fit(REGULAR, link)
    assert moved.scale / unit == pytest.approx(plain.scale)
    actual = np.sort((numbers(moved.quantile(0.9)) - origin) / unit)
    assert actual == pytest.approx(np.sort(numbers(plain.quantile(0.9))), abs=1e-6)


def test_own_link_gives_the_built_in_answer():
    own = bq.fit(REGULAR, (jax.nn.log_sigmoid, lambda z: jax.nn.log_sigmoid(-z)))
    assert numbers(own.quantile(0.9)) == pytest.approx(numbers(bq.fit(REGULAR).quantile(0.9)))


@pytest.mark.parametrize("link", LINKS)
@settings(max_examples=15)
@given(seed=st.integers(0, 10_000), p=st.sampled_from([0.1, 0.5, 0.95]))
def test_fit_and_limits_agree_with_a_dense_grid(link, seed, p):
    random = np.random.default_rng(seed)
    level = random.normal(0, 1.5, random.integers(8, 40))
    responses = random.random(level.size) < special.expit(random.choice([-2, 1, 3]) * level)
    hits, misses = level[responses], level[~responses]
    assume(hits.size and misses.size and hits.min() < misses.max() and misses.min() < hits.max())
    fit = bq.fit(bq.Data(level, responses), link)
    slopes = np.geomspace(0.1, 300, 40) * [[-1], [1]]
    z = slopes[..., None, None] * (level - np.linspace(-3, 3, 200)[:, None])
    assert fit.loglik >= oracles.loglik(link, z, responses).max() - 1e-9
    estimate, lower, upper = numbers(fit.quantile(p))
    assert lower < estimate < upper
    for limit in (lower, upper):
        candidate = np.clip(limit, -1e3, 1e3)
        statistic = 2 * (fit.loglik - oracles.profile(link, level, responses, 1, p, candidate))
        if np.isinf(limit):
            assert statistic < CUTOFF
        elif limit == candidate:
            assert statistic == pytest.approx(CUTOFF, abs=1e-4)


def test_scatter_short_of_significance_changes_nothing():
    fit = bq.fit(bq.Data([1, 2, 4, 8, 16], [1, 9, 7, 17, 18], 20), "probit", log=True)
    assert numbers(fit.quantile()) == pytest.approx([3.7124, 2.704, 5.048], abs=1e-3)
    assert "Pearson 7.003 on 3 df, P = 0.072" in repr(fit)


def test_extra_scatter_widens_intervals():
    level, responses = np.arange(1.0, 7), [10, 30, 18, 38, 30, 45]
    fit = bq.fit(bq.Data(level, responses, 50))
    assert fit.dispersion == pytest.approx(fit.pearson / 4)
    assert "widened" in repr(fit)
    drop = oracles.profile("logit", level, responses, 50, 0.5, fit.location) - oracles.profile(
        "logit", level, responses, 50, 0.5, numbers(fit.quantile())[2]
    )
    assert 2 * drop == pytest.approx(fit.pearson / 4 * stats.f.ppf(0.95, 1, 4))


def test_sparse_rows_do_not_trigger_the_dispersion_rule():
    level, responses = np.arange(9.0), np.array([1, 0, 0, 3, 10, 17, 20, 20, 20])
    for outcome in (responses, 20 - responses):
        fit = bq.fit(bq.Data(level, outcome, 20))
        assert stats.chi2.sf(fit.pearson, 7) < 0.05
        assert fit.dispersion == 1
    assert bq.fit(bq.Data([1, 2, 3, 4, 5], [0, 4, 0, 4, 4], 4)).pearson_test is None


def test_a_similar_length_causes_no_compile(no_compile):
    def analyse(points):
        random = np.random.default_rng(points)
        level = random.normal(size=points)
        fit = bq.fit(bq.Data(level, random.logistic(size=points) < level))
        return fit.quantile(np.linspace(0.1, 0.9, 1 + points % 3)), fit.predict(level), fit.loglik

    for points in (100, 10_000):
        analyse(points)
        with no_compile():
            analyse(points + 7)
            analyse(points - 8)


def test_scatter_on_one_degree_of_freedom_leaves_the_interval_bounded():
    data = bq.Data([1, 2, 4], [5, 62, 88], 100)
    fit = bq.fit(data, log=True)
    wide, binomial = (
        np.log(numbers(f.quantile())) for f in (fit, bq.fit(data, log=True, dispersion=1))
    )
    stretch = np.sqrt(fit.pearson) * stats.t.ppf(0.975, 3) / stats.norm.ppf(0.975)
    assert wide - wide[0] == pytest.approx(stretch * (binomial - binomial[0]))
    assert fit.quantile().note[0].codes == ("widened",)


@pytest.mark.parametrize("correlation", [1e-9, 0.05])
def test_widened_three_dose_intervals_are_bounded_and_cover(correlation):
    random, count, size = np.random.default_rng(0), 3000, 1 / correlation - 1
    chance = np.tile([0.15, 0.5, 0.85], count)
    responses = random.binomial(100, random.beta(size * chance, size * (1 - chance)))
    data = bq.Data(np.tile([1, 2, 4], count), responses, 100, np.repeat(range(count), 3))
    table = bq.fit(data, log=True).quantile()
    widened = table[["widened" in note.codes for note in table.note]]
    assert len(widened) > 100
    assert ((widened.lower > 0) & (widened.upper < np.inf)).all()
    assert ((widened.lower < 2) & (widened.upper > 2)).mean() > 0.95


def test_firths_limits_span_a_gap_of_which_the_data_say_nothing():
    data = bq.Data([6.25, 12.5, 25, 50, 100], [0, 0, 0, 20, 20], 20)
    fit = bq.fit(data, log=True, method="firth")
    test = bq.Experiment(bq.designs.Joseph(location=30, scale=1, link="logit", log=True), data=data)
    twice = bq.Data(np.tile(data.level, 2), np.tile(data.responses, 2), 20, np.repeat([1, 2], 5))
    grouped = bq.fit(twice, log=True, method="firth").quantile()[:1]
    for table in fit.quantile(), grouped, test.estimate(estimator="firth", interval="profile"):
        assert numbers(table) == pytest.approx([1250**0.5, 25, 50], rel=1e-6)
    row = fit.probability(27).iloc[0]
    assert row.lower < 0.01 < 0.5 < row.upper


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_tiny_probability_has_its_own_limits(link):
    fit = bq.fit(REGULAR, link)
    level = fit.curve.quantile(1e-25)
    row = fit.probability(level).iloc[0]
    assert row.lower < row.estimate / 1000 < row.upper / 1e6
    peak = oracles.profile(link, REGULAR.level, REGULAR.responses, 20, 0.5, fit.location)
    for p in row.lower, row.upper:
        through = oracles.profile(link, REGULAR.level, REGULAR.responses, 20, p, level)
        assert 2 * (peak - through) == pytest.approx(CUTOFF, abs=1e-4)


def test_failures_carry_a_code():
    cases = {"no-overlap": [0, 0, 5, 5], "one-outcome": [0, 0, 0, 0], "flat": [1, 4, 4, 1]}
    for code, responses in cases.items():
        with pytest.raises(bq.FitError) as caught:
            bq.fit(bq.Data([1, 2, 3, 4], responses, 5))
        assert pickle.loads(pickle.dumps(caught.value)).code == code
