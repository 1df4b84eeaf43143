"""What every design promises. A new design gets a line in DESIGNS."""

import numpy as np
import pytest

import bquantal as bq
from bquantal import designs


def plain(rule, **fixed):
    return lambda **settings: rule(**{**fixed, **settings})


def with_fake_data(link):
    def build(location, scale, log=False, **settings):
        steps = np.array([-1, 1]) * scale
        prior = bq.FakeData(location * np.exp(steps) if log else location + steps, [0, 1])
        return designs.RepeatedMLE(link=link, scale=scale, prior=prior, log=log, **settings)

    return build


DESIGNS = {
    "RobbinsMonro": plain(designs.RobbinsMonro),
    "RobbinsMonro-adaptive": plain(designs.RobbinsMonro, adaptive=True),
    "RepeatedMLE-search": plain(designs.RepeatedMLE),
    "RepeatedMLE-probit": with_fake_data("probit"),
    "RepeatedMLE-cloglog": plain(designs.RepeatedMLE, link="cloglog"),
    "RepeatedMLE-cauchit": with_fake_data("cauchit"),
    "AdaptiveMLE": plain(designs.AdaptiveMLE),
}
TRUTH = bq.Curve("probit", 10.4, 1.2)


@pytest.fixture(params=DESIGNS, scope="module")
def build(request):
    return DESIGNS[request.param]


def simulate(design, truth=TRUTH, replications=48, chunk_size=16):
    return bq.simulate(
        design, truth, 30, replications, 3, paths=True, chunk_size=chunk_size, progress=False
    )


@pytest.mark.parametrize("resolution", [None, 0.25])
def test_live_equals_simulated(build, resolution):
    design = build(p=0.7, location=10, scale=1, resolution=resolution)
    simulated, test = simulate(design), bq.Experiment(design, seed=3)
    for level, response in zip(simulated.levels[0], simulated.responses[0], strict=True):
        assert test.ask() == pytest.approx(level, abs=1e-7)
        test.tell(response)
    assert test.estimate().estimate[0] == pytest.approx(simulated.estimate[0], abs=1e-7)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e6), (-2, 5)])
def test_units_origin_and_direction_do_not_matter(build, unit, origin):
    expected = simulate(build(p=0.7, location=10, scale=1))
    truth = bq.Curve("probit", origin + unit * TRUTH.location, unit * TRUTH.scale)
    moved = simulate(build(p=0.7, location=origin + unit * 10, scale=unit), truth)
    np.testing.assert_allclose((moved.levels - origin) / unit, expected.levels, atol=1e-5)
    np.testing.assert_allclose((moved.estimate - origin) / unit, expected.estimate, atol=1e-4)


def test_log_is_the_same_design_on_ln_level(build):
    expected = simulate(build(location=10, scale=1))
    truth = bq.Curve("probit", np.exp(TRUTH.location), TRUTH.scale, log=True)
    logged = simulate(build(location=np.exp(10), scale=1, log=True), truth)
    np.testing.assert_allclose(np.log(logged.levels), expected.levels, atol=1e-5)


def test_new_numbers_cause_no_compile(build, no_compile):
    def use(truth, **settings):
        simulate(build(**settings), truth)
        test = bq.Experiment(build(**settings))
        test.tell(1)
        test.estimate()

    use(TRUTH, location=10, scale=1)
    with no_compile():
        use(bq.Curve("probit", 2, 3), p=0.8, location=3, scale=2.5, limits=(-9, 20), resolution=0.1)


def test_chunk_size_changes_nothing(build):
    design = build(location=10, scale=1)
    small, large = simulate(design), simulate(design, chunk_size=37)
    np.testing.assert_array_equal(small.responses, large.responses)
    np.testing.assert_allclose(small.estimate, large.estimate, rtol=1e-10)


def test_a_quarter_scale_resolution_costs_little(build):
    exact, coarse = (
        simulate(build(location=10, scale=1.2, resolution=resolution), replications=800).summary()
        for resolution in (None, 0.3)
    )
    assert coarse["rmse"] < 1.15 * exact["rmse"]


def test_the_apparatus_binds_every_proposal(build):
    levels = simulate(build(location=10, scale=1, limits=(9.05, 10.75), resolution=0.1)).levels
    assert set(levels.flat) <= set(np.arange(91, 108) / 10)
    available = [3, 8, 9.5, 10.25, 12, 40]
    levels = simulate(build(location=10, scale=1, levels=available, limits=(5, 20))).levels
    assert set(levels.flat) <= {8, 9.5, 10.25, 12}
