"""The marks that several plots share."""

from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.checks import Floats
from bquantal.core.data import Counts

MAIN, ACCENT, INK = "C0", "C3", "0.15"
_MOST_POINTS = 150


def named(artist: Any, text: Any) -> None:
    """Give an artist a legend entry. A plain label would be dropped if it began with "_"."""
    artist = artist[0] if isinstance(artist, list) else artist
    artist.legend_text = str(text)


def level_grid(ax: Any, levels: Any, log: bool, count: int = 200) -> Floats:
    """Set up the axes for curves, and return levels that span the given ones."""
    levels = np.asarray(levels, float)
    levels = levels[np.isfinite(levels) & ((levels > 0) | (not log))]
    positions = np.log(levels) if log else levels
    margin = 0.04 * (np.ptp(positions) or 1)
    grid = np.linspace(positions.min() - margin, positions.max() + margin, count)
    grid = np.exp(grid) if log else grid
    ax.set(xscale="log" if log else "linear", xlim=grid[[0, -1]], ylim=(-0.04, 1.04))
    ax.set(xlabel="level", ylabel="probability of a response")
    return grid


def observations(ax: Any, data: Counts, colour: str = INK) -> None:
    """The share responding at each level, by area of trials. Controls sit at the left edge."""
    table = Counts.to_frame(data)
    controls = (table["level"] <= 0) & (ax.get_xscale() == "log")
    for rows, marker in ((table[~controls], "o"), (table[controls], "<")):
        bins = (
            rows["level"]
            if rows["level"].nunique() <= _MOST_POINTS
            else pd.qcut(rows["level"], 50, duplicates="drop")
        )
        points = rows.groupby(bins, observed=True).agg(
            {"level": "mean", "responses": "sum", "trials": "sum"}
        )
        points = points[points["trials"] > 0]
        if len(points):
            size = 14 + 36 * points["trials"] / max(points["trials"].max(), 5)
            at = np.maximum(points["level"], ax.get_xlim()[0]) if marker == "<" else points["level"]
            share = points["responses"] / points["trials"]
            dots = ax.scatter(
                at,
                share,
                size,
                colour,
                marker=marker,
                alpha=0.75,
                linewidths=0,
                zorder=3,
                clip_on=False,
            )
            if marker == "<" and colour == INK:
                named(dots, "controls")


def band(
    ax: Any, levels: Any, lower: Any, upper: Any, confidence: float, colour: str = MAIN
) -> None:
    area = ax.fill_between(levels, lower, upper, color=colour, alpha=0.16, linewidth=0)
    if colour == MAIN and confidence:
        named(area, f"{100 * confidence:g}% band")


def quantiles(ax: Any, table: pd.DataFrame, heights: Any, colour: str = ACCENT) -> None:
    """Each L_p with its interval. An open side runs to the edge."""
    for (_, row), height in zip(table.iterrows(), heights, strict=True):
        if np.isfinite(row["estimate"]):
            ends = np.clip([row["lower"], row["upper"]], *ax.get_xlim())
            ax.plot(
                ends, [height] * 2, color=colour, linewidth=2.2, solid_capstyle="butt", zorder=4
            )
            dot = ax.plot(row["estimate"], height, "D", color=colour, markersize=5, zorder=5)
            if colour == ACCENT:
                limits = f"{row['lower']:.5g} to {row['upper']:.5g}"
                named(dot, f"L{100 * row['p']:g} = {row['estimate']:.5g} ({limits})")
