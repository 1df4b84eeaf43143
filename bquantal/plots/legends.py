"""The legend, and users' words as plain text."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

PLACES = ("right", "below", "inside", "none")
_LINE, _LINE_INSIDE = 56, 28
# In points: the room for ticks and a label under the axes; a handle with its gaps; a letter.
_UNDER_AXES, _HANDLE, _LETTER = 38, 48, 4.6


def plain(text: Any) -> None:
    """Keep a matplotlib text from being read as mathematics or as TeX."""
    text.set_usetex(False)
    # Only where needed, so that a label which the user sets later may hold mathematics.
    if "$" in text.get_text():
        text.set_parse_math(False)


def wrapped(text: Any, width: int = _LINE) -> str:
    """A long line breaks before its last bracket if it can, so that an interval stays whole."""
    lines = []
    for line in str(text).splitlines():
        head, bracket, tail = line.rpartition(" (")
        parts = [head, f"({tail}"] if bracket and len(line) > width else [line]
        lines += [textwrap.fill(part, width, break_long_words=False) for part in parts]
    return "\n".join(lines)


def label(axis: Any, text: Any) -> None:
    plain(axis.set_label_text(wrapped(text, 80 if axis.axis_name == "x" else 44)))


def named(artist: Any, text: Any) -> None:
    """Give an artist a legend entry. A label alone would be dropped if it began with "_"."""
    artist = artist[0] if isinstance(artist, list) else artist
    artist.legend_text = wrapped(text)
    artist.set_label(artist.legend_text)


def entry(ax: Any, text: Any, **look: Any) -> None:
    """An entry for which no one artist stands."""
    named(ax.add_line(Line2D([], [], **{"linestyle": "none", **look})), text)


def place(ax: Any, where: str | None, caption: str) -> None:
    """The legend of our entries, and of anything that the user has labelled on these axes."""
    theirs = dict(zip(*ax.get_legend_handles_labels(), strict=True))
    ours = {each: each.legend_text for each in ax.get_children() if hasattr(each, "legend_text")}
    entries = ours | theirs
    if where == "none" or not (entries or caption):
        return
    figure = ax.get_figure(root=True)
    where = where or ("right" if figure.get_layout_engine() else "inside")
    options: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    if where == "inside":
        options = {"loc": "best", "edgecolor": "none", "framealpha": 0.6}
        entries |= {each: wrapped(text, _LINE_INSIDE) for each, text in ours.items()}
    elif where == "below":
        under = offset_copy(ax.transAxes, figure, y=-_UNDER_AXES, units="points")
        options |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
        options["ncols"] = _columns(list(entries.values()), 72 * ax.bbox.width / figure.dpi)
    legend = ax.legend(
        list(entries),
        ["-"] * len(entries),
        title=wrapped(caption) or None,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        handlelength=3,
        **options,
    )
    for text, words in zip(legend.get_texts(), entries.values(), strict=True):
        text.set_text(words)
    for text, artist in zip(legend.get_texts(), entries, strict=True):
        if artist in ours:
            plain(text)
    plain(legend.get_title())
    # Over the bands, but hiding no point and no curve.
    legend.set_zorder(1.8)


def _columns(texts: list[str], points: float) -> int:
    """As many as fit side by side. Axes grow by a fifth once they are laid out."""
    widths = [_HANDLE + _LETTER * max(map(len, text.split("\n"))) for text in texts]
    totals = {n: sum(map(max, np.array_split(widths, n))) for n in range(2, len(texts) + 1)}
    return max((n for n, total in totals.items() if total < 1.2 * points), default=1)
