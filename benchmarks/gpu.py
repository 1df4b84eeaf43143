"""The GPU tests, then simulations and batched fits on the GPU."""

import sys
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np
from timing import seconds

import bquantal as bq


def timed(name, warm_up, call, target=None):
    times = []
    for each in (warm_up, call):
        start = time.perf_counter()
        each()
        times.append(time.perf_counter() - start)
    verdict = (
        ""
        if target is None
        else f"  target {target} s: {'met' if times[1] <= target else 'MISSED'}"
    )
    print(
        f"{name:54} {seconds(times[1]):>9}  (first call {seconds(times[0])}){verdict}", flush=True
    )


def main():
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}; wall time")
    truth = bq.Curve("probit", 10.5, 1)
    for name, design, tests, target in [
        ("Bayesian", bq.designs.Bayesian(p=0.9, location=10, scale=1, link="probit"), 10**6, 10),
        ("logit RepeatedMLE", bq.designs.RepeatedMLE(location=10, scale=1), 10**8, 10),
        ("Neyer", bq.designs.Neyer(location=10, scale=1), 10**7, None),
    ]:

        def simulate(count, design=design):
            return bq.simulate(design, truth, 40, count, progress=False)

        warm_up, whole = (partial(simulate, count) for count in (tests // 10, tests))
        timed(f"{tests:,} {name} tests of 40 runs", warm_up, whole, target)

    random = np.random.default_rng(0)
    level = np.tile(np.linspace(7, 13, 8), 10**6)
    data = bq.Data(level, random.binomial(20, truth.predict(level)), 20, np.arange(len(level)) // 8)
    for device in ("gpu", "cpu"):

        def fit(device=device):
            return bq.fit(data, device=device).quantile()

        timed(f"1,000,000 groups of 8 with profile intervals, {device}", fit, fit)


if __name__ == "__main__":
    if jax.default_backend() != "gpu":
        print("Skipped: JAX sees no GPU.")
    else:
        main()
        import pytest

        sys.exit(pytest.main([str(Path(__file__).resolve().parents[1] / "tests/test_gpu.py")]))
