"""The parts of a report that are for fits of several groups."""

from collections.abc import Iterator
from typing import Any

from bquantal.analysis.grouped import GroupedFit
from bquantal.analysis.model_free import GroupedModelFreeFit
from bquantal.analysis.regression import RegressionFit
from bquantal.inference.scatter import SIGNIFICANCE
from bquantal.reports import link_checks
from bquantal.reports.headline import weights_table
from bquantal.reports.page import Block, Section, Table, Text, attempt, gap
from bquantal.reports.request import Request
from bquantal.reports.tables import table_of

# Beyond these, work that is done one group at a time would take minutes and fill many pages.
MOST_CHECKED, _MOST_COMPARED = 20, 100


def first_fit(fits: GroupedFit) -> Any:
    """All groups have one kind of fit, which this shows. None if no group has any."""
    failures = fits.failures
    return next((fits[name] for name in fits if name not in failures), None)


def details(fits: GroupedFit, one: Any, request: Request) -> Iterator[Block]:
    if isinstance(fits, GroupedModelFreeFit):
        yield table_of(fits.table, "Each group's working", digits=6)
        return
    if one is None:
        yield gap("Parameters", "No group has a fit.")
        return
    in_result = ("L50", "estimate", "lower", "upper", "slope", "slope_se", "trials")
    table = fits.table
    plain = [
        end for end, x in {"floor": 0, "ceiling": 1}.items() if (table[end].dropna() == x).all()
    ]
    yield table_of(
        table, "Each group's curve and its goodness of fit", without=[*in_result, *plain]
    )
    if hasattr(one, "parametric"):
        yield from attempt("The verdict on the model", lambda: link_checks.verdicts(fits))
    if hasattr(one, "bandwidth"):
        return
    if len(fits) > _MOST_COMPARED:
        yield gap(
            "Limits of the parameters", f"They are listed for at most {_MOST_COMPARED} groups."
        )
        return
    asked = request.of_coefficients
    yield from attempt(
        "Parameters", lambda: [table_of(fits.coefficients(**asked), "The parameters of each curve")]
    )
    if hasattr(one, "fits"):
        yield weights_table(fits.weights)
    if isinstance(one, RegressionFit):
        yield from attempt(
            "Tests of the terms", lambda: [table_of(fits.tests(), "Tests of the terms")]
        )


def comparisons(fits: GroupedFit, one: Any, request: Request) -> Section:
    """Potency. If it was asked for, an error is the user's to see."""
    what, asked = "Relative potency", request.among("reference", "parallel")
    is_of_one_link = (
        fits.method == "mle" and hasattr(one, "link") and not isinstance(one, RegressionFit)
    )
    if asked:
        blocks = list(_potency(fits, request))
    elif one is None:
        blocks = [gap(what, "No group has a fit.")]
    elif not is_of_one_link:
        blocks = [gap(what, "It needs fits of one link by maximum likelihood, without formulas.")]
    elif len(fits) > _MOST_COMPARED:
        blocks = [
            gap(what, f"With over {_MOST_COMPARED} groups, it needs a reference to be named.")
        ]
    else:
        blocks = attempt(what, lambda: _potency(fits, request))
    return Section("The groups compared", blocks)


def _potency(fits: GroupedFit, request: Request) -> Iterator[Block]:
    test = fits.parallel_test()
    differ = test.p_value < SIGNIFICANCE
    verdict = (
        "The slopes differ, so no one potency holds at every p"
        if differ
        else "The data do not show that the slopes differ"
    )
    scatter = f", as an F test with dispersion {test.dispersion:.3g}" * (test.dispersion != 1)
    figures = (
        f"likelihood ratio {test.statistic:.4g} on {test.df} df{scatter}, P = {test.p_value:.2g}"
    )
    yield Text(
        f"{verdict}: {figures}." + f" ({test.note})" * bool(test.note),
        "caution" if differ else "verdict",
    )
    failures = fits.failures
    reference = request.get(
        "reference", next((name for name in fits if name not in failures), None)
    )
    for parallel in (
        [request.get("parallel")] if "parallel" in request.given else [True, False][: 1 + differ]
    ):
        p = None if parallel else request.get("p")
        yield _potency_table(
            fits.potency(reference, request.confidence, p=p, parallel=parallel), fits.log
        )


def _potency_table(potency: Any, log: bool) -> Table:
    meaning = "over the group's" if log else "less the group's"
    headings = {
        "estimate": "Potency",
        "resistance_lower": "Lower limit",
        "resistance_upper": "Upper limit",
    }
    potency.insert(1, "reference", potency.pop("reference"))
    return table_of(potency, f"Relative potency: the reference's L_p {meaning}", headings)
