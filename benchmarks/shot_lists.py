"""Misses of 95% bounds for 30-run shot lists that are fitted without naming their design."""

import numpy as np
from timing import heading

import bquantal as bq

TRUTH = bq.Curve("probit", 0.7, 1.5)
CASES = [("Neyer", 0.999), ("ThreePod", 0.99), ("Langlie", 0.5), ("Bruceton", 0.9), ("Joseph", 0.9)]


def fitted(levels, responses, p):
    """Whether the list was taken as sequential, and whether each bound missed."""
    # In units of its own first steps every list has the same stand-in, which saves simulating.
    steps = np.abs(np.diff(levels))
    unit = steps[steps > 0][:3].min()
    positions = ((levels - levels[0]) / unit).round(9)
    row = bq.fit(bq.Data(positions, responses), "probit").quantile(p, 0.9).iloc[0]
    true = (TRUTH.quantile(p) - levels[0]) / unit
    return "stand-in" in row.note.codes, row.lower > true, row.upper < true, np.isinf(row.upper)


if __name__ == "__main__":
    heading("Shot lists with an MLE, in %: recognised; lower and upper misses; open above", "")
    for name, p in CASES:
        design = getattr(bq.designs, name)(p=p, location=0, scale=1)
        found = bq.simulate(design, TRUTH, 30, 1000, estimator="mle", paths=True, progress=False)
        exists = np.isfinite(found.estimate)
        lists = zip(found.levels[exists], found.responses[exists], strict=True)
        shares = 100 * np.mean([fitted(*each, p) for each in lists], axis=0)
        print(f"{name:10} p = {p:<6}", shares.round(1), flush=True)
