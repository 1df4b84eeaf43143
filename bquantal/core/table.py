"""The table of L_p that fits and live tests return."""

import html
import math
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.checks import Floats

WIDENED = "widened for extra scatter"
_COLUMNS = pd.Index(["p", "estimate", "lower", "upper"])


def quantile_table(
    p: Floats, estimate: Floats, lower: Floats, upper: Floats, notes: Any, method: str
) -> pd.DataFrame:
    table = pd.DataFrame(np.array([p, estimate, lower, upper]).T, columns=_COLUMNS)
    table["note"] = pd.Series(notes, dtype=object)
    table.attrs["method"] = method
    return table


def two_sided_confidence(confidence: float, side: str) -> float:
    """The confidence of the interval that has the wanted bound as one of its limits."""
    confidence = checks.probability("confidence", confidence)
    if checks.one_of("side", side, ["both", "lower", "upper"]) == "both":
        return confidence
    checks.require(confidence > 0.5, "confidence", confidence, "a one-sided bound needs over 0.5")
    return 2 * confidence - 1


def keep_side(table: pd.DataFrame, side: str, ends: tuple[float, float]) -> pd.DataFrame:
    """Open the side that a one-sided bound does not have."""
    if side != "both":
        other = "upper" if side == "lower" else "lower"
        table[other] = np.where(table["estimate"].isna(), np.nan, ends[other == "upper"])
    return table


def level_ends(log: bool) -> tuple[float, float]:
    return 0.0 if log else -np.inf, np.inf


def interval_label(confidence: float, kind: str, side: str = "both") -> str:
    return f"{100 * confidence:g}% {kind} {'interval' if side == 'both' else f'{side} bound'}"


def caveats(
    estimate: float, tested: tuple[float, float], is_open: bool, other_ray: float
) -> list[str]:
    """What a reader must know about one row. All levels are in the user's units."""
    notes = []
    if estimate < tested[0] or estimate > tested[1]:
        notes.append("extrapolation")
    if is_open:
        notes.append("the curve's direction is not established")
    if not math.isnan(other_ray):
        notes.append(f"a second ray ends at {other_ray:.4g}")
    return notes


def format_table(table: pd.DataFrame, max_rows: int | None = 60) -> str:
    """Show enough digits to tell the limits apart, wherever the origin lies."""
    values = table[["estimate", "lower", "upper"]].to_numpy()
    with np.errstate(all="ignore"):
        needed = np.log10(np.abs(values[:, 0] / (values[:, 2] - values[:, 1])))
    digits = int(np.clip(np.max(needed, initial=0, where=np.isfinite(needed)) + 4, 4, 15))
    shown = table if "note" not in table or table["note"].any() else table.drop(columns="note")
    return shown.to_string(index=False, float_format=f"{{:.{digits}g}}".format, max_rows=max_rows)


class Summarised:
    """A result that shows as a few lines and a table, in a terminal and in a notebook."""

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        raise NotImplementedError

    def describe(self) -> list[str]:
        """The summary's sentences, without its table and that table's caption."""
        return self._summary()[0][:-1]

    def __repr__(self) -> str:
        lines, table = self._summary()
        return "\n".join([*lines, format_table(table)])

    def _repr_html_(self) -> str:
        lines, table = self._summary()
        sentences = "<br>".join(map(html.escape, lines))
        return f"<p>{sentences}</p>{table.to_html(index=False, max_rows=60)}"
