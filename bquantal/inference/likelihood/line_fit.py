"""The fit of one group."""

from bquantal.analysis.result import Fit
from bquantal.core.axis import to_axis
from bquantal.core.compiling import compiled
from bquantal.core.errors import FitError, InputError
from bquantal.core.links import Link
from bquantal.core.rows import Rows
from bquantal.inference.likelihood.bounded_line import BoundedLine, fit_bounded_line
from bquantal.inference.likelihood.failures import level_range, no_maximum
from bquantal.inference.likelihood.line import Line, fit_line
from bquantal.inference.problem import Assay
from bquantal.inference.scatter import Dispersion

_fit_line, _fit_bounded_line = compiled(fit_line), compiled(fit_bounded_line)


def fit_assay(
    assay: Assay, link: Link, log: bool, firth: bool = False, dispersion: Dispersion | None = None
) -> Fit:
    data = assay.data
    tested = level_range(data, log)
    rows = Rows.pack(to_axis(data.level, log), data.responses, data.trials)
    if assay.is_plain:
        found = _fit_line(link, rows, firth)
        line = Line(link, rows, found.centre, found.spread, firth)
    elif firth:
        raise InputError(
            'method="firth" is for curves from 0 to 1, but this one has a floor or a ceiling. '
            "Use maximum likelihood or bq.posterior."
        )
    else:
        found = _fit_bounded_line(link, rows, assay.floor, assay.ceiling)
        line = BoundedLine.of(link, rows, found.centre, found.spread, assay.floor, assay.ceiling)
    if not found.found:
        raise FitError(no_maximum(data, line, found, log))
    if assay.controls and (found.theta[1] < 0) != assay.falls:
        raise InputError(
            f"The {assay.controls} controls at level 0 go against the trend of the other rows. "
            "Fit the rows above level 0 alone, or use bq.mrr1."
        )
    return Fit(
        data, line, found, log=log, dispersion=dispersion, controls=assay.controls, tested=tested
    )
