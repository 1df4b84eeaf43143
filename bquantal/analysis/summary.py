"""`bq.summary`: a posterior as a table of L_p and a few plain sentences."""

from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.inference_data import StoredPosterior
from bquantal.analysis.posterior_tables import chance_table, parameter_table
from bquantal.core import checks, notes
from bquantal.core.axis import is_dosed
from bquantal.core.checks import Floats
from bquantal.core.notes import Note
from bquantal.core.table import Confidence, Summarised, estimate_table, level_ends, with_label


class PosteriorSummary(Summarised):
    """`table` has the same columns as `Fit.quantile`; `notes` are what a reader must know.

    An average over links has their `weights`.
    """

    def __init__(self, stored: StoredPosterior, table: pd.DataFrame) -> None:
        self.heading, self.notes = stored.attrs["method"], stored.notes
        self.table = with_label(table, stored.label)
        self.weights, self._stored = stored.weights, stored

    def probability(
        self, levels: Any, confidence: float = 0.95, *, side: str = "both", at: Any = None
    ) -> pd.DataFrame:
        """The probability of a response at each level, with credible limits."""
        return chance_table(self._stored, levels, Confidence.of(confidence, side), at)

    def coefficients(self, confidence: float = 0.95, *, side: str = "both") -> pd.DataFrame:
        """A row for each parameter: its median, its standard deviation as se, and its limits."""
        return parameter_table(self._stored, Confidence.of(confidence, side))

    def describe(self) -> list[str]:
        read = self._stored.source.describe() if self._stored.source else []
        return [self.heading, *(note.sentence for note in self.notes), *read]

    def _summary_table(self) -> pd.DataFrame:
        return self.table


def summary(
    result: Any,
    confidence: float = 0.95,
    *,
    side: str = "both",
    at: Any = None,
    by: str | None = None,
    population: bool = False,
) -> PosteriorSummary:
    """Summarise what `bq.posterior` returned, or the same loaded from a file.

    With random effects, L_p is by default that of the typical unit, whose effects are zero.

    Args:
        at: Covariate values, as in `RegressionFit.quantile`. It may name units too.
        by: A grouping, such as "participant", for the L_p of each of its units.
        population: Give the level at which a share p of all units' trials respond.
    """
    stored, asked = StoredPosterior.of(result), Confidence.of(confidence, side)
    if stored.has_formulas:
        from bquantal.analysis.formula_tables import level_table

        return PosteriorSummary(stored, level_table(stored, asked, at, by, population))
    for name, given in {"at": at, "by": by, "population": population or None}.items():
        checks.require(given is None, name, given, "the posterior has no location or scale formula")
    p, groups, log = stored.p, stored.groups, bool(stored.attrs["log"])
    limits, remarks = [], []
    for index in range(len(groups)):
        level = stored.data(index).level
        level = level[is_dosed(level, log)]
        tested = level.min(initial=np.inf), level.max(initial=-np.inf)
        draws = pd.DataFrame(stored.draws("L_p", index))
        if stored.curve_levels is not None:
            # A robust draw beyond the tested levels is infinite, and cannot be interpolated.
            rows = draws.quantile(asked.chances, interpolation="nearest").to_numpy().T
            found = [_with_open_sides(row, log) for row in rows]
        else:
            found = [
                (row, [notes.NOT_REACHED] if np.isnan(row[0]) else notes.on_level(row[0], tested))
                for row in draws.quantile(asked.chances).to_numpy().T
            ]
        limits += [row for row, _ in found]
        remarks += [remark for _, remark in found]
    method = asked.label("the posterior median", "credible")
    table = estimate_table(np.tile(p, len(groups)), limits, remarks, method, side, level_ends(log))
    if groups != [None]:
        table.insert(0, "group", np.repeat(groups, len(p)))
    return PosteriorSummary(stored, table)


def _with_open_sides(row: Floats, log: bool) -> tuple[Floats, list[Note]]:
    """A median beyond the tested levels is no estimate, but a limit within them still holds."""
    beyond = np.isin(row, level_ends(log)) | np.isnan(row)
    if not beyond[0]:
        return row, [notes.OPEN_SIDE] if beyond.any() else []
    return np.where(beyond.all() | np.array([True, False, False]), np.nan, row), [notes.NOT_REACHED]
