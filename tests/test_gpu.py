"""A GPU gives the CPU's answers."""

import jax
import numpy as np
import pytest

import bquantal as bq
from bquantal.core.compiling import compiled
from bquantal.core.devices import placement

pytestmark = pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX sees no GPU")
TRUTH = bq.Curve("probit", 10.5, 1.2)


def on_both(call):
    return call("gpu"), call("cpu")


def assay(rows, trials, group=None):
    random = np.random.default_rng(0)
    level = random.normal(10, 1.5, rows)
    return bq.Data(level, random.binomial(trials, TRUTH.predict(level)), trials, group)


@pytest.mark.parametrize("name", ["RepeatedMLE", "Bayesian", "Neyer"])
def test_simulations_agree(name):
    design = getattr(bq.designs, name)(p=0.8, location=10, scale=1)
    gpu, cpu = on_both(
        lambda device: bq.simulate(design, TRUTH, 30, 512, device=device, chunk_size=256)
    )
    # A near tie may send a rare test down another path.
    assert np.isclose(gpu.estimate, cpu.estimate, atol=1e-6, equal_nan=True).mean() > 0.99


def test_calibrated_bounds_agree():
    design = bq.designs.Neyer(p=0.99, location=10, scale=1)
    gpu, cpu = on_both(
        lambda device: bq.simulate(design, TRUTH, 30, 512, confidence=0.9, device=device)
    )
    assert np.isclose(gpu.upper, cpu.upper, rtol=1e-4).mean() > 0.99


def test_batched_fits_agree():
    data = assay(8000, 20, np.arange(8000) // 8)
    gpu, cpu = on_both(lambda device: bq.fit(data, device=device).quantile(0.9).iloc[:, 1:5])
    np.testing.assert_allclose(gpu, cpu, rtol=1e-6)


def test_robust_fits_agree():
    gpu, cpu = on_both(lambda device: bq.mrr1(assay(60, 10), device=device))
    assert gpu.mixing == pytest.approx(cpu.mixing, abs=1e-6)
    np.testing.assert_allclose(gpu.predict(gpu.data.level), cpu.predict(gpu.data.level), atol=1e-6)


def test_posteriors_agree():
    def draws(device):
        return bq.posterior(assay(30, 5), 0.9, device=device).posterior["L_p"].values

    gpu, cpu = on_both(draws)
    assert gpu.mean() == pytest.approx(cpu.mean(), abs=0.2 * cpu.std())
    assert gpu.std() == pytest.approx(cpu.std(), rel=0.2)


def test_small_calls_stay_on_the_cpu():
    @compiled
    def is_on_cpu(_):
        return jax.lax.platform_dependent(cpu=lambda: True, default=lambda: False)

    assert (is_on_cpu(np.zeros(100)), is_on_cpu(np.zeros(10**7))) == (True, False)
    with jax.default_device("gpu"):
        assert placement(1).device.platform == "gpu"
