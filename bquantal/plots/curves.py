"""The plot of response curves: observed shares, each curve with its band, and L_p."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.transforms import Bbox, TransformedBbox

from bquantal.models.asymptotes import Asymptotes
from bquantal.plots import marks, scales
from bquantal.plots.legends import named
from bquantal.plots.scene import Drawing, Estimate, Scene, Series, require_few, setting_text
from bquantal.plots.styles import ACCENT, FAINT, INK, MOST_STYLES, Style, dashes, style

# How far beyond the tested levels a limit may stretch the axis, in their ranges. Less among
# groups, where one flat curve would squeeze all the others.
REACH, REACH_AMONG_GROUPS = 10, 3
_GRID_POINTS = 120
# In points: how far marks that would hide each other are moved apart, each and all together.
_STEP, _ROOM = 7.0, 28.0
# A share that is corrected for a floor can miss 0 by rounding.
_ROUNDING = 1e-9


def drawing(scene: Scene, on_link: bool) -> Drawing:
    require_few(len(scene.series), MOST_STYLES)
    plot = _Curves(scene, on_link)
    return Drawing(plot.draw, plot.caption, len(scene.series))


def span_for(scene: Scene, estimates: list[list[Estimate]]) -> scales.Span:
    """The tested levels, and every estimate and limit within reach of them."""
    tested = np.concatenate([scene.levels, *(each.level for each in scene.rows)])
    reach = REACH if len(scene.series) == 1 else REACH_AMONG_GROUPS
    return marks.span_with(tested, [each for own in estimates for each in own], scene.log, reach)


class _Curves:
    """On a link's scale, shares run from floor to ceiling, so that each curve is straight."""

    def __init__(self, scene: Scene, on_link: bool) -> None:
        self.scene, self.on_link, self.is_single = scene, on_link, len(scene.series) == 1
        self.estimates = scene.estimates()
        self.span = span_for(scene, self.estimates)
        self.levels = list(map(self._grid, scene.series, self.estimates, strict=True))
        self.traces = [
            self._shown(series, series.trace(levels)) if series.trace else np.empty((0, 0))
            for series, levels in zip(scene.series, self.levels, strict=True)
        ]
        self.points = list(map(self._points, scene.series))
        self.rest = list(map(self._points, scene.rest))
        self.heights = [
            [self._height(series, found.p) for found in own]
            for series, own in zip(scene.series, self.estimates, strict=True)
        ]

    def _grid(self, series: Series, estimates: list[Estimate]) -> np.ndarray:
        """Levels across the view, and closer where the curve may be steep."""
        log, (low, high) = self.scene.log, self.span
        low, high = max(low, series.domain[0]), min(high, series.domain[1])
        spans = [(low, high), *(found.ends for found in estimates)]
        if series.data is not None and len(series.data):
            spans.append(scales.span_of(series.data.level, [], log, 0))
        spaced: Any = np.geomspace if log else np.linspace
        known = (np.clip(each, low, high) for each in spans if not np.isnan(each).any())
        return np.unique([spaced(first, last, _GRID_POINTS) for first, last in known])

    def _shown(self, series: Series, chances: Any) -> Any:
        if not self.on_link:
            return chances
        shares = series.asymptotes.relative(np.asarray(chances))
        return np.where(np.abs(shares - 0.5) > 0.5 - _ROUNDING, shares > 0.5, shares)

    def _height(self, series: Series, p: float) -> float:
        ends = Asymptotes() if self.scene.absolute else series.asymptotes
        return float(self._shown(series, ends.absolute(p)))

    def _points(self, series: Series) -> pd.DataFrame:
        if series.data is None:
            return pd.DataFrame(columns=["level", "trials", "share"], dtype=float)
        points = marks.pooled(series.data, self.scene.log)
        points["share"] = self._shown(series, points["share"].to_numpy())
        return points

    @property
    def caption(self) -> str:
        scene, lines = self.scene, [self.scene.held]
        if self.is_single and not scene.series[0].trace:
            lines.append(scene.series[0].title)
        if not self.is_single and scene.asked and any(self.estimates):
            names = dict.fromkeys(found.name for own in self.estimates for found in own)
            lines.append(f"bar: {', '.join(names)}, {scene.asked.limits}")
            lines.append(f"shade: {scene.asked.band}" * any(len(x) == 3 for x in self.traces))
        if any(each.attrs.get("is_binned") for each in self.points + self.rest):
            lines.append(f"levels pooled into {marks.BINS} bins")
        return "\n".join(filter(None, lines))

    def draw(self, ax: Any) -> None:
        scene, points = self.scene, pd.concat([*self.points, *self.rest])
        has_controls = scene.log and bool((points["level"] == 0).any())
        span = scales.level_axis(ax.xaxis, scene.label, self.span, scene.log, has_controls)
        inner = self._share_axis(ax, points["share"])
        # An earlier plot on these axes keeps its styles to itself.
        taken = max(getattr(artist, "styles_taken", 0) for artist in ax.get_children())
        styles = [style(taken + index) for index in range(len(scene.series))]
        is_alone = self.is_single and not taken
        self._draw_points(ax, [Style(INK)] if is_alone else styles, max(points["trials"].max(), 5))
        before = {*ax.get_children()}
        for index, own in enumerate(styles):
            self._draw_curve(ax, index, own)
        if inner:
            # Curves stop short of the places that 0% and 100% have to themselves.
            box = TransformedBbox(Bbox([[0, inner[0]], [1, inner[1]]]), ax.get_yaxis_transform())
            for artist in {*ax.lines, *ax.collections} - before:
                artist.set_clip_box(box)
        hollow = [own._replace(is_filled=False) for own in styles]
        self._draw_estimates(ax, span, [Style(ACCENT, "D")] if is_alone else hollow)
        for artist in [*ax.lines, *ax.collections]:
            artist.styles_taken = taken + len(styles)

    def _share_axis(self, ax: Any, shares: Any) -> scales.Span | None:
        scene, word = self.scene, self.scene.outcomes[0]
        label = f"probability of {'a response' if word == 'response' else word}"
        if not self.on_link:
            scales.share_axis(ax, label)
            return None
        corrected = any(each.asymptotes.ends != (0, 1) for each in scene.series)
        label = f"{'corrected ' * corrected}{label} (%, {scene.link.name} scale)"
        shown = np.concatenate([shares, *self.heights])
        return scales.probability_axis(ax, label, scene.link, shown, corrected)

    def _draw_curve(self, ax: Any, index: int, own: Style) -> None:
        scene, series = self.scene, self.scene.series[index]
        levels, trace = self.levels[index], self.traces[index]
        for number, (name, part) in enumerate(series.parts.items() if self.is_single else (), 1):
            look = {"linestyle": dashes(number), "linewidth": 1.1, "color": INK, "zorder": 2.5}
            if len(shown := self._shown(series, part(levels))) > 1:
                look = {"alpha": 0.25, "linewidth": 0.8, "color": own.colour}
            named(ax.plot(levels, shown.T, **look), name)
        if self.is_single and not len(trace):
            return
        look, name = own.line | {"markevery": []}, series.title
        if self.is_single:
            look["marker"] = ""
        else:
            note = f" ({series.title})" * bool(series.title and not series.table_of)
            name = setting_text(series.setting, scene.varying) + note
        curve, dashed = (trace[0], {}) if len(trace) else (levels * np.nan, {"linestyle": "none"})
        (line,) = ax.plot(levels, curve, **look | dashed)
        if name or not self.is_single:
            named(line, name)
        if len(trace) == 3:
            area = marks.band(ax, levels, trace[1], trace[2], own.colour, len(scene.series))
            if self.is_single and scene.asked:
                named(area, scene.asked.band)

    def _draw_points(self, ax: Any, styles: list[Style], most_trials: float) -> None:
        """Their area grows with the trials. Groups' controls stand side by side."""

        def scatter(points: pd.DataFrame, own: Style, right: float) -> Any:
            is_control, dots = (points["level"] == 0) & self.scene.log, None
            look: dict[str, Any] = {
                "marker": own.marker,
                "facecolors": own.face,
                "edgecolors": own.colour,
            }
            look |= {"linewidths": 0.9 * (not own.is_filled), "alpha": 0.8, "zorder": 3}
            for rows, shift in (points[~is_control], 0), (points[is_control], right):
                if len(rows):
                    sizes, moved = 14 + 34 * rows["trials"] / most_trials, marks.shifted(ax, shift)
                    dots = ax.scatter(rows["level"], rows["share"], sizes, transform=moved, **look)
            return dots

        shifts = _offsets(len(styles), 0.7 * _ROOM)
        drawn = list(map(scatter, self.points, styles, shifts, strict=True))
        if self.is_single and drawn[0]:
            named(drawn[0], "observed")
        if self.rest and len(rest := pd.concat(self.rest)):
            are_controls = self.scene.log and not rest["level"].any()
            words = "controls" if are_controls else "observed at other settings"
            named(scatter(rest, Style(FAINT), 0), words)

    def _draw_estimates(self, ax: Any, span: scales.Span, styles: list[Style]) -> None:
        scene = self.scene
        bars = [
            (index, found, height)
            for index, own in enumerate(self.estimates)
            for found, height in zip(own, self.heights[index], strict=True)
        ]
        lifts = _lifts([(height, *np.clip(found.ends, *span)) for _, found, height in bars])
        for (index, found, height), lift in zip(bars, lifts, strict=True):
            own, lifted = styles[index], marks.shifted(ax, up=lift)
            dot = marks.interval(ax, found, height, span, scene.log, own, transform=lifted)
            if self.is_single and scene.asked:
                confidence = scene.asked.confidence.level
                named(dot, marks.in_words(found, scene.label.unit, scene.log, confidence))


def _offsets(count: int, room: float = _ROOM) -> np.ndarray:
    return (np.arange(count) - (count - 1) / 2) * min(_STEP, room / max(count - 1, 1))


def _lifts(bars: list[tuple[float, ...]]) -> list[float]:
    """For each (height, left, right): how many points to raise it, clear of those it overlaps."""
    lifts = [0.0] * len(bars)
    rows: dict[float, list[list[int]]] = {}
    known = (index for index, bar in enumerate(bars) if not np.isnan(bar).any())
    for index in sorted(known, key=lambda index: bars[index][1]):
        height, left, _ = bars[index]
        lanes = rows.setdefault(round(height, 1) if 0.1 < height < 0.9 else height, [])
        lane = next((lane for lane in lanes if bars[lane[-1]][2] < left), None)
        if lane is None:
            lanes.append(lane := [])
        lane.append(index)
    for lanes in rows.values():
        for lane, lift in zip(lanes, _offsets(len(lanes)), strict=True):
            for index in lane:
                lifts[index] = float(lift)
    return lifts
