import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracles
import pandas as pd
import pytest
from scipy import stats

import bquantal as bq
from bquantal.inference.bayes import nuts

NORMAL = {"location": dist.Normal(10, 2), "scale": dist.LogNormal(0, 0.5)}
REGULAR = bq.Data([8, 9, 10, 11, 12], [0, 2, 3, 7, 8], 8)
SEPARATED = bq.Data([8, 9, 11, 12], [0, 0, 5, 5], 5)
pytestmark = pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")


def draws(result, name="L_p"):
    return result.posterior[name].values.ravel()


def require_good_chains(result):
    for name in ("L_p", "location", "scale"):
        assert az.rhat(result, var_names=[name])[name].max() < 1.01
        assert az.ess(result, var_names=[name])[name].min() > 400
    assert not result.sample_stats["diverging"].any()


@pytest.mark.parametrize(
    "data",
    [
        REGULAR,
        SEPARATED,
        bq.Data([8, 9], [0, 0], 5),
        bq.Data(REGULAR.level, 8 - REGULAR.responses, 8),
    ],
    ids=["regular", "separated", "all alike", "falling"],
)
def test_quantiles_match_a_dense_grid(data):
    result = bq.posterior(data, 0.9, prior=NORMAL)
    sign = -1 if result.attrs["direction"] == "falling" else 1
    assert (sign < 0) == (data.responses[0] > 0)
    grid = np.linspace(0, 22, 1200), sign * np.geomspace(0.05, 12, 150)
    levels, chances = oracles.posterior_levels("logit", data, oracles.normal_prior, 0.9, *grid)
    wanted = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
    found = np.interp(np.quantile(draws(result), wanted), levels, chances)
    assert (abs(found - wanted) < 4 * np.sqrt(wanted * (1 - wanted) / 1500)).all()
    assert ("rests on the prior" in result.attrs["summary"]) == (not data.responses.any())


def test_simulation_based_calibration():
    random, ranks = np.random.default_rng(0), []
    for seed in range(60):
        location, scale = random.normal(10, 2), random.lognormal(0, 0.5)
        data = bq.Data(
            REGULAR.level, random.binomial(3, stats.logistic.cdf(REGULAR.level, location, scale)), 3
        )
        result = bq.posterior(
            data, 0.9, prior=NORMAL, direction="rising", seed=seed, pointwise=False
        )
        ranks.append(
            [
                np.mean(draws(result) < location + np.log(9) * scale),
                np.mean(draws(result, "scale") < scale),
            ]
        )
    assert min(stats.kstest(each, "uniform").pvalue for each in np.transpose(ranks)) > 0.01


def test_arviz_works_on_the_result(tmp_path):
    from matplotlib import pyplot

    results = {link: bq.posterior(REGULAR, [0.5, 0.9], link=link) for link in ("logit", "probit")}
    result = results["logit"]
    assert len(az.summary(result)) == 4
    assert az.plot_trace(result) is not None
    pyplot.close("all")
    assert set(az.compare(results).index) == set(results)
    for group in ("prior_predictive", "posterior_predictive", "log_likelihood"):
        assert result[group]["responses"].shape[-1] == 5
    chance = stats.logistic.cdf(
        REGULAR.level, draws(result, "location")[0], draws(result, "scale")[0]
    )
    expected = stats.binom.logpmf(REGULAR.responses, 8, chance)
    np.testing.assert_allclose(result.log_likelihood["responses"][0, 0], expected)
    predicted = result.posterior_predictive["responses"].mean(("chain", "draw"))
    assert float(predicted.sum()) == pytest.approx(20, abs=0.5)
    result.to_netcdf(tmp_path / "posterior.nc")
    assert bq.summary(az.from_netcdf(tmp_path / "posterior.nc")).table.equals(
        bq.summary(result).table
    )


def test_a_saved_posterior_says_what_was_read(tmp_path):
    table = REGULAR.to_frame().rename(columns={"level": "Dose (mg)"}).assign(by="Ann")
    data = bq.read(table)
    bq.posterior(data, [0.5, 0.9]).to_netcdf(tmp_path / "posterior.nc")
    printed = repr(bq.summary(az.from_netcdf(tmp_path / "posterior.nc")))
    assert str(data.source) in printed
    assert "L_p of Dose (mg) by" in printed


def test_links_side_by_side():
    table = bq.compare_links(REGULAR, 0.9999, links=["logit", "probit"]).set_index("link")
    assert table.aic["logit"] == pytest.approx(4 - 2 * bq.fit(REGULAR).loglik)
    for link, row in table.iterrows():
        result = bq.posterior(REGULAR, link=link)
        assert row.elpd_loo == pytest.approx(az.loo(result).elpd, abs=0.15)
        assert row.estimate == pytest.approx(bq.fit(REGULAR, link).quantile(0.9999).estimate[0])


def test_every_public_data_set_samples_well(shared):
    paths = [path for path in sorted(shared.glob("*/*.csv")) if "level" in pd.read_csv(path)]
    assert len(paths) == 30
    for path in paths:
        data = bq.read(path)
        result = bq.posterior(data, pointwise=False)
        require_good_chains(result)
        if len(data.group_names) < 2 and path.stem != "no_overlap_17":
            fitted = bq.fit(data).quantile(0.5, 0.8, interval="profile").iloc[0]
            assert fitted.lower < np.median(draws(result)) < fitted.upper, path.stem


def test_units_do_not_matter_and_new_data_cause_no_compile(no_compile):
    expected = draws(bq.posterior(REGULAR))
    with no_compile():
        for unit, origin in ((1e-9, 0), (1e9, 0), (1, 1e6)):
            moved = draws(
                bq.posterior(bq.Data(origin + unit * REGULAR.level, REGULAR.responses, 8))
            )
            assert (
                stats.ks_2samp((moved - origin) / unit, expected, method="asymp").statistic < 0.06
            )
        require_good_chains(bq.posterior(bq.Data([1, 2, 3, 4], [0, 0, 500, 500], 500)))
    assert (draws(bq.posterior(REGULAR)) == expected).all()


def test_the_summary_speaks_of_the_prior():
    def summary(location, spread):
        prior = {"location": dist.Normal(location, spread), "scale": dist.LogNormal(0, 0.5)}
        return repr(bq.summary(bq.posterior(REGULAR, prior=prior)))

    assert "contradict the prior" in summary(14, 0.3)
    assert "barely move the prior" in summary(10, 0.03)
    assert "The data" not in summary(10, 2)


def test_a_users_own_curve_and_model():
    def curve(level, middle, width):
        return jax.nn.sigmoid((level - middle) / width)

    def prior():
        numpyro.sample("middle", dist.Normal(10, 2))
        numpyro.sample("width", dist.LogNormal(0, 0.5))

    own, built_in = (
        bq.posterior(REGULAR, 0.9, **k)
        for k in ({"model": curve, "prior": prior}, {"prior": NORMAL})
    )
    np.testing.assert_allclose(draws(own), draws(own, "middle") + np.log(9) * draws(own, "width"))
    assert stats.ks_2samp(draws(own), draws(built_in)).statistic < 0.06


def test_a_bad_run_is_never_silent(monkeypatch):
    # Steps that are seldom accepted, at both attempts.
    monkeypatch.setattr(nuts, "_ATTEMPTS", [(0.02, 1)] * 2)
    with pytest.warns(bq.SamplingWarning, match="do not trust"):
        result = bq.posterior(REGULAR)
    assert "Do not trust" in result.attrs["summary"]


def test_chains_in_different_modes_are_noticed():
    points, calm = np.random.default_rng(0).normal(size=(4, 1000, 1)), np.zeros((4, 1000), bool)
    assert not nuts._trouble(points, {}, calm)
    assert "R-hat" in nuts._trouble(points + np.reshape([9, 9, 0, 0], (4, 1, 1)), {}, calm)


def test_extra_scatter_turns_the_model_beta_binomial():
    data = bq.Data(np.arange(1.0, 7), [10, 30, 18, 38, 30, 45], 50)
    wide, narrow = bq.posterior(data), bq.posterior(data, dispersion=1)
    assert "beta-binomial" in wide.attrs["summary"]
    assert stats.iqr(draws(wide)) > 1.5 * stats.iqr(draws(narrow))
    first = {name: draws(wide, name)[0] for name in ("location", "scale", "correlation")}
    chance = stats.logistic.cdf(data.level, first["location"], first["scale"])
    size = 1 / first["correlation"] - 1
    expected = stats.betabinom.logpmf(data.responses, 50, size * chance, size * (1 - chance))
    np.testing.assert_allclose(wide.log_likelihood["responses"][0, 0], expected, rtol=1e-4)


def test_responding_controls_give_a_floor():
    data = bq.Data([0, 1, 2, 4, 8, 16], [4, 5, 8, 12, 17, 19], 20)
    result = bq.posterior(data, log=True)
    require_good_chains(result)
    assert np.median(draws(result, "floor")) == pytest.approx(0.2, abs=0.04)
    assert np.median(draws(result)) == pytest.approx(3.8, rel=0.1)
    assert "relative" in result.attrs["summary"]


def test_controls_show_the_direction():
    result = bq.posterior(bq.Data([0, 1, 2, 4], [0, 20, 19, 19], 20), log=True, pointwise=False)
    assert result.attrs["direction"] == "rising"
    assert np.median(draws(result)) < 1


def test_groups_stand_alone_unless_pooled():
    data = bq.Data(
        [*np.tile(REGULAR.level, 3), 10.5],
        [*REGULAR.responses, 1, 1, 4, 6, 8, 0, 3, 5, 6, 7, 0],
        [8] * 15 + [1],
        [*np.repeat(["a", "b", "c"], 5), "c"],
    )
    alone, pooled = bq.posterior(data), bq.posterior(data, pool=True)
    require_good_chains(pooled)
    assert bq.summary(alone).table.estimate.tolist() == pytest.approx(
        bq.fit(data).location.tolist(), abs=0.05
    )
    spreads = [result.posterior["L_p"].std(("chain", "draw")).values for result in (alone, pooled)]
    assert (spreads[1] < spreads[0]).all()
    for result in (alone, pooled):
        at = result.posterior.isel(chain=0, draw=0).sel(group="c")
        expected = stats.logistic.logsf(10.5, float(at["location"]), float(at["scale"]))
        assert float(result.log_likelihood["responses"][0, 0, -1]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        (100_000, {"pointwise": False}, "number of groups is 100000; the limit is 5,000"),
        (1, {"chains": 64, "draws": 10**6, "pointwise": False}, r"chains \* draws is 64000000"),
        (4000, {"draws": 10**5, "pointwise": False}, r"groups \* chains \* draws"),
    ],
)
def test_too_large_a_job_is_refused_at_once(groups, options, message):
    data = bq.Data([1, 2] * groups, [1, 3] * groups, 4, np.repeat(range(groups), 2))
    with pytest.raises(bq.InputError, match=message):
        bq.posterior(data, **options)
