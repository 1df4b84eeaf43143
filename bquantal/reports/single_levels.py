"""The report of trials that were all made at one level, such as a run of successes."""

from typing import Any

import pandas as pd

from bquantal.analysis.grouped import GroupedFit
from bquantal.reports import glossary, observations
from bquantal.reports.headline import cautions
from bquantal.reports.page import Block, Card, Cards, Section, Text, capitalised, gap, percent
from bquantal.reports.request import Request
from bquantal.reports.tables import number, printed_limits, table_of

_SIDES = {"both": "Two-sided limits", "lower": "A lower bound", "upper": "An upper bound"}


def sections(fit: Any, request: Request) -> list[Section]:
    request.allow_only(["confidence", "interval"], "data at a single level, which have no curve")
    fits = {name: fit[name] for name in fit} if isinstance(fit, GroupedFit) else {None: fit}
    blocks: list[Block] = cautions(note for each in fits.values() for note in each.notes)
    cards: list[Card] = []
    tables_shown: list[Block] = []
    for side, kind in _SIDES.items():
        asked = {"side": side, **request.of_tables}
        tables = [
            f.probability(f.data.level[0], request.confidence, **asked) for f in fits.values()
        ]
        table = pd.concat(tables)
        if isinstance(fit, GroupedFit):
            table.insert(0, "group", list(fits))
        caption = f"{kind} for the chance of a response"
        other = {"lower": ["upper"], "upper": ["lower"]}.get(side, [])
        headings = {"level": capitalised(str(fit.data.label)), side: "Bound"}
        tables_shown.append(table_of(table, caption, headings, without=other))
        if other and not isinstance(fit, GroupedFit):
            cards.append(_card(side, printed_limits(table)[side].iloc[0], fit, request.confidence))
    blocks += [Cards(cards)] * bool(cards) + tables_shown
    blocks.append(gap("L_p and the curve", "They need trials at two levels or more."))
    found = [Section("Result", blocks), observations.section(fit.data, {})]
    opening = Text("The estimate is the share of the trials that responded. No curve is assumed.")
    return [*found, glossary.method_section([opening], found)]


def _card(side: str, bound: str, fit: Any, confidence: float) -> Card:
    level = f"{number(fit.data.level[0], 10)} {fit.data.label.unit}".rstrip()
    claim = f"at {'least' if side == 'lower' else 'most'} {bound}"
    sentence = (
        f"With {percent(confidence)} confidence, the chance of a response at {level} is {claim}."
    )
    return Card(f"{side.capitalize()} bound", bound, "", [sentence])
