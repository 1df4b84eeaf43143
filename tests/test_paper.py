"""The claims of Sellke, "Repeated-MLE procedures for stochastic approximation"."""

import jax.numpy as jnp
import numpy as np
import pytest
from oracles import LINKS
from scipy import special

import bquantal as bq
from bquantal.designs import RepeatedMLE, RobbinsMonro

FAKE = bq.FakeData([0, 0], [1, 0])


def rule(name, slope=0.25, p=0.5, prior=FAKE):
    if name == "RM":
        return RobbinsMonro(p=p, slope=slope, prior=prior)
    return RepeatedMLE(p=p, link=name, scale=bq.matched_scale(name, slope, p), prior=prior)


def simulate(design, truth, runs, replications):
    """From 385 to 768 runs on a probit curve, so that each rule is compiled once."""
    return bq.simulate(design, truth, runs, replications, paths=True, progress=False)


def escape_path(design):
    never = bq.Curve("probit", 1e9, 1)
    return simulate(design, never, 600, 1).levels[0]


@pytest.mark.parametrize(
    ("name", "slope", "first_steps", "observations"),
    [
        ("logit", 0.25, [0.693147, 0.600415, 0.571160], 18),
        ("probit", 0.25, [0.687341, 0.550192, 0.472401], 41),
        ("RM", 0.25, [2 / 3, 2 / 4], 371),
        ("logit", 1, [0.173287, 0.150104], 72),
        ("probit", 1, [0.171835, 0.137548], 497),
    ],
)
def test_escape_table(name, slope, first_steps, observations):
    path = escape_path(rule(name, slope))
    assert np.diff(path)[: len(first_steps)] == pytest.approx(first_steps, abs=1e-6)
    assert np.argmax(path > 10) == observations


def test_logit_steps_settle():
    assert np.diff(escape_path(rule("logit")))[40] == pytest.approx(0.5597, abs=1e-4)


def test_rm1_needs_over_a_billion_observations():
    def level_after(observations):
        return (special.digamma(observations + 3) + np.euler_gamma - 1.5) / 2

    assert escape_path(rule("RM", 1)) == pytest.approx(level_after(np.arange(600)), abs=1e-12)
    assert level_after(1_220_814_789) < 10 < level_after(1_220_814_790)


def test_bounded_influence():
    def pull(link):
        pulls = []
        for distance in (2, 20, 200):
            test = bq.Experiment(rule(link, prior=bq.FakeData([0, 0], [5, 0], 5)))
            test.tell(0, level=distance)
            pulls.append(test.ask())
        return pulls

    logit, probit, cauchy = map(pull, ["logit", "probit", "cauchit"])
    assert logit[1:] == pytest.approx([special.logit(0.6)] * 2, abs=1e-6)
    assert probit[2] > 9 * probit[1] > 9 * probit[0]
    assert 0 < cauchy[2] < cauchy[1] / 5 < cauchy[0] / 25


def test_growth_is_logarithmic_and_ordered_under_a_flat_curve():
    flat, coefficients = bq.Curve("probit", 1e9 * special.ndtri(0.7), 1e9), []
    for name in ("logit", "probit", "RM"):
        paths = simulate(rule(name), flat, 768, 64).levels
        early, late = np.diff(np.median(paths[:, [47, 191, 767]], axis=0)) / np.log(4)
        assert late == pytest.approx(early, rel=0.3)
        coefficients.append((early + late) / 2)
    assert coefficients == sorted(coefficients, reverse=True)
    assert coefficients[-1] == pytest.approx((0.5 - 0.3) / 0.25, rel=0.15)


def test_cauchy_runs_away_faster_than_logit_under_a_flat_curve():
    def growth(name, responses):
        test = bq.Experiment(rule(name))
        for response in responses:
            test.tell(response)
        return test.ask() - test.data.level[30]

    tests = np.random.default_rng(0).random((9, 120)) < 0.3
    cauchy, logit = (np.median([growth(n, each) for each in tests]) for n in ("cauchit", "logit"))
    assert cauchy > logit > 0


def jumps(level):
    return jnp.select([level < -1, level < 2, level < 4], [0.05, 0.25, 0.7], 0.95)


def waves(level):
    return 0.5 + 0.3 * jnp.tanh(level - 2) * (1 + 0.6 * jnp.sin(3 * (level - 2)))


def test_consistency_needs_neither_continuity_nor_monotonicity():
    truths = {"jumps": jumps, "waves": waves}
    study = bq.compare({"logit": rule("logit")}, truths, [60, 1500], 48, progress=False)
    for truth in truths:
        early, late = (study.simulations["logit", truth, runs] for runs in (60, 1500))
        assert late.crossings == pytest.approx([2])
        assert late.summary()["rmse"] < min(0.1, early.summary()["rmse"] / 3)


@pytest.mark.parametrize(
    ("name", "p"), [("logit", 0.5), ("logit", 0.8), ("probit", 0.5), ("RM", 0.5)]
)
def test_variance_reaches_the_bound_at_the_matched_slope(name, p):
    slope = LINKS["probit"].pdf(LINKS["probit"].ppf(p))
    truth = bq.Curve("probit", -LINKS["probit"].ppf(p), 1)
    design = rule(name, slope, p, bq.FakeData([0, 0], [p, p]))
    estimate = simulate(design, truth, 385, 1000).estimate
    assert 385 * estimate.var() == pytest.approx(p * (1 - p) / slope**2, rel=0.12)
