from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
from oracles import location_mle

import bquantal as bq
from bquantal.inference.calibrated.cutoffs import CELLS, Cutoffs
from bquantal.simulation.calibration.calibration import Calibration

DESIGN = bq.designs.RepeatedMLE(location=10, scale=1)


def run(test, runs):
    for threshold in np.random.default_rng(1).logistic(10, 1, runs):
        test.tell(test.ask() > threshold)
    return test


def test_asking_changes_nothing_and_undo_restores():
    test = run(bq.Experiment(DESIGN), 5)
    level = test.ask()
    assert type(level) is float
    assert test.ask() == level
    test.tell(1, level=9.7123)
    assert test.data.level[-1] == 9.7123
    test.undo()
    assert (test.ask(), len(test.data)) == (level, 5)


def test_there_is_no_last_run():
    test = run(bq.Experiment(DESIGN), 1100)
    expected = location_mle("logit", test.data.level, test.data.responses)
    assert test.ask() == pytest.approx(expected, abs=1e-5)


def test_limits_are_infinite_until_the_data_bound_them():
    test = bq.Experiment(DESIGN)
    for _ in range(3):
        row = test.estimate().iloc[0]
        assert (row.lower, row.upper) == (-np.inf, np.inf)
        assert "rests on the prior" in row.note
        test.tell(0)
    assert "3 runs" in repr(test)


def test_separated_runs_have_profile_limits():
    test = bq.Experiment(bq.designs.RepeatedMLE(location=800, scale=10))
    for level in (800, 810, 820, 840, 850, 860):
        test.tell(level > 830, level)
    row = test.estimate(interval="profile").iloc[0]
    assert [row.estimate, row.lower, row.upper] == pytest.approx([830, 813.34, 846.66], abs=0.005)


@pytest.mark.parametrize("estimator", ["mle", "firth"])
def test_estimate_is_the_fits_table(estimator):
    test = run(bq.Experiment(DESIGN, estimator=estimator), 60)
    ours = test.estimate(0.9, interval="profile")
    fits = bq.fit(test.data, method=estimator).quantile(0.5, 0.9, interval="profile")
    assert ours.attrs == fits.attrs
    assert ours.columns.equals(fits.columns)
    np.testing.assert_allclose(ours.iloc[:, :4], fits.iloc[:, :4], rtol=1e-8)


@pytest.mark.parametrize("run", [(2,), (0.5,), ("1",), (None,), ([1, 0],), (1, np.nan), (1, "x")])
def test_a_typo_loses_nothing(run):
    test = bq.Experiment(DESIGN)
    test.tell(1)
    level = test.ask()
    with pytest.raises(bq.InputError):
        test.tell(*run)
    assert (test.ask(), len(test)) == (level, 1)


def test_nothing_to_undo():
    with pytest.raises(bq.InputError, match="no run"):
        bq.Experiment(DESIGN).undo()


PILOT = bq.Data([8, 9, 10, 11, 12], [0, 2, 5, 8, 10], 10)
STEPPING = [bq.designs.Joseph, bq.designs.RobbinsMonro, bq.designs.AdaptiveMLE]


@pytest.mark.parametrize("rule", STEPPING)
def test_a_stepping_rule_starts_where_earlier_data_point(rule, tmp_path):
    backward = bq.Data(PILOT.level[::-1], PILOT.responses[::-1], 10)
    assert bq.Experiment(rule(location=9, scale=1), data=backward).ask() == pytest.approx(10, 0.01)
    test = bq.Experiment(rule(location=9, scale=1), tmp_path / "test.jsonl", data=PILOT)
    start = test.estimate(interval="profile").estimate[0]
    assert start == pytest.approx(10, 0.01)
    test.tell(1)
    assert start - 0.2 < test.ask() < start
    assert bq.Experiment.open(test.path).ask() == test.ask()
    test.undo()
    assert test.ask() == start


def test_a_stepping_rule_takes_over_from_another_design_and_counts_a_whole_batch():
    test = bq.Experiment(DESIGN)
    test.tell([1, 1, 1, 0, 1, 0, 0, 0], [12, 11, 10, 10, 12, 9, 9, 8])
    test.switch(bq.designs.Joseph(location=10, scale=1))
    level = test.ask()
    assert level == pytest.approx(10, abs=0.2)
    test.ask(5)
    test.tell([1, 1, 1, 1, 0])
    assert test.ask() < level
    assert test.history(interval="profile").estimate.iloc[-1] == pytest.approx(test.ask())


def test_batches_of_one_are_the_ordinary_rule():
    single, batched = (bq.Experiment(bq.designs.Joseph(location=10, scale=1)) for _ in range(2))
    for response in (1, 0, 0):
        assert batched.ask(1).tolist() == [single.ask()]
        single.tell(response)
        batched.tell([response])


def test_an_estimate_outside_its_interval_is_flagged_and_stops_nothing(monkeypatch):
    # Any cutoffs would do, so the normal one saves a calibration.
    normal = Cutoffs.bounding_nothing()._replace(table=np.full((2, 2, *CELLS), 1.96), miss=0.025)
    monkeypatch.setattr(Calibration, "cutoffs", lambda *_: normal)
    design, stop = bq.designs.Joseph(location=10, scale=1), bq.Stop(half_width=0.7, max_runs=60)
    test = bq.Experiment(design, data=PILOT, stop=stop)
    assert test.done
    test.tell(1, level=14)
    assert "rule this estimate out" in test.estimate().note[0]
    assert not test.done


def test_a_further_batch_starts_with_the_levels_still_to_be_told():
    test = bq.Experiment(bq.designs.RobbinsMonro(location=10, scale=1))
    test.ask(3)
    test.tell(1)
    first, second, new = test.ask(3)
    assert first == second == 10 > new


def test_the_history_falls_back_on_the_posterior_as_the_estimate_does():
    test = bq.Experiment(bq.designs.Neyer(location=10, scale=1))
    for response in (0, 0, 1, 0, 1):
        test.tell(response)
    last, columns = test.history().iloc[-1], ["estimate", "lower", "upper"]
    assert last.estimator == "posterior"
    assert last[columns].tolist() == test.estimate().iloc[0][columns].tolist()


@pytest.mark.parametrize(
    ("design", "runs", "remark"),
    [
        (bq.designs.Bruceton(location=10, scale=1, resolution=10), 12, "7 runs alike at 20"),
        # An up-and-down rule moves one listed level at a time, so it cannot stall among them.
        (
            bq.designs.RobbinsMonro(location=10, scale=1, levels=[10, 20, 50]),
            6,
            "6 runs alike at 10",
        ),
    ],
)
def test_it_says_when_its_steps_are_too_small_for_the_apparatus(design, runs, remark):
    test = bq.Experiment(design)
    for _ in range(runs):
        test.tell(0)
    assert remark in test.remarks()[0]


def test_a_users_state_may_start_as_a_whole_number():
    class Halves(NamedTuple):
        def init(self, capacity):
            return jnp.asarray(10)

        def propose(self, state, key):
            return state

        def update(self, state, level, response):
            return level + 0.5 - response

        def estimate(self, state):
            return state

    test = bq.Experiment(Halves())
    test.tell(1)
    assert test.ask() == 9.5
