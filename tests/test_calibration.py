"""Calibrated bounds keep their confidence, and every interface gives the same ones."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

import bquantal as bq
from bquantal.core.axis import Axis
from bquantal.core.compiling import compiled
from bquantal.core.links import LINKS
from bquantal.core.row_order import followed_responses
from bquantal.core.rows import Rows
from bquantal.inference.calibrated.frame import Frame
from bquantal.inference.calibrated.quantities import Quantity
from bquantal.models.asymptotes import Asymptotes

NEYER = bq.designs.Neyer(p=0.999, location=0, scale=1)
TRUTH = bq.Curve("probit", 0.5, 1.3)
LIMITS = ["lower", "upper"]


def simulate(design=NEYER, truth=TRUTH, runs=30, replications=4000, **options):
    options |= {"confidence": 0.9, "paths": True, "progress": False}
    return bq.simulate(design, truth, runs, replications, **options)


@pytest.fixture(scope="module")
def simulated():
    return simulate()


def replayed(simulated, index, design=NEYER, path=None):
    test = bq.Experiment(design, path)
    for response in simulated.responses[index]:
        test.tell(response)
    return test


def shots(simulated, index):
    return bq.Data(simulated.levels[index], simulated.responses[index])


def misses(tables, true):
    lower, upper = np.array([table[LIMITS].iloc[0] for table in tables]).T
    return np.mean(lower > true), np.mean(upper < true)


@compiled
def _root(frame, rows, quantity, value):
    return frame.best(rows).root(quantity, value)[0]


@pytest.mark.parametrize("responses", [[0, 0, 1, 0, 1, 0, 1, 1], [0, 0, 0, 0, 1, 1, 1, 1]])
@pytest.mark.parametrize(
    ("quantity", "value", "line"),
    [
        (Quantity.level(2.0), 6.0, lambda x, free: 2 + (x - 6) * np.exp(free)),
        (Quantity.height(1.5), 0.3, lambda x, free: 0.3 + (x - 1.5) * np.exp(free)),
        (Quantity.log_scale(), 1.2, lambda x, free: free + x * np.exp(-1.2)),
    ],
)
def test_r_matches_scipy_with_and_without_overlap(responses, quantity, value, line):
    x, sign = np.array([-2, -1, -0.4, 0, 0.3, 0.5, 1, 2.5]), 2 * np.array(responses) - 1

    def misfit(z):
        return -stats.norm.logcdf(sign * z).sum()

    held = optimize.minimize_scalar(lambda free: misfit(line(x, free))).fun
    free = optimize.minimize(lambda t: misfit(t[0] + t[1] * x), [0, 1], method="Nelder-Mead").fun
    frame, rows = Frame(LINKS["probit"], Asymptotes(), Axis()), Rows.pack(x, responses, np.ones(8))
    assert abs(_root(frame, rows, quantity, value)) == pytest.approx(
        np.sqrt(2 * (held - free)), abs=2e-3
    )


@pytest.mark.parametrize("truth", [(0, 1), (1, 3), (-2, 0.4)])
def test_each_bound_misses_as_often_as_it_says(truth):
    found = simulate(truth=bq.Curve("probit", *truth)).summary()
    assert 0.03 < found["lower_miss"] < 0.065
    assert 0.03 < found["upper_miss"] < 0.065


def test_bounds_nearly_hold_with_a_scale_guessed_30_times_too_small():
    found = simulate(truth=bq.Curve("probit", -15, 30), replications=2000).summary()
    # So wild a guess lies at the rim of the chart, where few tests are simulated.
    assert max(found["lower_miss"], found["upper_miss"]) < 0.08


def test_the_profile_bound_is_still_there_and_misses_as_gonogos_does():
    found = simulate(truth=bq.Curve("probit", 0, 1), interval="profile")
    assert found.summary()["upper_miss"] == pytest.approx(0.14, abs=0.02)
    assert "uncalibrated" in repr(found)


def test_every_interface_gives_the_same_bounds(simulated, tmp_path):
    test = replayed(simulated, 1, path=tmp_path / "test.jsonl")
    expected = [simulated.lower[1], simulated.upper[1]]
    assert np.isfinite(expected).all()
    for table in (
        test.estimate(0.9),
        test.history(0.9).tail(1),
        bq.fit(test.data).quantile(0.999, 0.9),
        bq.fit(bq.read(test.path)).quantile(0.999, 0.9),
        bq.fit(shots(simulated, 1), design=NEYER).quantile(0.999, 0.9),
    ):
        assert table[LIMITS].iloc[0].tolist() == pytest.approx(expected, rel=1e-6)
    bound = test.estimate(side="upper")
    assert bound.upper[0] == pytest.approx(expected[1], rel=1e-6)
    assert bound.attrs["method"] == "maximum likelihood, 95% calibrated upper bound"


def test_coverage_and_width_count_the_tests_with_an_estimate(simulated):
    found, true = np.isfinite(simulated.estimate), TRUTH.quantile(0.999)
    lower, upper, summary = simulated.lower[found], simulated.upper[found], simulated.summary()
    assert summary["coverage"] == pytest.approx(np.mean((lower <= true) & (true <= upper)))
    assert summary["median_width"] == pytest.approx(np.median(upper - lower))
    assert summary["response_share"] == pytest.approx(simulated.responses.mean())


def test_a_journal_brings_its_link(simulated, tmp_path):
    data = bq.read(replayed(simulated, 1, path=tmp_path / "test.jsonl").path)
    assert bq.fit(data).link.name == "probit"
    assert bq.fit(data, "logit").link.name == "logit"
    fixed = bq.fit(data, design=False).quantile(0.999)
    labelled = bq.fit(data).quantile(0.999, interval="profile")
    assert labelled.upper[0] == fixed.upper[0]
    assert "uncalibrated profile" in labelled.attrs["method"]


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 3e-3), (-40, 900)])
def test_units_and_direction_do_not_matter(simulated, unit, origin):
    design = bq.designs.Neyer(p=0.999, location=origin, scale=unit)
    truth = bq.Curve("probit", origin + unit * TRUTH.location, unit * TRUTH.scale)
    moved = simulate(design, truth, replications=200)
    limits = np.sort((np.array([moved.lower, moved.upper]) - origin) / unit, axis=0)
    assert np.isclose(limits, [simulated.lower[:200], simulated.upper[:200]], 0.02).mean() > 0.97


def test_the_chance_at_a_level_and_the_coefficients_are_calibrated(simulated):
    exists = np.flatnonzero(np.isfinite(simulated.estimate))[:500]
    fits = [bq.fit(shots(simulated, index), design=NEYER) for index in exists]
    chance = misses([fit.probability(3.5, 0.9) for fit in fits], TRUTH.predict(3.5))
    scale = misses([fit.coefficients(0.9).loc[["scale"]] for fit in fits], TRUTH.scale)
    assert min(*chance, *scale) > 0.015
    assert max(*chance, *scale) < 0.075
    band = fits[1].band()
    assert ((band.lower <= band.estimate) & (band.estimate <= band.upper)).all()


def test_a_shot_list_without_a_design_gets_a_cautious_one(simulated):
    table = bq.fit(shots(simulated, 1), "probit").quantile(0.999, 0.9)
    assert "stand-in" in table.note[0].codes
    assert table.upper[0] > 0.9 * simulated.upper[1]


def test_the_order_of_rows_tells_sequential_from_fixed_levels(simulated):
    assert np.mean([followed_responses(shots(simulated, i)) for i in range(200)]) > 0.85
    random, cycles = np.random.default_rng(0), np.tile(np.linspace(-2, 3, 6), (400, 10))
    for levels, most in (cycles, 0), (np.sort(cycles), 0), (random.permuted(cycles, axis=1), 0.01):
        responses = random.random(levels.shape) < TRUTH.predict(levels)
        flagged = [
            followed_responses(bq.Data(*pair)) for pair in zip(levels, responses, strict=True)
        ]
        assert np.mean(flagged) <= most


def test_a_large_monte_carlo_error_is_stated(simulated):
    index = int(np.argmax(np.where(np.isfinite(simulated.upper), simulated.upper, 0)))
    assert "monte-carlo-error" in replayed(simulated, index).estimate(0.9).note[0].codes
    closest = int(np.argsort(simulated.upper)[800])
    assert (
        "monte-carlo-error" not in replayed(simulated, closest).estimate(0.8, p=0.5).note[0].codes
    )


def test_a_long_test_has_nearly_the_profile_limits():
    test = bq.Experiment(bq.designs.Bruceton(p=0.9, location=0, scale=1))
    for draw in np.random.default_rng(0).random(1000):
        test.tell(draw < TRUTH.predict(test.ask()))
    calibrated, profile = (test.estimate(interval=kind).iloc[0] for kind in (None, "profile"))
    assert calibrated.upper - calibrated.lower == pytest.approx(profile.upper - profile.lower, 0.08)


def test_the_calibration_follows_earlier_data_batches_and_a_switch(tmp_path):
    first = bq.designs.Bruceton(location=0, scale=1)
    second = bq.designs.Langlie(p=0.9, location=0, scale=1)
    pilot = bq.Data([-1, 1, 2], [0, 1, 2], 2)

    def run(draws, path=None):
        test, draws = bq.Experiment(first, path, data=pilot), iter(draws)
        for size in (3, 1, 3, 0, 1, 1, 1, 1):
            if size:
                test.tell([next(draws) < chance for chance in TRUTH.predict(test.ask(size))])
            else:
                test.switch(second)
        return test

    test = run(np.random.default_rng(0).random(11), tmp_path / "test.jsonl")
    schedule = bq.read(test.path).origin.replay()[0]
    assert schedule.earlier == (-1, -1, 1, 1, 2, 2)
    assert [turn[1:3] for turn in schedule.turns] == [(6, ((6, 3), (10, 3))), (13, ())]

    # The schedule's own simulation takes the same steps as the live test does.
    levels, responses = compiled(lambda script: script.run(TRUTH, 7))(schedule.script(17))
    again = bq.Experiment(first, data=bq.Data(levels[:6], responses[:6]))
    for size in (3, 1, 3, 0, 1, 1, 1, 1):
        if size:
            done = len(again)
            assert again.ask(size) == pytest.approx(levels[done : done + size])
            again.tell(responses[done : done + size])
        else:
            again.switch(second)
    assert np.isfinite(test.estimate(0.8).lower[0])


def test_a_users_design_on_a_log_axis_with_a_floor_and_no_guess():
    class Staircase:
        p, link, log, floor = 0.5, "logit", True, 0.25

        def init(self, capacity):
            return jnp.asarray(50.0)

        def propose(self, state, key):
            return state

        def update(self, state, level, response):
            return level * jnp.exp(0.5 - 0.8 * response)

        def estimate(self, state):
            return state

    truth = bq.Curve("logit", 80, 0.3, log=True, floor=0.25)
    found = simulate(Staircase(), truth, 48, 2000).summary()
    assert max(found["lower_miss"], found["upper_miss"]) < 0.065
    assert found["upper_miss"] > 0.005


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bq.Experiment(NEYER).estimate(interval="wald"), "interval is 'wald'"),
        (lambda: bq.simulate(NEYER, TRUTH, interval="profile"), "needs a confidence"),
        (lambda: bq.fit(bq.Data([0, 1], [1, 2], 3), design=NEYER), "one row for each specimen"),
        (lambda: bq.fit(bq.Data([0, 1], [1, 2], 3)).quantile(interval="calibrated"), "interval is"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(bq.InputError, match=message):
        call()
