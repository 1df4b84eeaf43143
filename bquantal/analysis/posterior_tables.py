"""From a posterior's draws: the table of its parameters, and the chance of a response."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.inference_data import StoredPosterior
from bquantal.core import checks, notes
from bquantal.core.advice import on_a_log_axis
from bquantal.core.axis import Axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.evaluation import host_chances
from bquantal.core.table import Confidence, estimate_table

# What follows from the parameters, and each unit's own effects.
_DERIVED = ("L_p", "curve", "crossings", "link_index", "location_by_", "log_scale_by_")


def parameter_table(stored: StoredPosterior, asked: Confidence) -> pd.DataFrame:
    """As `Fit.coefficients`: the median, the standard deviation and the credible limits."""
    rows = {}
    for name, variable in stored.result.posterior.data_vars.items():
        if not name.startswith(_DERIVED):
            labels = product(*(variable[dim].values.tolist() for dim in variable.dims[2:]))
            draws = variable.values.reshape(np.prod(variable.shape[:2]), -1).T
            for label, own in zip(labels, draws, strict=True):
                estimate, lower, upper = np.quantile(own, asked.chances)
                rows[name + "".join(f"[{part}]" for part in label)] = (
                    estimate,
                    own.std(ddof=1),
                    -np.inf if asked.side == "upper" else lower,
                    np.inf if asked.side == "lower" else upper,
                )
    table = pd.DataFrame.from_dict(rows, "index", columns=["estimate", "se", "lower", "upper"])
    table.attrs["method"] = asked.label("the posterior median", "credible")
    return table.rename_axis("parameter")


def chance_table(stored: StoredPosterior, levels: Any, asked: Confidence, at: Any) -> pd.DataFrame:
    """As `Fit.probability`, for each group or each setting of the covariates."""
    levels = np.atleast_1d(checks.column("level", levels))
    if stored.attrs["log"]:
        checks.require_rows(levels > 0, "level", levels, on_a_log_axis())
    if stored.has_formulas:
        draws, remarks, labels, whose = _by_setting(stored, levels, at)
    else:
        checks.require(at is None, "at", at, "the posterior has no location or scale formula")
        if (known := stored.curve_levels) is not None:
            # The ends are the tested levels, up to rounding.
            low, high = known[[0, -1]] + np.array([-1e-9, 1e-9]) * np.ptp(known)
            rule = f"a robust posterior has its curve from {known[0]:g} to {known[-1]:g}"
            checks.require_rows((levels >= low) & (levels <= high), "level", levels, rule)
        indices, whose = range(len(stored.groups)), ""
        draws = (chance_draws(stored, index, levels) for index in indices)
        remarks = [each for index in indices for each in _beyond(stored, index, levels)]
        labels = {} if stored.groups == [None] else {"group": stored.groups}
    limits = np.concatenate([np.quantile(own, asked.chances, axis=0).T for own in draws])
    method = asked.label(f"the posterior median{whose}", "credible")
    levels = np.resize(levels, len(limits))
    return estimate_table(levels, limits, remarks, method, asked.side, (0.0, 1.0), "level", labels)


def _beyond(stored: StoredPosterior, index: int, levels: Floats) -> list[list[notes.Note]]:
    tested = stored.data(index).level
    tested = tested[(tested > 0) | (not stored.attrs["log"])]
    span = tested.min(initial=np.inf), tested.max(initial=-np.inf)
    return [notes.on_level(level, span) for level in levels]


def _by_setting(stored: StoredPosterior, levels: Floats, at: Any) -> tuple[Any, Any, Any, str]:
    from bquantal.analysis.formula_layout import FormulaPosterior
    from bquantal.inference.bayes.regression.curves import Asked

    posterior = FormulaPosterior.of(stored)
    structure = posterior.curves.structure
    settings, codes = Asked.of(structure, at)
    each = (
        Asked(settings.take(row), {name: units[row] for name, units in codes.items()})
        for row in np.arange(settings.size)[:, None]
    )
    beyond = product(structure.observed.notes_on(settings), _beyond(stored, 0, levels))
    whose = (" for each unit" if codes else " for the typical unit") * bool(structure.units)
    draws = (posterior.chances(setting, levels) for setting in each)
    return draws, [a + b for a, b in beyond], settings.labels(), whose


def chance_draws(stored: StoredPosterior, index: int, levels: Floats) -> Floats:
    """The probability of a response in one group, as (draw, level). It takes no formulas."""
    log = bool(stored.attrs["log"])
    if (known := stored.curve_levels) is not None:
        place = np.interp(to_axis(levels, log), to_axis(known, log), range(len(known)))
        curves, before = stored.draws("curve", index), np.minimum(place.astype(int), len(known) - 2)
        return curves[:, before] + (place - before) * (curves[:, before + 1] - curves[:, before])
    if not all(stored.links):
        raise InputError("This posterior's curve is your own code, which its draws do not hold.")
    location, scale = (stored.draws(name, index)[:, None] for name in ("location", "scale"))
    z = Axis(to_axis(location, log), scale, log).standardize(levels)
    chosen = stored.draws("link_index", index)
    for number, link in enumerate(stored.links):
        rows = slice(None) if chosen is None else chosen == number
        z[rows] = host_chances(link, z[rows])
    return stored.asymptotes(index).absolute(z)
