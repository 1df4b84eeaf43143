"""One-sided bounds by r*, against a SciPy implementation and against simulation."""

import jax.numpy as jnp
import numpy as np
import oracles
import pytest
from scipy import optimize, special, stats

import bquantal as bq

SMALL = bq.Data([1, 2, 3, 4, 5], [1, 2, 6, 7, 9], 10)
Z = stats.norm.ppf(0.95)


def r_star(link, data, level, p):
    """For the curves through (level, p), by Fraser and Reid's formula with numerical derivatives.

    It is positive where the fitted curve passes above that point.
    """
    law, offset = oracles.LINKS[link], data.level - level

    def z(theta):
        return theta[0] + theta[1] * offset

    def loglik(theta):
        return oracles.loglik(link, z(theta), data.responses, data.trials)

    def slopes(function, theta):
        steps = np.diag(2e-4 * np.maximum(np.abs(theta), 1) ** 0.5)
        return np.array(
            [(function(theta + h) - function(theta - h)) / (2 * h.sum()) for h in steps]
        )

    def curvature(theta):
        return -slopes(lambda theta: slopes(loglik, theta), theta)

    slope, height = oracles.grid_maximum(
        lambda b: loglik([law.ppf(p), b]), np.linspace(-20, 20, 401)
    )
    held = np.array([law.ppf(p), slope])
    best = optimize.minimize(lambda theta: -loglik(theta), held, method="Nelder-Mead", tol=1e-9).x
    directions = slopes(lambda theta: data.trials * law.cdf(z(theta)), best)

    def phi(theta):
        return directions @ (law.logcdf(z(theta)) - law.logsf(z(theta)))

    det = np.linalg.det
    r = np.sign(best[0] - held[0]) * np.sqrt(2 * (loglik(best) - height))
    q = det([phi(best) - phi(held), slopes(phi, held)[1]]) / det(slopes(phi, best))
    q *= np.sqrt(det(curvature(best)) / curvature(held)[1, 1])
    return r + np.log(q / r) / r


def bounds(fit, p, confidence=0.95):
    return np.array([fit.quantile(p, confidence, side=s)[s][0] for s in ("lower", "upper")])


# A user's link, which is the cloglog.
OWN = bq.Link(lambda z: jnp.log(-jnp.expm1(-jnp.exp(z))), lambda z: -jnp.exp(z), log_concave=True)


@pytest.mark.parametrize(("link", "law"), [(OWN, "cloglog"), ("cauchit", "cauchit")])
def test_bounds_lie_where_an_independent_r_star_is_normal(link, law):
    fit = bq.fit(SMALL, link)
    found = [r_star(law, SMALL, bound, 0.9) for bound in bounds(fit, 0.9)]
    assert found == pytest.approx([-Z, Z], abs=2e-4)


def test_a_bound_on_a_probability_inverts_that_on_the_level():
    fit = bq.fit(SMALL)
    for p in (0.01, 0.5, 0.999):
        lower, upper = bounds(fit, p)
        assert fit.probability(upper, side="lower").lower[0] == pytest.approx(p, rel=1e-5)
        assert fit.probability(lower, side="upper").upper[0] == pytest.approx(p, rel=1e-4)


def test_the_method_is_named_and_the_profile_stays_on_request():
    fit = bq.fit(SMALL)
    for ask, value in ((fit.quantile, 0.99), (fit.probability, 6)):
        plain, both = ask(value, side="lower", interval="profile"), ask(value, 0.9)
        assert plain.lower[0] == pytest.approx(both.lower[0])
        assert [t.attrs["method"] for t in (ask(value, side="lower"), plain, both)] == [
            "maximum likelihood, 95% r* lower bound",
            "maximum likelihood, 95% profile lower bound",
            "maximum likelihood, 90% profile interval",
        ]
    with pytest.raises(bq.InputError, match="interval is 'fieller'"):
        fit.probability(6, interval="fieller")


def test_delta_limits_of_a_probability_are_walds_on_the_log_odds():
    fit, x = bq.fit(SMALL), np.array([np.ones(5), SMALL.level])
    chance = fit.predict(SMALL.level)
    error = np.sqrt([1, 6] @ np.linalg.solve(x * 10 * chance * (1 - chance) @ x.T, [1, 6]))
    row = fit.probability(6, side="lower", interval="delta").iloc[0]
    assert row.lower == pytest.approx(special.expit(special.logit(row.estimate) - Z * error))


def test_firths_penalised_likelihood_has_no_r_star():
    fit = bq.fit(SMALL, method="firth")
    with pytest.raises(bq.InputError, match=r"interval is 'r\*'"):
        fit.quantile(side="upper", interval="r*")


def test_units_direction_logs_and_rows_do_not_matter():
    level, responses, expected = SMALL.level, SMALL.responses, bounds(bq.fit(SMALL), 0.99)
    specimens = bq.Data(np.repeat(level, 10), (np.arange(10) < responses[:, None]).ravel())
    for found in (
        (7 - bounds(bq.fit(bq.Data(7 - 1e6 * level, responses, 10)), 0.99)[::-1]) / 1e6,
        bounds(bq.fit(bq.Data(level, 10 - responses, 10)), 0.01),
        np.log(bounds(bq.fit(bq.Data(np.exp(level), responses, 10), log=True), 0.99)),
        bounds(bq.fit(specimens), 0.99),
    ):
        assert found == pytest.approx(expected, rel=1e-5)


def test_a_dispersion_of_four_is_a_quarter_of_the_trials():
    fourfold = bq.fit(bq.Data(SMALL.level, 4 * SMALL.responses, 40), dispersion=4)
    assert bounds(fourfold, 0.99) == pytest.approx(bounds(bq.fit(SMALL), 0.99), rel=1e-5)


def test_bounds_move_steadily_away_from_the_estimate():
    fit = bq.fit(SMALL)
    found = [bounds(fit, 0.99, level) for level in (0.5001, 0.51, 0.55, 0.6, 0.7, 0.9, 0.99)]
    steps = np.diff([[fit.quantile(0.99).estimate[0]] * 2, *found], axis=0)
    assert (steps * [-1, 1] > 0).all()


def test_a_weak_trend_leaves_a_bound_open():
    data = bq.Data([1, 2, 3, 4], [1, 1, 2, 3], 10)
    fit = bq.fit(data)
    lower, upper = bounds(fit, 0.5)
    assert (r_star("logit", data, lower, 0.5), upper) == pytest.approx((-Z, np.inf), abs=2e-4)
    assert "no-direction" in fit.quantile(side="upper").note[0].codes


def simulated(count, level, trials, scatter=0.0):
    random = np.random.default_rng(1)
    level = (level + random.uniform(-0.5, 0.5, (count, 1))).ravel()
    responses = random.binomial(trials, special.expit(random.normal(level, scatter)))
    return bq.fit(bq.Data(level, responses, trials, np.repeat(range(count), len(level) // count)))


def test_groups_get_the_bounds_of_their_single_fits():
    fits = simulated(80, np.linspace(-2, 2, 5), 12, scatter=1.2)
    table = fits.quantile(0.9, side="upper").set_index("group").dropna()
    assert table.attrs["method"] == "maximum likelihood, 95% r* upper bound"
    assert (fits.table.dispersion > 1).sum() > 10
    assert np.isinf(table.upper).sum() > 5
    for name, row in table.iterrows():
        single = fits[name].quantile(0.9, side="upper").iloc[0]
        assert (row.upper, row.note) == (pytest.approx(single.upper, rel=1e-4), single.note)


def test_a_tail_bound_misses_at_its_stated_rate():
    fits = simulated(6000, np.linspace(-2.2, 2.2, 5), 10)
    plain, upper, lower = (
        fits.quantile(0.99, side=side, interval=interval)[side].dropna() - special.logit(0.99)
        for side, interval in (("upper", "profile"), ("upper", None), ("lower", None))
    )
    assert (plain < 0).mean() > 0.065
    assert [(upper < 0).mean(), (lower > 0).mean()] == pytest.approx([0.05, 0.05], abs=0.008)
