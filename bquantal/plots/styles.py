"""How series are told apart: by marker and dashes as well as by colour, for print in grey."""

from typing import Any, NamedTuple

MAIN, ACCENT, INK, FAINT = "#0072B2", "#C4400B", "0.15", "0.6"
MOST_STYLES = 20

# Okabe and Ito's colours, which readers with weak colour vision can tell apart, less the yellow.
_COLOURS = (MAIN, "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
_MARKERS = "os^DvPX<>*"
_DASHES = ((5, 2), (1, 1.4), (6, 1.5, 1, 1.5), (10, 2.5), (4, 1.5, 1, 1.5, 1, 1.5), (2.5, 2.5))


class Style(NamedTuple):
    colour: str
    marker: str = "o"
    dashes: Any = "-"
    is_filled: bool = True

    @property
    def face(self) -> str:
        return self.colour if self.is_filled else "none"

    @property
    def line(self) -> dict[str, Any]:
        """For a line whose entry in the legend shows the marker too."""
        marks = {"marker": self.marker, "markerfacecolor": self.face, "markersize": 5.5}
        return {"color": self.colour, "linestyle": self.dashes, "linewidth": 1.5, **marks}


def dashes(index: int) -> Any:
    """A pattern of its own for every index: later ones are longer."""
    if not index:
        return "-"
    stretch, place = divmod(index - 1, len(_DASHES))
    first, *others = _DASHES[place]
    return 0, (first + 1.5 * stretch, *(each + 0.7 * stretch for each in others))


def style(index: int) -> Style:
    marker = _MARKERS[index % len(_MARKERS)]
    return Style(_COLOURS[index % len(_COLOURS)], marker, dashes(index), index < len(_MARKERS))
