"""Local logistic regression against R's weighted glm, SciPy and a linear program."""

import json
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog, minimize
from scipy.special import expit, log_expit

import bquantal as bq
from bquantal.core.axis import Axis
from bquantal.core.knots import Knots
from bquantal.inference.robust.bandwidth import amise_width


def wavy(level):
    return expit(6 * (level - 0.5) + 1.5 * np.sin(9 * level))


def sample(levels, trials=1, seed=0):
    random = np.random.default_rng(seed)
    level = random.random(levels)
    return bq.Data(level, random.binomial(trials, wavy(level)), trials)


def scipy_local(data, at, bandwidth, degree):
    u = (data.level - at) / bandwidth
    weight, design = np.maximum(1 - u**2, 0), np.vander(u, degree + 1, increasing=True)

    def loss(theta):
        z = design @ theta
        value = weight @ (data.trials * log_expit(-z) + data.responses * z)
        return -value, design.T @ (weight * (data.trials * expit(z) - data.responses))

    return expit(minimize(loss, np.zeros(degree + 1), jac=True, tol=1e-12).x[0])


def test_matches_r(shared):
    checked = 0
    for curve in json.loads((shared / "data/reference.json").read_text())["curves"]:
        for entry in curve["local"]:
            data = bq.read(shared / f"data/{curve['dataset']}.csv")
            log, x = curve["transform"] == "log10", np.array(entry["x"])
            found = bq.local_fit(data, entry["h"] * (np.log(10) if log else 1), log=log)
            expected = np.array(entry["p"], float)
            np.testing.assert_allclose(found.predict(10**x if log else x), expected, rtol=1e-6)
            checked += 1
    assert checked == 12


@pytest.mark.parametrize(
    ("levels", "degree", "tolerance"),
    [(60, 1, 1e-7), (60, 2, 1e-7), (3000, 1, 1e-7), (30_000, 1, 3e-4)],
)
def test_matches_scipy(levels, degree, tolerance):
    data, at = sample(levels, 6), [-0.02, 0.2, 0.55, 0.8]
    expected = [scipy_local(data, level, 0.3, degree) for level in at]
    found = bq.local_fit(data, 0.3, degree).predict(at)
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("bandwidth", [0.2, "average"])
def test_many_levels_at_once_agree_with_few(bandwidth):
    found, levels = bq.local_fit(sample(500), bandwidth), np.linspace(-0.01, 1.01, 10_001)
    np.testing.assert_allclose(
        found.predict(levels)[::500], found.predict(levels[::500]), atol=2e-4
    )
    assert found.predict([]).shape == (0,)


def test_an_empty_window_has_no_value():
    data = bq.Data([1, 2, 3, 10, 11, 12], [1, 3, 4, 6, 8, 9], 10)
    found = bq.local_fit(data, bandwidth=2.5)
    np.testing.assert_allclose(found.predict([2, 6.5, 11]), [0.2506, np.nan, 0.7921], atol=5e-5)
    assert "undefined at some levels" in repr(found)
    hidden = found.quantile(0.5).query("estimate != estimate")
    assert hidden.note.str.contains("undefined").tolist() == [True]
    with pytest.raises(bq.InputError, match="wider or automatic bandwidth"):
        _ = found.curve
    assert 0.3 < bq.local_fit(data).predict(6.5) < 0.7


@pytest.mark.parametrize("degree", [1, 2])
def test_undefined_exactly_where_a_polynomial_separates_the_outcomes(degree):
    level = np.arange(4.0)
    design = np.vander(level, degree + 1)
    for responses in map(np.array, product(range(3), repeat=4)):
        signed = np.vstack([design[responses > 0], -design[responses < 2]])
        best = linprog(-signed.sum(0), -signed, np.zeros(len(signed)), bounds=(-1, 1))
        found = bq.local_fit(bq.Data(level, responses, 2), 10, degree).predict(1.5)
        assert np.isnan(found) == (best.fun < -1e-9), responses


@pytest.mark.parametrize("rule", ["average", "cv", "amise"])
@pytest.mark.parametrize(
    "data",
    [
        bq.Data(range(12), [0] * 6 + [1] * 6),
        bq.Data([0, 1], [0, 1]),
        bq.Data([1, 2, 3], [0, 0, 0]),
        bq.Data([1, 2, 3, 4, 1e9], [0, 1, 0, 1, 1]),
        bq.Data([1, 2, 3, 4, 5], [0, 0, 10**6, 10**6, 10**6], 10**6),
    ],
)
def test_automatic_bandwidths_stay_finite(rule, data):
    band = bq.local_fit(data, rule).band()
    assert ((band.lower <= band.estimate) & (band.estimate <= band.upper)).all()


def test_amise_matches_the_formula_on_a_known_curve():
    level = np.linspace(0, 1, 200)
    p = expit(12 * (level - 0.5) ** 2 - 1)
    knots = Knots.pool(bq.Data(level, np.rint(1e4 * p), 1e4), Axis())
    expected = (15 * np.trapezoid(1 / (p * (1 - p)), level) / (200 * 1e4 * 24**2)) ** 0.2
    assert amise_width(knots) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("rule", ["average", "cv", "amise"])
def test_more_data_narrow_the_bandwidth_and_the_error(rule):
    few, many = (bq.local_fit(sample(80, trials), rule) for trials in (3, 3000))
    assert many.bandwidth < 0.6 * few.bandwidth
    assert np.abs(many.predict(many.data.level) - wavy(many.data.level)).mean() < 0.006


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bandwidth": 0}, "must be positive"),
        ({"bandwidth": "auto"}, "give a number or one of"),
        ({"degree": 3}, "from 1 to 2"),
        ({"bandwidth": "amise", "degree": 2}, "degree 1 only"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(bq.InputError, match=message):
        bq.local_fit(sample(20), **settings)
