"""How often each side of a sequential test's 95% bounds misses, calibrated and not.

Every design meets true curves drawn at random: scales from a quarter to 4 times its guess, and
locations up to 5 true scales off.
"""

import argparse

import numpy as np
import pandas as pd
from timing import heading

import bquantal as bq

DESIGNS = ["Bayesian", "Neyer", "ThreePod", "Langlie", "Bruceton", "BiasedCoin", "RepeatedMLE",
           "AdaptiveMLE", "RobbinsMonro", "Joseph"]  # fmt: skip
SHARES = [0.001, 0.5, 0.9, 0.9999]
RUNS = [15, 30, 60, 100]
CURVES = 6
# Uncalibrated bounds are tried at this length only.
COMPARED_AT = 30


def true_curves(random):
    """The two extreme scales, and one from each quarter of the range between."""
    between = (np.arange(CURVES - 2) + random.random(CURVES - 2)) / (CURVES - 2)
    scale = 16 ** np.array([0, *between, 1]) / 4
    return random.uniform(-5, 5, CURVES) * scale, scale


def like_probit(link, location, scale):
    """The link's location and scale that give it the probit's quartiles."""
    low, high = bq.Curve(link).quantile([0.25, 0.75])
    stretch = np.ptp(bq.Curve("probit").quantile([0.25, 0.75])) / (high - low)
    return location - stretch * scale * (low + high) / 2, stretch * scale


def cells(name, p, random, options):
    design = getattr(bq.designs, name)(p=p, location=0, scale=options.guessed_scale, link="probit")
    location, scale = true_curves(random)
    truths = bq.truths.Drawn(options.true_link, *like_probit(options.true_link, location, scale))
    true = truths.quantile(p)
    uncalibrated = "credible" if name == "Bayesian" else "profile"
    tried = [("calibrated", options.runs), (uncalibrated, [COMPARED_AT])]
    for interval, lengths in tried[: 1 if options.calibrated_only else 2]:
        study = bq.compare(
            {name: design},
            truths,
            lengths,
            CURVES * options.tests,
            options.seed,
            confidence=0.9,
            interval=interval,
            every=max(lengths),
            progress=False,
        )
        for (_, _, runs), found in study.simulations.items():
            lower, upper = (limit.reshape(-1, CURVES) for limit in (found.lower, found.upper))
            for side, distance in (("lower", true - lower), ("upper", upper - true)):
                labels = {"design": name, "p": p, "runs": runs, "side": side}
                figures = {
                    "miss": 100 * np.mean(distance < 0, axis=0),
                    "open": 100 * np.mean(np.isinf(distance), axis=0),
                    "distance": np.quantile(distance / scale, 0.5, axis=0, method="lower"),
                }
                curve = {"location": location, "scale": scale}
                yield pd.DataFrame(labels | curve | figures).assign(interval=interval)


def summary(table, by):
    return table.groupby(by, sort=False).agg(
        sides=("miss", "size"),
        mean_miss=("miss", "mean"),
        worst=("miss", "max"),
        over=("miss", lambda miss: (miss > 6.5).sum()),
        infinite=("open", "mean"),
        distance=("distance", "median"),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", nargs="+", default=DESIGNS)
    parser.add_argument("--p", nargs="+", type=float, default=SHARES)
    parser.add_argument("--runs", nargs="+", type=int, default=RUNS)
    parser.add_argument("--tests", type=int, default=4000, help="for each cell")
    parser.add_argument("--true-link", default="probit", help="the designs assume probit")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--calibrated-only", action="store_true")
    parser.add_argument("--csv", help="where to write every cell")
    parser.add_argument("--guessed-scale", type=float, default=1.0, help="true scales are near 1")
    options = parser.parse_args()
    heading("Misses of 95% bounds, in %; the distance from the truth is in true scales", "")
    parts = []
    for name in options.designs:
        random = np.random.default_rng([options.seed, DESIGNS.index(name)])
        parts += [part for p in options.p for part in cells(name, p, random, options)]
    table = pd.concat(parts, ignore_index=True)
    if options.csv:
        table.to_csv(options.csv, index=False)
    calibrated = table[table["interval"] == "calibrated"]
    print(f"After {COMPARED_AT} runs:")
    print(summary(table[table["runs"] == COMPARED_AT], ["design", "interval"]).round(1).to_string())
    print("Calibrated, at every length:")
    for by in ("design", "runs", "p", "interval"):
        print(summary(calibrated, by).round(1).to_string())
    print("Where nine in ten bounds or more are finite:")
    print(summary(calibrated[calibrated["open"] <= 10], "interval").round(1).to_string())
    print(calibrated.nlargest(15, "miss").round(4).to_string(index=False))


if __name__ == "__main__":
    main()
