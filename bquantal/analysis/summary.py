"""`bq.summary`: a posterior as a table of L_p and a few plain sentences."""

from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.inference_data import StoredPosterior
from bquantal.core import notes
from bquantal.core.notes import Note
from bquantal.core.table import Confidence, Summarised, estimate_table, level_ends


class PosteriorSummary(Summarised):
    """`table` has the same columns as `Fit.quantile`; `notes` are what a reader must know."""

    def __init__(self, heading: str, notes: list[Note], table: pd.DataFrame) -> None:
        self.heading, self.notes, self.table = heading, notes, table

    def describe(self) -> list[str]:
        return [self.heading, *(note.sentence for note in self.notes)]

    def _summary_table(self) -> pd.DataFrame:
        return self.table


def summary(result: Any, confidence: float = 0.95, *, side: str = "both") -> PosteriorSummary:
    """Summarise what `bq.posterior` returned, or the same loaded from a file."""
    stored, asked = StoredPosterior.of(result), Confidence.of(confidence, side)
    p, groups, log = stored.p, stored.groups, bool(stored.attrs["log"])
    limits, remarks = [], []
    for index in range(len(groups)):
        level = stored.data(index).level
        level = level[level > 0] if log else level
        tested = level.min(initial=np.inf), level.max(initial=-np.inf)
        for row in pd.DataFrame(stored.draws("L_p", index)).quantile(asked.chances).to_numpy().T:
            limits.append(row)
            remarks.append(
                [notes.NOT_REACHED] if np.isnan(row[0]) else notes.on_level(row[0], tested)
            )
    method = asked.label("the posterior median", "credible")
    table = estimate_table(np.tile(p, len(groups)), limits, remarks, method, side, level_ends(log))
    if groups != [None]:
        table.insert(0, "group", np.repeat(groups, len(p)))
    return PosteriorSummary(stored.attrs["method"], stored.notes, table)
