"""The data of a report: what was read, and the rows themselves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.data import Data
from bquantal.core.source import LevelLabel
from bquantal.reports.page import Block, Section, Text
from bquantal.reports.tables import MOST_ROWS, table_of


def facts(data: Data) -> list[tuple[str, str]]:
    return [
        *[("Level", str(data.label))] * (data.label != LevelLabel()),
        *[("Groups", f"{len(data.group_names):,}")] * (len(data.group_names) > 1),
        ("Trials", f"{data.trials.sum():,.0f}"),
        ("Responses", f"{data.responses.sum():,.0f}"),
    ]


def section(data: Data, more: Mapping[str, Callable[[Data], Any]]) -> Section:
    """`more` has a function for each further column, which gives it for the first rows."""
    lines = data.source.describe() if data.source else []
    blocks: list[Block] = [Text(" ".join(lines))] * bool(lines)
    shown = data.subset(slice(MOST_ROWS))
    frame, columns = shown.to_frame(), {name: column(shown) for name, column in more.items()}
    if (shown.trials > 1).any():
        with np.errstate(invalid="ignore"):
            columns = {"observed share": shown.responses / shown.trials} | columns
    for name, values in columns.items():
        frame.insert(len(frame.columns), name, values, allow_duplicates=True)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    if data.group_names:
        frame.insert(0, "group", frame.pop("group"))
    headings = {each.name: each.name for each in data.covariate_columns}
    headings |= {"level": str(data.label)} if data.label != LevelLabel() else {}
    table = table_of(frame, "The rows of data, in order", headings)
    if len(data) > len(shown):
        table.remarks.append(f"Abridged: these are the first {len(shown):,} of {len(data):,} rows.")
    return Section("Data", [*blocks, table], goes_last=True)
