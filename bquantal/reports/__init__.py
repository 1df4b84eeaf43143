"""`bq.report`: one self-contained HTML page for a test, a fit, a posterior or a study."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from bquantal.analysis.grouped import GroupedFit
from bquantal.analysis.inference_data import is_posterior
from bquantal.analysis.result import Fit
from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.core.links import LinkLike
from bquantal.lab.experiment import Experiment
from bquantal.reports import assays, live_tests, posteriors, provenance, saving, studies
from bquantal.reports.request import Request
from bquantal.simulation.simulate import Simulation
from bquantal.studies.compare import Study
from bquantal.studies.plan import Plan

_PAGES: dict[type, Any] = {
    Experiment: live_tests.page,
    Fit: assays.page,
    GroupedFit: assays.page,
    Study: studies.comparison_page,
    Simulation: studies.simulation_page,
    Plan: studies.plan_page,
}


def report(
    result: Any,
    path: str | PathLike[str],
    *,
    p: Any = None,
    upper: Any = None,
    lower: Any = None,
    confidence: float | None = None,
    interval: str | None = None,
    absolute: bool | None = None,
    probability_at: Any = None,
    links: LinkLike | Sequence[LinkLike] | None = None,
    check_link: bool | None = None,
    at: Mapping[str, Any] | None = None,
    versus: Mapping[str, Any] | None = None,
    reference: Any = None,
    parallel: bool | None = None,
    by: str | None = None,
    population: bool | None = None,
    estimator: str | None = None,
    settings: Mapping[str, Any] | None = None,
    requirement: float | None = None,
    title: str | None = None,
    fields: Mapping[str, Any] | None = None,
    remarks: str | Sequence[str] | None = None,
    command: str | None = None,
) -> Path:
    """Write a result as one HTML page that needs no other file and prints well. Returns its path.

    The page has the tables and figures, the method in plain words, the version, the input's
    SHA-256 and the code that makes it again. A part that the data cannot give says why.

    Args:
        result: An `Experiment`, a fit, a posterior, or what `compare`, `simulate` or `plan` gave.
        path: A name that ends in .html. It may replace an earlier report, and no other file.
        p: The shares whose L_p get an interval. By default 0.5, or those of the test or posterior.
        upper, lower: The shares whose L_p get a one-sided bound, as in `bq.bounds`.
        confidence: Of every interval and bound. By default 0.95.
        interval, absolute: As in `Fit.quantile` and `Experiment.estimate`.
        probability_at: Levels at which to give the chance of a response.
        links: Those under which to repeat a test's or a fit's answer. By default probit, logit,
            cloglog and loglog.
        check_link: False leaves out the other links and the robust fit, which take the longest.
        at, versus: With formulas, the covariates' values, and those for a contrast.
        reference, parallel: For groups, as in `GroupedFit.potency`.
        by, population: For a posterior with random effects, as in `bq.summary`.
        estimator, settings, requirement: For a test, as in `Experiment.estimate`.
        title: By default a test's own, or the name of the file that was read.
        fields: Your own entries for the heading, such as {"Lot": "A7"}, after a test's own.
        remarks: Paragraphs of your own, to go under the heading.
        command: The command that makes this page again, to show in place of Python code.
    """
    options = dict(locals())
    for name in ("result", "path", "title", "fields", "remarks", "command"):
        del options[name]
    page_of = next((page for kind, page in _PAGES.items() if isinstance(result, kind)), None)
    if page_of is None and not is_posterior(result):
        raise InputError(
            f"Cannot report a {type(result).__name__}.",
            advice="Give a test, a fit, a posterior or a study.",
        )
    rule = 'give them as {"Lot": "A7"}'
    checks.require(fields is None or isinstance(fields, Mapping), "fields", fields, rule)
    saving.checked_path(path)
    request = Request(**options)
    recipe = provenance.recipe_of(result)
    page = (page_of or posteriors.page)(result, request)
    page.title = str(title or page.title or recipe.file_name or page.kind)
    fields = {str(name): str(value) for name, value in (fields or {}).items()}
    page.fields += list(fields.items())
    page.remarks = [remarks] if isinstance(remarks, str) else list(map(str, remarks or ()))
    own = {
        name: x for name, x in {"title": title, "fields": fields, "remarks": remarks}.items() if x
    }
    page.sections.append(provenance.section(recipe, str(path), request.given | own, command))
    saving.save(page.html(recipe.digest), path)
    return Path(path)
