"""How well the robust fits do: error against mgcv, coverage, and the shatter-gap search.

Name the parts to run: panel, coverage, posterior, search. The panel needs ../shared/data.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

import bquantal as bq

PANEL = Path(__file__).resolve().parents[2] / "shared/data/smoothing-panel.json"
LOW, HIGH = 1432, 2773
GAP = bq.ShatterGap(intact=(1700, 60), transition=(2050, 50), shattered=(2450, 70))
TRUTHS = {
    "logit": lambda x: expit((x - 2050) / 170),
    "log-log": lambda x: np.exp(-np.exp((1850 - x) / 150)),
    "two populations": lambda x: 0.35 * expit((x - 1700) / 60) + 0.65 * expit((x - 2370) / 75),
    "shatter gap": GAP.predict,
}


def cases(replications):
    """Each truth and sample size, with the true L50s and the data sets."""
    grid = np.linspace(LOW, HIGH, 200)
    for name, truth in TRUTHS.items():
        cells = np.flatnonzero(np.diff(truth(grid) > 0.5))
        l50 = [brentq(lambda x, f=truth: f(x) - 0.5, grid[i], grid[i + 1]) for i in cells]
        for levels, trials in ((100, 1), (25, 40)):
            level = np.linspace(LOW, HIGH, levels)
            counts = np.random.default_rng(1).binomial(trials, truth(level), (replications, levels))
            yield f"{name}, n = {levels * trials}", l50, [bq.Data(level, y, trials) for y in counts]


def panel():
    ratios = []
    for cell in json.loads(PANEL.read_text()):
        level, trials = cell["level"], cell["trials"]
        curves = np.array(
            [bq.mrr1(bq.Data(level, y, trials)).predict(level) for y in cell["responses"]]
        )
        ratios.append(np.mean((curves - cell["probability"]) ** 2) / cell["mgcv_mse"])
        print(f"{cell['truth']}, {trials} trials a level: MSE {ratios[-1]:.2f} of mgcv's")
    print(f"Geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {max(ratios):.2f}")


def coverage():
    for case, l50, samples in cases(300):
        tables = [bq.mrr1(data).quantile(0.5, confidence=0.9) for data in samples]
        held = [[((t.lower <= at) & (at <= t.upper)).any() for at in l50] for t in tables]
        print(f"{case}: 90% intervals cover {np.mean(held, axis=0).round(2)}")


def posterior():
    for case, l50, samples in cases(300):
        held, mixing = [], []
        for seed, data in enumerate(samples):
            settings = {"robust": True, "chains": 1, "draws": 200, "pointwise": False, "seed": seed}
            draws = bq.posterior(data, **settings).posterior
            lower, upper = np.nanquantile(draws["L_p"], [0.05, 0.95])
            held.append(lower <= l50[0] <= upper)
            mixing.append(float(draws["mixing"].mean()))
        print(f"{case}: 90% intervals cover {np.mean(held):.2f}; mixing {np.median(mixing):.2f}")


def search():
    """Every other truth is a random one, so that the search is not judged on one shape."""
    random = np.random.default_rng(1)
    for shots in (70, 700):
        reached, at_bound = [], []
        for replication in range(200):
            parts = np.sort(random.uniform(1550, 2650, 3)), random.uniform(20, 110, 3)
            truth = bq.ShatterGap(*zip(*parts, strict=True)) if replication % 2 else GAP
            level = random.uniform(LOW, HIGH, shots)
            data = bq.Data(level, random.random(shots) < truth.predict(level))
            fit = bq.fit(data, model=bq.ShatterGap())
            reached.append(
                fit.loglik >= binom.logpmf(data.responses, 1, truth.predict(level)).sum()
            )
            at_bound.append(bool(fit.at_bound))
        print(f"{shots} shots: {sum(reached)} of 200 beat the truth; {sum(at_bound)} at a bound")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (panel, coverage, posterior, search)}
    for name in sys.argv[1:] or parts:
        parts[name]()
