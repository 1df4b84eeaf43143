"""The axis of levels and the axis of probability.

Level 0 on a log axis, and a share of 0 or 1 on a link's scale, lie infinitely far away. Each gets a
place of its own beyond a break, where the axis turns linear, so it keeps its true coordinate.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from bquantal.core.axis import from_axis
from bquantal.core.checks import Floats
from bquantal.core.evaluation import host_quantiles
from bquantal.core.links import Link
from bquantal.plots import legends, ticks

type Span = tuple[float, float]

# As shares of the unbroken part of an axis: its margins, how far a place apart lies from its end,
# and the room beyond that place.
_MARGIN, _APART, _BEYOND = 0.04, 0.1, 0.055
_SHARES = expit(np.linspace(-30, 30, 2401))
# A scale of probability shows 1% to 99%, unless the link's tails put those further out than this.
_USUAL_SCALES = 7
_BREAK = "bquantal-break-"


def span_of(needed: Any, wanted: Any, log: bool, reach: float, margin: float = _MARGIN) -> Span:
    """All `needed` levels, and those `wanted` that lie within `reach` times their range."""
    inner, outer = _on_axis(needed, log), _on_axis(wanted, log)
    inner = inner if inner.size else outer if outer.size else np.zeros(1)
    low, high = inner.min(), inner.max()
    if low < high:
        outer = outer[np.abs(outer - outer.clip(low, high)) <= reach * (high - low)]
    low, high = outer.min(initial=low), outer.max(initial=high)
    margin = margin * (high - low) if low < high else 0.5 if log else abs(low) / 10 or 1
    low, high = from_axis(np.array([low - margin, high + margin]), log)
    return float(low), float(high)


def _on_axis(levels: Any, log: bool) -> Floats:
    levels = np.asarray(levels, float).ravel()
    levels = levels[np.isfinite(levels)]
    return np.log(levels[levels > 0]) if log else levels


def level_axis(axis: Any, label: Any, span: Span, log: bool, has_controls: bool = False) -> Span:
    """Set up an axis of levels. It keeps in view what an earlier plot drew on it."""
    ax, name, earlier = axis.axes, axis.axis_name, axis.get_major_locator()
    if isinstance(earlier, ticks.Spaced) and earlier.span and (earlier.span[0] > 0 or not log):
        span = min(span[0], earlier.span[0]), max(span[1], earlier.span[1])
        has_controls = has_controls or bool(earlier.apart)
    (low, high), set_scale, breaks = span, getattr(ax, f"set_{name}scale"), []
    if log and has_controls:
        # matplotlib stretches the linear part by a ninth.
        set_scale("symlog", linthresh=low, linscale=0.9 * _APART * np.log10(high / low))
        ticks.logarithmic(axis, [0.0], span)
        breaks, low = [0.7 * low], -low * _BEYOND / _APART
    elif log:
        set_scale("log")
        ticks.logarithmic(axis, span=span)
    else:
        set_scale("linear")
        ticks.linear(axis)
        axis.get_major_locator().span = span
    getattr(ax, f"set_{name}lim")(low, high)
    _mark_breaks(axis, breaks)
    legends.label(axis, label)
    return span


def share_axis(ax: Any, label: str) -> None:
    ax.set(yscale="linear", ylim=(-0.04, 1.04))
    legends.label(ax.yaxis, label)


def probability_axis(ax: Any, label: str, link: Link, shares: Floats, corrected: bool) -> Span:
    """The scale on which the link is a straight line, with every one of `shares` in view."""
    earlier, z = ax.yaxis.get_major_locator(), host_quantiles(link, _SHARES)
    usual = np.interp([0.01, 0.99], _SHARES, z).clip(-_USUAL_SCALES, _USUAL_SCALES)
    inner = np.append(usual, np.interp(shares[(shares > 0) & (shares < 1)], _SHARES, z))
    margin = _MARGIN * np.ptp(inner)
    low, high = np.interp([inner.min() - margin, inner.max() + margin], z, _SHARES).tolist()
    apart = {end for end in (0.0, 1.0) if end in shares}
    if isinstance(earlier, ticks.Percents) and earlier.span:
        low, high = min(low, earlier.span[0]), max(high, earlier.span[1])
        apart |= {*earlier.apart}
    kept = np.array([low, *_SHARES[(low < _SHARES) & (high > _SHARES)], high])
    heights = np.interp(kept, _SHARES, z)
    heights = (heights - heights[0]) / np.ptp(heights)
    knots = np.array([0, *kept, 1]), np.array([-_APART, *heights, 1 + _APART])
    forward, inverse = partial(_polygon, *knots), partial(_polygon, *knots[::-1])
    ax.set_yscale("function", functions=(forward, inverse))
    ax.yaxis.set_major_locator(ticks.Percents((low, high), sorted(apart)))
    ax.yaxis.set_major_formatter(ticks.PercentLabels(corrected))
    room = _APART + _BEYOND
    ax.set_ylim(*inverse(np.array([-room * (0 in apart), 1 + room * (1 in apart)])))
    _mark_breaks(ax.yaxis, [{0: 0.65 * low, 1: 1 - 0.65 * (1 - high)}[int(x)] for x in apart])
    ax.grid(axis="y", color="0.9", linewidth=0.6)
    ax.set_axisbelow(True)
    legends.label(ax.yaxis, label)
    return low, high


def _polygon(knots: Floats, values: Floats, at: Any) -> Floats:
    """Linear interpolation that goes on beyond both ends."""
    at = np.asarray(at, float)
    slopes = np.diff(values)[[0, -1]] / np.diff(knots)[[0, -1]]
    beyond = slopes[0] * np.minimum(at - knots[0], 0) + slopes[1] * np.maximum(at - knots[-1], 0)
    return np.interp(at, knots, values) + beyond


def _mark_breaks(axis: Any, places: list[float]) -> None:
    name, is_x = axis.axis_name, axis.axis_name == "x"
    for ax in getattr(axis.axes, f"get_shared_{name}_axes")().get_siblings(axis.axes):
        for old in [text for text in ax.texts if text.get_gid() == _BREAK + name]:
            old.remove()
        for place in places:
            ax.annotate(
                "//",
                (place, 0) if is_x else (0, place),
                xycoords=("data", "axes fraction") if is_x else ("axes fraction", "data"),
                ha="center",
                va="center",
                rotation=0 if is_x else 90,
                fontsize=11,
                bbox={"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 0},
                annotation_clip=True,
                gid=_BREAK + name,
                zorder=4,
            )
