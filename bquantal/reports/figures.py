"""Plots as images inside the page."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import matplotlib.figure

from bquantal.plots import plot
from bquantal.reports.page import Block, Figure, attempt

# A drawing with very many points is smaller as pixels.
_MOST_SVG_BYTES = 400_000
# Text stays text, so that the browser sets any script in its own fonts.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "bquantal"}
_NOT_IN_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def plotted(caption: str, result: Any, **options: Any) -> list[Block]:
    """`bq.plot` of a result, or why there is none."""

    def draw(canvas: Any) -> None:
        plot(result, canvas.add_subplot(), **options)

    return attempt(caption.split(". ")[0].rstrip("."), lambda: [figure(caption, draw)])


def figure(caption: str, draw: Callable[[Any], None], height: float = 3.7) -> Figure:
    """`draw` fills a matplotlib figure. As an image, it can run no script and style no page."""
    with matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas = matplotlib.figure.Figure((8, height), layout="constrained")
        draw(canvas)
        kind, image = "svg+xml", _NOT_IN_XML.sub(b"", _saved(canvas, "svg", Date=None))
        if len(image) > _MOST_SVG_BYTES:
            kind, image = "png", _saved(canvas, "png")
    return Figure(caption, f"data:image/{kind};base64,{base64.b64encode(image).decode()}")


def _saved(canvas: Any, form: str, **metadata: Any) -> bytes:
    canvas.savefig(buffer := io.BytesIO(), format=form, dpi=200, metadata=metadata)
    return buffer.getvalue()
