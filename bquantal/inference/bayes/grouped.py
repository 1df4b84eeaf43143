"""Posteriors for several groups: each alone, or partially pooled."""

from typing import Any

import numpy as np

from bquantal.analysis.inference_data import Sample
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.inference.bayes import pooled, sampling
from bquantal.inference.bayes.problem import Options, Problem
from bquantal.inference.problem import groups

# How the independent runs' statistics become those of one joint run.
_JOINT: dict[str, Any] = {"diverging": np.any, "acceptance_rate": np.mean, "step_size": np.min}
# What a parameter is in a group whose model lacks it.
_ABSENT = {"floor": 0.0, "ceiling": 1.0, "correlation": 0.0}


def sample(
    data: Data, options: Options, request: sampling.Request, random: np.random.Generator, pool: bool
) -> tuple[Sample, np.ndarray, dict[str, list[str]]]:
    """The draws, the rows that were used, and each variable's dimensions."""
    if pool:
        whole = Problem.of(data, options)
        joint, kept = pooled.sample(whole, request, random), np.flatnonzero(whole.assay.kept)
    else:
        samples, used = {}, []
        for name, rows, part in groups(data):
            try:
                problem = Problem.of(part, options)
            except InputError as error:
                raise InputError(f"Group {name!r}: {error}") from None
            samples[name] = sampling.sample(problem, request, random)
            used.append(rows[problem.assay.kept])
        joint, order = _side_by_side(samples), np.concatenate(used)
        by_row = {name: values[:, np.argsort(order)] for name, values in joint.rows.items()}
        joint, kept = joint._replace(rows=by_row), np.sort(order)
    dims = {name: ["group"] for name, values in joint.posterior.items() if values.ndim > 1}
    return joint, kept, dims | {"L_p": ["group", "p"]}


def _side_by_side(samples: dict[Any, Sample]) -> Sample:
    parts = list(samples.values())

    def stacked(tables: list[dict[str, Any]]) -> dict[str, Any]:
        count = len(tables[0]["L_p"])
        names = dict.fromkeys(name for table in tables for name in table)
        return {
            name: np.stack(
                [t[name] if name in t else np.full(count, _ABSENT[name]) for t in tables], 1
            )
            for name in names
        }

    return Sample(
        stacked([part.posterior for part in parts]),
        stacked([part.prior for part in parts]),
        {
            name: _JOINT.get(name, np.sum)([part.stats[name] for part in parts], axis=0)
            for name in parts[0].stats
        },
        {name: np.hstack([part.rows[name] for part in parts]) for name in parts[0].rows},
        [f"in group {name}, {note}" for name, part in samples.items() for note in part.notes],
        "; ".join(
            f"{part.trouble} in group {name}" for name, part in samples.items() if part.trouble
        ),
    )
