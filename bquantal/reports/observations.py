"""The data of a report: what was read, and the rows themselves."""

from typing import Any

import numpy as np

from bquantal.core.data import Data
from bquantal.core.source import LevelLabel
from bquantal.reports.page import Block, Section, Text
from bquantal.reports.tables import MOST_ROWS, table_of


def facts(label: LevelLabel, responses: float, trials: float) -> list[tuple[str, str]]:
    named = [("Level", str(label))] * (label != LevelLabel())
    return [*named, ("Trials", f"{trials:,.0f}"), ("Responses", f"{responses:,.0f}")]


def section(data: Data, fitted: Any = None, remark: str = "") -> Section:
    """`fitted` gives the chance of a response for each of some rows."""
    lines = data.source.describe() if data.source else []
    blocks: list[Block] = [Text(" ".join(lines))] * bool(lines)
    shown = data.subset(slice(MOST_ROWS))
    frame = shown.to_frame()
    if (shown.trials > 1).any():
        with np.errstate(invalid="ignore"):
            frame.insert(3, "observed share", shown.responses / shown.trials, True)
    if fitted is not None:
        frame.insert(3 + int((shown.trials > 1).any()), "fitted chance", fitted(shown), True)
    if data.group_names:
        frame.insert(0, "group", frame.pop("group"))
    headings = {each.name: each.name for each in data.covariate_columns}
    headings |= {"level": str(data.label)} if data.label != LevelLabel() else {}
    in_full = [each.name for each in data.covariate_columns]
    table = table_of(frame, "The rows that were analysed, in order", headings, in_full=in_full)
    if len(data) > len(shown):
        table.remarks.append(f"Abridged: these are the first {len(shown):,} of {len(data):,} rows.")
    table.remarks += [remark] * bool(remark)
    return Section("Data", [*blocks, table])
