"""The plot of a live test, run by run."""

from typing import Any

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.source import LevelLabel
from bquantal.plots import marks, scales, ticks
from bquantal.plots.legends import named
from bquantal.plots.scene import Asked, Drawing, Estimate
from bquantal.plots.styles import ACCENT, INK, MAIN, Style

# How far the last limits may stretch the axis, and how far earlier estimates, in its ranges.
_REACH, _REACH_OF_EARLIER = 4, 0.25


def history(test: Any, *, confidence: float = 0.95, interval: str | None = None) -> Drawing:
    """Each run's level and outcome, with the estimate and its narrowing interval."""
    checks.require(len(test), "The number of runs", len(test), "there is nothing to plot yet")
    table, words = test.history(confidence, interval=interval), (test.data.label, test.outcomes)
    requirement = test.stop.requirement if test.stop else None
    return drawing(table, test.p[0], confidence, test.log, requirement, *words)


def drawing(
    table: pd.DataFrame,
    p: float,
    confidence: float,
    log: bool,
    requirement: float | None,
    label: LevelLabel,
    outcomes: tuple[str, str],
) -> Drawing:
    """The view holds the runs and the last interval. Earlier estimates may lie outside it."""
    last = Estimate(p, *table[["estimate", "lower", "upper"]].iloc[-1])
    needed = [*table["level"], *([] if requirement is None else [requirement])]
    span = marks.span_with(needed, [last], log, _REACH)
    span = scales.span_of(span, table["estimate"], log, _REACH_OF_EARLIER)
    words = marks.in_words(last, label.unit, log, confidence)

    def draw(ax: Any) -> None:
        has_controls = bool((table["level"] == 0).any())
        low, high = shown = scales.level_axis(ax.yaxis, label, span, log, has_controls)
        step = max(0.2, len(table) / 30)
        ax.set(xlabel="run", xlim=(1 - min(step, 0.9) - step / 4, len(table) + 2 * step))
        ticks.linear(ax.xaxis, whole=True)
        size = float(np.clip(50 / np.sqrt(len(table)), 2, 5.5))
        look = {"color": INK, "markersize": size, "markeredgewidth": size / 6, "zorder": 3}
        for response, name, face in zip((1, 0), outcomes, (INK, "white"), strict=True):
            runs = table[table["response"] == response]
            named(ax.plot(runs.index, runs["level"], "o", markerfacecolor=face, **look), name)
        estimate = table["estimate"]
        named(
            ax.plot(estimate.where(estimate.between(low, high)), color=MAIN),
            f"estimate of {last.name}",
        )
        for edge, arrow, off in (low, "v", estimate < low), (high, "^", estimate > high):
            if off.any():
                look = {"color": MAIN, "markersize": 5, "clip_on": False}
                line = ax.plot(table.index[off], [edge] * off.sum(), arrow, **look)
                named(line, f"estimate {'above' if arrow == '^' else 'below'} the axis")
        lower, upper = (table[limit].clip(low, high) for limit in ("lower", "upper"))
        area = marks.band(ax, table.index, lower, upper, MAIN)
        named(area, Asked.checked(confidence=confidence).limits)
        if requirement is not None:
            line = ax.axhline(requirement, color=INK, linestyle="--", linewidth=1)
            named(line, f"requirement, {requirement:.10g} {label.unit}".strip())
        dot = marks.interval(ax, last, len(table) + step, shown, log, Style(ACCENT, "D"), True)
        named(dot, words)

    return Drawing(draw)
