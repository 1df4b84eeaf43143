"""Plots of simulated tests: one design's errors, a comparison of designs, and a plan."""

from typing import Any

import numpy as np

from bquantal.core import checks
from bquantal.plots import legends, scales, ticks
from bquantal.plots.legends import named
from bquantal.plots.scene import Drawing, level_name
from bquantal.plots.styles import ACCENT, INK, MAIN, MOST_STYLES, dashes, style

# Errors this many interquartile ranges beyond a quartile would squeeze the rest into a few bins.
_FENCE = 5


def simulation(simulation: Any) -> Drawing:
    """The histogram of its errors. The legend counts the tests that it does not show."""
    error = simulation.error[np.isfinite(simulation.error)]
    checks.require(len(error), "The number of errors", 0, "no test has an estimate of a true L_p")
    low, high = scales.span_of([*np.quantile(error, [0.25, 0.75])], error, False, _FENCE)
    span = scales.span_of([low, high, 0], [], False, 0)
    name = level_name(simulation.p)
    left_out = {
        "beyond the axis": np.count_nonzero((error < low) | (error > high)),
        "without an estimate": simulation.replications - len(error),
    }
    words = [f"{simulation.replications:,} tests of {simulation.runs} runs"]
    words += [f"{count:,} {why}" for why, count in left_out.items() if count]

    def draw(ax: Any) -> None:
        scales.level_axis(ax.xaxis, f"estimate less the true {name}", span, False)
        bins = int(np.clip(np.sqrt(len(error)), 10, 60))
        bars = ax.hist(error, bins, range=(low, high), color=MAIN, alpha=0.7)[2]
        named(bars[0], "\n".join(words))
        ax.axvline(0, color=INK, linewidth=1)
        ax.set_ylabel("simulated tests")
        ticks.linear(ax.yaxis, whole=True)

    return Drawing(draw)


def study(study: Any, **chosen: Any) -> Drawing:
    """RMSE against the runs: a colour and marker for each design, dashes for each other setting."""
    rows = study.by_run
    labels = [n for n in ("design", "truth", "guess", "estimator", "p") if n in rows]
    for name, value in chosen.items():
        checks.one_of("The plot's option", name, labels)
        rows = rows[rows[name].isin(value if isinstance(value, list) else [value])]
        checks.require(len(rows), name, value, "the study has no such rows")
    checks.require((rows["rmse"] > 0).any(), "The number of errors", 0, "there is nothing to plot")
    count, rule = rows["design"].nunique(), f"a plot shows at most {MOST_STYLES}; choose by design"
    checks.require(count <= MOST_STYLES, "The number of designs", count, rule)
    varying = [n for n in labels[1:] if rows.groupby("design")[n].nunique().max() > 1]
    kinds = rows[varying].astype(str).agg(", ".join, axis=1) if varying else ""
    rows = rows.assign(kind=kinds)
    kinds = list(rows["kind"].unique())
    name = level_name(rows["p"].iloc[0]) if rows["p"].nunique() == 1 else "L_p"

    def draw(ax: Any) -> None:
        scales.level_axis(
            ax.yaxis, f"RMSE of {name}", scales.span_of(rows["rmse"], [], True, 0), True
        )
        for number, (design, own) in enumerate(rows.groupby("design", sort=False)):
            failures = own.groupby("kind")["failure_share"].last().max()
            note = f" ({'up to ' * bool(varying)}{failures:.0%} fail)" * bool(failures >= 0.005)
            look = style(number).line | {"markersize": 4.5}
            for kind, line in own.groupby("kind", sort=False):
                pattern = {"linestyle": dashes(kinds.index(kind))} if varying else {}
                drawn = ax.plot(line["runs"], line["rmse"], **look | pattern)
            if varying:
                legends.entry(ax, f"{design}{note}", **look | {"linestyle": "none"})
            else:
                named(drawn, f"{design}{note}")
        for index, kind in enumerate(kinds if varying else ()):
            legends.entry(ax, kind, color=INK, linestyle=dashes(index))
        ax.set_xlabel("runs")
        ticks.linear(ax.xaxis, whole=True)

    return Drawing(draw)


def plan(plan: Any) -> Drawing:
    def draw(ax: Any) -> None:
        table = plan.table.sort_values("runs")
        ax.plot(table["runs"], table["assurance"], color=MAIN, marker="o", markersize=4)
        line = ax.axvline(plan.runs, color=ACCENT, linewidth=1, linestyle="--")
        named(line, f"{plan.runs} runs: {plan.assurance:.1%}")
        scales.share_axis(ax, f"chance of {plan.goal}")
        ax.set_xlabel("runs")
        ticks.linear(ax.xaxis, whole=True)

    return Drawing(draw)
