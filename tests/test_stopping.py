"""A stopping rule keeps its error rate, live and simulated."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import bquantal as bq
from bquantal.lab.journal import Journal
from bquantal.simulation.calibration import calibration

DESIGN = bq.designs.Neyer(p=0.9, location=0, scale=1)
REQUIREMENT = bq.Stop(requirement=2, max_runs=48)
PRECISION = bq.Stop(half_width=1.2, confidence=0.9, max_runs=48)


def curve(level, scale=1.0, p=0.9):
    """With its L_p at this level."""
    return bq.Curve("probit", level - stats.norm.ppf(p) * scale, scale)


def simulate(truth, stop=REQUIREMENT, replications=1500, design=DESIGN, **options):
    options = {"confidence": 0.9, "paths": True, "progress": False} | options
    return bq.simulate(design, truth, replications=replications, stop=stop, **options)


def until_done(test, responses):
    while not test.done:
        assert test.decision is None
        test.tell(responses[len(test)])
    return test


@pytest.mark.parametrize("scale", [0.3, 1, 3])
def test_a_truth_at_the_requirement_is_seldom_declared_on_either_side(scale):
    found = simulate(curve(2, scale)).summary()
    assert max(found["below_share"], found["above_share"]) < 0.06
    assert max(found["lower_miss"], found["upper_miss"]) < 0.065


def test_a_clear_truth_is_decided():
    below, above = (simulate(curve(level, 0.5), replications=300) for level in (-1, 4))
    assert np.mean(below.decision == "below") > 0.9
    assert np.mean(above.decision == "above") > 0.8
    assert (below.runs_used[below.decision == "undecided"] == 48).all()


@pytest.mark.parametrize("scale", [-1, -4])
def test_a_curve_that_falls_is_seldom_put_on_the_wrong_side(scale):
    truth = bq.Curve("probit", 0, scale)
    assert truth.quantile(0.9) < 2
    assert np.mean(simulate(truth, replications=600).decision == "above") < 0.05


def test_bounds_hold_after_a_stop_for_precision():
    found = simulate(curve(1, 0.7), PRECISION, 600)
    early = found.runs_used < 48
    assert early.mean() > 0.3
    assert (found.upper - found.lower)[early].max() <= 2.4
    assert max(found.summary()["lower_miss"], found.summary()["upper_miss"]) < 0.065


@pytest.mark.parametrize("stop", [REQUIREMENT, PRECISION])
def test_live_and_simulated_tests_agree(stop, tmp_path, monkeypatch):
    simulated = simulate(curve(0, 0.7), stop, 40)
    index = int(np.argsort(simulated.runs_used)[10])
    test = bq.Experiment(DESIGN, tmp_path / "test.jsonl", stop=stop)
    row = until_done(test, simulated.responses[index]).estimate(0.9).iloc[0]
    assert len(test) == simulated.runs_used[index] < 48
    assert [row.lower, row.upper] == pytest.approx([simulated.lower[index], simulated.upper[index]])
    assert test.decision == ("below" if stop is REQUIREMENT else None)
    assert ("L90 is below 2" in repr(test)) == (stop is REQUIREMENT)
    assert bq.fit(bq.read(test.path), method="firth").quantile(0.9, 0.9).upper[0] == row.upper

    # The journal holds the calibration, so the operator never waits for one.
    monkeypatch.setattr(calibration, "_kept", None)
    assert bq.Experiment.open(test.path).done


def test_a_journal_without_its_calibration_gains_it_at_the_next_run(tmp_path):
    (start,) = Journal(bq.Experiment(DESIGN, tmp_path / "new.jsonl", stop=REQUIREMENT).path).read()
    stored = start.pop("calibration")
    start = {name: value for name, value in start.items() if name not in ("crc", "line")}
    test = bq.Experiment.open(Journal.create(tmp_path / "old.jsonl", [start]).path)
    test.tell([1, 0], [1, -1])
    test.tell(1)
    assert [event.get("calibration") for event in Journal(test.path).read()] == [None, stored, None]


def test_runs_beyond_the_last_decide_nothing():
    simulated = simulate(curve(2), replications=40)
    test = bq.Experiment(DESIGN, stop=REQUIREMENT)
    until_done(test, simulated.responses[np.argmax(simulated.decision == "undecided")])
    test.tell([1] * 60, [1.5] * 60)
    assert (len(test), test.decision) == (108, "undecided")


def test_the_bayesian_design_aims_at_the_requirement():
    """benchmarks/stopping.py measures how soon it then decides."""
    design = bq.designs.Bayesian(p=0.5, location=0, scale=1, link="probit")
    aimed = bq.Experiment(design, stop=bq.Stop(requirement=1)).design
    assert aimed.requirement == 1
    levels = []
    for thresholds in np.random.default_rng(0).normal(-1, 1, (20, 16)):
        test = bq.Experiment(aimed)
        for threshold in thresholds:
            test.tell(test.ask() > threshold)
        levels.append(test.data.level)
    assert np.mean(np.array(levels) == 1) > 0.05


def test_every_p_is_watched():
    prior = {"location": dist.Normal(0, 2), "scale": dist.LogNormal(0, 0.5)}
    design = bq.designs.Bayesian(p=[0.5, 0.99], location=0, scale=1, link="probit", prior=prior)
    test, random = bq.Experiment(design, stop=bq.Stop(half_width=1.5)), np.random.default_rng(0)
    widths = []
    while not test.done:
        test.tell(test.ask() > random.normal())
        table = test.estimate()
        widths.append((table.upper - table.lower).tolist())
    assert max(widths[-1]) <= 3
    assert widths[-2][0] < 3 < widths[-2][1]


def test_a_plan_for_a_requirement_is_met_by_its_stop():
    truth = curve(-1, 0.5)
    plan = bq.plan(DESIGN, truth, requirement=2, max_runs=48, replications=200, progress=False)
    for runs, is_enough in (plan.runs, True), (plan.runs - 1, False):
        found = simulate(truth, bq.Stop(requirement=2, max_runs=runs), 200)
        assert (np.mean(found.decision == "below") >= 0.8) == is_enough


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bq.Stop(max_runs=9), "needs a half_width"),
        (lambda: bq.Stop(requirement=1, chance=0.4), "over 0.5"),
        (lambda: bq.Stop(requirement=1, min_runs=20, max_runs=10), "max_runs is 10"),
        (lambda: bq.Experiment(DESIGN, data=bq.Data([1], [9], 50), stop=REQUIREMENT), "earlier"),
        (lambda: bq.plan(DESIGN, curve(1), 1.0, requirement=2), "either"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bq.InputError, match=message):
        call()
