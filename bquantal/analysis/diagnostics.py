"""What a paper states about a posterior's draws: convergence, the prior, and a predictive check."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.inference_data import StoredPosterior, convergence
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.table import Confidence

_NOT_PARAMETERS = ("curve", "crossings", "link_index")


def chains(stored: StoredPosterior, group: str = "posterior") -> Iterator[tuple[str, Floats]]:
    """Each quantity by name, with its draws as (chain, draw). Units' own effects come last."""
    variables = stored.result[group].data_vars if group in stored.result else {}
    for name in sorted(variables, key=lambda name: "_by_" in name):
        if name not in _NOT_PARAMETERS:
            variable = variables[name]
            labels = product(*(variable[dim].values.tolist() for dim in variable.dims[2:]))
            draws = np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), -1, 0)
            for label, own in zip(labels, draws, strict=True):
                yield name + "".join(f"[{part}]" for part in label), own


def convergence_table(draws: dict[str, Floats]) -> pd.DataFrame:
    """Rank-normalised split R-hat, and the effective numbers of draws."""
    rows = {name: convergence(own) for name, own in draws.items()}
    table = pd.DataFrame.from_dict(rows, "index", columns=["r_hat", "ess_bulk", "ess_tail"])
    return table.rename_axis("quantity")


def divergences(stored: StoredPosterior) -> int:
    return int(stored.result.sample_stats["diverging"].sum())


def range_table(draws: dict[str, Floats], asked: Confidence) -> pd.DataFrame:
    """The median and the limits of each quantity, some of whose draws may be infinite."""
    rows = {
        name: pd.Series(own.ravel()).quantile(asked.chances, interpolation="nearest").to_numpy()
        for name, own in draws.items()
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=["estimate", "lower", "upper"])
    return table.rename_axis("quantity")


def all_rows(stored: StoredPosterior) -> Data:
    """The data in the order of their rows, with any groups and covariates."""
    if stored.has_formulas:
        from bquantal.analysis.formula_layout import stored_data

        return stored_data(stored)
    constants = stored.result.constant_data
    columns = constants["level"], stored.result.observed_data["responses"], constants["trials"]
    data = Data(*(column.values for column in columns))
    data.label, data.source = stored.label, stored.source
    if "group_index" in constants:
        return data.regrouped(constants["group_index"].values, tuple(stored.groups))
    return data


def predicted_counts(stored: StoredPosterior, asked: Confidence) -> Any:
    """The least and the most responses that the posterior predicts in each row, as two rows.
    None if its predictive draws were not kept."""
    if "posterior_predictive" not in stored.result:
        return None
    draws = stored.result.posterior_predictive["responses"].values
    return np.quantile(draws, asked.chances[1:], axis=(0, 1), method="inverted_cdf")
