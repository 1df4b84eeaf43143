"""A user's functions and settings: what they read now counts, and what they set stays theirs."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy import stats

import bquantal as bq
from bquantal.core.user_code import Traced

DESIGN = bq.designs.RobbinsMonro(location=12, scale=1)
DATA = bq.Data([8, 9, 10, 11, 12], [0, 2, 3, 7, 8], 8)
NORMAL = {"location": dist.Normal(10, 2), "scale": dist.LogNormal(0, 0.5)}


class Shifted:
    middle = 10.0

    def __call__(self, level):
        return jax.nn.sigmoid(level - self.middle)


def test_a_truth_is_run_as_it_is_now_and_new_values_cost_no_compile(no_compile):
    callable_object, middles = Shifted(), np.array([10.0])

    def by_array(level):
        return jax.nn.sigmoid(level - middles).sum()

    def require_found(middle):
        callable_object.middle = middles[0] = middle
        for truth in callable_object, by_array, bq.truths.Noisy(callable_object, 0.1):
            found = bq.simulate(DESIGN, truth, 40, 200)
            assert found.crossings == pytest.approx([middle])
            assert found.estimate.mean() == pytest.approx(middle, abs=0.4)

    require_found(11.0)
    with no_compile():
        require_found(13.0)


def test_a_trace_tells_apart_the_constants_of_inner_functions():
    def fingerprint(weights):
        inner = jax.jit(lambda x: jnp.sum(x * np.array(weights)))
        return Traced(inner, 1.0, role="a test").fingerprint

    assert fingerprint([1.0, 2.0]) == fingerprint([1.0, 2.0]) != fingerprint([1.0, 3.0])


def test_a_model_and_a_link_are_run_as_they_are_now():
    def logistic(level, middle=10.0):
        return jax.nn.sigmoid((level - middle - shift) / 0.7)

    shift = 0.0
    link = bq.Link(lambda z: jax.nn.log_sigmoid(z - shift), lambda z: jax.nn.log_sigmoid(shift - z))
    model, fits = bq.Model(logistic), []
    for shift in 0.0, 1.0:
        fits.append((bq.fit(DATA, model=model), bq.fit(DATA, link)))
        assert model.predict(10 + shift) == pytest.approx(0.5)
        assert bq.Curve(link).quantile(0.5) == pytest.approx(shift, abs=1e-9)
    (first, first_link), (second, second_link) = fits
    assert first.parameters["middle"] - second.parameters["middle"] == pytest.approx(1)
    assert first_link.location - second_link.location == pytest.approx(first_link.scale)
    # An earlier fit keeps the curve that it was made with.
    assert first.quantile().estimate[0] == pytest.approx(first.parameters["middle"])


def test_a_design_is_run_as_it_is_now():
    class Staircase(NamedTuple):
        def init(self, capacity):
            return jnp.zeros(())

        def propose(self, state, key):
            return state

        def update(self, state, level, response):
            return level + step * (1 - 2 * response)

        def estimate(self, state):
            return state

    for step in 1.0, 3.0:
        test = bq.Experiment(Staircase())
        test.tell(0)
        assert test.ask() == step
        assert bq.simulate(Staircase(), lambda _: 0.0, 5, 2).estimate.tolist() == [5 * step] * 2


def power_prior(middle=10.0, spread=5.0):
    location = numpyro.sample("location", dist.Normal(middle, spread))
    numpyro.sample("scale", dist.LogNormal(0, 0.5))
    with handlers.scale(scale=0.01):
        numpyro.sample("earlier", dist.Normal(location, 0.5), obs=15.0)


def test_a_prior_is_run_as_it_is_now():
    def prior():
        power_prior(middle, 0.01)

    for middle in 9.0, 11.0:
        found = bq.posterior(DATA, prior=prior).posterior["L_p"].median()
        on_grid = bq.Experiment(bq.designs.Bayesian(prior=prior)).estimate().estimate[0]
        drawn = bq.truths.from_prior(prior).location.mean()
        assert [found, on_grid, drawn] == pytest.approx([middle] * 3, abs=0.02)


@pytest.mark.parametrize("truth", [lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.2 if x < 3 else 0.8])
def test_a_truth_that_jax_cannot_run_is_explained(truth):
    with pytest.raises(bq.InputError, match=r"true curve.*jax\.numpy\.where in place of `if`"):
        bq.simulate(DESIGN, truth)


def logistic(level, middle=10.0, width=1.0):
    return jax.nn.sigmoid((level - middle) / width)


def test_what_holds_a_users_code_can_be_sent_to_another_process():
    fit, design = bq.fit(DATA, model=logistic), bq.designs.Bayesian(prior=power_prior)
    assert pickle.loads(pickle.dumps(fit)).quantile().equals(fit.quantile())
    copy = pickle.loads(pickle.dumps(design))
    assert bq.Experiment(copy).ask() == bq.Experiment(design).ask()


def test_a_users_jax_settings_do_not_reach_our_programs():
    def answers():
        data = bq.Data([0, 1, 2, 4, 8], [3, 4, 8, 12, 17], 20)
        tables = bq.fit(data, "cloglog", log=True).quantile(), bq.mrr1(data, degree=1).quantile()
        simulated = bq.simulate(bq.designs.BiasedCoin(p=0.3, location=9, scale=1), Shifted(), 9, 9)
        return [*(table.upper[0] for table in tables), *simulated.responded]

    with (
        jax.debug_nans(True),
        jax.debug_infs(True),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.threefry_partitionable(False),
        jax.transfer_guard("disallow"),
    ):
        strict = answers()
    assert strict == answers()


def test_a_scaled_site_counts_for_its_share():
    expected = stats.norm(12.5, 12.5**0.5).ppf([0.5, 0.025, 0.975])
    drawn = bq.Prior(power_prior).quantile(0.5)
    on_grid = bq.Experiment(bq.designs.Bayesian(prior=power_prior)).estimate()
    sampled = bq.summary(bq.posterior(bq.Data([], []), prior=power_prior)).table
    for table, error in (drawn, 0.2), (on_grid, 0.2), (sampled, 0.6):
        assert table.iloc[0, 1:4].tolist() == pytest.approx(expected.tolist(), abs=error)


def test_bounds_of_a_prior_may_be_computed_or_depend_on_another_site():
    def prior():
        log_location = numpyro.sample("log_location", dist.Uniform(jnp.log(5.0), jnp.log(20.0)))
        location = numpyro.deterministic("location", jnp.exp(log_location))
        numpyro.sample("scale", dist.Uniform(0.05 * location, 0.1 * location))

    draws = bq.posterior(DATA, prior=prior).posterior
    location, ratio = np.meshgrid(np.geomspace(8, 12, 300), np.linspace(0.05, 0.1, 100))
    chance = stats.logistic.cdf(DATA.level, location[..., None], (ratio * location)[..., None])
    weight = stats.binom.pmf(DATA.responses, 8, chance).prod(axis=-1)
    expected = [np.average(values, weights=weight) for values in (location, ratio)]
    found = [draws["location"].mean(), (draws["scale"] / draws["location"]).mean()]
    assert found == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("precise", [False, True])
def test_our_model_composes_inside_a_users(as_function, precise):
    def two_lots():
        centre = numpyro.sample("centre", dist.Normal(10, 1))
        sites = NORMAL | {"location": dist.Normal(centre, 2)}
        prior = (
            (lambda: [numpyro.sample(*site) for site in sites.items()]) if as_function else sites
        )
        for lot in "ab":
            with handlers.scope(prefix=lot):
                assert set(bq.numpyro_model(DATA, prior=prior)()) == {"location", "scale"}

    def density(centre):
        values = {"a/location": 10.0, "a/scale": 1.0, "b/location": 9.0, "b/scale": 1.0}
        return log_density(two_lots, (), {}, {"centre": centre, **values})[0]

    with jax.enable_x64(precise):
        value, slope = jax.jit(jax.value_and_grad(density))(10.0)
    expected = stats.norm.logpdf(0) + sum(
        stats.norm.logpdf(at, 10, 2)
        + stats.lognorm.logpdf(1, 0.5)
        + stats.binom.logpmf(DATA.responses, 8, stats.logistic.cdf(DATA.level, at)).sum()
        for at in (10, 9)
    )
    assert [value, slope] == pytest.approx([expected, -0.25], rel=1e-4)


def test_our_model_with_a_users_curve_has_its_bounds_and_can_be_conditioned():
    model = bq.Model(logistic, bounds={"width": (0.5, 2)})
    prior = {"middle": NORMAL["location"], "width": NORMAL["scale"]}
    ours = handlers.condition(bq.numpyro_model(DATA, model=model, prior=prior), {"middle": 10.0})
    inside, outside = (log_density(ours, (), {}, {"width": width})[0] for width in (1.0, 3.0))
    link = log_density(bq.numpyro_model(DATA, prior=NORMAL), (), {}, {"location": 10, "scale": 1.0})
    assert [inside, outside] == pytest.approx([float(link[0]), -np.inf], rel=1e-5)


def test_posteriors_from_several_threads():
    def median(seed):
        return float(bq.posterior(DATA, prior=NORMAL, seed=seed).posterior["L_p"].median())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(median, range(3))) == list(map(median, range(3)))


def test_arviz_can_scale_the_prior():
    result = bq.posterior(DATA, prior=NORMAL)
    location, scale = (result.posterior[name].values for name in ("location", "scale"))
    exact = stats.norm.logpdf(location, 10, 2) + stats.lognorm.logpdf(scale, 0.5)
    assert np.ptp(sum(result.log_prior.data_vars.values()).values - exact) < 1e-6
    assert 0 <= az.psense_summary(result, var_names=["location"])["prior"].iloc[0] < 0.05


def test_links_are_ranked_alike_whatever_scale_arviz_is_set_to():
    links = ["logit", "probit"]
    expected = bq.compare_links(DATA, 0.5, links=links).elpd_loo
    with az.rc_context({"stats.ic_scale": "deviance"}):
        assert bq.compare_links(DATA, 0.5, links=links).elpd_loo.equals(expected)
