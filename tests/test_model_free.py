"""The model-free estimates against published figures, and their definitions in NumPy and SciPy."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

import bquantal as bq
from bquantal.cli import cli, options
from bquantal.core.compiling import compiled
from bquantal.inference.model_free import morris
from bquantal.inference.model_free.catalogue import MODEL_FREE

ASSAY = bq.Data([1, 2, 4, 8, 16], [2, 5, 4, 15, 19], 20)
BRUCETON = bq.designs.Bruceton(location=10, scale=1)


def limits(fit, *asked, **options):
    return fit.quantile(*asked, **options)[["estimate", "lower", "upper"]].to_numpy().squeeze()


def staircase(responses, start=10.0):
    steps = 1 - 2 * np.array(responses[:-1])
    return bq.Data(start + np.append(0, steps.cumsum()), responses)


STAIRS = staircase([0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 1, 0, 1, 0, 0, 0, 1, 1, 0, 1])


def test_spearman_karber_on_hamiltons_tables():
    """Hamilton's data. The trimmed figures are the US EPA program's, at two standard errors."""
    first = [15.54, 20.47, 27.92, 35.98, 55.52], [0, 0, 0, 1, 20], [20, 20, 20, 19, 20]
    fit = bq.fit(bq.Data(*first), method="spearman-karber", log=True)
    assert limits(fit) == pytest.approx([43.89339, 42.4045, 45.4346], abs=1e-4)
    data = bq.Data([7.8, 13, 22, 36, 60, 100], [0, 0, 2, 7, 10, 10], 10)
    for trim, expected in {0.05: [29.69, 24.04, 36.67], 0.2: [29.74, 24, 36.85]}.items():
        fit = bq.fit(data, method="spearman-karber", log=True, trim=trim)
        assert limits(fit, 0.5, 2 * stats.norm.cdf(2) - 1) == pytest.approx(expected, abs=0.006)


def test_spearman_karber_is_karbers_formula_for_a_dilution_series():
    wells = np.array([8, 8, 7, 3, 1, 0])
    fit = bq.fit(bq.Data(10.0 ** -np.arange(1, 7), wells, 8), method="spearman-karber", log=True)
    assert fit.working["log10"] == pytest.approx(-1 - (wells.sum() / 8 - 0.5))
    assert fit.working["log10_se"] == pytest.approx(np.sqrt(wells @ (8 - wells) / 8**3))


def trimmed_mean(x, share, trim):
    return np.interp(np.linspace(trim, 1 - trim, 40_001)[1::2], share, x).mean()


def test_spearman_karber_with_controls_against_the_numerical_delta_method():
    level, dead = np.array([0, 1, 2, 4, 8, 16]), np.array([3, 6, 11, 18, 27, 38])
    fit = bq.fit(bq.Data(level, dead, 40), method="spearman-karber", log=True, trim=0.15)

    def mean(share):
        return trimmed_mean(np.log(level[1:]), (share[1:] - share[0]) / (1 - share[0]), 0.15)

    slopes = optimize.approx_fprime(dead / 40, mean, 1e-5)
    assert fit.working["mean"] == pytest.approx(mean(dead / 40))
    assert fit.working["se"] ** 2 == pytest.approx(slopes**2 @ (dead * (40 - dead)) / 40**3, 1e-3)
    alive = bq.fit(bq.Data(level, 40 - dead, 40), method="spearman-karber", log=True, trim=0.15)
    assert limits(alive) == pytest.approx(limits(fit))
    assert (fit.floor, alive.ceiling) == (0.075, 0.925)


def test_spearman_karber_trims_and_smooths_as_needed():
    fit = bq.fit(ASSAY, method="spearman-karber")
    smoothed = optimize.isotonic_regression(ASSAY.responses / 20).x
    assert fit.working["trim"] == 0.1
    assert fit.working_table.smoothed.tolist() == pytest.approx(smoothed)
    assert fit.working["mean"] == pytest.approx(trimmed_mean(ASSAY.level, smoothed, 0.1), 1e-4)
    assert [note.code for note in fit.notes] == ["smoothed"]


@pytest.mark.parametrize(("trials", "bounds"), [(10, [2, 4]), (3, [1, 8]), (2, [0, np.inf])])
def test_no_partial_response_gives_a_sign_test_and_no_interval_of_zero_width(trials, bounds):
    data = bq.Data([1, 2, 4, 8], [0, 0, trials, trials], trials)
    fit = bq.fit(data, method="spearman-karber", log=True)
    assert limits(fit) == pytest.approx([np.sqrt(8), *bounds])


def test_isotonic_gives_the_figures_of_rs_cir(shared):
    fits = bq.fit(bq.read(shared / "data/benhamou.csv"), method="isotonic")
    expected = np.array([[0.09384, 0.07837, 0.10134], [0.06842, 0.05904, 0.09233]])
    assert limits(fits, 0.5, 0.9) == pytest.approx(expected, abs=6e-6)
    assert "uncalibrated Oron-Flournoy" in repr(fits)


def centred_by_scipy(level, response, p, shrink):
    table = pd.DataFrame({"x": level, "y": response}).groupby("x").y.agg(["sum", "size"])
    extra = shrink * (table["size"] > 1)
    observed = (table["sum"] + p * extra) / (table["size"] + extra)
    share = optimize.isotonic_regression(observed, weights=table["size"]).x.round(12)
    pool = np.cumsum(np.r_[True, (np.diff(share) > 0) | np.isin(share[1:], [0, 1])])
    points = [
        (share[mine][0], np.average(table.index[mine], weights=table["size"][mine]))
        for mine in (pool == each for each in np.unique(pool))
    ]
    return np.interp(p, *np.transpose(points), left=np.nan, right=np.nan)


@pytest.mark.parametrize(("p", "shrink"), [(0.1, True), (0.5, False), (0.75, True)])
def test_isotonic_against_scipy(p, shrink):
    random, missing = np.random.default_rng(1), 0
    for size in range(14, 200, 12):
        for level in random.integers(-2, 3, size) * 1.0, random.normal(0, 2, size):
            response = random.random(size) < stats.logistic.cdf(level)
            fit = bq.fit(bq.Data(level, response), method="isotonic", shrink=shrink)
            estimate, lower, upper = limits(fit, p)
            expected = centred_by_scipy(level, response, p, shrink)
            assert estimate == pytest.approx(expected, abs=1e-9, nan_ok=True)
            assert lower < estimate < upper or np.isnan([estimate, lower, upper]).all()
            missing += np.isnan(estimate)
    assert missing < 16


def test_isotonic_limits_hold_where_every_level_differs():
    """cir's least slope grows with the number of levels, and would close these intervals."""
    random = np.random.default_rng(2)
    level = random.uniform(-0.6, 0.6, (20, 340))
    samples = (bq.Data(each, random.normal(size=340) < each) for each in level)
    found = np.array([limits(bq.fit(data, method="isotonic"), 0.5, 0.9) for data in samples])
    assert np.mean((found[:, 1] < 0) & (found[:, 2] > 0)) >= 0.8


def test_morris_limits_against_scipy():
    hits, trials, miss = np.array([3.0, 3, 1, 8]), np.array([6.0, 5, 1, 8]), 0.05

    def tail(chance, at):
        counts = stats.binom(trials[at], chance)
        return counts.sf(hits[at]) + counts.pmf(hits[at]) * (tail(chance, at - 1) if at else 1)

    ordered = [optimize.brentq(lambda c, at=at: tail(c, at) - miss, 0, 1) for at in range(4)]
    tests = (stats.binomtest(int(y), int(n)) for y, n in zip(hits, trials, strict=True))
    wilson = [test.proportion_ci(0.9, "wilson").low for test in tests]
    assert {-1, 1} <= set(np.sign(np.subtract(ordered, wilson)))
    found = compiled(morris.lower_limits)(hits / trials, hits, trials, miss)
    assert found == pytest.approx(np.maximum.accumulate(np.maximum(ordered, wilson)), abs=1e-4)


def test_dixon_mood_on_a_fatigue_staircase(shared):
    data = bq.read(shared / "cases/worked/fatigue_staircase.csv", responded="failure")
    fit = bq.fit(data, method="dixon-mood")
    expected = {"step": 20, "N": 7, "A": 7, "B": 11, "mean": 510, "s": 19.45}
    expected |= {"tolerance_factor": 2.755, "tolerance_limit": 456.4}
    assert fit.working == pytest.approx(expected, rel=3e-4)
    assert limits(fit, 0.1, side="lower")[1] == pytest.approx(fit.working["tolerance_limit"])
    assert "N 7, A 7, B 11" in repr(fit)


@pytest.mark.parametrize("repeats", [1, 5])
def test_dixon_mood_by_hand(repeats):
    """The 29 non-responses give N = 29, A = 36 and B = 54."""
    trials = repeats * np.array([2, 20, 27, 10, 1])
    data = bq.Data([0.8, 1.1, 1.4, 1.7, 2.0], repeats * np.array([0, 2, 18, 10, 1]), trials)
    fit, n = bq.fit(data, method="dixon-mood"), 29 * repeats
    mean, s = 0.8 + 0.3 * (36 / 29 + 0.5), 1.62 * 0.3 * ((29 * 54 - 36**2) / 29**2 + 0.029)
    z = stats.norm.ppf(0.9)
    factors = stats.nct.ppf([0.025, 0.975], n - 1, z * np.sqrt(n)) / np.sqrt(n)
    assert limits(fit, 0.9) == pytest.approx(mean + s * np.append(z, factors), rel=1e-5)


def test_dixon_mood_gives_no_tail_from_too_narrow_a_staircase():
    table = bq.fit(staircase([0, 1, 0, 1, 0]), method="dixon-mood").quantile([0.5, 0.9])
    assert table.estimate.tolist() == pytest.approx([10.5, np.nan], nan_ok=True)
    assert table.note[1].codes == ("narrow-staircase",)


def test_a_published_staircase(shared):
    """2 of 5 gears broke at 41 kN, and 4 of 4 at 42. The survivors' mean load is 40 1/3."""
    table = pd.read_csv(shared / "sequences/gorla_2017_751.csv")
    gears = bq.Data(table.level, table.response)
    assert limits(bq.fit(gears, method="isotonic", shrink=False))[0] == pytest.approx(41 + 1 / 6)
    assert limits(bq.fit(gears, method="dixon-mood"))[0] == pytest.approx(40 + 1 / 3 + 0.5)


def test_reversals_of_a_classical_staircase_are_its_changes_of_outcome():
    turns = STAIRS.level[1:][np.diff(STAIRS.responses) != 0]
    for discard in 0, 3:
        fit = bq.fit(STAIRS, method="reversals", discard=discard)
        assert fit.working_table.level.tolist() == turns.tolist()
        assert limits(fit)[0] == pytest.approx(turns[discard:].mean())
    assert limits(bq.fit(staircase([0, 1] * 4), method="reversals", discard=1)).tolist() == [
        10.5,
        10,
        11,
    ]


def test_the_last_run_of_a_two_in_a_row_staircase_turns_only_if_it_ends_a_block():
    level, response = [3, 3, 2, 3, 3, 2, 3, 3], [1, 1, 0, 1, 1, 0, 1, 1]
    for runs, expected in {7: [3, 5, 6], 8: [3, 5, 6, 8]}.items():
        fit = bq.fit(bq.Data(level[:runs], response[:runs]), method="reversals")
        assert fit.working_table.run.tolist() == expected
    assert fit.quantile(0.707).note[0].codes == ("unknown-balance",)
    design = bq.designs.Bruceton(location=3, scale=1, rule="2-in-a-row")
    known = bq.fit(bq.Data(level, response), method="reversals", design=design)
    assert known.quantile(interval="own").p[0] == pytest.approx(np.sqrt(0.5))
    with pytest.raises(bq.InputError, match=r"p = 0\.707 only"):
        bq.simulate(design, design.guess, estimator="reversals")


def test_the_mixed_mean_of_an_armour_test(shared):
    path = shared / "cases/files/armour.xlsx"
    data = bq.read(path, level="Measured velocity", where={"Fair hit": "Y"})
    fit = bq.fit(data, method="mixed-mean")
    expected = {"shots": 6, "mean": 1532.7, "spread": 48, "zone_lower": 1519, "zone_upper": 1545}
    assert fit.working == pytest.approx(expected, abs=0.05)
    used = stats.ttest_1samp([1519, 1537, 1556, 1508, 1531, 1545], 0)
    assert limits(fit)[1:] == pytest.approx(used.confidence_interval())
    assert bq.fit(data, method="mixed-mean", shots=4).working["mean"] == 1533


@pytest.mark.parametrize("method", MODEL_FREE)
def test_units_direction_and_groups_do_not_matter(method):
    expected = limits(bq.fit(STAIRS, method=method))
    for origin, unit in (1e6, 0.1), (0, 3e-9), (5, -7):
        moved = bq.Data(origin + unit * STAIRS.level, STAIRS.responses)
        found = (limits(bq.fit(moved, method=method)) - origin) / unit
        assert np.sort(found) == pytest.approx(np.sort(expected), abs=1e-6)
    level, response = np.exp(np.tile(STAIRS.level, 2)), np.append(STAIRS.responses, [0] * 20)
    fits = bq.fit(bq.Data(level, response, 1, ["a"] * 20 + ["b"] * 20), method=method, log=True)
    assert np.log(limits(fits)[0]) == pytest.approx(expected)
    assert fits.failures["b"].code == "one-outcome"
    assert set(fits["a"].working) < set(fits.table)
    if method in ("isotonic", "reversals"):
        assert len(bq.plot(fits).lines) == 4
        assert len(bq.plot(fits["a"]).lines) == 2 + (method == "isotonic")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (ASSAY, {"method": "spearman-karber", "trim": 0.05}, "at least 0.1"),
        (ASSAY, {"method": "spearman-karber", "trim": 10}, "trim is 10"),
        (ASSAY.subset(slice(3)), {"method": "spearman-karber"}, "do not pass one half"),
        (ASSAY, {"trim": 0.1}, 'only "spearman-karber" takes it'),
        (ASSAY, {"method": "isotonic", "link": "probit"}, "link is 'probit'"),
        (ASSAY, {"method": "isotonic", "dispersion": 2}, "dispersion is 2"),
        (ASSAY, {"method": "isotonic", "floor": "estimate"}, "only controls"),
        (ASSAY, {"method": "mixed-mean", "floor": 0.1}, "would be ignored"),
        (ASSAY, {"method": "mixed-mean", "shots": 5}, "must be even"),
        (STAIRS, {"method": "mixed-mean", "shots": 22}, "use shots=20"),
        (ASSAY, {"method": "reversals"}, "one row for each specimen"),
        (STAIRS, {"method": "reversals", "discard": 12}, "needs two"),
        (ASSAY, {"method": "dixon-mood"}, "from 1 to 2, but from 8 to 16"),
        (bq.Data([1, 3, 2, 3], [0, 1, 0, 1]), {"method": "dixon-mood"}, "more than one step"),
    ],
)
def test_refusals_name_their_cause(data, options, message):
    with pytest.raises(bq.BquantalError, match=message):
        bq.fit(data, **options)


def test_what_a_method_cannot_give_is_refused():
    fit = bq.fit(ASSAY, method="spearman-karber")
    for call, message in {
        lambda: fit.quantile(0.9): "L50 only",
        lambda: fit.quantile(interval="calibrated"): "use one of 'own'",
        lambda: fit.probability(3): "limits for L_p only",
        lambda: bq.fit(STAIRS, method="reversals").quantile(0.9): "p = 0.5 only",
        lambda: bq.fit(STAIRS, method="mixed-mean").predict(3): "no curve",
        lambda: bq.simulate(BRUCETON, BRUCETON.guess, confidence=0.9, interval="own"): "model-free",
    }.items():
        with pytest.raises(bq.InputError, match=message):
            call()


@pytest.mark.parametrize(
    ("data", "log", "method"),
    [
        (bq.Data([0, 1, 2, 4, 8], [0, 0, 0, 10, 10], 10), True, "spearman-karber"),
        (staircase([0, 0, 1, 0, 1, 0, 1]), False, "dixon-mood"),
        (bq.Data([1, 9, 3, 7, 4, 5.5], [0, 1, 0, 1, 0, 1]), False, "mixed-mean"),
        (bq.Data([1, 2, 3], [0, 0, 3], 10), False, None),
    ],
)
def test_a_fit_without_a_maximum_names_a_call_that_works(data, log, method):
    with pytest.raises(bq.FitError) as caught:
        bq.fit(data, log=log)
    calls = re.findall(r"bq\.fit\(.*\)", str(caught.value))
    assert caught.value.model_free == method
    assert len(calls) == bool(method)
    for call in calls:
        fit = eval(call, {"bq": bq, "data": data})
        assert fit.method == method
        assert np.isfinite(limits(fit)[0])


def test_the_simulator_the_live_test_and_the_fit_agree():
    how = {"estimator": "reversals", "settings": {"discard": 2}, "interval": "own"}
    found = bq.simulate(
        BRUCETON, BRUCETON.guess, 24, 3, confidence=0.9, paths=True, progress=False, **how
    )
    test = bq.Experiment(BRUCETON)
    test.tell(found.responses[2], found.levels[2])
    table, fit = test.estimate(0.9, **how), bq.fit(test.data, method="reversals", discard=2)
    expected = pytest.approx([found.estimate[2], found.lower[2], found.upper[2]])
    assert table.loc[0, ["estimate", "lower", "upper"]].tolist() == expected
    assert limits(fit, 0.5, 0.9, interval="own") == expected
    assert table.attrs == fit.quantile(0.5, 0.9, interval="own").attrs | {"working": fit.working}


def test_a_live_test_takes_dixon_and_moods_step_from_its_runs():
    test, asked = bq.Experiment(BRUCETON), {"estimator": "dixon-mood", "interval": "own"}
    test.tell(STAIRS.responses, 3 * STAIRS.level)
    expected = 3 * limits(bq.fit(STAIRS, method="dixon-mood"))[0]
    assert test.estimate(**asked).estimate[0] == pytest.approx(expected)
    test.tell(1, 31)
    with pytest.raises(bq.FitError, match="equal steps"):
        test.estimate(**asked)


def test_the_command_line(tmp_path):
    def run(words):
        return CliRunner().invoke(cli, ["fit", str(tmp_path / "assay.csv"), *words.split()])

    assert list(MODEL_FREE) == options.MODEL_FREE
    ASSAY.to_frame().to_csv(tmp_path / "assay.csv", index=False)
    printed = json.loads(run("--method spearman-karber --trim 0.2 --log --json").output)
    fit = bq.fit(ASSAY, method="spearman-karber", trim=0.2, log=True)
    assert printed["working"] == fit.working
    assert printed["table"] == fit.quantile().to_dict("records")
    for words in "--method isotonic --firth", "--trim 0.1 --robust", "--method isotonic --bayes":
        assert "cannot be combined" in run(words).output
