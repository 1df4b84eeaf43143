"""compare, plan and the truths, against calculations on the simulated tests themselves."""

from functools import partial
from types import SimpleNamespace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from scipy import optimize, stats

import bquantal as bq
from bquantal import designs, truths
from bquantal.studies.scoreboard import runs_to_reach

JOSEPH = designs.Joseph(location=10, scale=1)
BRUCETON = designs.Bruceton(location=10, scale=1)
PROBIT = bq.Curve("probit", 10, 1)
TRUTHS = {
    "probit": PROBIT,
    "skewed": truths.Skewed(bq.Curve("logit", 10, 0.6), 2),
    "mixed": truths.Mixture([PROBIT, bq.Curve("probit", 12, 0.5)], [0.7, 0.3]),
    "noisy": truths.Noisy(PROBIT, 1.0),
    "function": lambda level: jax.scipy.stats.norm.cdf(level - 10),
}
GUESSES = {"right": (10, 1), "high": {"location": 13, "scale": 0.5, "p": 0.9}}
compare = partial(bq.compare, progress=False)


def study_of(runs=(20, 40), guesses=GUESSES, **options):
    rules = {"Joseph": JOSEPH, "Bruceton": designs.Bruceton}
    return compare(rules, TRUTHS, runs, 1500, guesses=guesses, **options)


@pytest.fixture(scope="module")
def study():
    return study_of()


def rows(study, **labels):
    return study.table.set_index(list(labels)).sort_index().loc[tuple(labels.values())]


def test_each_row_is_the_summary_of_its_own_simulation(study):
    assert len(study.table) == 2 * 5 * 2 * 2
    design = designs.Bruceton(p=0.9, location=13, scale=0.5)
    alone = bq.simulate(design, PROBIT, 20, 1500)
    kept = study.simulations["Bruceton", "probit", "high", 20]
    np.testing.assert_allclose(kept.estimate, alone.estimate, rtol=1e-9)
    true, found = PROBIT.quantile(0.9), np.isfinite(alone.estimate)
    error = alone.estimate[found] - true
    expected = {
        "bias": error.mean(),
        "rmse": np.sqrt(np.mean(error**2)),
        "failure_share": 1 - found.mean(),
        "response_share": alone.responded.mean() / 20,
        "median_abs_error": np.median(abs(error)),
    }
    for truth in "probit", "function":
        row = rows(study, design="Bruceton", truth=truth, guess="high", runs=20)
        assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert row.p == 0.9
    assert 0 < row.failure_share < 1
    assert alone.summary() == pytest.approx(alone.summary() | expected)
    assert "runs_to_match" in repr(study)


def test_rmse_by_run(study):
    path = study.by_run.query("design == 'Joseph' and truth == 'probit' and guess == 'right'")
    assert path.runs.tolist() == list(range(5, 41, 5))
    expected = [bq.simulate(JOSEPH, PROBIT, n, 1500).summary()["rmse"] for n in path.runs]
    assert path.rmse.tolist() == pytest.approx(expected)


def test_paired_standard_errors_match_the_bootstrap(study):
    table = rows(study, truth="probit", guess="right", runs=40).sort_values("rmse")
    best, other = (study.simulations[name, "probit", "right", 40].error for name in table.design)
    resamples = np.random.default_rng(0).integers(0, 1500, (1000, 1500))
    excess = np.subtract(*(np.sqrt(np.nanmean(e[resamples] ** 2, axis=1)) for e in (other, best)))
    assert table.excess_rmse.tolist() == pytest.approx([0, np.ptp(table.rmse)])
    assert table.excess_rmse_se.tolist() == pytest.approx([0, excess.std()], rel=0.1)
    assert excess.std() < 0.8 * np.hypot(*table.rmse_se)


def test_runs_to_match_gives_the_best_rmse_when_run(study):
    table = rows(study, truth="probit", guess="high", runs=20).set_index("design")
    assert table.runs_to_match["Joseph"] == 20
    runs = round(table.runs_to_match["Bruceton"])
    design = designs.Bruceton(p=0.9, location=13, scale=0.5)
    longer = bq.simulate(design, PROBIT, runs, 1500)
    assert runs > 22
    assert longer.summary()["rmse"] == pytest.approx(table.rmse["Joseph"], rel=0.1)


def test_runs_to_reach_follows_a_design_that_lost_its_first_runs():
    runs = np.arange(10, 41, 5)
    rmse = 1 / np.sqrt(runs - 6)
    assert runs_to_reach(1 / np.sqrt(22), 20, runs, rmse) == pytest.approx(28)
    assert runs_to_reach(1 / np.sqrt(64), 40, runs, rmse) == pytest.approx(70)
    assert runs_to_reach(0.1, 40, runs, rmse[::-1]) == np.inf


def test_a_design_that_mostly_fails_is_not_the_best():
    table = study_of([40], {"wide": (10.5, 5)}).table.query("truth == 'probit'").set_index("design")
    assert table.failure_share["Bruceton"] > 0.9
    assert table.runs_to_match["Joseph"] == 40
    assert np.isnan(table.runs_to_match["Bruceton"])


def test_the_bound_is_that_of_the_best_two_levels(study):
    def variance(x, z_p=stats.norm.ppf(0.9)):  # noqa: B008
        z, share = x[:2], stats.logistic.cdf([x[2], -x[2]])
        weight = share * stats.norm.pdf(z) ** 2 / (stats.norm.cdf(z) * stats.norm.sf(z))
        design = np.array([[1, 1], z - z_p])
        return np.linalg.inv(weight * design @ design.T)[0, 0]

    least = min(variance(np.array([z, stats.norm.ppf(0.9), -20])) for z in (-1, 0))
    least = min(least, optimize.minimize(variance, [-1, 1.5, -1], method="Nelder-Mead").fun)
    for truth in "probit", "function":
        bound = rows(study, design="Joseph", truth=truth, runs=40).set_index("guess").bound
        assert bound["right"] == pytest.approx(np.sqrt(np.pi / 2 / 40), rel=1e-3)
        assert bound["high"] == pytest.approx(np.sqrt(least / 40), rel=1e-3)


def test_skewed_and_mixed_truths_have_their_own_quantiles(study):
    def crossing(truth):
        return study.simulations["Joseph", truth, "high", 40].crossings[0]

    assert crossing("skewed") == pytest.approx(stats.genlogistic.ppf(0.9, 2, 10, 0.6))
    mixed = stats.norm.cdf(crossing("mixed"), [10, 12], [1, 0.5])
    assert mixed @ [0.7, 0.3] == pytest.approx(0.9)


def test_unmeasured_noise_flattens_the_curve_that_a_design_finds(study):
    row = rows(study, design="Joseph", guess="high", runs=40).set_index("truth")
    flattened = bq.Curve("probit", 10, np.sqrt(2))
    expected = bq.simulate(designs.Joseph(p=0.9, location=13, scale=0.5), flattened, 40, 20_000)
    assert row.bias["noisy"] == pytest.approx(
        expected.estimate.mean() - PROBIT.quantile(0.9), abs=0.04
    )
    assert row.bias["noisy"] > row.bias["probit"] + 0.2


def test_measured_noise_goes_on_record():
    design = designs.Joseph(location=10, scale=1, log=True)
    truth = truths.Noisy(bq.Curve("probit", 10, 1e-6), 0.2, log=True, measured=True)
    found = bq.simulate(design, truth, 1, 4000, paths=True)
    assert np.log(found.levels).std() == pytest.approx(0.2, rel=0.05)
    np.testing.assert_array_equal(found.responses, found.levels > 10)


def test_other_guesses_run_counts_and_seeds_cost_no_compile(study, no_compile):
    with no_compile():
        study_of([33], {"low": (7, 3)}, seed=5)


def test_each_design_compiles_once_for_all_truths(compiles):
    class Own(designs.RobbinsMonro):
        pass

    before = len(compiles)
    compare(
        {"one": Own},
        {"logit": bq.Curve("logit", 10, 1), "probit": PROBIT},
        [10, 30],
        3000,
        guesses=GUESSES,
    )
    assert sum("_run_chunks" in name for name in compiles[before:]) == 1


def test_summaries_need_no_kept_tests(study):
    unkept = study_of(guesses={"right": GUESSES["right"]}, keep=False)
    assert unkept.table.equals(study.table.query("guess == 'right'").reset_index(drop=True))
    assert not unkept.simulations
    kept, summed = (bq.simulate(JOSEPH, PROBIT, 10, 300_000, keep=keep) for keep in (True, False))
    assert summed.estimate is None
    assert summed.summary() == pytest.approx(kept.summary())
    assert repr(summed) == repr(kept)


def test_every_estimator_scores_the_same_tests():
    names = ["mle", "isotonic", "dixon-mood"]
    design = designs.Bruceton(location=np.exp(3), scale=-0.4, log=True)
    truth = bq.Curve("probit", np.exp(3.3), -0.5, log=True)
    study = compare({"Bruceton": design}, truth, 40, 48, estimator=names, every=40)
    assert study.table.estimator.tolist() == names
    mle = study.simulations["Bruceton", "truth", "mle"].estimate
    for name in names[1:]:
        estimate = study.simulations["Bruceton", "truth", name].estimate
        assert 0 < np.nanmedian(np.abs(np.log(estimate / mle))) < 0.06, name


def hierarchical_prior():
    scale = numpyro.sample("scale", dist.LogNormal(0, 0.2))
    numpyro.sample("location", dist.Normal(10, 2 * scale))


@pytest.mark.parametrize(
    "prior", [{"location": dist.Normal(10, 2), "scale": dist.LogNormal(0, 0.2)}, hierarchical_prior]
)
def test_each_test_is_judged_by_its_own_drawn_curve(prior):
    drawn = truths.from_prior(prior, "probit", draws=3000)
    assert [drawn.location.std(), np.log(drawn.scale).std()] == pytest.approx([2, 0.2], rel=0.08)
    found = bq.simulate(JOSEPH, drawn, 40, 7000, keep=False).summary()
    kept = bq.simulate(JOSEPH, drawn, 40, 7000)
    np.testing.assert_allclose(kept.error, kept.estimate - np.resize(drawn.location, 7000))
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean(kept.error**2)))
    assert found["rmse"] < 0.3


def test_a_posterior_can_be_the_truth():
    """Laid out as `bq.posterior` does, with a negative scale for a falling curve."""
    draws = {"location": [[9.0, 10], [11, 12]], "scale": [[-0.1, -0.2], [-0.3, -0.4]]}
    draws = {name: (("chain", "draw"), values) for name, values in draws.items()}
    idata = SimpleNamespace(posterior=xr.Dataset(draws, attrs={"link": "probit", "log": 1}))
    design = designs.Joseph(p=0.9, location=10, scale=-0.2, log=True)
    found = bq.simulate(design, idata, 40, 400)
    expected = [9, 11, 10, 12] * np.exp(-stats.norm.ppf(0.9) * np.array([0.1, 0.3, 0.2, 0.4]))
    assert found.crossings == pytest.approx(expected)
    assert np.median(found.estimate.reshape(-1, 4), axis=0) == pytest.approx(expected, rel=0.1)


def test_plan_finds_the_runs_that_a_fresh_simulation_confirms():
    class Bruceton(designs.Bruceton):
        # A plan calibrates a dozen lengths.
        calibration_tests: ClassVar[int] = 8192

    design = Bruceton(location=10, scale=0.6)
    plan = bq.plan(design, PROBIT, 0.55, confidence=0.9, replications=600, progress=False)
    bound = bq.plan(design, PROBIT, 0.8, side="upper", replications=600, progress=False)
    # A longest test of 97 runs lets the study share the plan's program.
    runs = [plan.runs, plan.runs - 10, bound.runs, 97]
    fresh = compare({"a": design}, PROBIT, runs, 1000, seed=1, confidence=0.9, every=97)
    enough, fewer, for_bound, _ = (fresh.simulations["a", "truth", each] for each in runs)

    # With every run at L_p, a half-width of 0.55 takes 14 runs on average.
    assert 30 < plan.runs < 70
    assert np.mean(enough.upper - enough.lower <= 1.1) == pytest.approx(0.8, abs=0.05)
    assert np.mean(fewer.upper - fewer.lower <= 1.1) < 0.75
    assert plan.assurance >= 0.8
    assert plan.coverage == pytest.approx(0.91, abs=0.035)
    assert repr(plan).startswith(f"{int(plan)} runs")
    with pytest.raises(bq.BquantalError, match="Even 48 runs"):
        bq.plan(design, PROBIT, 0.1, max_runs=48, replications=100)

    is_close = np.isfinite(for_bound.estimate) & (for_bound.upper - PROBIT.location <= 0.8)
    assert is_close.mean() == pytest.approx(0.8, abs=0.06)


WITH_PRIOR = designs.RepeatedMLE(scale=1, prior=bq.FakeData([9, 11], [0, 1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compare({"a": JOSEPH}, PROBIT, []), "at least one"),
        (lambda: compare({"a": JOSEPH}, PROBIT, 5000, every=1), "raise every="),
        (lambda: compare({"a": JOSEPH}, PROBIT, guesses=[(1, 2)]), "by name"),
        (lambda: compare({"a": JOSEPH}, PROBIT, guesses={"b": 3}), "Guess 'b'"),
        (lambda: compare({"a": JOSEPH}, PROBIT, guesses={"b": {"mu": 3}}), "cannot be built"),
        (lambda: compare({"a": WITH_PRIOR}, PROBIT, guesses=GUESSES), "cannot follow a guess"),
        (lambda: compare({"a": JOSEPH}, lambda x: 0.1 * jnp.ones(()), 5, 10), "never reaches"),
        (lambda: bq.plan(JOSEPH, PROBIT, 0), "half_width is 0"),
        (lambda: bq.simulate(JOSEPH, PROBIT, 5, 10**9, keep=True), "holds at most"),
        (lambda: truths.Mixture([PROBIT, PROBIT], [0.5, 0.6]), "adding up to 1"),
        (lambda: truths.Drawn("probit", [1, 2, 3], [1, 2]), "one of each"),
        (lambda: truths.Noisy(PROBIT, -1), "cannot be negative"),
        (lambda: truths.from_prior({"location": dist.Normal()}), "'scale'"),
        (lambda: truths.from_posterior(PROBIT), "bq.posterior"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(bq.InputError, match=message):
        call()
