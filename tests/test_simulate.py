import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bquantal as bq

DESIGN = bq.designs.RepeatedMLE(location=0, scale=1)
JOSEPH = bq.designs.Joseph(location=3, scale=2)
TRUTH = bq.Curve("probit", 0.5, 1.6)


def test_monte_carlo_matches_the_enumeration_of_all_outcomes():
    mean = square = 0
    for responses in itertools.product([0, 1], repeat=6):
        test, chance = bq.Experiment(DESIGN), 1
        for response in responses:
            chance *= abs(1 - response - TRUTH.predict(test.ask()))
            test.tell(response)
        mean += chance * (test.ask() - 0.5)
        square += chance * (test.ask() - 0.5) ** 2
    summary = bq.simulate(DESIGN, TRUTH, 6, 50_000, progress=False).summary()
    assert summary["bias"] == pytest.approx(mean, abs=4 * np.sqrt(square / 50_000))
    assert summary["rmse"] == pytest.approx(np.sqrt(square), abs=4 * summary["rmse_se"])


def test_seeds_and_prefixes():
    def levels(runs, replications, seed):
        return bq.simulate(JOSEPH, TRUTH, runs, replications, seed, paths=True).levels

    np.testing.assert_allclose(levels(60, 1500, 1)[:700, :20], levels(20, 700, 1), atol=1e-12)
    assert not np.allclose(levels(20, 700, 1), levels(20, 700, 2))


def test_designs_meet_the_same_specimens():
    rules = JOSEPH, RandomWalk(0.5)
    first, second = (bq.simulate(rule, TRUTH, 20, 500, paths=True) for rule in rules)
    assert np.all((first.levels - second.levels) * (first.responses - second.responses) >= 0)


def test_intervals_and_failures_match_single_fits():
    design = bq.designs.Neyer(location=0, scale=1)
    simulation = bq.simulate(design, TRUTH, 8, 40, confidence=0.8, interval="profile", paths=True)
    assert 0 < simulation.failures < 40
    for index, runs in enumerate(zip(simulation.levels, simulation.responses, strict=True)):
        found = [
            column[index] for column in (simulation.estimate, simulation.lower, simulation.upper)
        ]
        if np.isnan(found[0]):
            with pytest.raises(bq.FitError):
                bq.fit(bq.Data(*runs), "probit")
        else:
            row = bq.fit(bq.Data(*runs), "probit").quantile(0.5, 0.8, interval="profile").iloc[0]
            assert found == pytest.approx([row.estimate, row.lower, row.upper], rel=1e-5)


def test_a_fit_can_be_the_truth():
    fit = bq.fit(bq.Data([-1, 0, 1, 2], [2, 7, 13, 18], 20), "probit")
    assert bq.simulate(DESIGN, fit, 20, 10).crossings == pytest.approx([fit.location])


class RandomWalk(NamedTuple):
    step: float
    link = "probit"

    def init(self, capacity):
        return jnp.zeros(())

    def propose(self, state, key):
        return state + 0.1 * jax.random.normal(key)

    def update(self, state, level, response):
        return level + self.step * (1 - 2 * response)

    def estimate(self, state):
        return state


def test_a_users_own_design_works_in_both_drivers():
    simulation = bq.simulate(RandomWalk(0.5), TRUTH, 10, 1, seed=4, paths=True)
    test = bq.Experiment(RandomWalk(0.5), seed=4)
    for response in simulation.responses[0]:
        test.tell(response)
    np.testing.assert_allclose(test.data.level, simulation.levels[0])
    assert test.estimate().estimate[0] == pytest.approx(simulation.estimate[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truth": lambda level: level}, "no probability between 0 and 1"),
        ({"truth": 0.5}, "truth is 0.5"),
        ({"design": bq.designs.RepeatedMLE}, "pass one such as"),
        ({"runs": 0}, "runs is 0"),
        ({"replications": 10**12}, "from 1 to"),
        ({"replications": 10**8, "paths": True}, "keeps at most"),
        ({"estimator": "best"}, "'design', 'mle'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(bq.InputError, match=message):
        bq.simulate(**{"design": JOSEPH, "truth": TRUTH, **arguments})
