"""How often each side of a robust 90% interval misses, on curves that did not choose the method.

Name the parts to run: mrr1, posterior. Every data set has a true curve of its own, drawn at random.

The method was chosen on TUNING, which `--tuning` measures. Try changes on those families only:
BLIND is a test for as long as no choice rests on it.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, ndtr

import bquantal as bq

CONFIDENCE = 0.9
SHARES = (0.1, 0.5, 0.9)
# Levels, and trials at each. Single specimens lie at random, and groups evenly, from 0 to 1.
DESIGNS = ((50, 1), (8, 6), (200, 1), (10, 20), (25, 20), (2000, 1), (20, 100))
DATA_SETS = {"mrr1": 100, "posterior": 40}
FINE = np.linspace(0, 1, 4001)


def logit(random):
    middle, scale = random.uniform([0.35, 0.06], [0.65, 0.16])
    return lambda x: expit((x - middle) / scale)


def log_log(random):
    middle, scale = random.uniform([0.25, 0.08], [0.5, 0.18])
    return lambda x: np.exp(-np.exp((middle - x) / scale))


def power_of_logit(random):
    middle, scale, log_power = random.uniform([0.35, 0.06, -1.2], [0.6, 0.12, 1.2])
    return lambda x: expit((x - middle) / scale) ** np.exp(log_power)


def two_logits(random):
    share, low, high = random.uniform([0.25, 0.15, 0.6], [0.75, 0.35, 0.8])
    first, second = random.uniform(0.035, 0.08, 2)
    return lambda x: share * expit((x - low) / first) + (1 - share) * expit((x - high) / second)


def logistic_shatter_gap(random):
    middles = np.array([0.2, 0.46, 0.76]) + random.uniform(-0.06, 0.06, 3)
    return bq.ShatterGap(*zip(middles, random.uniform(0.035, 0.065, 3), strict=True)).predict


def wavy_logit(random):
    height, frequency, phase = random.uniform([0.4, 6, 0], [1.3, 12, 2 * np.pi])
    return lambda x: expit(6 * (x - 0.5) + height * np.sin(frequency * x + phase))


def spanning(distribution, random):
    """Its distribution function, placed so that L10 and L90 lie within the tested levels."""
    start, end = random.uniform([0.1, 0.6], [0.4, 0.9])
    low, high = distribution.ppf([0.1, 0.9])
    return lambda x: distribution.cdf(low + (high - low) * (x - start) / (end - start))


def probit(random):
    return spanning(stats.norm(), random)


def heavy_tails(random):
    return spanning(stats.t(random.uniform(1, 4)), random)


def skewed(random):
    gamma, weibull, sigma = random.uniform([1.5, 1.2, 0.3], [6, 6, 0.8])
    options = stats.gamma(gamma), stats.weibull_min(weibull), stats.lognorm(sigma)
    return spanning(options[random.integers(3)], random)


def three_normals(random):
    shares = random.dirichlet([3, 3, 3])
    middles, scales = random.uniform(0.15, 0.85, 3), random.uniform(0.05, 0.15, 3)
    return lambda x: ndtr((x[:, None] - middles) / scales) @ shares


def plateau(random):
    """Two straight ramps with a flat stretch between them."""
    corners = random.uniform([0, 0.25, 0.55, 0.85], [0.15, 0.45, 0.75, 1])
    low, middle, high = random.uniform([0, 0.2, 0.92], [0.08, 0.8, 1])
    return lambda x: np.interp(x, corners, [low, middle, middle, high])


def floor_and_ceiling(random):
    """The fit is not told of them."""
    floor, ceiling = random.uniform([0.02, 0.7], [0.25, 0.98])
    curve = probit(random)
    return lambda x: floor + (ceiling - floor) * curve(x)


def dip(random):
    """A shatter gap: a bell-shaped share of the responses is lost."""
    middle, scale = random.uniform([0.15, 0.07], [0.3, 0.12])
    depth, at, width = random.uniform([0.4, 0.5, 0.07], [0.85, 0.7, 0.13])
    return lambda x: (
        ndtr((x - middle) / scale) * (1 - depth * np.exp(-(((x - at) / width) ** 2) / 2))
    )


def monotone_spline(random):
    return PchipInterpolator(
        np.linspace(0, 1, 6), random.dirichlet([0.3, 1, 1, 1, 1, 1, 0.3]).cumsum()[:6]
    )


TUNING = (logit, log_log, power_of_logit, two_logits, logistic_shatter_gap, wavy_logit)
BLIND = (
    probit,
    heavy_tails,
    skewed,
    three_normals,
    plateau,
    floor_and_ceiling,
    dip,
    monotone_spline,
)


def mrr1(data, seed):
    """The band at some levels, and the intervals of each L_p: a row for each crossing."""
    fit = bq.mrr1(data)
    band = fit.band(np.random.default_rng(seed).random(16), CONFIDENCE)
    return band, fit.quantile(SHARES, CONFIDENCE)


def posterior(data, seed):
    settings = {"chains": 1, "draws": 400, "pointwise": False, "seed": seed}
    with warnings.catch_warnings():
        # One short chain often fails the check on R-hat. Such a run still counts.
        warnings.simplefilter("ignore", bq.SamplingWarning)
        result = bq.posterior(data, SHARES, robust=True, **settings)
    curve = result.posterior["curve"]
    lower, upper = np.quantile(curve[0], [0.5 - CONFIDENCE / 2, 0.5 + CONFIDENCE / 2], axis=0)
    band = pd.DataFrame({"level": curve["curve_level"].values, "lower": lower, "upper": upper})
    return band, bq.summary(result, CONFIDENCE).table


def verdicts(truth, band, table):
    """For each target: the share of lower limits that lie above it, and of upper ones below it."""
    chance, limits = truth(band["level"].to_numpy()), band[["lower", "upper"]].to_numpy()
    missed = np.array([chance < limits[:, 0], chance > limits[:, 1]])
    regions = {
        "P under 0.05": chance < 0.05,
        "P": (chance >= 0.05) & (chance <= 0.95),
        "P over 0.95": chance > 0.95,
    }
    for name, inside in regions.items():
        if inside.any():
            yield name, *missed[:, inside].mean(axis=1), inside.mean(), np.nan
    curve, rows = truth(FINE), table[["p", "lower", "upper"]].dropna().to_numpy()
    for p in SHARES:
        crossings = FINE[np.flatnonzero(np.diff(curve > p))] + FINE[1] / 2
        if not len(crossings):
            continue
        # The target is the lowest crossing. Of several intervals, the nearest answers for it.
        beyond = (rows[rows[:, 0] == p, 1:] - crossings[0]) * [1, -1]
        if len(beyond):
            yield f"L{100 * p:g}", *(beyond[beyond.max(axis=1).argmin()] > 0), 1, 0
        else:
            yield f"L{100 * p:g}", 0, 0, 0, 1


def measure(method, families, data_sets):
    records = []
    for family in families:
        for levels, trials in DESIGNS:
            random = np.random.default_rng([levels, trials, *family.__name__.encode()])
            for _ in range(data_sets):
                truth = family(random)
                level = np.linspace(0, 1, levels)
                if trials == 1:
                    level[1:-1] = random.random(levels - 2)
                data = bq.Data(level, random.binomial(trials, truth(level)), trials)
                answer = method(data, int(random.integers(2**31)))
                case = family.__name__, f"{levels} x {trials}"
                records += [(*case, *verdict) for verdict in verdicts(truth, *answer)]
    columns = ["family", "design", "target", "lower", "upper", "weight", "no interval"]
    return pd.DataFrame(records, columns=columns)


def rates(records):
    """In per cent, of the intervals that were given."""
    lower, upper = 100 * np.average(records[["lower", "upper"]].astype(float), 0, records["weight"])
    silent = 100 * records["no interval"].mean()
    return pd.Series({"cover": 100 - lower - upper, "lower": lower, "upper": upper, "none": silent})


def report(records):
    print(records.groupby("target").apply(rates).round(1), end="\n\n")
    main = records[~records["target"].str.startswith("P ")]
    main = main.assign(target=np.where(main["target"] == "P", "P", "L_p"))
    for key in ("family", "design"):
        table = main.groupby([key, "target"], sort=False).apply(rates).unstack(sort=False)
        print(table.swaplevel(axis=1)[["P", "L_p"]].round(1).to_string(), end="\n\n")
    cells = main.groupby(["target", "family", "design"], sort=False).apply(rates)["cover"]
    print(cells.unstack(sort=False).sort_index().round().to_string())
    print(
        f"Of {len(cells)} cells, {sum(cells < 87)} cover under 87% and {sum(cells > 95)} over 95%"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mrr1, posterior)}
    for name in [word for word in sys.argv[1:] if word != "--tuning"] or parts:
        print(f"{name}: coverage, the misses of each limit, and how often there is no interval (%)")
        report(measure(parts[name], TUNING if "--tuning" in sys.argv else BLIND, DATA_SETS[name]))
