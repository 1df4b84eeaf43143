"""L_p against a covariate: a line for a number, and a row for each level of a factor."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb

from bquantal.core.data import Counts
from bquantal.plots import legends, marks, scales, ticks
from bquantal.plots.curves import span_for
from bquantal.plots.legends import named
from bquantal.plots.scene import Drawing, Estimate, Scene, level_name, require_few, setting_text
from bquantal.plots.styles import FAINT, INK, MOST_STYLES, Style, dashes, style

_MOST_POINTS = 2000


def drawing(scene: Scene) -> Drawing:
    require_few(len(scene.series))
    assert scene.asked is not None
    estimates = scene.estimates()
    caption = "\n".join(filter(None, [scene.held, scene.asked.limits]))
    shares = list(dict.fromkeys((found.p, found.side) for own in estimates for found in own))
    if any(each.along is not None for each in scene.series):
        require_few(len(scene.series), MOST_STYLES)
        return Drawing(partial(_lines, scene, estimates, shares), caption)
    return _rows(scene, estimates, shares, caption)


def _share_name(scene: Scene, share: tuple[float, str]) -> str:
    name = level_name(share[0])
    return f"{name}, {share[1]} bound" if scene.asked and len(scene.asked.shares) > 1 else name


def _lines(scene: Scene, estimates: list[list[Estimate]], shares: list[Any], ax: Any) -> None:
    along = np.concatenate([each.along for each in scene.series if each.along is not None])
    scales.level_axis(ax.xaxis, scene.against, scales.span_of(along, [], False, 0), False)
    span = scales.level_axis(ax.yaxis, scene.label, span_for(scene, estimates), scene.log)
    count = len(scene.series)
    for (index, series), (number, share) in product(enumerate(scene.series), enumerate(shares)):
        name, own = setting_text(series.setting, scene.varying), style(index)
        if series.along is None:
            if not number:
                legends.entry(ax, f"{name} ({series.title})", **own.line | {"linestyle": "none"})
            continue
        rows = [(x.estimate, *x.ends) for x in estimates[index] if (x.p, x.side) == share]
        middle, *limits = np.array(rows[: len(series.along)]).T
        look: dict[str, Any] = own.line | {
            "linestyle": dashes(index * len(shares) + number),
            "markevery": [],
        }
        line = ax.plot(series.along, middle, **look | ({"marker": ""} if count == 1 else {}))
        named(line, ", ".join(filter(None, [_share_name(scene, share), name])))
        lower, upper = np.clip(limits, *span)
        marks.band(ax, series.along, lower, upper, own.colour, count)
        # Where the band runs off the axes, arrows say that it goes on.
        for limit, edge, arrow in zip(limits, span, "v^", strict=True):
            cut = series.along[limit < edge if arrow == "v" else limit > edge][::3]
            if len(cut):
                ax.plot(
                    cut, [edge] * len(cut), arrow, color=own.colour, markersize=4, clip_on=False
                )
    styles = [style(i) if count > 1 else Style(INK) for i in range(count)]
    styles += [Style(FAINT)] * len(scene.rest)
    for series, own in zip(scene.series + scene.rest, styles, strict=True):
        if series.data is not None:
            _tested(ax, scene, series.data, own)
    for words, face in zip(scene.outcomes, (INK, "white"), strict=True):
        legends.entry(ax, words, marker="o", color=INK, markerfacecolor=face, markersize=4.5)


def _tested(ax: Any, scene: Scene, data: Counts, own: Style) -> None:
    """Where the trials were made, each filled as deeply as its share of responses."""
    column = next(each for each in data.covariate_columns if each.name == scene.against)
    table = Counts.to_frame(data).assign(x=column.values)
    table = table[(table["trials"] > 0) & ((table["level"] > 0) | (not scene.log))]
    table = table.groupby(["x", "level"], as_index=False).sum()
    share = (table["responses"] / table["trials"]).to_numpy()[:, None]
    is_crowded = len(table) > _MOST_POINTS
    ax.scatter(
        table["x"],
        table["level"],
        3 if is_crowded else 16,
        marker=own.marker,
        facecolors=1 + share * (np.array(to_rgb(own.colour)) - 1),
        edgecolors=own.colour,
        linewidths=0.1 if is_crowded else 0.6,
        zorder=0.9 if is_crowded else 1.5,
        rasterized=is_crowded,
    )


def _rows(
    scene: Scene, estimates: list[list[Estimate]], shares: list[Any], caption: str
) -> Drawing:
    """A row for each level of the factor. Other covariates, and several p, share that row."""
    of_rows = scene.varying if scene.against is None else [scene.against]
    others = [name for name in scene.varying if name not in of_rows]
    is_one = len(of_rows) == 1
    names = [
        str(each.setting.get(of_rows[0], "")) if is_one else setting_text(each.setting, of_rows)
        for each in scene.series
    ]
    kinds = [setting_text(each.setting, others) for each in scene.series]
    rows = list(dict.fromkeys(names))
    fitted = (kind for kind, own in zip(kinds, estimates, strict=True) if own)
    lanes = list(product(dict.fromkeys(fitted), shares))
    require_few(len(lanes), MOST_STYLES)
    low, high = span_for(scene, estimates)
    values = np.ravel([[each.estimate, *each.ends] for own in estimates for each in own])
    near = values[(values >= low) & (values <= high)]
    span = scales.span_of(near, [], scene.log, 0) if len(near) else (low, high)
    labels, depth = list(map(partial(legends.wrapped, width=36), rows)), min(0.7, 0.2 * len(lanes))

    def draw(ax: Any) -> None:
        shown = scales.level_axis(ax.xaxis, scene.label, span, scene.log)
        ticks.named_rows(ax.yaxis, labels)
        legends.label(ax.yaxis, of_rows[0] if is_one else "")
        ax.grid(axis="y", color="0.92", linewidth=0.6)
        ax.set_axisbelow(True)
        for series, name, kind, own in zip(scene.series, names, kinds, estimates, strict=True):
            for each in own:
                lane = lanes.index((kind, (each.p, each.side)))
                place = rows.index(name) + depth * ((lane + 0.5) / len(lanes) - 0.5)
                marks.interval(ax, each, place, shown, scene.log, style(lane))
            if all(np.isnan(each[1:4]).all() for each in own):
                look = {"va": "center", "color": "0.4", "fontsize": "small"}
                words = "not reached" if own else series.title
                ax.text(0.01, rows.index(name), words, transform=ax.get_yaxis_transform(), **look)
        for lane, (kind, share) in enumerate(lanes):
            words = ", ".join(filter(None, [_share_name(scene, share), kind]))
            legends.entry(ax, words, **style(lane).line | {"linestyle": "-"})

    lines = max(len(lanes) / 2, *(1 + text.count("\n") for text in labels))
    return Drawing(draw, caption, int(len(rows) * lines))
