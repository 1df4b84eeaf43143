"""What every design promises. A new design gets a line in DESIGNS."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bquantal as bq
from bquantal import designs
from bquantal.core.compiling import compiled
from bquantal.designs.seeds import specimens


def plain(rule, /, **fixed):
    return lambda **chosen: rule(**{**fixed, **chosen})


def with_fake_data(link):
    def build(location, scale, log=False, **chosen):
        steps = np.array([-1, 1]) * scale
        prior = bq.FakeData(location * np.exp(steps) if log else location + steps, [0, 1])
        return designs.RepeatedMLE(link=link, scale=scale, prior=prior, log=log, **chosen)

    return build


def between_limits(location, scale, log=False, limits=(-np.inf, np.inf), **chosen):
    """`Robust` takes no guess, so that sets any limit that is not given."""
    ends = np.array([-1, 1]) * 7 * abs(scale)
    ends = location * np.exp(ends) if log else location + ends
    limits = np.where(np.isinf(limits), ends, limits).tolist()
    return designs.Robust(limits=limits, log=log, **chosen)


def fixed(location, scale, log=False, **chosen):
    steps = np.array([-1, 0, 1, 2]) * scale
    level = location * np.exp(steps) if log else location + steps
    plan = {"level": level, "trials": [2, 3, 3, 2]}
    return designs.Fixed(plan, location=location, scale=scale, log=log, link="probit", **chosen)


DESIGNS = {
    "RobbinsMonro": plain(designs.RobbinsMonro),
    "RobbinsMonro-adaptive": plain(designs.RobbinsMonro, adaptive=True),
    "RepeatedMLE-search": plain(designs.RepeatedMLE),
    "RepeatedMLE-cloglog": plain(designs.RepeatedMLE, link="cloglog"),
    "RepeatedMLE-cauchit": with_fake_data("cauchit"),
    "AdaptiveMLE": plain(designs.AdaptiveMLE),
    "Bayesian": plain(designs.Bayesian, link="probit"),
    "Neyer": plain(designs.Neyer),
    "ThreePod": plain(designs.ThreePod, phase3_start=18),
    "Bruceton": plain(designs.Bruceton),
    "Langlie": plain(designs.Langlie, rule=2),
    "BiasedCoin": plain(designs.BiasedCoin),
    "Joseph": plain(designs.Joseph),
    "Robust": between_limits,
    "Staircase": plain(designs.Staircase),
    "Fixed": fixed,
}
TRUTH = bq.Curve("probit", 10.4, 1.2)
# Another link changes only the likelihood, so these run live and are not simulated.
OTHER_LINKS = {"RepeatedMLE-cloglog", "RepeatedMLE-cauchit"}


def each_design(but=()):
    kept = {name: build for name, build in DESIGNS.items() if name not in but}
    return pytest.mark.parametrize("build", kept.values(), ids=list(kept))


def estimator_of(design):
    """The staircase's posterior is simulated in test_staircase.py."""
    return "design" if isinstance(design, designs.Staircase) else None


def simulate(design, truth=TRUTH, replications=48, **options):
    options |= {"estimator": estimator_of(design), "progress": False}
    return bq.simulate(design, truth, 30, replications, 3, **options)


@compiled
def draws_of(replication):
    return specimens(np.int64(3), replication, 30)


def live(design, truth=TRUTH, replication=0):
    """On the specimens that this replication of `simulate` meets."""
    test = bq.Experiment(design, seed=3, estimator=estimator_of(design))
    for threshold in truth.quantile(draws_of(np.int64(replication))):
        test.tell(bool((test.ask() > threshold) == (truth.scale > 0)))
    return test


def estimate(test):
    is_bayesian = isinstance(test.design, designs.Robust | designs.Bayesian)
    return test.estimate(interval="credible" if is_bayesian else "profile").estimate[0]


@each_design(but=OTHER_LINKS)
@pytest.mark.parametrize("resolution", [None, 0.25])
def test_live_equals_simulated(build, resolution):
    design = build(p=0.7, location=10, scale=1, resolution=resolution)
    simulated, test = simulate(design), live(design)
    assert test.data.responses.sum() == simulated.responded[0]
    assert estimate(test) == pytest.approx(simulated.estimate[0], abs=1e-7)


def moved(build, unit, origin):
    truth = bq.Curve("probit", origin + unit * TRUTH.location, unit * TRUTH.scale)
    return build(p=0.7, location=origin + unit * 10, scale=unit), truth


def changes_of_units(build):
    """`Robust` has no direction: test_robust_design.py mirrors its crossings."""
    return [(1e-9, 0), (1e9, 0), (1, 1e6), *[(-2, 5)] * (build is not between_limits)]


@each_design()
def test_units_origin_and_direction_change_no_level(build):
    expected = live(*moved(build, 1, 0)).data.level
    for unit, origin in changes_of_units(build):
        found = live(*moved(build, unit, origin)).data.level
        np.testing.assert_allclose((found - origin) / unit, expected, atol=1e-5)


@each_design(but=OTHER_LINKS)
def test_units_origin_and_direction_change_no_estimate(build):
    expected = simulate(*moved(build, 1, 0))
    for unit, origin in changes_of_units(build):
        found = simulate(*moved(build, unit, origin))
        np.testing.assert_array_equal(found.responded, expected.responded)
        np.testing.assert_allclose((found.estimate - origin) / unit, expected.estimate, atol=1e-4)


@each_design(but={*OTHER_LINKS, "RobbinsMonro-adaptive", "AdaptiveMLE", "ThreePod", "Robust"})
def test_log_is_the_same_design_on_ln_level(build):
    """One design of each family. test_robust_design.py does this for `Robust`."""
    truth = bq.Curve("probit", np.exp(TRUTH.location), TRUTH.scale, log=True)
    for replication in range(3):
        expected = live(build(location=10, scale=1), TRUTH, replication).data
        logged = live(build(location=np.exp(10), scale=1, log=True), truth, replication).data
        np.testing.assert_allclose(np.log(logged.level), expected.level, atol=1e-5)


def test_the_chunk_size_changes_no_result():
    """Its searches take more steps for some tests than for their neighbours."""
    design = designs.RepeatedMLE(location=10, scale=1)
    usual, other = (simulate(design, chunk_size=size).estimate for size in (None, 37))
    np.testing.assert_allclose(other, usual, atol=1e-9)


@each_design(but=OTHER_LINKS)
def test_new_numbers_cause_no_compile(build, no_compile):
    def use(truth, **chosen):
        simulate(build(**chosen), truth)
        estimate(live(build(**chosen), truth))

    use(TRUTH, p=0.7, location=10, scale=1)
    with no_compile():
        use(bq.Curve("probit", 2, 3), p=0.8, location=3, scale=2.5, limits=(-9, 20), resolution=0.1)


def test_designs_share_the_programs_of_their_estimators(compiles):
    first, second = (live(rule(location=10, scale=1)) for rule in (designs.Neyer, designs.Bruceton))
    estimate(first)
    before = len(compiles)
    estimate(second)
    assert compiles[before:] == []


@each_design(but=OTHER_LINKS)
def test_a_quarter_scale_resolution_costs_little(build):
    exact, coarse = (
        simulate(build(location=10, scale=1.2, resolution=resolution), replications=400).summary()
        for resolution in (None, 0.3)
    )
    assert coarse["rmse"] < 1.15 * exact["rmse"]


NARROW = {"location": 10, "scale": 1, "limits": (9.05, 10.75), "resolution": 0.1}
TENTHS = set(np.arange(91, 108) / 10)


@each_design()
def test_limits_and_resolution_bind_every_proposal(build):
    for replication in range(3):
        assert set(live(build(**NARROW), TRUTH, replication).data.level) <= TENTHS


def test_simulated_levels_are_exact_multiples_too():
    assert set(simulate(designs.Joseph(**NARROW), paths=True).levels.flat) == TENTHS


@pytest.mark.parametrize("name", ["Bayesian", "Neyer", "Langlie", "RobbinsMonro", "Fixed"])
def test_listed_levels_bind_every_proposal(name):
    """One design for each way to use the list. Up-and-down rules are in test_staircase.py."""
    available = [3, 8, 9.5, 10.25, 12, 40]
    test = bq.Experiment(DESIGNS[name](location=10, scale=1, levels=available, limits=(5, 20)))
    for response in [0] * 5 + [1] * 9 + [0, 1] * 10:
        test.tell(response)
    assert set(test.data.level) <= {8, 9.5, 10.25, 12}


# In scales from the guess. None is the level asked for.
APPLIED = st.none() | st.none() | st.sampled_from([0.0, 1.0]) | st.floats(-1e4, 1e4)


@each_design()
@settings(max_examples=12)
@given(
    runs=st.lists(st.tuples(st.integers(0, 1), APPLIED), min_size=35, max_size=60),
    obedient=st.booleans(),
    p=st.sampled_from([0.001, 0.3, 0.5, 0.99]),
    scale=st.sampled_from([1e-9, 1.0, 1e9, -1e-9, -3.0]),
    resolution=st.sampled_from([0, 0.5, 1, 2]),
    limits=st.sampled_from([(-np.inf, np.inf), (9.9, 10.1), (0, 4), (10, np.inf), (14, 50)]),
)
def test_there_is_always_a_next_level(build, runs, obedient, p, scale, resolution, limits):
    unit = abs(scale)
    limits = [unit * limit for limit in limits]
    test = bq.Experiment(
        build(p=p, location=10 * unit, scale=scale, resolution=resolution * unit, limits=limits)
    )
    for response, applied in runs:
        level = test.ask()
        assert limits[0] <= level <= limits[1]
        if resolution:
            steps = level / (resolution * unit)
            assert steps == pytest.approx(round(steps), rel=1e-12, abs=1e-9)
        level = level if obedient or applied is None else (10 + applied) * unit
        test.tell(response, level)
    assert test.data.level[-1] == level


@each_design()
@pytest.mark.parametrize(
    "responds", [lambda x: False, lambda x: True, lambda x: x < 10.3, lambda x: x > 10.3]
)
def test_levels_stay_finite_when_the_model_is_hopeless(build, responds):
    test = bq.Experiment(build(location=10, scale=1))
    for _ in range(127):
        test.tell(responds(test.ask()))
    assert abs(test.ask()) < 1e30


@each_design()
def test_a_journal_restores_the_design(build, tmp_path):
    test = bq.Experiment(build(p=0.7, location=10, scale=1), tmp_path / "test.jsonl", seed=2)
    for response in 0, 1, 1, 0, 1:
        test.tell(response)
    assert bq.Experiment.open(tmp_path / "test.jsonl").ask() == test.ask()
