"""The classical designs against gonogo, published sequences and their own theory."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bquantal as bq
from bquantal import designs


def replay(design, levels, responses):
    """The proposals before each run and after the last, and the test."""
    test, asked = bq.Experiment(design), []
    for level, response in zip(levels, responses, strict=True):
        asked.append(test.ask())
        test.tell(response, level)
    return np.array([*asked, test.ask()]), test


def follow(design, responses):
    return replay(design, [None] * len(responses), responses)[0]


def design_of(trace):
    given = trace["settings"]
    if trace["design"] in ("neyer", "3pod"):
        guess = {"location": (given["mu_min"], given["mu_max"]), "scale": given["sigma_guess"]}
        return {"neyer": designs.Neyer, "3pod": designs.ThreePod}[trace["design"]](**guess)
    rule = {"rule": given["rule_index"], "p": {"upper": 0.5, "lower": 0.2}[given["tail"]]}
    if trace["design"] == "bruceton":
        return designs.Bruceton(location=given["start"], scale=given["step"], **rule)
    limits = given["lower_limit"], given["upper_limit"]
    return designs.Langlie(limits=limits, log=given["log_scale"], **rule)


@pytest.mark.parametrize("name", ["neyer", "3pod", "bruceton", "langlie"])
def test_gonogo_traces(shared, name):
    traces = json.loads((shared / "sequences/gonogo-traces.json").read_text())["traces"]
    traces = [trace for trace in traces if trace["design"] == name]
    assert len(traces) >= 4
    for trace in traces:
        asked, _ = replay(design_of(trace), trace["tested_levels"], trace["responses"])
        tolerance = 1e-4 * np.ptp(trace["tested_levels"])
        np.testing.assert_allclose(
            asked[:-1], trace["unrounded_levels"], rtol=0, atol=tolerance, err_msg=trace["id"]
        )
        if "next_level" in trace:
            tolerance += trace["settings"]["resolution"] / 2
            assert asked[-1] == pytest.approx(trace["next_level"], abs=tolerance), trace["id"]


def test_neyers_own_example(shared):
    table = pd.read_csv(shared / "sequences/neyer_1994.csv")
    design = designs.Neyer(location=(0.6, 1.4), scale=0.1, resolution=0.01)
    asked, test = replay(design, table.level, table.response)
    assert asked[:-1].tolist() == table.level.tolist()
    assert test.estimate().estimate[0] == pytest.approx(5.39219, abs=1e-5)


def test_joseph_after_sixty_responses():
    """Wu and Tian (2014) print the first level, 19.3054, and the 61st, 17.2733."""
    asked = follow(designs.Joseph(p=0.99, location=10, scale=4, spread=2.5), [1] * 60)
    assert asked[[0, -1]] == pytest.approx([19.3054, 17.2733], abs=1e-4)


def test_joseph_gives_phase_3_of_wu_and_tians_example(shared):
    table = pd.read_csv(shared / "sequences/wu_tian_2014.csv")
    scale = 2 * bq.fit(bq.Data(table.level[:15], table.response[:15]), link="probit").scale
    location = 11.7106 - stats.norm.ppf(0.9) * scale
    design = designs.Joseph(p=0.9, location=location, scale=scale, spread=2.3429**0.5)
    assert follow(design, table.response[15:]) == pytest.approx(
        [*table.level[15:], 11.1925], abs=3e-4
    )


def test_phase_3_is_josephs_rule_from_the_fit(shared):
    table = pd.read_csv(shared / "sequences/wu_tian_2014.csv")
    design = designs.ThreePod(p=0.9, location=(0, 22), scale=3, phase3_start=15)
    asked, _ = replay(design, [*table.level[:15], *[None] * 15], table.response)
    fit = bq.fit(bq.Data(table.level[:15], table.response[:15]), link="probit")
    z, z_p = (table.level[:15] - fit.location) / fit.scale, stats.norm.ppf(0.9)
    weight = stats.norm.pdf(z) ** 2 / (stats.norm.cdf(z) * stats.norm.sf(z))
    a, b, c = (np.sum(weight * z**power) for power in range(3))
    spread = fit.scale * np.clip((c + z_p**2 * a) / (a * c - b * b), 2.3429, 6.5079) ** 0.5
    location = fit.location - z_p * fit.scale
    joseph = designs.Joseph(p=0.9, location=location, scale=2 * fit.scale, spread=spread)
    assert asked[15] == pytest.approx(11.7120, abs=1e-4)
    assert asked[15:] == pytest.approx(follow(joseph, table.response[15:]), abs=1e-5)


def test_fake_data_move_and_steady_joseph():
    guess = {"location": 0, "scale": 1}
    plain = follow(designs.Joseph(**guess), [1])
    informed = follow(designs.Joseph(**guess, prior=bq.FakeData([2, 4], [1, 9], 10)), [1])
    assert informed[0] == pytest.approx(3)
    assert 0 < informed[0] - informed[1] < 0.1 * (plain[0] - plain[1])


@pytest.mark.parametrize("name", ["gorla_2017_751", "gorla_2017_951", "van_elstraete_2008"])
def test_published_bruceton_tests(shared, name):
    table = pd.read_csv(shared / f"sequences/{name}.csv")
    asked = follow(designs.Bruceton(location=table.level[0], scale=1), table.response)
    assert asked[:-1].tolist() == table.level.tolist()


def test_rules_by_name():
    design = designs.Bruceton(location=0, scale=1, rule="3-in-a-row", tail="lower")
    assert follow(design, [0, 0, 0, 0, 1, 1]).tolist() == [0, 0, 0, 1, 1, 0, -1]


def simulate(design, runs=40, replications=2048, **options):
    truth = bq.Curve("probit", 10, 1)
    return bq.simulate(design, truth, runs, replications, progress=False, **options)


@pytest.mark.parametrize("p", [0.2, 0.9])
def test_the_biased_coin_has_its_stationary_distribution(p):
    design = designs.BiasedCoin(p=p, location=10, scale=0.5)
    levels = simulate(design, 96, paths=True, estimator="design").levels[:, 60:]
    stairs = 10 + 0.5 * np.arange(-10, 11)
    curve, odds = stats.norm.cdf(stairs - 10), p / (1 - p)
    up, down = (1 - curve) * min(odds, 1), curve * min(1 / odds, 1)
    expected = np.cumprod([1, *(up[:-1] / down[1:])])
    found = np.array([np.mean(levels == stair) for stair in stairs])
    assert found == pytest.approx(expected / expected.sum(), abs=0.015)
    assert abs(stairs[found.argmax()] - 10 - stats.norm.ppf(p)) < 0.5


def test_the_biased_coin_walks_on_when_its_step_is_finer_than_the_apparatus():
    design = designs.BiasedCoin(p=0.2, location=7, scale=0.3, resolution=1)
    levels = simulate(design, 96, paths=True, estimator="design").levels[:, 80:]
    assert stats.norm.cdf(levels - 10).mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("name", ["neyer", "3pod", "bruceton", "langlie"])
def test_accuracy_agrees_with_gonogo(shared, name):
    table = pd.read_csv(shared / "sequences/gonogo-accuracy.csv").query("design == @name")
    rule = getattr(designs, {"3pod": "ThreePod"}.get(name, name.capitalize()))
    # Intervals are slow to compile and the same code for all designs, so one design checks them.
    asked = {"confidence": 0.9, "interval": "profile", "paths": True} if name == "neyer" else {}
    assert len(table) == 12
    for row in table.itertuples():
        design = rule(p=row.p, location=row.mu_guess, scale=row.sigma_guess)
        found = simulate(design, replications=1024, **asked)
        summary = found.summary()
        share = max(row.no_estimate_share * (1 - row.no_estimate_share), 0.004)
        assert summary["failure_share"] == pytest.approx(
            row.no_estimate_share, abs=4 * np.sqrt(share / row.reps)
        ), row
        if row.no_estimate_share > 0.5:
            continue
        error = np.hypot(row.rmse_mc_se, summary["rmse_se"])
        assert summary["rmse"] == pytest.approx(row.rmse, abs=3.5 * error), row
        assert summary["bias"] == pytest.approx(row.bias, abs=4 * row.rmse / row.reps**0.5), row
        if "coverage" in summary:
            assert summary["coverage"] == pytest.approx(row.cover90_lr, abs=0.07), row


@pytest.mark.parametrize("rule", [designs.Neyer, designs.ThreePod])
@pytest.mark.parametrize("location", [10, 10.5])
def test_the_search_finds_overlap_at_a_resolution_of_one_scale(rule, location):
    """Probes that rounded back to one level would leave most of these tests without an MLE."""
    truth = bq.Curve("probit", location, 1)
    found = bq.simulate(rule(location=9, scale=1, resolution=1), truth, 40, 512)
    assert found.summary()["failure_share"] < 0.05
    assert found.summary()["rmse"] < 0.33


def test_neyer_stops_at_a_drop_height_of_zero():
    design = designs.Neyer(location=(0.6, 1.4), scale=0.1, limits=(0, None), resolution=0.01)
    assert follow(design, [1] * 6).tolist() == [1, 0.8, 0.6, 0.2, 0, 0, 0]


@pytest.mark.parametrize(
    ("rule", "settings", "message"),
    [
        (designs.Neyer, {"location": (3, 1)}, "lowest must be below"),
        (designs.Neyer, {"location": (1, 2, 3)}, "or a pair"),
        (designs.Neyer, {"location": (0, 2), "log": True}, "must be positive"),
        (designs.Neyer, {"location": 1}, "guess of the curve's scale"),
        (designs.ThreePod, {"location": (0, 2), "phase3_start": 2.5}, "whole number"),
        (designs.Langlie, {"limits": (0, None)}, "two finite limits"),
        (designs.Langlie, {"limits": (0, 5), "log": True}, "limits above 0"),
        (designs.Langlie, {"limits": (0, 5), "rule": "best"}, "3-in-a-row"),
        (designs.Langlie, {"limits": (0, 5), "rule": 0}, "rule is 0"),
        (designs.Langlie, {"limits": (0, 5), "tail": "left"}, "'upper', 'lower'"),
        (designs.Joseph, {"location": 0, "scale": 1, "spread": 0}, "spread is 0"),
    ],
)
def test_bad_settings_are_named(rule, settings, message):
    with pytest.raises(bq.InputError, match=message):
        rule(**settings)
