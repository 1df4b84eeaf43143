"""The design and the history of a sequential test that was fitted from its list of runs."""

from functools import partial
from typing import Any

import numpy as np

from bquantal.core.data import Data
from bquantal.reports.designs import chosen_by, design_facts
from bquantal.reports.figures import figure
from bquantal.reports.page import Block, Section, gap


def designs_of(fit: Any) -> list[Any]:
    """Those that chose the levels, as far as they are known."""
    if fit.call is None or len(fit.data.group_names) > 1:
        return []
    if (named := fit.call.arguments.get("design")) is not None:
        return [] if named is False else [named]
    return chosen_by(fit.call.arguments["data"])


def section(fit: Any) -> Section:
    blocks: list[Block] = [design_facts(design) for design in designs_of(fit)]
    if not blocks:
        why = "The levels followed the responses, by an unknown design. A cautious one stands in."
        blocks.append(gap("The design", why))
    blocks.append(
        figure("Each run, in the order of testing.", partial(_draw, fit.data, fit.log), 3)
    )
    return Section("Design and history", blocks)


def _draw(data: Data, log: bool, canvas: Any) -> None:
    from bquantal.plots import scales, ticks

    ax, runs = canvas.add_subplot(), np.arange(1, len(data) + 1)
    ax.plot(runs, data.level, color="0.8", linewidth=0.8)
    for response, text, face in ((1, "response", "0.15"), (0, "no response", "white")):
        own = data.responses == response
        ax.plot(runs[own], data.level[own], "o", color="0.15", markerfacecolor=face, label=text)
    ax.set(xlabel="run")
    span = scales.span_of(data.level, [], log, 0)
    scales.level_axis(ax.yaxis, data.label, span, log, log and bool((data.level == 0).any()))
    ticks.linear(ax.xaxis, whole=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
