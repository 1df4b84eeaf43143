"""The one module that knows ArviZ, whose 0.23 and 1.x releases differ."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.data import Data


class Sample(NamedTuple):
    """Draws, with chains run together along the first axis; `stats` keep them apart.

    `rows` holds the groups that have a value for each draw and data row.
    """

    posterior: dict[str, Floats]
    prior: dict[str, Floats]
    stats: dict[str, Any]
    rows: dict[str, np.ndarray]
    notes: list[str]
    trouble: str


def arviz() -> Any:
    with warnings.catch_warnings():
        # 0.23 announces its successor on import.
        warnings.simplefilter("ignore", FutureWarning)
        import arviz
    return arviz


def build(
    sample: Sample,
    data: Data,
    coords: dict[str, Any],
    dims: dict[str, list[str]],
    attrs: dict[str, Any],
) -> Any:
    chains, draws = sample.stats["diverging"].shape

    def by_chain(arrays: dict[str, Any], chains: int) -> dict[str, Any]:
        return {
            name: np.reshape(a, (chains, -1, *a.shape[1:]) if a.size else (chains, 1, *a.shape[1:]))
            for name, a in arrays.items()
        }

    constants = {"level": np.array(data.level), "trials": data.trials.astype(int)}
    if len(data.group_names) > 1:
        constants["group_index"] = np.array(data.group_codes)
    groups = {
        "posterior": by_chain(sample.posterior, chains),
        "prior": by_chain(sample.prior, 1),
        "sample_stats": {name: np.array(values) for name, values in sample.stats.items()},
        "observed_data": {"responses": data.responses.astype(int)},
        "constant_data": constants,
    }
    for name, values in sample.rows.items():
        count = 1 if name.startswith("prior") else chains
        groups[name] = {"responses": values.reshape(count, chains * draws // count, -1)}
    labels = {
        "coords": {"row": np.arange(1, len(data) + 1), **coords},
        "dims": {name: ["row"] for name in ("responses", *constants)} | dims,
    }
    az = arviz()
    is_old = az.__version__.startswith("0.")
    result = az.from_dict(**groups, **labels) if is_old else az.from_dict(groups, **labels)
    result.attrs.update(attrs)
    result.posterior.attrs.update(attrs)
    return result


def elpd_loo(result: Any) -> tuple[float, float, float]:
    """The expected log predictive density, its standard error and the largest Pareto k."""
    with warnings.catch_warnings():
        # The caller reports the Pareto k that ArviZ warns about.
        warnings.simplefilter("ignore")
        loo = arviz().loo(result, pointwise=True)
    return (
        float(loo.elpd_loo if hasattr(loo, "elpd_loo") else loo.elpd),
        float(loo.se),
        float(loo.pareto_k.max()),
    )
