"""Why a regression has no maximum, read from the direction in which its search runs off."""

import numpy as np

from bquantal.core.advice import call
from bquantal.core.checks import Floats
from bquantal.core.errors import FitError
from bquantal.core.syntax import spelled
from bquantal.inference.regression.climbing import Summit
from bquantal.inference.regression.layout import Layout
from bquantal.models.formulas.terms import Basis, term_name

# A part of the direction that is smaller than this share of it is the remains of converging.
_NEGLIGIBLE = 1e-3


def explained(layout: Layout, summit: Summit) -> FitError:
    change = summit.step.change[: layout.angles_from]
    change = change / (np.abs(change).max() or 1)
    change[np.abs(change) < _NEGLIGIBLE] = 0
    of_scale, of_location = np.append(0, change[layout.scale_from :]), change[: layout.slope_at]
    is_plain, code = layout.curve.asymptotes.are_plain, "separation"
    advice = "Use " + f"{spelled(method='firth')} or " * is_plain + call("posterior")
    if layout.scale and of_scale.any():
        terms = _terms(layout.scale, of_scale)
        cause = f"for some values of {terms} the scale is zero (no overlap) or infinite (no trend)"
        advice += f", or drop {terms} from the scale formula"
    elif change[layout.slope_at : layout.scale_from].any():
        terms = _terms(layout.location, of_location) if layout.location else ""
        cause = f"{f'given {terms}, ' if terms else ''}the level separates the outcomes"
        code = "no-overlap" if is_plain else "step"
    elif layout.location and (terms := _terms(layout.location, of_location)):
        rows = _levels_of(layout, of_location @ layout.observed.location)
        cause = f"the outcomes are separated by {terms}{rows}"
        advice += f", or drop {terms}"
    elif not is_plain:
        cause, code = "the best curve between the floor and the ceiling is a step", "step"
    else:
        cause, code = "the likelihood is flat where the search ended", "no-convergence"
    return FitError(f"No maximum-likelihood estimate exists: {cause}.", code, f"{advice}.")


def _terms(basis: Basis, change: Floats) -> str:
    # On the diagonal is each column's coefficient for a unit of what is new in it.
    sizes = np.abs(basis.to_intercept_coding @ change / basis.to_intercept_coding.diagonal())
    moving = np.flatnonzero(sizes[1:] > 0.02 * np.abs(change).max()) + 1
    return ", ".join(dict.fromkeys(term_name(basis.terms.owners[column]) for column in moving))


def _levels_of(layout: Layout, shift: Floats) -> str:
    """The levels of a factor, if they hold just the rows that move."""
    moves = np.abs(shift) > 0.02 * np.abs(shift).max()
    for name, column in layout.problem.observed.columns.items():
        codes = np.unique(column.values[moves])
        if column.levels and not moves.all() and (np.isin(column.values, codes) == moves).all():
            levels = " or ".join(repr(column.levels[code]) for code in codes[:8])
            return f", as the rows where {name} is {levels} do not locate their curve"
    return ""
