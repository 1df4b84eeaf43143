import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import oracles
import pytest
from numpyro.infer.util import log_density
from scipy import integrate, stats

import bquantal as bq
from bquantal.designs import Bayesian, RepeatedMLE, RobbinsMonro

FAKE = bq.FakeData([8, 10, 12], [0.2, 0.5, 1.5], [1, 1, 2])
NORMAL = {"location": dist.Normal(10, 2), "scale": dist.LogNormal(0, 0.5)}


def normal_model():
    numpyro.sample("location", dist.Normal(10, 2))
    numpyro.sample("scale", dist.LogNormal(0, 0.5))


def hierarchical_model():
    centre = numpyro.sample("centre", dist.Normal(10, 2**0.5))
    numpyro.sample("location", dist.Normal(centre, 2**0.5))
    numpyro.deterministic("scale", jnp.exp(numpyro.sample("log_scale", dist.Normal(0, 0.5))))


def density(model):
    return lambda location, scale: log_density(
        model, (), {}, {"location": location, "scale": scale}
    )[0]


def test_the_posterior_mode_at_fixed_scale_is_the_repeated_mle(x64):
    test = bq.Experiment(RepeatedMLE(p=0.8, scale=1.5, prior=FAKE))
    for response in (1, 1, 0, 1):
        test.tell(response)
    at = jax.jit(jax.vmap(density(bq.numpyro_model(test.data, prior=FAKE)), (0, None)))
    grid = np.linspace(5, 15, 200_001)
    mode = grid[np.argmax(at(grid, 1.5))]
    assert mode + 1.5 * stats.logistic.ppf(0.8) == pytest.approx(test.ask(), abs=1e-4)


@pytest.mark.parametrize(
    ("link", "fake"), [("probit", FAKE), ("cauchit", bq.FakeData([8, 12], [0, 1]))]
)
def test_fake_data_leave_the_scales_prior_as_it_is(link, fake, x64):
    """So the prior is proper, however heavy the scale's tail."""
    prior = bq.Prior(fake, link=link, scale=1)
    at, base = jax.jit(jax.vmap(density(prior), (0, None))), prior.density.base
    for scale in (0.05, 1.0, 40.0, 1e6):
        location = 10 + 0.01 * max(scale, 1) * np.sinh(np.linspace(-13, 13, 20_001))
        marginal = integrate.trapezoid(np.exp(at(location, scale)), location)
        excess = np.log(scale) - base.scale_centre
        parts = stats.t.pdf(excess, [100, 10], [0, 2.7], [1, 1.5])
        expected = parts @ [0.96, 0.04] / scale
        assert marginal == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("prior", [NORMAL, normal_model, hierarchical_model])
def test_a_numpyro_prior_becomes_fake_data_with_its_place_and_spread(prior):
    random = np.random.default_rng(0)
    levels = random.normal(10, 2, 10**5) + np.log(9) * random.lognormal(0, 0.5, 10**5)
    design = RepeatedMLE(p=0.9, prior=prior)
    assert bq.Experiment(design).ask() == pytest.approx(np.median(levels), abs=0.15)
    grid, fake = np.linspace(-30, 50, 8001), design.fake
    z = (fake.level - grid[:, None]) / design.scale
    mass = np.exp(oracles.loglik("logit", z, fake.responses, fake.trials)).cumsum()
    spread = np.ptp(np.interp([0.25, 0.75], mass / mass[-1], grid))
    assert spread == pytest.approx(stats.iqr(levels), rel=0.08)


def by_l90_and_slope():
    scale = numpyro.deterministic("scale", 1 / numpyro.sample("slope", dist.Gamma(4, 4)))
    numpyro.deterministic("location", numpyro.sample("L90", dist.Uniform(10, 14)) - 2.2 * scale)


def two_lots():
    is_old = numpyro.sample("is_old", dist.Bernoulli(0.3))
    numpyro.sample("location", dist.Normal(7 + 5 * is_old, 0.7))
    numpyro.sample("scale", dist.LogNormal(-0.5 * is_old, 0.4))


def of_two_lots(location, scale):
    new = stats.norm.pdf(location, 7, 0.7) * stats.lognorm.pdf(scale, 0.4)
    old = stats.norm.pdf(location, 12, 0.7) * stats.lognorm.pdf(scale, 0.4, scale=np.exp(-0.5))
    return 0.7 * new + 0.3 * old


def of_l90_and_slope(location, scale):
    of_scale = stats.invgamma.pdf(scale, 4, scale=4)
    return stats.uniform.pdf(location + 2.2 * scale, 10, 4) * of_scale


@pytest.mark.parametrize(
    ("prior", "exact", "scales", "misplaced"),
    [
        ({"location": dist.Uniform(9, 14), "scale": 2}, stats.uniform(9, 5).pdf, [2.0], 1e-9),
        (by_l90_and_slope, of_l90_and_slope, np.geomspace(0.1, 8, 60), 1e-5),
        (two_lots, of_two_lots, np.geomspace(0.1, 8, 60), 0.025),
    ],
    ids=["a fixed scale", "other parameters", "a latent mixture"],
)
def test_a_design_keeps_the_shape_of_a_stated_prior(prior, exact, scales, misplaced, x64):
    location, scale = np.meshgrid(np.linspace(0, 20, 200), scales)
    expected = exact(location) if len(scales) == 1 else exact(location, scale) * scale
    at = jax.jit(Bayesian(prior=prior, location=8, scale=3).prior_density().log_density)
    found = np.exp(at((location - 8) / 3, np.log(scale / 3)))
    assert abs(found / found.sum() - expected / expected.sum()).sum() / 2 < misplaced


def test_a_firmer_prior_takes_smaller_steps():
    def first_step(spread):
        prior = NORMAL | {"location": dist.Normal(10, spread)}
        test = bq.Experiment(RobbinsMonro(scale=1, prior=prior))
        test.tell(0)
        return test.ask() - test.data.level[0]

    assert 0 < first_step(0.2) < first_step(3) / 10


@pytest.mark.parametrize(("log", "sign"), [(False, 1), (True, 1), (False, -1)])
def test_a_belief_holds_with_its_confidence(log, sign):
    tail = (None, 15) if sign > 0 else (3, 7.5)
    prior = bq.Prior(bq.Belief({0.5: (8, 12), 0.9: tail}, confidence=0.9), log=log)
    location, scale = prior.draw(50_000)
    l90 = location * np.exp(np.log(9) * scale) if log else location + np.log(9) * scale
    assert np.mean((location > 8) & (location < 12)) == pytest.approx(0.9, abs=0.02)
    assert np.mean((l90 < tail[1]) & (l90 > (tail[0] or 0))) > 0.88
    assert (np.sign(scale) == sign).all()
    curves = prior.curves([8, 12], 20_000)
    assert np.mean((curves - 0.5).prod(axis=1) < 0) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bq.Belief({0.5: (12, 8)}), "lowest must be below"),
        (lambda: bq.Belief({0.5: (None, 8)}), "one lower and one upper"),
        (lambda: bq.Prior(bq.Belief({0.5: (8, 12), 0.9: (1, 3)}), scale=1), "contradict"),
        (lambda: Bayesian(prior=dist.Normal(0, 1)), "prior is a Normal"),
        (lambda: Bayesian(prior={"mu": dist.Normal(0, 1)}), "'mu'"),
        (lambda: Bayesian(prior={**NORMAL, "scale": dist.Normal(0, 1)}), "not positive"),
        (lambda: Bayesian(prior=FAKE), "guess of the curve's scale"),
    ],
)
def test_bad_priors_are_named(build, message):
    with pytest.raises(bq.InputError, match=message):
        build()


def test_a_scipy_distribution_is_refused_by_name():
    with pytest.raises(bq.InputError, match=r"prior of location.*numpyro"):
        bq.Prior({"location": stats.norm(0, 1)}, scale=1)


def test_the_default_priors_density_draws_and_numpyro_model_agree(x64):
    prior = bq.Prior(location=0, scale=1)
    location, log_scale = np.array([0.3, -40, 7]), np.array([0.2, 3.5, -2])
    by_numpyro = [
        log_density(prior, (), {}, {"location": at, "scale": np.exp(size)})[0] + size
        for at, size in zip(location, log_scale, strict=True)
    ]
    assert np.ptp(prior.density.log_density(location, log_scale) - np.array(by_numpyro)) < 1e-9
    drawn = np.log(prior.draw(200_000)[1])
    far = 0.96 * stats.t.sf(3.02, 100) + 0.04 * stats.t.sf((3.02 - 2.7) / 1.5, 10)
    assert np.mean(drawn > 3) == pytest.approx(far, rel=0.05)
