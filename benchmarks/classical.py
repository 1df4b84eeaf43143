"""Each design's 40-run test, estimate included, against questplus's."""

import sys
import time
from functools import partial

import numpy as np
import questplus
from scipy.stats import norm
from timing import heading, report, side_by_side

import bquantal as bq

RUNS = 40
TRUTH = bq.Curve("probit", 10, 1)
TARGETS = {
    "Neyer": 1 / 2_000,
    "ThreePod": 1 / 2_000,
    "AdaptiveMLE": 1 / 2_000,
    "Bruceton": 1 / 10_000,
    "Langlie": 1 / 10_000,
    "BiasedCoin": 1 / 10_000,
    "Joseph": 1 / 10_000,
}


def questplus_test(random):
    """On 61 levels, with a grid of 61 locations by 21 scales."""
    levels = np.linspace(4, 16, 61)
    test = questplus.QuestPlus(
        stim_domain={"intensity": levels},
        param_domain={
            "mean": levels,
            "sd": np.geomspace(0.25, 4, 21),
            "lower_asymptote": [0.0],
            "lapse_rate": [0.0],
        },
        outcome_domain={"response": ["Yes", "No"]},
        func="norm_cdf",
        stim_scale="linear",
    )
    for _ in range(RUNS):
        level = test.next_stim
        responded = random.random() < norm.cdf(level["intensity"] - TRUTH.location)
        test.update(stim=level, outcome={"response": "Yes" if responded else "No"})
    return test.param_estimate["mean"]


def main():
    replications = 2_048 if "--quick" in sys.argv else 10_240
    calls, first_calls = [], {}
    for name in TARGETS:
        design = getattr(bq.designs, name)(p=0.9, location=10, scale=1)
        simulate = partial(bq.simulate, design, TRUTH, RUNS, progress=False)
        start = time.process_time()
        simulate(1)
        first_calls[name] = time.process_time() - start
        calls.append(partial(simulate, replications))
    peer, *ours = side_by_side(partial(questplus_test, np.random.default_rng(0)), *calls, rounds=3)
    heading(f"CPU time for one {RUNS}-run test aimed at p = 0.9", "questplus")
    for (name, target), timing in zip(TARGETS.items(), ours, strict=True):
        case = f"{name} (first call {first_calls[name]:.1f} s)"
        report(case, timing.cpu / replications, peer.cpu, target)


if __name__ == "__main__":
    main()
