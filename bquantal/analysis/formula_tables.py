"""Tables from a posterior with formulas: L_p at any setting, and `bq.contrast`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.formula_layout import FormulaPosterior
from bquantal.analysis.inference_data import StoredPosterior
from bquantal.core import checks, notes
from bquantal.core.axis import from_axis, is_dosed
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.notes import Note
from bquantal.core.syntax import option, spelled
from bquantal.core.table import Confidence, contrast_table, estimate_table, level_ends
from bquantal.inference.bayes.regression.curves import Asked


def level_table(
    stored: StoredPosterior,
    confidence: Confidence,
    at: Any,
    by: str | None,
    population: bool,
    p: Floats | None = None,
) -> pd.DataFrame:
    """By default for the p that the posterior was drawn with."""
    posterior, p = FormulaPosterior.of(stored), stored.p if p is None else p
    structure, log = posterior.curves.structure, posterior.curves.log
    asked = Asked.of(structure, at, by)
    whose = _whose(posterior, population, bool(asked.codes))
    limits, unreached = _limits(posterior.x(asked, p, population), confidence, log)
    level = stored.data(0).level
    level = level[is_dosed(level, log)]
    beyond = (each for each in structure.observed.notes_on(asked.settings) for _ in p)
    remarks = [
        of_setting + notes.on_level(row[0], (level.min(), level.max())) + own
        for of_setting, row, own in zip(beyond, limits, unreached, strict=True)
    ]
    method = confidence.label(f"the posterior median{whose}", "credible")
    shares, labels = np.resize(p, len(limits)), asked.settings.labels()
    return estimate_table(
        shares, limits, remarks, method, confidence.side, level_ends(log), "p", labels
    )


def contrast(
    result: Any,
    p: Any = 0.5,
    confidence: float = 0.95,
    *,
    at: Mapping[str, Any],
    versus: Mapping[str, Any],
    side: str = "both",
    population: bool = False,
) -> pd.DataFrame:
    """From a posterior with formulas: L_p `at` some settings, less L_p with the covariates of
    `versus` changed. With `log=True` it is their ratio.

    It is that of the typical unit, or of the whole `population`.
    """
    stored, asked = StoredPosterior.of(result), Confidence.of(confidence, side)
    if not stored.has_formulas:
        raise InputError(
            f"A contrast needs a posterior with a formula, such as {spelled(location='group')}."
        )
    posterior, shares = FormulaPosterior.of(stored), checks.probabilities("p", p)
    observed, log = posterior.curves.structure.observed, posterior.curves.log
    whose, (*sides, labels) = _whose(posterior, population, False), observed.pairs(at, versus)
    ours, theirs = (posterior.x(Asked(each, {}), shares, population) for each in sides)
    limits, unreached = _limits(ours - theirs, asked, log)
    beyond = (
        [*dict.fromkeys(a + b)]
        for a, b in zip(*map(observed.notes_on, sides), strict=True)
        for _ in shares
    )
    remarks = [a + b for a, b in zip(beyond, unreached, strict=True)]
    method = asked.label(f"the posterior median{whose}", "credible")
    return contrast_table(shares, limits, remarks, method, side, log, labels)


def _whose(posterior: FormulaPosterior, population: bool, of_units: bool) -> str:
    has_units = bool(posterior.curves.structure.units)
    if population:
        checks.require(has_units, "population", population, "the model has no random effect")
        rule = f"then name no unit in {option('at')} or {option('by')}"
        checks.require(not of_units, "population", population, rule)
        return " for the population"
    return (" for each unit" if of_units else " for the typical unit") * has_units


def _limits(x: Floats, confidence: Confidence, log: bool) -> tuple[Floats, list[list[Note]]]:
    """A row for each setting and p, and a note where some draws never reach p."""
    draws = pd.DataFrame(x.reshape(len(x), -1))
    remarks = [
        [Note(notes.NEVER_REACHED.code, f"{share:.1%} of the curves never reach p")] * bool(share)
        for share in draws.isna().mean()
    ]
    return from_axis(draws.quantile(confidence.chances).to_numpy().T, log), remarks
