"""`bq.summary`: a posterior as a table of L_p and a few plain sentences."""

from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.errors import InputError
from bquantal.core.table import (
    Summarised,
    caveats,
    interval_label,
    keep_side,
    level_ends,
    quantile_table,
    two_sided_confidence,
)


class PosteriorSummary(Summarised):
    """`table` has the same columns as `Fit.quantile`; `notes` are what a reader must know."""

    def __init__(self, heading: str, notes: list[str], table: pd.DataFrame) -> None:
        self.heading, self.notes, self.table = heading, notes, table

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        sentences = [f"{note[0].upper()}{note[1:]}." for note in self.notes]
        return [self.heading, *sentences, f"L_p by {self.table.attrs['method']}:"], self.table


def is_posterior(result: Any) -> bool:
    """Whether `bq.posterior` made it."""
    return "method" in getattr(getattr(result, "posterior", None), "attrs", ())


def summary(result: Any, confidence: float = 0.95, *, side: str = "both") -> PosteriorSummary:
    """Summarise what `bq.posterior` returned, or the same loaded from a file."""
    if not is_posterior(result):
        raise InputError("summary takes a result of bq.posterior.")
    half = two_sided_confidence(confidence, side) / 2
    levels, attrs = result.posterior["L_p"], result.posterior.attrs
    draws = levels.values.reshape(levels.sizes["chain"] * levels.sizes["draw"], -1)
    estimate, lower, upper = pd.DataFrame(draws).quantile([0.5, 0.5 - half, 0.5 + half]).to_numpy()
    p, level = levels["p"].values, result.constant_data["level"].values
    grouped = "group" in levels.dims
    index = result.constant_data["group_index"].values if grouped else np.zeros(len(level))
    notes = []
    for row, value in enumerate(estimate):
        tested = level[(index == row // len(p)) & ((level > 0) | (not attrs["log"]))]
        span = tested.min(initial=np.inf), tested.max(initial=-np.inf)
        notes.append("; ".join(caveats(value, span, False, np.nan)))
    method = f"the posterior median, {interval_label(confidence, 'credible', side)}"
    table = quantile_table(np.resize(p, len(estimate)), estimate, lower, upper, notes, method)
    if grouped:
        table.insert(0, "group", np.repeat(levels["group"].values, len(p)))
    return PosteriorSummary(
        attrs["method"],
        attrs["notes"].splitlines(),
        keep_side(table, side, level_ends(attrs["log"])),
    )
