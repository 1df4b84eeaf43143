"""Wrong declarations, runs to a decision, and the misses of 95% bounds after a stop.

The designs guess location 0 and scale 1. The true scale is from a quarter to 4 times that.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from timing import heading

import bquantal as bq

SCALES = [0.25, 0.5, 1, 2, 4]
# In true scales, how far L_p lies below the requirement. Near 0 either declaration can be wrong.
CLEARANCES = [-0.25, -0.001, 0.001, 2]


def stopped(design, stop, level, scale, tests):
    """One simulation for all the curves, which take turns. Results have a column for each."""
    location = level - scale * bq.Curve("probit").quantile(design.p)
    truths = bq.truths.Drawn("probit", location, scale)
    found = bq.simulate(
        design, truths, None, tests * len(level), stop=stop, confidence=0.9, progress=False
    )
    lower, upper, runs = (x.reshape(tests, -1) for x in (found.lower, found.upper, found.runs_used))
    table = pd.DataFrame({"scale": scale, "runs": np.median(runs, axis=0)})
    table["miss"] = 100 * np.maximum((lower > level).mean(axis=0), (upper < level).mean(axis=0))
    return table, found


def decisions(design, requirement, tests):
    clear, scale = np.array(list(product(CLEARANCES, SCALES))).T
    stop = bq.Stop(requirement=requirement, max_runs=60)
    table, found = stopped(design, stop, requirement - clear * scale, scale, tests)
    right, wrong = np.where(clear > 0, "below", "above"), np.where(clear > 0, "above", "below")
    decision = found.decision.reshape(tests, -1)
    table["right"], table["wrong"] = (100 * (decision == x).mean(axis=0) for x in (right, wrong))
    far = table[clear == 2]
    return {
        "worst wrong": table["wrong"].max(),
        "2 clear: decided": far["right"].mean(),
        "median runs": " ".join(f"{runs:g}" for runs in far["runs"]),
        "worst miss": table["miss"].max(),
    }


def precision(design, tests):
    scale = np.array(SCALES, float)
    table, _ = stopped(
        design, bq.Stop(half_width=1, confidence=0.9, max_runs=60), scale, scale, tests
    )
    return {"worst miss, half-width 1": table["miss"].max()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", default=["Bayesian", "Neyer", "Bruceton"])
    parser.add_argument("--p", nargs="+", type=float, default=[0.9])
    parser.add_argument("--tests", type=int, default=1000, help="for each true curve")
    options = parser.parse_args()
    heading("Stopping within 60 runs, in %; runs are for each true scale", "")
    rows = {}
    for name, p in product(options.designs, options.p):
        design = getattr(bq.designs, name)(p=p, location=0, scale=1, link="probit")
        requirement = bq.Curve("probit").quantile(p) + 1
        rows[name, p] = decisions(design, requirement, options.tests) | precision(
            design, options.tests
        )
    print(pd.DataFrame(rows).T.infer_objects().round(1).to_string())


if __name__ == "__main__":
    main()
