"""The bounds and levels that head a report, and the other tables of estimates."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.notes import EXTRAPOLATION, RELATIVE, Note
from bquantal.core.source import LevelLabel
from bquantal.reports.page import Block, Card, Cards, Table, Text, level_name, percent
from bquantal.reports.tables import NONE, printed_limits, table_of

_MOST_CARDS = 4
_OF_GROUPS = ("group", "trials", "scale", "slope", "slope_se", "pearson", "df", "dispersion")
# A reader must not act on the figures without knowing these.
_GRAVE = {
    *("bad-sampling", "model-distrusted", "not-monotone", "one-outcome", "outside-limits"),
    *("prior-contradicted", "rows-disagree", "stuck", "uncalibrated", "wrong-direction"),
}


def headline(
    levels: pd.DataFrame,
    bounds: pd.DataFrame | None,
    label: LevelLabel,
    confidence: float,
    notes: Sequence[Note] = (),
) -> list[Block]:
    """The bounds side by side, or else the levels; and then the tables of both.

    `notes` are those on the whole result, if its rows do not repeat them.
    """
    first = levels if bounds is None else bounds
    blocks: list[Block] = []
    if 0 < len(first) <= _MOST_CARDS and first.columns[0] == "p":
        rows = zip(first.to_dict("records"), printed_limits(first).to_dict("records"), strict=True)
        kind = "posterior probability" if "credible" in first.attrs["method"] else "confidence"
        sure = f"{percent(confidence)} {kind}"
        blocks.append(Cards([_card(row, text, label, sure, notes) for row, text in rows]))
    if bounds is not None:
        blocks.append(_bounds_table(bounds, label))
    return [*blocks, levels_table(levels, f"The level L_p at which a share p responds{of(label)}")]


def of(label: LevelLabel) -> str:
    """The end of a caption, which names the level and its unit."""
    return "" if label == LevelLabel() else f": {label}"


def levels_table(table: pd.DataFrame, caption: str) -> Table:
    return table_of(table, caption, covariate_names(table))


def covariate_names(table: pd.DataFrame) -> dict[str, str]:
    """The columns before p, or before the level, are the user's and keep their spelling."""
    names = list(map(str, table))
    last = next((names.index(key) for key in ("p", "level") if key in names), 0)
    return {name: name for name in names[:last] if name not in _OF_GROUPS}


def bound_texts(bounds: pd.DataFrame) -> list[str]:
    """Of each row, the limit on its own side."""
    texts = printed_limits(bounds)
    return np.where(_sides(bounds) == "lower", texts["lower"], texts["upper"]).tolist()


def _sides(bounds: pd.DataFrame) -> Any:
    """By its place, as a covariate may have the same name."""
    return bounds.iloc[:, list(bounds).index("p") + 1]


def _bounds_table(bounds: pd.DataFrame, label: LevelLabel) -> Table:
    table = table_of(
        bounds,
        f"One-sided bounds on L_p{of(label)}",
        covariate_names(bounds) | {"lower": "Bound"},
        without=("upper", "chance_below", "chance_above"),
    )
    place = len(table.headings) - 1 - table.headings[::-1].index("Bound")
    for row, text in zip(table.rows, bound_texts(bounds), strict=False):
        row.cells = [*row.cells[:place], text, *row.cells[place + 1 :]]
    if len(bounds) > 1:
        table.remarks.append("Each bound holds by itself, and not jointly with the others.")
    return table


def _card(
    row: dict[Any, Any], text: dict[Any, str], label: LevelLabel, sure: str, notes: Sequence[Note]
) -> Card:
    name, unit = level_name(row["p"]), f" {label.unit}" * bool(label.unit)
    codes = {note.code for note in (*notes, *row["note"].parts)}
    subject = f"the level at which {percent(row['p'])} respond"
    if RELATIVE.code in codes:
        subject = f"the level that gives {percent(row['p'])} of the way from floor to ceiling"
    beyond = ["It lies beyond the tested levels."] * (EXTRAPOLATION.code in codes)
    if "side" not in row:
        interval = f"With {sure}, it is from {text['lower']} to {text['upper']}{unit}."
        lines = [f"An estimate of {subject}.", interval, *beyond]
        if text["estimate"] == NONE:
            return Card(name, "No estimate", "", lines)
        return Card(name, text["estimate"], label.unit, lines)
    side = row["side"]
    heading = f"{side.capitalize()} bound on {name}"
    estimate = [f"The estimate of {name} is {text['estimate']}{unit}."] * (text["estimate"] != NONE)
    # On a log axis, an open lower limit is 0.
    if not np.isfinite(row[side]) or (side, row[side]) == ("lower", 0):
        why = f"These data set no {side} bound on {subject}."
        return Card(heading, "No bound", "", [why, *estimate])
    claim = f"at {'least' if side == 'lower' else 'most'} {text[side]}{unit}"
    sentence = f"With {sure}, {subject} is {claim}."
    return Card(heading, text[side], label.unit, [sentence, *estimate, *beyond])


def cautions(notes: Iterable[Any], *tables: pd.DataFrame | None) -> list[Block]:
    """The grave notes, from a result and from the rows of its tables."""
    # A note on one group or setting would be taken for one on all.
    plain = (table for table in tables if table is not None and table.columns[0] == "p")
    of_rows = (part for table in plain for cell in table["note"] for part in cell.parts)
    grave = dict.fromkeys(note for note in (*notes, *of_rows) if note.code in _GRAVE)
    return [Text(note.sentence, "caution") for note in grave]


def chances_table(table: pd.DataFrame, label: LevelLabel) -> Table:
    headings = covariate_names(table) | ({"level": str(label)} if of(label) else {})
    return table_of(table, "The chance of a response at a level", headings)


def contrast_table(table: pd.DataFrame, log: bool) -> Table:
    return levels_table(
        table, f"The {'ratio' if log else 'difference'} of L_p between two settings"
    )


def coefficients_table(table: pd.DataFrame, label: LevelLabel) -> Table:
    return table_of(table, f"The parameters of the curve{of(label)}")


def weights_table(weights: Any) -> Table:
    """From a Series by link, or a DataFrame by group."""
    if isinstance(weights, pd.Series):
        weights = weights.rename_axis("link").to_frame("weight")
    names = {name: name for name in weights if name != "weight"}
    return table_of(weights.round(3), "The weight of each link in the average", names)
