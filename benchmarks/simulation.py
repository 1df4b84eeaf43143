"""`simulate` against a numba scalar loop on all cores, and its memory on ten million tests."""

import math
import subprocess
import sys
from functools import partial

import numba
import numpy as np
from timing import heading, report, side_by_side

import bquantal as bq

FAKE = bq.FakeData([-1, 1], [0, 1])
TRUTH = bq.Curve("logit", 0.5, 1)


@numba.njit(fastmath=True, inline="always")
def logit(z, y):
    """The score and information of one trial."""
    p = 1 / (1 + math.exp(-z))
    return y - p, p * (1 - p)


@numba.njit(fastmath=True, inline="always")
def probit(z, y):
    sign = 2 * y - 1
    hazard = math.exp(-z * z / 2) / (math.sqrt(math.pi / 2) * math.erfc(-sign * z / math.sqrt(2)))
    return sign * hazard, hazard * (hazard + sign * z)


@numba.njit(fastmath=True, inline="always")
def cloglog(z, y):
    rate = math.exp(z)
    if y == 0:
        return -rate, rate
    hazard = rate / math.expm1(rate)
    return hazard, hazard * (hazard + rate - 1)


@numba.njit(fastmath=True, inline="always")
def cauchit(z, y):
    """Scoring toward the nearest maximum: less work than the global one that bquantal finds."""
    p, density = 0.5 + math.atan(z) / math.pi, 1 / (math.pi * (1 + z * z))
    return (y - p) * density / (p * (1 - p)), density * density / (p * (1 - p))


def scalar_loop(terms, z_p):
    @numba.njit(fastmath=True, parallel=True)
    def simulate(runs, replications):
        estimates = np.empty(replications)
        for replication in numba.prange(replications):
            x, y = np.empty(runs + 2), np.empty(runs + 2)
            x[0], y[0], x[1], y[1] = -1.0, 0.0, 1.0, 1.0
            location = 0.0
            for n in range(2, runs + 3):
                for _ in range(100):
                    score = information = 0.0
                    for i in range(n):
                        first, second = terms(x[i] - location, y[i])
                        score += first
                        information += second
                    step = max(-2.0, min(2.0, score / information))
                    location -= step
                    if abs(step) < 1e-6:
                        break
                if n < runs + 2:
                    x[n] = location + z_p
                    y[n] = np.random.random() < 1 / (1 + math.exp(0.5 - x[n]))  # noqa: NPY002
            estimates[replication] = location + z_p
        return estimates

    return simulate


def peak_memory():
    program = (
        "import resource, bquantal as bq\n"
        "design = bq.designs.RepeatedMLE(location=0, scale=1)\n"
        "bq.simulate(design, bq.Curve(), 40, 10_000_000, progress=False)\n"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)"
    )
    return float(subprocess.check_output([sys.executable, "-c", program]))


def main():
    if "--quick" not in sys.argv:
        print(f"10,000,000 replications: peak memory {peak_memory():.0f} MB (target 1,000)")
    heading("simulate(RepeatedMLE), CPU time for each simulated test", "numba")
    for terms in (logit, probit, cloglog, cauchit):
        link = terms.__name__
        design = bq.designs.RepeatedMLE(link=link, scale=1, prior=FAKE)
        loop = scalar_loop(terms, bq.Curve(link).quantile(0.5))
        for runs in (20, 40, 200):
            headline = (link, runs) == ("logit", 40)
            replications = 100_000 if headline else 800_000 // runs // (1 + runs // 100)
            ours = partial(bq.simulate, design, TRUTH, runs, replications, progress=False)
            a, b = side_by_side(ours, partial(loop, runs, replications), rounds=3)
            case = f"{link}, {runs} runs, {replications:,} tests"
            report(case, a.cpu / replications, b.cpu / replications, 0.5)
            spreads = ours().estimate.std(), loop(runs, replications).std()
            assert math.isclose(*spreads, rel_tol=0.1), f"the two simulators disagree: {spreads}"


if __name__ == "__main__":
    main()
