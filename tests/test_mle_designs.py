import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import LINKS, location_mle, loglik

import bquantal as bq
from bquantal.designs import AdaptiveMLE, RepeatedMLE, RobbinsMonro


def after(design, responses, levels=None):
    test = bq.Experiment(design)
    for run, response in enumerate(responses):
        test.tell(response, None if levels is None else levels[run])
    return test


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("p", [0.1, 0.5, 0.95])
def test_next_level_is_the_mle_of_fake_and_real_data(link, p):
    fake = bq.FakeData([8, 12], [0.2, 0.9])
    test = bq.Experiment(RepeatedMLE(link=link, p=p, scale=2, prior=fake))
    for response in np.random.default_rng(0).random(12) < p:
        level, responses = np.r_[fake.level, test.data.level], np.r_[0.2, 0.9, test.data.responses]
        expected = location_mle(link, level, responses, scale=2) + 2 * LINKS[link].ppf(p)
        assert test.ask() == pytest.approx(expected, abs=1e-5)
        test.tell(response)


def test_search_doubles_until_both_outcomes_are_seen():
    test = after(RepeatedMLE(location=10, scale=2), [0, 0, 0, 1])
    assert test.data.level.tolist() == [10, 12, 16, 24]
    expected = location_mle("logit", test.data.level, test.data.responses, scale=2)
    assert test.ask() == pytest.approx(expected, abs=1e-5)


def test_cauchy_takes_the_global_maximum():
    level, responses = [0] * 4 + [20] * 6, [0, 1] * 5
    told = after(RepeatedMLE(link="cauchit", location=0, scale=1), responses, level)
    faked = after(RepeatedMLE(link="cauchit", scale=1, prior=bq.FakeData(level, responses)), [])
    assert [told.ask(), faked.ask()] == pytest.approx([19.959466] * 2, abs=1e-6)


@given(seed=st.integers(0, 10_000), spread=st.sampled_from([1, 3, 20]))
def test_cauchy_beats_a_dense_grid_on_wild_histories(seed, spread):
    random = np.random.default_rng(seed)
    level, responses = random.normal(0, spread, 14), np.r_[0, 1, random.integers(0, 2, 12)]
    found = after(RepeatedMLE(link="cauchit", location=0, scale=1), responses, level).ask()
    best = location_mle("cauchit", level, responses)
    heights = loglik("cauchit", level - np.array([[found], [best]]), responses)
    assert heights[0] >= heights[1] - 1e-8


def test_robbins_monro_follows_its_recursion():
    responses = np.array([1, 0, 0, 1, 1, 1])
    expected = 5 - np.cumsum((responses - 0.3) / (np.arange(1, 7) * 0.4))
    design = RobbinsMonro(p=0.3, location=5, slope=0.4)
    test = after(design, responses)
    first = 5 + design.scale * LINKS["logit"].ppf(0.3)
    assert [*test.data.level[1:], test.ask()] == pytest.approx(expected + first - 5)


def test_robbins_monro_is_the_root_of_the_linear_score(x64):
    fake = bq.FakeData([1, 4], [0, 1.5], 2)
    test = after(RobbinsMonro(p=0.3, slope=0.4, prior=fake), [1, 0, 0, 1])
    scores = bq.LinearScores(0.4, 0.3)
    assert scores.S(test.ask(), fake) + scores.S(test.ask(), test.data) == pytest.approx(
        0, abs=1e-9
    )


@pytest.mark.parametrize(("bounds", "slope"), [((0.01, 100), None), ((1, 1), 0.25)])
def test_adaptive_robbins_monro_uses_the_bounded_least_squares_slope(bounds, slope):
    level, responses = [0, 1, 2, 3, 4.5], [0, 0, 1, 0, 1]
    test = after(RobbinsMonro(location=0, scale=1, adaptive=True, bounds=bounds), responses, level)
    slope = slope or np.polyfit(level, responses, 1)[0]
    assert test.ask() == pytest.approx(4.5 - 0.5 / (5 * slope))


def test_a_stepping_rule_does_not_stall_on_a_coarse_grid():
    test = after(RobbinsMonro(location=0, slope=1, resolution=1), [0] * 40)
    assert test.ask() == 2
    assert test.estimate().estimate[0] == pytest.approx(np.sum(0.5 / np.arange(1, 41)))


def test_wu_steps_to_the_two_parameter_mle_within_bounds():
    level, responses = [0, 1, 2, 3, 4, 5], [0, 0, 1, 0, 1, 1]
    free = after(AdaptiveMLE(p=0.7, location=0, scale=1, bounds=(1e-3, 1e3)), responses, level)
    assert free.ask() == pytest.approx(bq.fit(free.data).curve.quantile(0.7), abs=1e-5)
    held = after(AdaptiveMLE(p=0.7, location=0, scale=1, bounds=(0.5, 2)), responses, level)
    assert held.ask() == pytest.approx(5 - 2 / 0.21 * 0.3 / 6)


@pytest.mark.parametrize("responses", [[0, 0, 1, 1], [1, 0, 1, 0]], ids=["no overlap", "falling"])
def test_wu_falls_back_on_the_fixed_scale(responses):
    test = after(AdaptiveMLE(location=0, scale=1), responses, [0, 1, 2, 4])
    assert test.ask() == pytest.approx(location_mle("logit", [0, 1, 2, 4], responses), abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"p": 90}, "p is 90"),
        ({"scale": 0}, "scale is 0"),
        ({"scale": None}, "guess of the curve's scale"),
        ({"location": np.nan}, "location is nan"),
        ({"location": -1, "log": True}, "must be positive"),
        ({"limits": (5, 1)}, "lowest must be below"),
        ({"resolution": -1}, "resolution is -1"),
        ({"limits": (1.1, 1.9), "resolution": 1}, "No multiple"),
        ({"levels": [1, 2], "resolution": 1}, "not both"),
        ({"levels": [1, 2], "limits": (3, 4)}, "None of the available"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(bq.InputError, match=message):
        RepeatedMLE(**{"location": 1, "scale": 1, **settings})
