"""`mrr1` against mgcv's gam and `local_fit` against locfit, taking turns with one R process."""

import resource
import tempfile
from pathlib import Path

import numpy as np
from r_process import cpu_seconds, in_r, r_with
from timing import heading, report, seconds

import bquantal as bq

GAP = bq.ShatterGap(intact=(0.2, 0.05), transition=(0.45, 0.04), shattered=(0.75, 0.05))
BANDWIDTH = 0.1
GRID = np.linspace(0.01, 0.99, 100)


def sample(points, trials):
    random = np.random.default_rng(points)
    level = np.linspace(0, 1, points) if trials > 1 else random.random(points)
    return level, random.binomial(trials, GAP.predict(level)), trials


def compare(server, case, columns, ours, peer, repeats, target):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        np.array(columns[:2], float).tofile(path)
        points = len(columns[0])
        in_r(server, f'd <- matrix(readBin("{path}", "double", {2 * points}), ncol = 2)')
    in_r(server, f"x <- d[, 1]; r <- d[, 2]; n <- {columns[2]}")
    rounds = [
        (cpu_seconds(lambda: ours(bq.Data(*columns)), repeats), in_r(server, peer, repeats))
        for _ in range(4 if points > 100_000 else 8)
    ]
    report(case, *np.median(rounds[1:], axis=0), target)


def main():
    for points in (10_000, 100_000, 1_000_000):
        data = bq.Data(*sample(points, 1))
        bq.mrr1(data)
        spent = cpu_seconds(lambda data=data: bq.mrr1(data).predict(data.level), 3)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"mrr1 and predict, {points:,} levels: {seconds(spent)}, peak memory {peak:.0f} MB")

    with r_with("mgcv", "locfit") as server:
        heading("mrr1 with its fitted values, CPU time", "mgcv")
        gam = 'gam(cbind(r, n - r) ~ s(x), family = binomial, method = "REML")'
        for trials in (4, 40):
            case, columns = f"25 levels of {trials}", sample(25, trials)
            compare(server, case, columns, lambda d: bq.mrr1(d).predict(d.level), gam, 30, 0.2)

        heading("local_fit and 100 predictions, CPU time", "locfit")
        model = f'r ~ lp(x, nn = 0, h = {BANDWIDTH}, deg = 1), family = "binomial", kern = "epan"'
        locfit = f"predict(locfit({model}), seq(0.01, 0.99, length.out = 100))"
        for points, repeats in ((10_000, 10), (1_000_000, 1)):
            compare(
                server,
                f"{points:,} points",
                sample(points, 1),
                lambda data: bq.local_fit(data, BANDWIDTH).predict(GRID),
                locfit,
                repeats,
                0.2,
            )


if __name__ == "__main__":
    main()
