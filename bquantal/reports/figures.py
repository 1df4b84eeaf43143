"""Plots as images inside the page. matplotlib is imported on first use."""

import base64
import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bquantal.plots import plot
from bquantal.reports.page import Block, Figure, Text, attempt

# In inches. The page shrinks them, so that the lettering is as large as its own.
_WIDTH, _HEIGHT, _TALLEST = 8.6, 4.3, 10.5
_MOST_COVARIATES = 4
# A drawing with very many points is smaller as pixels.
_MOST_SVG_BYTES = 400_000
# Text stays text, so that the browser sets any script in its own fonts.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "bquantal"}
_NOT_IN_XML = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def plotted(caption: str, result: Any, /, rows: int = 0, **options: Any) -> list[Block]:
    """`bq.plot` of a result, or why there is none. It is made tall enough for so many `rows`."""

    def draw(canvas: Any) -> None:
        plot(result, canvas.add_subplot(), legend="below", **options)

    height = float(np.clip(1 + 0.2 * rows, _HEIGHT, _TALLEST))
    return attempt(
        f'The figure "{caption.split(". ")[0].rstrip(".")}"',
        lambda: [figure(caption, draw, height)],
    )


def against_each(result: Any, covariates: list[str], options: dict[str, Any]) -> list[Block]:
    """L_p against each number among a result's covariates."""
    blocks: list[Block] = []
    for name in covariates[:_MOST_COVARIATES]:
        at = {key: value for key, value in options.get("at", {}).items() if key != name}
        asked: dict[str, Any] = options | {"at": at or None, "against": name}
        blocks += plotted(f"L_p against {name}.", result, **asked)
    if left := covariates[_MOST_COVARIATES:]:
        blocks.append(Text(f"Abridged: there is no figure against {', '.join(left)}."))
    return blocks


def figure(caption: str, draw: Callable[[Any], None], height: float = _HEIGHT) -> Figure:
    """`draw` fills a matplotlib figure. As an image, it can run no script and style no page."""
    import matplotlib.figure

    with matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas = matplotlib.figure.Figure((_WIDTH, height), layout="constrained")
        draw(canvas)
        kind, image = "svg+xml", _NOT_IN_XML.sub(b"", _saved(canvas, "svg", Date=None))
        if len(image) > _MOST_SVG_BYTES:
            kind, image = "png", _saved(canvas, "png")
    return Figure(caption, f"data:image/{kind};base64,{base64.b64encode(image).decode()}")


def _saved(canvas: Any, form: str, **metadata: Any) -> bytes:
    canvas.savefig(buffer := io.BytesIO(), format=form, dpi=200, metadata=metadata)
    return buffer.getvalue()
