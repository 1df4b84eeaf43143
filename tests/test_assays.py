"""Floors and ceilings, groups, potency and one-sided bounds."""

import json
import pickle

import numpy as np
import oracles
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bquantal as bq

CONTROLS = bq.Data([0, 1, 2, 4, 8, 16], [4, 5, 8, 12, 17, 19], 20)
CUTOFF = stats.chi2.ppf(0.95, 1)
# Tobacco budworms and cypermethrin (Venables and Ripley 2002, Modern Applied Statistics with S).
BUDWORMS = bq.Data(
    [1, 2, 4, 8, 16, 32] * 2, [1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16], 20, ["M"] * 6 + ["F"] * 6
)


def numbers(table):
    return table[["estimate", "lower", "upper"]].to_numpy().squeeze()


def highest(objective, start):
    options = {"xatol": 1e-9, "fatol": 1e-11, "maxiter": 5000}
    return -optimize.minimize(
        lambda x: -objective(*x), start, method="Nelder-Mead", options=options
    ).fun


def test_asymptotes_match_r(shared):
    checked = 0
    for curve in json.loads((shared / "data/reference.json").read_text())["curves"]:
        table = pd.read_csv(shared / f"data/{curve['dataset']}.csv")
        data = bq.read(table[table.group == curve["group"]] if curve["group"] else table)
        per_unit = np.array([1, np.log(10) if curve["transform"] == "log10" else 1, 1, 1])
        for entry in curve["asymptote"]:
            floor, ceiling = (
                "estimate" if entry[f"{end}_estimated"] else entry[end]
                for end in ("lower", "upper")
            )
            log = curve["transform"] != "none"
            fit = bq.fit(data, entry["link"], log=log, floor=floor, ceiling=ceiling, dispersion=1)
            expected = [entry[name] for name in ("intercept", "slope", "lower", "upper")]
            np.testing.assert_allclose(
                fit.coefficient_vector * per_unit, expected, rtol=1e-6, atol=1e-9
            )
            covariance = fit.covariance * np.outer(per_unit, per_unit)
            np.testing.assert_allclose(covariance, entry["cov"], rtol=1e-5, atol=1e-10)
            for name in ("loglik", "deviance", "pearson"):
                assert getattr(fit, name) == pytest.approx(entry[name], rel=1e-6)
            for absolute, doses in ((False, entry["ed_relative"]), (True, entry["ed_absolute"])):
                for dose in doses:
                    found = fit.quantile(dose["p"], absolute=absolute, interval="delta").estimate[0]
                    assert found == pytest.approx(dose["level"] or np.nan, rel=1e-6, nan_ok=True)
                    if dose["level"]:
                        error = fit.standard_error(dose["p"], absolute=absolute)
                        assert error == pytest.approx(dose["se"], rel=1e-5)
            checked += 1
    assert checked >= 16


def test_responding_controls_set_the_floor():
    fit = bq.fit(CONTROLS, log=True)
    relative, absolute = fit.quantile(0.5), fit.quantile([0.5, 0.3, 0.1], absolute=True)
    assert [fit.floor, relative.estimate[0]] == pytest.approx([0.1992, 3.808], abs=5e-4)
    assert absolute.estimate.tolist() == pytest.approx(
        [2.912, 1.3694, np.nan], abs=5e-4, nan_ok=True
    )
    assert "relative" in relative.note[0]
    assert absolute.note.tolist()[::2] == ["absolute", "the curve never reaches p"]
    assert fit.standard_error(0.3, absolute=True, observed=True) == pytest.approx(0.5232, abs=1e-4)


@pytest.mark.parametrize("absolute", [False, True])
def test_profile_limits_with_a_floor(absolute):
    fit = bq.fit(CONTROLS, log=True)
    for limit in numbers(fit.quantile(0.6, absolute=absolute))[1:]:

        def loglik(slope, floor, limit=limit):
            z_p = special.logit((0.6 - floor) / (1 - floor) if absolute else 0.6)
            dosed = special.expit(z_p + slope * np.log(CONTROLS.level[1:] / limit))
            return stats.binom.logpmf(
                CONTROLS.responses, 20, floor + (1 - floor) * np.r_[0, dosed]
            ).sum()

        assert 2 * (fit.loglik - highest(loglik, [2, 0.2])) == pytest.approx(CUTOFF, abs=1e-5)


def test_the_global_maximum_with_a_floor(shared):
    fit = bq.fit(bq.read(shared / "data/selenium.csv"), log=True)["type2"]
    assert [fit.location, fit.loglik] == pytest.approx([391.3, -25.547], rel=2e-4)


def test_one_sided_bounds():
    fit = bq.fit(BUDWORMS, log=True)["M"]
    both = numbers(fit.quantile(0.99, 0.9, interval="r*"))
    assert numbers(fit.quantile(0.99, side="upper")) == pytest.approx([both[0], 0, both[2]])
    assert numbers(fit.quantile(0.99, side="lower")) == pytest.approx([*both[:2], np.inf])
    assert numbers(fit.probability(both[2], side="lower"))[1:] == pytest.approx([0.99, 1])


def test_a_group_with_a_floor_says_that_its_bound_is_the_profiles():
    level, responses = np.r_[CONTROLS.level, DOSES], np.r_[CONTROLS.responses, 1, 4, 9, 13, 18]
    fits = bq.fit(bq.Data(level, responses, 20, ["floor"] * 6 + ["plain"] * 5), log=True)
    table = fits.quantile(side="upper")
    assert "r* upper bound" in table.attrs["method"]
    assert [note.codes for note in table.note] == [("relative", "other-method"), ()]
    assert "profile upper bound" in table.note[0]


def test_probability_limits_with_a_floor_invert_those_of_the_level():
    fit = bq.fit(CONTROLS, log=True)
    lower = fit.quantile(0.6, absolute=True).lower[0]
    assert fit.probability(lower).upper[0] == pytest.approx(0.6, abs=1e-6)


def test_groups_match_their_single_fits_and_failures_keep_their_rows():
    random = np.random.default_rng(0)
    sizes = np.r_[random.integers(1, 12, 300), 60]
    group = random.permutation(np.repeat([f"g{i}" for i in range(len(sizes))], sizes))
    level, trials = random.normal(0, 2, len(group)), random.integers(3, 12, len(group))
    responses = random.binomial(trials, special.expit(random.normal(2 * level, 1.5)))
    fits = bq.fit(bq.Data(level, responses, trials, group))
    table = fits.quantile([0.5, 0.9]).set_index("group")
    assert (fits.table.dispersion > 1).sum() > 10
    failed = 0
    for name in fits:
        rows = table.loc[name]
        if rows.estimate.isna().all():
            failed += 1
            assert rows.note.str.contains("no fit").all()
            is_single = fits.failures[name].code == "single-level"
            with pytest.raises(bq.BquantalError, match="single level" if is_single else name):
                fits[name].quantile()
        else:
            single = fits[name].quantile([0.5, 0.9])
            np.testing.assert_allclose(numbers(rows), numbers(single), rtol=1e-5)
            assert rows.note.tolist() == single.note.tolist()
            assert fits.loglik[name] == pytest.approx(fits[name].loglik)
    assert 10 < failed < 150
    np.testing.assert_allclose(
        fits.predict([0, 1])[fits.groups.index("g300")], fits["g300"].predict([0, 1])
    )


def test_groups_of_forty_rows_match_their_single_fits():
    level = np.random.default_rng(0).normal(0, 2, 80)
    fits = bq.fit(bq.Data(level, np.rint(9 * special.expit(level)), 9, [*"ab"] * 40))
    assert fits.scale.tolist() == pytest.approx([fits[name].scale for name in "ab"])


def test_a_failed_group_keeps_its_row_in_every_table():
    columns = [
        np.append(getattr(BUDWORMS, name), extra)
        for name, extra in (("level", [1, 2]), ("responses", [0, 20]))
    ]
    fits = bq.fit(bq.Data(*columns, 20, [*BUDWORMS.group, "X", "X"]), log=True)
    for table in (fits.quantile(), fits.probability(3)):
        assert table.estimate.isna().tolist() == (table.group == "X").tolist()
        assert table.note.iloc[-1].codes == ("no-overlap",)


def test_parallel_slopes_and_potency_match_the_published_glm():
    fits = bq.fit(BUDWORMS, log=True)
    # Residual deviances there: 6.7571 with one slope, 4.9937 with two.
    assert fits.parallel_test()[:3] == pytest.approx([1.7633, 1, 0.1842], abs=2e-4)
    male, dose = np.repeat([1.0, 0], 6), np.log(BUDWORMS.level)
    x = np.column_stack([np.ones(12), male, dose])
    best = optimize.minimize(
        lambda b: -oracles.loglik("logit", x @ b, BUDWORMS.responses, 20), [0, 0, 1], tol=1e-12
    ).x
    covariance = np.linalg.inv(x.T * (20 * stats.logistic.pdf(x @ best)) @ x)
    estimate, *limits = np.log(numbers(fits.potency("F")))
    assert estimate == pytest.approx(best[1] / best[2], rel=1e-5)
    for limit in limits:
        contrast = np.array([0, 1, -limit])
        assert (contrast @ best) ** 2 / (contrast @ covariance @ contrast) == pytest.approx(
            CUTOFF, rel=1e-4
        )


def test_resistance_ratios_let_each_group_keep_its_slope():
    fits = bq.fit(BUDWORMS, log=True)
    table = fits.potency("M", p=[0.5, 0.9], parallel=False)
    ratios = fits["F"].quantile([0.5, 0.9]).estimate / fits["M"].quantile([0.5, 0.9]).estimate
    assert table.resistance_ratio.tolist() == pytest.approx(ratios.tolist())
    assert (table.estimate * ratios).tolist() == pytest.approx([1, 1])
    dose, female = np.log(BUDWORMS.level), np.repeat([0, 1], 6)

    def highest(ratio):
        def loss(theta):
            z = np.log(9) + theta[1 + female] * (dose - theta[0] - female * np.log(ratio))
            return -oracles.loglik("logit", z, BUDWORMS.responses, 20)

        return -optimize.minimize(loss, [2.5, 1.5, 1.5], method="Nelder-Mead", tol=1e-10).fun

    peak, *limits = map(highest, table.filter(like="resistance").iloc[1], strict=True)
    assert (2 * (peak - np.array(limits))).tolist() == pytest.approx([CUTOFF] * 2, abs=1e-3)


def test_the_table_of_groups_has_what_a_paper_prints():
    fits = bq.fit(BUDWORMS, log=True)
    table = fits.summary([0.5, 0.9]).set_index(["group", "p"])
    for name in fits:
        fit, row = fits[name], table.loc[name, 0.9]
        expected = [120, 1 / fit.scale, fit.covariance[1, 1] ** 0.5, fit.pearson, 4, fit.scale]
        assert row.iloc[:6].tolist() == pytest.approx(expected)
        assert row.upper == pytest.approx(fit.quantile(0.9).upper[0])
        assert fits.table.L50[name] == table.estimate[name, 0.5]


def test_a_group_of_controls_serves_every_other_group():
    doses, dead = [1, 2, 4, 8, 16], [5, 8, 12, 17, 19]
    data = bq.Data(
        [0, 0, *doses * 2], [1, 3, *dead * 2], [10, 10] + [20] * 10, list("ccAAAAABBBBB")
    )
    table = bq.fit(data, log=True).quantile()
    alone = bq.fit(bq.Data([0, *doses], [4, *dead], 20), log=True).quantile()
    assert table.group.tolist() == ["A", "B"]
    np.testing.assert_allclose(table.iloc[:, 1:5], alone.iloc[[0, 0], :4], rtol=1e-6)
    with pytest.raises(bq.InputError, match=r"\['c', 'd'\] hold only controls"):
        bq.fit(bq.Data(data.level, data.responses, data.trials, list("cdAAAAABBBBB")), log=True)


def test_groups_that_run_opposite_ways_have_no_potency_and_are_not_pooled():
    dead = [1, 4, 9, 13, 18]
    data = bq.Data([1, 2, 3, 4, 5] * 2, dead + dead[::-1], 20, list("aaaaabbbbb"))
    with pytest.raises(bq.FitError, match="slopes cancel"):
        bq.fit(data).potency()
    with pytest.raises(bq.InputError, match="runs the other way"):
        bq.posterior(data, pool=True)


def test_grouped_fits_can_be_sent_to_another_process():
    fits = bq.fit(bq.Data([1, 2, 3] * 2, [1, 4, 9, 2, 5, 7], 10, list("aaabbb")))
    assert pickle.loads(pickle.dumps(fits)).quantile().equals(fits.quantile())


def test_a_step_above_a_floor_is_sampled_without_divergences():
    found = bq.posterior(bq.Data([0, 1, 2, 4, 8], [1, 1, 0, 20, 20], 20), log=True)
    assert not found.sample_stats["diverging"].any()
    assert float(found.posterior["L_p"].median()) == pytest.approx(8**0.5, rel=0.05)


DOSES = [1, 2, 4, 8, 16]


def in_groups(**responses):
    """Five doses of 20 for each name; a single count is a group of controls."""
    level = [dose for counts in responses.values() for dose in (DOSES if counts[1:] else [0])]
    group = [name for name, counts in responses.items() for _ in counts]
    return bq.Data(level, np.concatenate(list(responses.values())), 20, group)


def test_a_group_without_overlap_counts_in_the_common_slope():
    data = in_groups(standard=[0, 0, 0, 20, 20], A=[3, 6, 10, 14, 17], B=[1, 3, 6, 10, 14])
    fits = bq.fit(data, log=True)
    test, table = fits.parallel_test(), fits.potency()
    assert test[:3] == pytest.approx([53.8, 2, 2.1e-12], rel=0.03)
    assert table.estimate.tolist() == pytest.approx([1.458, 0.793], abs=1e-3)
    assert table.reference.tolist() == ["standard"] * 2


def test_a_group_with_one_outcome_is_named_and_never_replaced_as_the_reference():
    fits = bq.fit(in_groups(inert=[0] * 5, A=[3, 6, 10, 14, 17], B=[1, 3, 6, 10, 14]), log=True)
    assert (fits.parallel_test().df, "'inert'" in fits.parallel_test().note) == (1, True)
    assert fits.potency("A").note[0].codes == ("not-reached",)
    with pytest.raises(bq.InputError, match="reference, 'inert'"):
        fits.potency()


SHARING = in_groups(control=[4], a=[5, 8, 12, 17, 19], b=[9, 9, 10, 13, 17])


def test_shared_controls_count_once_in_the_common_slope():
    fits = bq.fit(SHARING, log=True)
    estimate, *limits = np.log(numbers(fits.potency()))
    assert [np.exp(estimate), fits.parallel_test().p_value] == pytest.approx(
        [0.629, 0.092], abs=1e-3
    )

    def loss(theta):
        floor, slope, intercept, gap = theta
        z = intercept + slope * np.log(DOSES) + np.array([[0], [gap]])
        chance = floor + (1 - floor) * np.append(0, special.expit(z))
        return -stats.binom.logpmf(SHARING.responses, 20, chance).sum()

    best = optimize.minimize(loss, [0.3, 1.5, -2, -0.7], method="Nelder-Mead", tol=1e-10).x
    curvature = optimize.approx_fprime(best, lambda x: optimize.approx_fprime(x, loss, 1e-6), 1e-4)
    for limit in limits:
        contrast = np.array([0, -limit, 0, 1])
        variance = contrast @ np.linalg.solve(curvature, contrast)
        assert (contrast @ best) ** 2 / variance == pytest.approx(CUTOFF, rel=0.02)


def test_shared_controls_count_once_in_a_pooled_posterior(monkeypatch):
    # Only the layout of the draws matters here, so a divergence is not worth a second attempt.
    monkeypatch.setattr("bquantal.inference.bayes.nuts._trouble", lambda *_: "")
    result = bq.posterior(SHARING, log=True, pool=True)
    floors = result.posterior["floor"].values
    assert (floors[..., 0] == floors[..., 1]).all()
    assert result.observed_data["responses"].sum() == SHARING.responses.sum()


def test_scatter_among_pooled_groups_is_judged_by_one_test(monkeypatch):
    def stop(coordinates, likelihood, *_):
        raise InterruptedError(likelihood.model.is_beta_binomial, coordinates.shared)

    def sampled_model(data):
        with pytest.raises(InterruptedError) as stopped:
            bq.posterior(data, log=True, pool=True)
        return stopped.value.args

    monkeypatch.setattr("bquantal.inference.bayes.nuts.run", stop)
    even, odd = [2, 5, 10, 15, 18], [2, 11, 6, 18, 17]
    data = in_groups(**{f"g{i}": even for i in range(23)}, odd=odd)
    assert bq.fit(data, log=True)["odd"].dispersion > 1
    assert sampled_model(data) == (False, ())
    assert sampled_model(in_groups(a=odd, b=odd, c=odd)) == (True, ("correlation",))


@pytest.mark.parametrize("inert", [[1, 0, 0, 0, 0], [1, 0, 1, 0, 0]])
def test_an_inert_compound_does_not_rank_as_the_most_potent(inert):
    data = in_groups(active=[1, 4, 9, 13, 18], inert=inert)
    tables = bq.fit(data, log=True).quantile(), bq.summary(bq.posterior(data, log=True)).table
    for table in tables:
        assert table.estimate.isna().tolist() == [False, True]
        assert {"not-reached", "no-overlap"} & set(table.note[1].codes)


@pytest.mark.parametrize("counts", [[0, 1, 0, 0, 0, 0], [6, 3, 2, 4, 3, 4]])
def test_controls_do_not_turn_an_inert_compound_into_a_falling_curve(counts):
    summary = bq.summary(bq.posterior(bq.Data([0, *DOSES], counts, 20), log=True))
    assert summary.table.estimate[0] > 16
    assert "not-reached" in [note.code for note in summary.notes]
