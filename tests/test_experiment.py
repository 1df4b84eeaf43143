import numpy as np
import pytest
from oracles import location_mle

import bquantal as bq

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
    row = test.estimate().iloc[0]
    assert [row.estimate, row.lower, row.upper] == pytest.approx([830, 813.34, 846.66], abs=0.005)


@pytest.mark.parametrize("estimator", ["mle", "firth"])
def test_estimate_is_the_fits_table(estimator):
    test = run(bq.Experiment(DESIGN, estimator=estimator), 60)
    ours, fits = test.estimate(0.9), bq.fit(test.data, method=estimator).quantile(0.5, 0.9)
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
