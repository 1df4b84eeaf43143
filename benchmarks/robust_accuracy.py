"""How well the robust fits do: error against mgcv, and the shatter-gap search.

Name the parts to run: panel, search. The panel needs ../shared/data.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.stats import binom

import bquantal as bq

PANEL = Path(__file__).resolve().parents[2] / "shared/data/smoothing-panel.json"
LOW, HIGH = 1432, 2773
GAP = bq.ShatterGap(intact=(1700, 60), transition=(2050, 50), shattered=(2450, 70))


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
    parts = {part.__name__: part for part in (panel, search)}
    for name in sys.argv[1:] or parts:
        parts[name]()
