"""`bq.compare_links`: how well each link fits, and how far L_p depends on the choice."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.fit import fit
from bquantal.analysis.inference_data import elpd_loo
from bquantal.analysis.posterior import posterior
from bquantal.core import checks
from bquantal.core.data import Data
from bquantal.core.errors import FitError
from bquantal.core.links import LINKS, LinkLike, as_link
from bquantal.core.notes import Note, Notes
from bquantal.core.table import estimate_table
from bquantal.inference.problem import require_one_group

_MAX_PARETO_K = 0.7


def compare_links(
    data: Data,
    p: Any = (0.5, 0.99),
    confidence: float = 0.95,
    *,
    links: Sequence[LinkLike] = tuple(LINKS),
    loo: bool = True,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """One row for each link and p: the fitted L_p with its interval, the AIC and the LOO score.

    Lower `aic` and higher `elpd_loo` are better. `loo=False` skips the posteriors, which take a few
    seconds for each link. Further options (log, floor, ceiling, dispersion) go to every fit.
    """
    require_one_group(data)
    p, tables = checks.probabilities("p", p), []
    for link in map(as_link, links):
        try:
            fitted = fit(data, link, **options)
            table = fitted.quantile(p, confidence).assign(aic=fitted.aic)
        except FitError as error:
            cause = [Note(error.code, str(error))]
            table = estimate_table(p, np.nan, [cause] * len(p), "").assign(aic=np.nan)
        if loo:
            elpd, error_of_elpd, pareto_k = elpd_loo(
                posterior(data, link=link, seed=seed, **options)
            )
            table = table.assign(elpd_loo=elpd, loo_se=error_of_elpd)
            if pareto_k > _MAX_PARETO_K:
                text = f"LOO is rough: one row has great influence (Pareto k {pareto_k:.1f})"
                cells = [Notes.of([*cell.parts, Note("rough-loo", text)]) for cell in table["note"]]
                table["note"] = pd.Series(cells, dtype=object)
        tables.append(table.assign(link=link.name))
    table = pd.concat(tables, ignore_index=True)
    table["delta_aic"] = table["aic"] - table["aic"].min()
    order = ["link", "p", "estimate", "lower", "upper", "aic", "delta_aic"]
    return table[[*order, *["elpd_loo", "loo_se"] * loo, "note"]]
