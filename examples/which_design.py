"""Ten designs on the same specimens, under wrong curves and bad guesses.

Prints the tables of docs/which-design.md, and saves which-design.png in the current folder.
`--quick` tries two designs on the probit curve, without intervals.
"""

import sys
import time

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.colors import LogNorm

import bquantal as bq

QUICK = "--quick" in sys.argv
NAMES = [
    *("Bayesian", "RepeatedMLE", "AdaptiveMLE", "RobbinsMonro", "Joseph"),
    *("Neyer", "ThreePod", "Langlie", "Bruceton", "BiasedCoin"),
]
# Every design assumes a probit curve. All three truths have L50 = 10 and slope 0.4 there.
TRUTHS = {
    "probit": bq.Curve("probit", 10, 1),
    "skewed": bq.Curve("cloglog", 10.3184, 0.8687),
    "heavy": bq.Curve("cauchit", 10, 0.7979),
}
GUESSES = {"right": (10, 1), "wide": (7, 3), "narrow": (12, 1 / 3), "far": (20, 1)}


def run_study(p):
    designs = {
        name: getattr(bq.designs, name)(p=p, link="probit", location=10, scale=1)
        for name in (["Neyer", "Joseph"] if QUICK else NAMES)
    }
    truths = {"probit": TRUTHS["probit"]} if QUICK else TRUTHS
    options = {"replications": 2000, "confidence": 0.9, "every": 40}
    if QUICK:
        options = {"replications": 1000}
    table = bq.compare(designs, truths, 40, guesses=GUESSES, **options).table
    table["ratio"] = table.rmse / (table.rmse - table.excess_rmse)
    return table


def overview(table):
    """The right guess on the right curve, then the median and the worst of all twelve cases."""
    ideal = table.query("truth == 'probit' and guess == 'right'").set_index("design")
    cases = table.groupby("design", sort=False)
    usable = table[table.runs_to_match.notna()].groupby("design").ratio
    columns = {
        "RMSE": ideal.rmse.map("{:.3f}".format),
        "Failures": ideal.failure_share.map("{:.0%}".format),
        "Responded": ideal.response_share.map("{:.0%}".format),
        "Median ratio": usable.median().map("{:.2f}".format),
        "Worst ratio": usable.max().map("{:.1f}".format),
        "Most failures": cases.failure_share.max().map("{:.0%}".format),
    }
    return pd.DataFrame(columns, ideal.index)


def by_width(table):
    """On the probit curve: the median width of the 90% interval, the narrowest design first."""
    cases = table.query("truth == 'probit'")
    widths = cases.pivot(index="design", columns="guess", values="median_width")[list(GUESSES)]
    order = widths.rank().mean(axis=1).add(widths["right"].rank() / 100).sort_values().index
    shown = (
        widths.map("{:.2f}".format)
        .replace({"inf": "open", "nan": "no estimate"})
        .rename(columns=str.capitalize)
    )
    misses = cases.set_index("design")[["lower_miss", "upper_miss"]].max(axis=1)
    shown["Open intervals"] = cases.groupby("design").open_share.mean().map("{:.0%}".format)
    shown["Worst miss"] = misses.groupby("design").max().map("{:.1%}".format)
    return shown.loc[order]


def markdown(frame):
    rows = [["Design", *frame], ["---"] * (1 + frame.shape[1]), *frame.itertuples()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def draw(table, ax):
    names = table.design.unique()
    # A design that often gives no estimate is not ranked: its RMSE leaves those tests out.
    table = table.assign(ratio=table.ratio.where(table.runs_to_match.notna()))
    ratio = table.ratio.to_numpy().reshape(-1, len(names)).T
    image = ax.imshow(ratio, cmap="YlOrRd", norm=LogNorm(1, 4), aspect="auto")
    for number, row in enumerate(table.itertuples()):
        text = f"{row.rmse:.3g}" if row.rmse >= 10 else f"{row.rmse:.2f}"
        style = {"color": "white" if row.ratio > 2.5 else "black"}
        if pd.isna(row.ratio):
            text, style = f"{row.failure_share:.0%} fail", {"color": "grey"}
        elif row.ratio < 1.1 and row.excess_rmse <= 2 * row.excess_rmse_se:
            style["weight"] = "bold"
        ax.text(*divmod(number, len(names)), text, ha="center", va="center", size=8, **style)
    cases = table.drop_duplicates(["truth", "guess"])
    ax.set_xticks(range(len(cases)), cases.truth + "\n" + cases.guess, size=8)
    ax.set_yticks(range(len(names)), names, size=9)
    ax.set_title(f"RMSE of L{100 * table.p[0]:g} after 40 runs, by true curve and guess", size=10)
    return image


def main():
    start = time.perf_counter()
    figure, axes = plt.subplots(2, figsize=(9.5, 7), layout="constrained")
    for p, ax in zip((0.5, 0.9), axes, strict=True):
        table = run_study(p)
        print(f"\np = {p}; bound on the probit curve {table.bound[0]:.3f}\n")
        print(markdown(overview(table)))
        if not QUICK:
            print(f"\n{markdown(by_width(table))}")
        image = draw(table, ax)
    bar = figure.colorbar(image, ax=axes, extend="max", shrink=0.6, label="times the best RMSE")
    bar.set_ticks([1, 1.5, 2, 3, 4], labels=["1", "1.5", "2", "3", "4"])
    bar.minorticks_off()
    figure.savefig("which-design.png", dpi=100)
    print(f"\n{time.perf_counter() - start:.0f} s, {time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
