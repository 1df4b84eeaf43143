"""Posteriors with formulas. benchmarks/random_effects.py has the simulation-based calibration."""

import arviz as az
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bquantal as bq
from bquantal.inference.bayes.regression.layers import correlation_factor, partial_shapes
from bquantal.inference.bayes.regression.population import population_quantiles

UNIT, IS_B, LEVEL = (x.ravel() for x in np.mgrid[:8, :2, -2:3])
COVARIATES = {
    "who/id": UNIT,
    "site": np.where(UNIT < 3, "north", "south"),
    "condition": np.where(IS_B, "B", "A"),
    "age": 20.0 + 5 * UNIT,
}
SHIFTS = np.random.default_rng(2).normal(0, 0.6, 8)
COUNTS = np.random.default_rng(3).binomial(
    10, special.expit((SHIFTS[UNIT] + 0.5 * IS_B - LEVEL) / 0.7)
)
FALLING = bq.Data(100 + 10 * LEVEL, COUNTS, 10, covariates=COVARIATES)


def flat(variable):
    return variable.values.reshape(-1, *variable.shape[2:])


def test_the_worked_example_of_twelve_participants(shared):
    table = pd.read_csv(shared / "cases/worked/twelve_participants.csv")
    data = bq.Data(table.contrast, table.correct, table.n, covariates=table.iloc[:, :2])
    result = bq.posterior(
        data, location="condition + (1 | participant)", log=True, floor=0.5, ceiling="estimate"
    )
    ratio = bq.contrast(result, 0.5, at={"condition": "B"}, versus={"condition": "A"})
    assert np.log(ratio[["estimate", "lower", "upper"]].to_numpy()[0]) == pytest.approx(
        [0.22, 0.06, 0.38], abs=0.025
    )
    assert not result.sample_stats["diverging"].any()
    assert max(float(each.max()) for each in az.rhat(result.posterior.dataset).values()) < 1.01
    assert result.posterior["L_p_by_participant"].dims[2:] == ("participant", "condition", "p")


MODEL = {
    "location": "condition + age + (1 | site) + (condition | `who/id`)",
    "scale": "(1 | site)",
    "prior": {
        "location[age]": dist.Uniform(-0.5, 0.1),
        "location_sd[1|site]": dist.HalfNormal(2.0),
    },
    "dispersion": 1,
}


@pytest.fixture(scope="module")
def result():
    return bq.posterior(FALLING, [0.5, 0.9], **MODEL)


def test_the_sampler_has_the_density_that_the_prior_draws_come_from(monkeypatch):
    """With the likelihood all but gone, the posterior must be the prior."""
    weak = FALLING.subset(slice(None))
    weak.responses, weak.trials = 1e-12 * weak.responses, 1e-12 * weak.trials
    # A summary needs whole trials.
    monkeypatch.setattr("bquantal.analysis.posterior.summary", lambda *_, **__: None)
    found = bq.posterior(weak, direction="falling", pointwise=False, **MODEL)
    for name in (name for name in found.prior.data_vars if name != "L_p"):
        columns = (
            flat(group[name]).reshape(4000, -1).T for group in (found.posterior, found.prior)
        )
        for after, before in zip(*columns, strict=True):
            assert stats.ks_2samp(after, before).statistic < 0.07, name
    assert (
        stats.kstest(flat(found.posterior["location_sd"])[:, 0], stats.halfnorm(0, 2).cdf).statistic
        < 0.05
    )
    assert (
        stats.kstest(
            flat(found.posterior["location"])[:, 2], stats.uniform(-0.5, 0.6).cdf
        ).statistic
        < 0.05
    )


def test_named_draws_give_the_likelihood_that_was_sampled(result):
    draws = result.posterior
    fixed, site, own = (
        flat(draws[n]) for n in ("location", "location_by_site", "location_by_who_id")
    )
    in_south = (UNIT >= 3).astype(int)
    location = fixed @ [np.ones(80), IS_B, COVARIATES["age"]] + site[:, in_south, 0]
    location += own[:, UNIT, 0] + own[:, UNIT, 1] * IS_B
    scale = -np.exp(flat(draws["log_scale"]) + flat(draws["log_scale_by_site"])[:, in_south, 0])
    expected = stats.binom.logpmf(COUNTS, 10, special.expit((FALLING.level - location) / scale))
    np.testing.assert_allclose(flat(result.log_likelihood["responses"]), expected, atol=1e-8)
    # The truth has 5 for condition B, and a scale of 7.
    assert np.quantile(fixed[:, 1], 0.01) < 5 < np.quantile(fixed[:, 1], 0.99)
    assert np.median(scale) == pytest.approx(-7, rel=0.2)
    assert np.corrcoef(location.mean(0)[::10], SHIFTS)[0, 1] > 0.85
    by_unit = flat(draws["L_p_by_who_id"].sel(p=0.9)).reshape(4000, 16)
    np.testing.assert_allclose(by_unit, (location + np.log(9) * scale)[:, ::5])


def test_the_population_has_a_share_p_responding(result):
    one = result.posterior.isel(chain=0, draw=0)
    level = float(one["L_p_population"].sel(condition="B", p=0.9))
    site, first, second = one["location_sd"].values
    variance = (
        site**2 + first**2 + second**2 + 2 * first * second * one["location_correlation"].item()
    )
    normals = np.random.default_rng(0).standard_normal((2, 10**6))
    location = (
        one["location"].values @ [1, 1, COVARIATES["age"].mean()] + variance**0.5 * normals[0]
    )
    scale = np.exp(one["log_scale"].item() + one["log_scale_sd"].item() * normals[1])
    assert special.expit((location - level) / scale).mean() == pytest.approx(0.9, abs=1e-3)


def test_population_quantiles_match_quadrature():
    spreads, p = np.array([0, 0.3, 1.2, 1.4, 3, 50]), np.array([[0.001], [0.3], [0.99]])
    found = population_quantiles(bq.as_link("logit"), p, spreads, 0.0)

    def share(z, spread):
        return integrate.quad(
            lambda e: stats.logistic.pdf(e) * special.ndtr((z - e) / spread),
            -40,
            40,
            points=[np.clip(z, -39, 39)],
        )[0]

    shares = np.vectorize(share)(found, spreads + 1e-9)
    np.testing.assert_allclose(special.logit(shares), special.logit(p + 0 * spreads), atol=5e-3)


def test_partial_correlations_give_the_lkj_distribution():
    shapes = partial_shapes(2.0, 4)
    factors = correlation_factor(
        2 * np.random.default_rng(0).beta(shapes, shapes, (5000, 6)) - 1, 4
    )
    matrices = factors @ factors.mT
    np.testing.assert_allclose(matrices.diagonal(0, 1, 2), 1)
    for correlations in matrices[:, *np.triu_indices(4, 1)].T:
        assert stats.kstest(correlations, stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001


def test_a_saved_posterior_answers_at_any_setting(result, tmp_path):
    result.to_netcdf(tmp_path / "saved.nc")
    saved = az.from_netcdf(tmp_path / "saved.nc")
    for options in ({"by": "who/id"}, {"population": True}, {"at": {"age": [30, 99]}}):
        table = bq.summary(saved, **options).table
        pd.testing.assert_frame_equal(table, bq.summary(result, **options).table)
    assert ["age" in note for note in table.note] == [False, False, True, True] * 2
    one = bq.summary(saved, at={"who/id": 6, "condition": "A"}).table
    assert (one.age[0], one.site[0]) == (50, "south")
    assert one.estimate.tolist() == pytest.approx(
        np.median(flat(saved.posterior["L_p_by_who_id"])[:, 6, 0], 0)
    )
    labels = [text.get_text() for text in bq.plot(saved).get_legend().get_texts()]
    assert labels[-2:] == ["condition = A", "condition = B"]
    line = bq.plot(saved, against="age", p=0.9, at={"condition": "B"}).lines[0]
    table = bq.summary(saved, at={"condition": "B", "age": line.get_xdata()}).table
    assert line.get_ydata() == pytest.approx(table.estimate[table.p == 0.9])


def test_a_fixed_scale_with_ones_own_link_matches_a_dense_grid():
    data, cloglog = bq.Data([10, 30, 100], [1, 2, 5], 6), bq.as_link("cloglog")
    own = bq.Link(cloglog.log_cdf, cloglog.log_sf, "own")
    prior = {"location": dist.LogNormal(4.0, 0.5)}
    result = bq.posterior(data, 0.9, link=own, log=True, scale=1, prior=prior, pointwise=False)
    cells = np.geomspace(3, 1000, 4000)
    mass = stats.binom.pmf(data.responses, 6, -np.expm1(-data.level / cells[:, None])).prod(1)
    mass = np.cumsum(mass * stats.norm.pdf(np.log(cells), 4, 0.5))
    expected = np.log(10) * np.interp([0.5, 0.05, 0.95], mass / mass[-1], cells)
    assert bq.summary(result, 0.9).table.iloc[0, 1:4].tolist() == pytest.approx(expected, rel=0.07)


MANY = bq.Data(
    np.arange(12_000) % 2, np.arange(12_000) % 3 == 0, covariates={"id": np.arange(12_000) // 2}
)
GROUPED = bq.Data(FALLING.level, COUNTS, 10, UNIT, covariates={"age": COVARIATES["age"]})


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (FALLING, {"prior": {"location[Age]": dist.Normal()}}, r"location\[Age\].*location\[age\]"),
        (FALLING, {"prior": {"location[age]": 0.0}}, r"prior of location\[age\]"),
        (FALLING, {"prior": {"scale": dist.LogNormal()}, "scale": -7}, "scale is -7; it is fixed"),
        (FALLING, {"location": "(1 | site) + (condition | site)"}, r"\(1\|site\) twice"),
        (FALLING, {"location": "(1 || site)"}, "location is"),
        (FALLING, {"location": "age:(1 | site)"}, "location is"),
        (FALLING, {"at": {"age": np.nan}}, "age is nan"),
        (FALLING, {"robust": True}, "robust is True"),
        (FALLING, {"scale": 7, "direction": "falling"}, "direction is 'falling'"),
        (GROUPED, {}, "never pooled unasked"),
        (GROUPED, {"pool": True}, "pool is True"),
        (MANY, {"location": "(1 | id)"}, "units of id is 6000; the limit is 5,000"),
    ],
)
def test_what_cannot_take_effect_is_refused_by_name(data, options, message):
    with pytest.raises(bq.InputError, match=message):
        bq.posterior(data, **{"location": "age"} | options)
