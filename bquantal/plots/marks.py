"""The marks that several plots share: observed shares, bands, and L_p with its interval."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.transforms import offset_copy

from bquantal.core.checks import Floats
from bquantal.core.data import Counts
from bquantal.core.table import level_ends
from bquantal.plots.scales import Span, span_of
from bquantal.plots.scene import Estimate
from bquantal.plots.styles import Style

MOST_POINTS, BINS = 150, 50
_OPEN = {-math.inf: "-∞", 0: "0", math.inf: "∞"}


def pooled(data: Counts, log: bool) -> pd.DataFrame:
    """The share at each level, or in each of a few bins of very many levels."""
    table = Counts.to_frame(data).query("trials > 0")
    is_control = (table["level"] == 0) & log
    keys = table["level"]
    if is_binned := keys.nunique() > MOST_POINTS:
        keys = pd.Series(np.ceil(keys.rank(method="dense", pct=True) * BINS)).mask(is_control, -1)
    by = table.assign(moment=table["level"] * table["trials"]).groupby(keys.rename("key"))
    points = by[["responses", "trials", "moment"]].sum()
    points["level"] = points["moment"] / points["trials"] if is_binned else by["level"].first()
    points = points.assign(share=points["responses"] / points["trials"])
    points.attrs["is_binned"] = is_binned
    return points


def span_with(levels: Any, found: list[Estimate], log: bool, reach: float) -> Span:
    """The levels, with each estimate and limit within `reach` times their range."""
    centres, ends = [each.estimate for each in found], np.ravel([each.ends for each in found])
    if len(levels):
        levels = span_of(levels, centres, log, reach, 0) if np.ptp(levels) else [*levels, *centres]
    low, high = span = span_of(levels if len(levels) else centres, ends, log, reach)
    # An arrow needs room beside its estimate.
    wide = span_of(span, [], log, 0)
    return wide[0] if (ends < low).any() else low, wide[1] if (ends > high).any() else high


def shifted(ax: Any, right: float = 0, up: float = 0) -> Any:
    """Data coordinates, moved by some points so that marks do not hide each other."""
    if not (right or up):
        return ax.transData
    return offset_copy(ax.transData, ax.get_figure(root=True), right, up, "points")


def band(ax: Any, x: Any, lower: Any, upper: Any, colour: str, among: int = 1) -> Any:
    """Paler among many others."""
    alpha = 0.18 / max(1, among / 3) ** 0.6
    return ax.fill_between(x, lower, upper, color=colour, alpha=alpha, linewidth=0)


def interval(
    ax: Any,
    found: Estimate,
    place: float,
    span: Span,
    log: bool,
    style: Style,
    upright: bool = False,
    transform: Any = None,
) -> Any:
    """A bar with a mark at the estimate. An open end has an arrow; so has a limit too far away for
    the axis, with its value. Returns the mark."""
    transform, turn = transform or ax.transData, -1 if upright else 1
    ends = np.where(np.isnan(found.ends), level_ends(log), found.ends)
    shown = ends.clip(*span)
    look = {"color": style.colour, "transform": transform, "clip_on": False, "in_layout": False}
    is_known = not np.isnan(found[1:4]).all()
    if is_known:
        capped = [i for i in (0, 1) if shown[i] == ends[i] != found.estimate]
        cap = {"marker": "_" if upright else "|", "markevery": capped, "markeredgewidth": 1.4}
        bar = (shown, [place] * 2)[::turn]
        ax.plot(*bar, linewidth=1.6, solid_capstyle="butt", zorder=4, **cap, **look)
    for outward, end, edge in zip((-1, 1), ends, span, strict=True):
        if not (is_known and outward * end > outward * edge):
            continue
        tip, value = (edge, place)[::turn], found.estimate if shown[0] == shown[1] else end
        arrow = {"arrowstyle": "-|>", "color": style.colour, "shrinkA": 0, "shrinkB": 0}
        start = (-10 * outward, 0)[::turn]
        ax.annotate("", tip, start, transform, "offset points", arrow, annotation_clip=False)
        if math.isfinite(value) and value not in level_ends(log):
            align = {"ha": "right" if outward > 0 or upright else "left", "va": "bottom"}
            align |= {"va": "top"} if upright and outward > 0 else {}
            beside = (0, 4) if not upright else (-6, 0)
            text = {"color": style.colour, "fontsize": "x-small", "annotation_clip": False}
            ax.annotate(f"{value:.3g}", tip, beside, transform, "offset points", **align, **text)
    seen = [found.estimate] if span[0] <= found.estimate <= span[1] else []
    face = style.colour if style.is_filled else "white"
    dot = {"marker": style.marker * is_known, "markersize": 5.5, "markerfacecolor": face}
    return ax.plot(*(seen, [place] * len(seen))[::turn], linestyle="none", zorder=5, **dot, **look)


def in_words(found: Estimate, unit: str, log: bool, confidence: float) -> str:
    """Such as "L50 = 1533 m/s (95%: 1510 to 1556)"."""
    values = np.array(found[1:4])
    if np.isnan(values).all():
        return f"{found.name} is not reached"
    values[1:] = np.where(np.isnan(values[1:]), level_ends(log), values[1:])
    is_number = np.isfinite(values) & ~np.isin(values, level_ends(log))
    estimate, lower, upper = (
        _number(x, values[is_number]) if known else _OPEN.get(x, "?")
        for x, known in zip(values, is_number, strict=True)
    )
    percent = f"{100 * confidence:.10g}%"
    limits = {"lower": f" lower bound: {lower}", "upper": f" upper bound: {upper}"}.get(
        found.side, f": {lower} to {upper}"
    )
    value = f"= {estimate} {unit}".strip() if is_number[0] else "has no estimate"
    return f"{found.name} {value} ({percent}{limits})"


def _number(x: float, among: Floats) -> str:
    """Three digits at least, and two of its distance from the nearest of the others."""
    step = min(np.abs(among - x)[among != x], default=abs(x) / 10 or 1)
    size, finest = (math.floor(math.log10(abs(each))) for each in (x or step, step))
    if not -5 < size < 6:
        return f"{x:.{min(max(size - finest + 1, 2), 14)}e}"
    return f"{x:.{min(max(1 - finest, 2 - size, 0), 15)}f}"
