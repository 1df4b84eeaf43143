"""The table of L_p that fits and live tests return."""

import html
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from bquantal.core.checks import Floats

_TEXT = pd.StringDtype(na_value=np.nan)
_COLUMNS = pd.Index(["p", "estimate", "lower", "upper", "note"])


def quantile_table(
    p: Floats, estimate: Floats, lower: Floats, upper: Floats, notes: Sequence[str], method: str
) -> pd.DataFrame:
    # Built from blocks, because the usual constructor takes as long as a small fit.
    blocks = [
        (np.array([p, estimate, lower, upper]), np.arange(4)),
        (pd.array(notes, dtype=_TEXT), np.array([4])),
    ]
    table = create_dataframe_from_blocks(blocks, pd.RangeIndex(len(p)), _COLUMNS.view())
    table.attrs["method"] = method
    return table


def caveats(
    estimate: float, tested: tuple[float, float], is_open: bool, other_ray: float
) -> list[str]:
    """What a reader must know about one row. All levels are in the user's units."""
    notes = []
    if estimate < tested[0] or estimate > tested[1]:
        notes.append("extrapolation")
    if is_open:
        notes.append("the curve's direction is not established")
    if not np.isnan(other_ray):
        notes.append(f"a second ray ends at {other_ray:.4g}")
    return notes


def format_table(table: pd.DataFrame) -> str:
    """Show enough digits to tell the limits apart, wherever the origin lies."""
    values = table[["estimate", "lower", "upper"]].to_numpy()
    with np.errstate(all="ignore"):
        needed = np.log10(np.abs(values[:, 0] / (values[:, 2] - values[:, 1])))
    digits = int(np.clip(np.max(needed, initial=0, where=np.isfinite(needed)) + 4, 4, 15))
    shown = table if table["note"].any() else table.drop(columns="note")
    return shown.to_string(index=False, float_format=f"{{:.{digits}g}}".format)


class Summarised:
    """A result that shows as a few lines and a table, in a terminal and in a notebook."""

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        raise NotImplementedError

    def __repr__(self) -> str:
        lines, table = self._summary()
        return "\n".join([*lines, format_table(table)])

    def _repr_html_(self) -> str:
        lines, table = self._summary()
        return f"<p>{'<br>'.join(map(html.escape, lines))}</p>{table.to_html(index=False)}"
