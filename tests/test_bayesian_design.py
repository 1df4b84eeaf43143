import numpy as np
import numpyro.distributions as dist
import oracles
import pytest
from scipy import stats

import bquantal as bq
from bquantal.designs import Bayesian

NORMAL = {"location": dist.Normal(10, 2), "scale": dist.LogNormal(0, 0.5)}
TRUTH = bq.Curve("probit", 10, 1)


def design(**settings):
    return Bayesian(**{"p": 0.9, "location": 10, "scale": 1, "link": "probit", **settings})


def run(test, runs, floor=0.0, seed=2):
    """On `TRUTH`, above a floor."""
    shares = (np.random.default_rng(seed).random(runs) - floor) / (1 - floor)
    for threshold in stats.norm.ppf(shares.clip(0), 10):
        test.tell(test.ask() > threshold)
    return test


def exact(data, p=0.9):
    grid = np.linspace(0, 25, 1500), np.geomspace(0.05, 12, 150)
    return oracles.posterior_levels("probit", data, oracles.normal_prior, p, *grid)


@pytest.mark.parametrize("runs", [0, 3, 30])
def test_quadrature_matches_a_dense_grid(runs):
    test = run(bq.Experiment(design(prior=NORMAL)), runs)
    levels, chances = exact(test.data)
    row = test.estimate(0.9, requirement=11.5).iloc[0]
    found = np.interp([row.estimate, row.lower, row.upper, 11.5], levels, chances)
    assert found == pytest.approx([0.5, 0.05, 0.95, row.chance_below], abs=0.006)
    assert row.chance_above == 1 - row.chance_below


def default_prior(location, scale):
    usual, shallow = (stats.t.pdf(np.log(scale), *t) for t in ((100, -0.02), (10, 2.68, 1.5)))
    of_location = stats.t.logpdf(location, 2, 10, np.hypot(4, scale / 2))
    return np.log((0.96 * usual + 0.04 * shallow) / scale) + of_location


def chances_of_its_limits(test, centre):
    """By a dense grid, that L90 lies below the estimate and each end of a 90% interval."""
    grid = centre + 0.3 * np.sinh(np.linspace(-6, 6, 300)), np.geomspace(0.02, 100, 80)
    levels, chances = oracles.posterior_levels("probit", test.data, default_prior, 0.9, *grid)
    row = test.estimate(0.9, interval="credible").iloc[0]
    return np.interp([row.estimate, row.lower, row.upper], levels, chances)


@pytest.mark.parametrize("runs", [15, 40])
def test_the_small_grid_of_the_default_prior_is_fine_enough(runs):
    test = run(bq.Experiment(design()), runs)
    assert chances_of_its_limits(test, 10) == pytest.approx([0.5, 0.05, 0.95], abs=0.012)


class DenseLoss:
    """The loss as the manual states it, for the NORMAL prior and p = 0.9."""

    location, scale = np.meshgrid(np.linspace(0, 20, 200), np.geomspace(0.1, 10, 40))
    l90 = location + stats.norm.ppf(0.9) * scale

    def __init__(self, data, scale_weight):
        z = (data.level - self.location[..., None]) / self.scale[..., None]
        log_mass = oracles.loglik("probit", z, data.responses, data.trials)
        self.mass = np.exp(log_mass + oracles.normal_prior(self.location, self.scale)) * self.scale
        self.scale_weight = scale_weight

    def estimate(self, mass):
        return np.average(self.l90, weights=mass / self.scale**1.5)

    def of(self, mass):
        risk = np.average((self.l90 - self.estimate(mass)) ** 2 / self.scale**1.5, weights=mass)
        variance = np.cov(np.log(self.scale).ravel(), aweights=mass.ravel(), ddof=0)
        return np.log(risk) + self.scale_weight * variance

    def gain(self, level):
        chance = stats.norm.cdf(level, self.location, self.scale)
        outcomes = self.mass * chance, self.mass * (1 - chance)
        after = sum(mass.sum() * self.of(mass) for mass in outcomes) / self.mass.sum()
        return self.of(self.mass) - after


@pytest.mark.parametrize(
    ("rule", "scale_weight"), [("information", 1 / 3 + 0.8 * 2 / 3), ("interval", 1.645**2)]
)
def test_each_level_lowers_the_stated_loss_nearly_the_most(rule, scale_weight):
    test, shares = bq.Experiment(design(prior=NORMAL, rule=rule)), []
    for threshold in np.random.default_rng(4).normal(10, 1, 24):
        loss = DenseLoss(test.data, scale_weight)
        shares.append(loss.gain(test.ask()) / max(map(loss.gain, np.linspace(7, 14, 21))))
        test.tell(test.ask() > threshold)
    assert np.mean(shares) > 0.97
    assert min(shares) > 0.85


def test_the_designs_own_estimate_minimises_its_loss():
    test = run(bq.Experiment(design(prior=NORMAL)), 12)
    loss, found = DenseLoss(test.data, 0), test.estimate(estimator="design", interval="credible")
    assert found.estimate[0] == pytest.approx(loss.estimate(loss.mass), abs=0.005)


def test_a_large_batch_stays_near_the_guess_and_then_closes_in():
    test = bq.Experiment(design(p=0.5))
    first = test.ask(100)
    assert 5 < first.min() < 8
    assert 12 < first.max() < 15
    test.tell(np.random.default_rng(0).normal(10, 1, 100) < first)
    information = [
        np.mean(stats.norm.pdf(z) ** 2 / (stats.norm.cdf(z) * stats.norm.sf(z)))
        for z in (test.ask(100) - 10, 0)
    ]
    assert information[0] > 0.85 * information[1]


def test_the_grid_follows_earlier_data_far_from_the_guess():
    data = bq.Data([510, 510.5, 511, 511.5], [1, 9, 21, 29], 30)
    test = bq.Experiment(design(), data=data)
    assert chances_of_its_limits(test, 510.75) == pytest.approx([0.5, 0.05, 0.95], abs=0.012)


def test_the_median_rule_tests_at_the_posterior_median():
    test = run(bq.Experiment(design(prior=NORMAL, rule="median")), 6)
    assert np.interp(test.ask(), *exact(test.data)) == pytest.approx(0.5, abs=0.006)


@pytest.mark.parametrize(
    ("location", "scale", "most"),
    [(10, 1, 0.36), (-90, 1, 0.45), (11, 30, 1.1), (11, 1 / 30, 0.55)],
)
def test_it_survives_bad_guesses(location, scale, most):
    summary = bq.simulate(
        design(location=location, scale=scale), TRUTH, 40, 160, progress=False
    ).summary()
    assert summary["failure_share"] == 0
    assert summary["rmse"] < most


def test_several_targets_spread_the_runs():
    def levels(p):
        test = run(bq.Experiment(design(p=p, prior=NORMAL)), 40)
        assert len(test.estimate(interval="credible")) == np.size(p)
        return test.data.level[10:]

    one, both = levels(0.9), levels([0.1, 0.9])
    assert np.mean(one > 10) > 0.7 > np.mean(both > 10) > 0.3


def test_a_batch_spreads_out_and_waits_to_be_told():
    test = bq.Experiment(design(resolution=0.5))
    batch = test.ask(4)
    assert len(set(batch)) > 2
    assert (batch % 0.5 == 0).all()
    assert test.ask(4).tolist() == batch.tolist()
    test.tell(0)
    assert test.ask() == batch[1]
    test.tell([1, 1, 0])
    test.undo()
    test.tell(1)
    assert test.data.level.tolist() == batch.tolist()
    batch = test.ask(4)
    test.no_test()
    test.tell([0, 1, 1])
    assert test.data.level[-3:].tolist() == batch[1:].tolist()


def test_without_an_mle_a_live_test_gives_the_posterior_and_says_so():
    test = bq.Experiment(bq.designs.RepeatedMLE(location=10, scale=1), estimator="mle")
    test.tell([0, 1], [9, 11])
    table = test.estimate(interval="credible")
    assert table.estimate[0] == pytest.approx(10, abs=1e-3)
    assert "posterior" in table.note[0]
    assert "posterior" in table.attrs["method"]


def test_notes_on_the_prior():
    firm = {"location": dist.Normal(10, 0.05), "scale": dist.LogNormal(0, 0.05)}
    agreeing = run(bq.Experiment(design(prior=firm)), 8)
    assert "barely move" in agreeing.estimate().note[0]
    elsewhere = bq.Experiment(design(prior=firm), data=bq.Data([12, 13, 14], [1, 5, 9], 10))
    assert "contradict" in elsewhere.estimate().note[0]


@pytest.mark.parametrize(("floor", "true"), [(0.5, 0.5), ("estimate", 0.25)])
def test_a_floor_is_allowed_for(floor, true):
    aware, estimates = design(p=0.5, floor=floor), []
    for seed in range(24):
        test = run(bq.Experiment(aware), 90, floor=true, seed=seed)
        estimates.append(test.estimate(interval="credible").estimate[0])
    assert abs(np.median(estimates) - 10) < 0.25


def test_its_calibrated_bounds_are_close_and_seldom_miss():
    """benchmarks/calibration.py measures the rates."""
    tables = [run(bq.Experiment(design()), 40, seed=seed).estimate(0.8) for seed in range(50)]
    lower, upper = np.array([[table.lower[0], table.upper[0]] for table in tables]).T
    true = TRUTH.quantile(0.9)
    assert 0.05 < np.mean((lower > true) | (upper < true)) < 0.35
    assert np.median(upper - lower) < 2


def test_a_stated_prior_keeps_the_credible_interval():
    test = run(bq.Experiment(design(prior=NORMAL)), 3)
    assert "uncalibrated credible" in test.estimate().attrs["method"]


def test_p_may_be_absolute_beside_a_floor():
    test = run(bq.Experiment(design(p=0.5, floor=0.5)), 40, floor=0.5)
    relative = test.estimate(p=0.6, interval="credible").iloc[0]
    absolute = test.estimate(p=[0.8, 0.4], interval="credible", absolute=True)
    assert "relative" in relative.note.codes
    assert "absolute" in absolute.note[0].codes
    assert absolute.iloc[0, 1:4].tolist() == pytest.approx(relative.iloc[1:4].tolist())
    assert "never-reached" in absolute.note[1].codes
