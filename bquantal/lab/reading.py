"""`bq.read`: quantal data from a CSV file or a DataFrame."""

from os import PathLike
from typing import Any

import pandas as pd

from bquantal.core.data import Data
from bquantal.core.errors import InputError


def read(
    source: str | PathLike[str] | pd.DataFrame,
    *,
    level: str | None = None,
    responses: str | None = None,
    trials: str | None = None,
    group: str | None = None,
) -> Data:
    """Read columns called level, responses, trials and group, or those named here."""
    table = source if isinstance(source, pd.DataFrame) else pd.read_csv(source)
    columns: dict[str, Any] = {}
    for role, name in {
        "level": level,
        "responses": responses,
        "trials": trials,
        "group": group,
    }.items():
        spellings = [name] if name else [role, role.removesuffix("s")]
        matches = [c for c in table.columns if c == name or str(c).strip().lower() in spellings]
        if len(matches) == 1:
            columns[role] = table[matches[0]]
        elif matches or name or role in ("level", "responses"):
            raise InputError(
                f"Expected one column called {name or role!r} among {list(table.columns)}. "
                f"Name it with {role}=."
            )
    return Data(**columns)
