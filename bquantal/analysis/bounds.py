"""`bq.bounds`: one-sided bounds side by side, such as all-fire and no-fire."""

from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.inference_data import StoredPosterior, is_posterior
from bquantal.analysis.summary import summary
from bquantal.core import checks
from bquantal.core.errors import InputError


def bounds(
    result: Any, confidence: float = 0.95, *, upper: Any = (), lower: Any = (), **options: Any
) -> pd.DataFrame:
    """Upper bounds on some L_p and lower bounds on others, as the table of L_p with a `side`.

    Each bound holds with probability `confidence` by itself. Lower bounds come first.

    Args:
        result: A fit, a test, or a posterior that was drawn with these p.
        upper, lower: One share or several. For a rising curve, `upper=0.999` gives an all-fire
            level and `lower=0.001` a no-fire level.
        options: Those of the result's `quantile` or `estimate`, or of `bq.summary`.
    """
    asked = {"lower": lower, "upper": upper}
    tables = {
        side: _one_side(result, checks.probabilities(side, p), confidence, side, options)
        for side, p in asked.items()
        if p is not None and np.size(p)
    }
    if not tables:
        raise InputError("Give the shares whose bounds are wanted, as upper, lower or both.")
    for side, table in tables.items():
        table.insert(list(table).index("p") + 1, "side", side, allow_duplicates=True)
    joined = pd.concat(tables.values(), ignore_index=True)
    methods = dict.fromkeys(
        table.attrs["method"].replace(f"{side} bound", "one-sided bound")
        for side, table in tables.items()
    )
    joined.attrs = next(iter(tables.values())).attrs | {"method": "; or ".join(methods)}
    if unreached := [p for table in tables.values() for p in table.attrs.get("unreached", ())]:
        joined.attrs["unreached"] = list(dict.fromkeys(unreached))
    return joined


def _one_side(
    result: Any, p: checks.Floats, confidence: float, side: str, options: dict[str, Any]
) -> pd.DataFrame:
    if is_posterior(result):
        drawn = StoredPosterior.of(result).p.tolist()
        checks.require_rows(np.isin(p, drawn), side, p, f"the posterior was drawn for p in {drawn}")
        table = summary(result, confidence, side=side, **options).table
        return table[table["p"].isin(p)]
    # A fit has `quantile`, and a live test has `estimate`.
    table_of = getattr(result, "quantile", None) or result.estimate
    return table_of(p=p, confidence=confidence, side=side, **options)
