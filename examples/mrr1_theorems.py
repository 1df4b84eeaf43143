"""MRR1 converges at the parametric rate if its model is right, and at the local fit's if not.

Simulates Theorems 5.B.1 (oracle mixing) and 5.B.2 (estimated mixing), and Lemmas 5.b.1 to 5.b.3.
Prints the tables and saves mrr1_theorems.png. The full run takes minutes; try --quick first.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bquantal as bq

VELOCITY = np.linspace(1432, 2773, 100)
LOGIT = bq.Curve("logit", 2100, 170)
GAP = bq.ShatterGap(intact=(1700, 60), transition=(2050, 50), shattered=(2450, 70))
CASES = {
    "logit model, logit truth": (LOGIT, {}),
    "logit model, shatter-gap truth": (GAP, {}),
    "shatter-gap model and truth": (GAP, {"model": bq.ShatterGap()}),
}
ESTIMATORS = {
    "default": {},
    "amise": {"bandwidth": "amise"},
    "as printed": {"bandwidth": "amise", "mixing": "in-sample"},
}
ERRORS = ["parametric", "local", "oracle", "estimated"]


def one_fit(data, truth, settings):
    robust = bq.mrr1(data, **settings)
    f, g = robust.parametric.predict(VELOCITY), robust.local.predict(VELOCITY)
    oracle = (f - g) @ (truth - g) / ((f - g) @ (f - g))
    curves = f, g, g + np.clip(oracle, 0, 1) * (f - g), robust.predict(VELOCITY)
    return {
        **{name: np.mean((curve - truth) ** 2) for name, curve in zip(ERRORS, curves, strict=True)},
        "|f - g|": np.sqrt(np.mean((f - g) ** 2)),
        "oracle mixing": oracle,
        "mixing": robust.mixing,
        "|mixing - oracle|": abs(robust.mixing - np.clip(oracle, 0, 1)),
    }


def simulate(sizes, replications):
    random, rows = np.random.default_rng(0), []
    for case, (curve, model) in CASES.items():
        truth = curve.predict(VELOCITY)
        for n in sizes:
            trials = n // len(VELOCITY)
            for _ in range(replications):
                data = bq.Data(VELOCITY, random.binomial(trials, truth), trials)
                for estimator, settings in ESTIMATORS.items():
                    found = one_fit(data, truth, model | settings)
                    rows.append({"case": case, "estimator": estimator, "n": n, **found})
    return pd.DataFrame(rows).groupby(["case", "estimator", "n"], sort=False)


def plot(mse):
    figure, axes = plt.subplots(3, 3, figsize=(11, 9), sharex=True, sharey="row")
    for row, case in zip(axes, CASES, strict=True):
        for ax, estimator in zip(row, ESTIMATORS, strict=True):
            table = mse.xs((case, estimator), level=("case", "estimator"))
            for name, style in zip(ERRORS, ["--", "-.", ":", "o-"], strict=True):
                ax.loglog(table.index, table[name] * table.index, style, label=name)
            ax.set_title(f"{case}\n{estimator}", fontsize=10)
        row[0].set_ylabel("n × mean squared error")  # noqa: RUF001
    for ax in axes[-1]:
        ax.set_xlabel("trials, n")
    axes[1, 0].legend()
    figure.tight_layout()
    figure.savefig("mrr1_theorems.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two sizes, 3 data sets each")
    quick = parser.parse_args().quick
    sizes = [100, 1600] if quick else [100, 400, 1600, 6400, 25_600]
    fits = simulate(sizes, 3 if quick else 200)
    mse = fits[ERRORS].mean()
    scaled = mse.mul(mse.index.get_level_values("n"), axis=0)
    print("n * mean squared error", scaled.round(2).to_string(), sep="\n")
    rates = mse.groupby(["case", "estimator"], sort=False).agg(
        lambda errors: np.polyfit(np.log(sizes), np.log(errors) / 2, 1)[0]
    )
    print("\nThe error falls as n to the power", rates.round(2).to_string(), sep="\n")
    medians = fits[["|f - g|", "oracle mixing", "mixing", "|mixing - oracle|"]].median()
    print("\nMedians", medians.round(3).to_string(), sep="\n")
    plot(mse)


if __name__ == "__main__":
    main()
