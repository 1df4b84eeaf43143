"""The table of a fit's parameters."""

import numpy as np
import oracles
import pytest
from scipy import optimize, special, stats
from test_model_contract import own_model

import bquantal as bq

LEVELS, RESPONSES = np.array([1.0, 2, 4, 8, 16]), np.array([5, 8, 12, 17, 19])
DATA = bq.Data(LEVELS, RESPONSES, 20)
Z = stats.norm.ppf(0.975) * np.array([-1, 1])


def errors(chance, estimates):
    """From the expected information in these very parameters, with 20 trials a row."""
    gradient, p = optimize.approx_fprime(estimates, chance, 1e-7), chance(estimates)
    return np.sqrt(np.diag(np.linalg.inv(gradient.T * 20 / (p * (1 - p)) @ gradient)))


def test_a_links_location_has_profile_limits_and_its_scale_delta_limits():
    fit = bq.fit(DATA, "cloglog")
    table = fit.coefficients()
    assert table.estimate.to_dict() == pytest.approx(fit.parameters)
    se = errors(lambda t: stats.gumbel_l.cdf(LEVELS, *t), table.estimate.to_numpy())
    assert table.se.tolist() == pytest.approx(se, rel=1e-5)
    peak, *limits = (
        oracles.profile("cloglog", LEVELS, RESPONSES, 20, 1 - np.exp(-1), at)
        for at in table.loc["location", ["estimate", "lower", "upper"]]
    )
    assert 2 * (peak - np.array(limits)) == pytest.approx(Z**2, abs=1e-5)
    expected = fit.scale * np.exp(Z * se[1] / fit.scale)
    assert table.loc["scale", "lower":].tolist() == pytest.approx(expected, rel=1e-5)
    assert table.attrs["method"].endswith("profile interval for the location, and otherwise delta")


def test_a_falling_curve_a_side_and_extra_scatter():
    rising = bq.fit(DATA, log=True).coefficients(0.9, interval="delta")
    falling = bq.fit(bq.Data(LEVELS, 4 * (20 - RESPONSES), 80), log=True, dispersion=4)
    table = falling.coefficients(side="lower", interval="delta")
    assert table.se.tolist() == pytest.approx(rising.se.tolist())
    assert table.lower.tolist() == pytest.approx([rising.lower.location, -rising.upper.scale])
    assert table.upper.tolist() == [np.inf, 0]


def test_the_scale_of_a_doubtful_slope_is_open():
    assert bq.fit(bq.Data([1, 2, 3, 4], [1, 1, 2, 3], 10)).coefficients().upper.scale == np.inf


def test_an_estimated_floor_has_a_row():
    table = bq.fit(bq.Data([0, *LEVELS], [4, *RESPONSES], 20), log=True).coefficients()

    def chance(t):
        return t[2] + (1 - t[2]) * np.append(0, special.expit(np.log(LEVELS / t[0]) / t[1]))

    assert table.se.tolist() == pytest.approx(errors(chance, table.estimate.to_numpy()), rel=1e-5)
    floor, se, *limits = table.loc["floor"]
    expected = special.expit(special.logit(floor) + Z * se / (floor * (1 - floor)))
    assert limits == pytest.approx(expected)


def test_a_model_has_its_own_names_and_bounds():
    fit = bq.fit(DATA, model=own_model(), log=True)
    table = fit.coefficients()
    se = errors(lambda t: stats.logistic.cdf(np.log(LEVELS), *t), table.estimate.to_numpy())
    assert table.upper.to_dict() == pytest.approx(
        dict(zip(["middle", "width"], table.estimate + Z[1] * se, strict=True)), rel=1e-5
    )
    held = bq.fit(DATA, model=own_model(width=(1, 10)), log=True).coefficients()
    assert held.loc["width"].tolist() == pytest.approx([1, np.nan, 1, 10], nan_ok=True)
    with pytest.raises(bq.InputError, match="interval is 'profile'"):
        fit.coefficients(interval="profile")


def test_groups_keep_their_rows():
    fits = bq.fit(bq.Data([*LEVELS, 1, 2], [*RESPONSES, 0, 20], 20, ["a"] * 5 + ["b"] * 2))
    table = fits.coefficients()
    assert table.loc["a"].equals(fits["a"].coefficients())
    assert table.loc["b"].isna().all(axis=None)
