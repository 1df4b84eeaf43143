"""The report of a fit: of an assay, or of a list of shots from a sequential test."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bquantal.analysis.grouped import GroupedFit, has_no_curve
from bquantal.analysis.model_free import GroupedModelFreeFit, ModelFreeFit
from bquantal.analysis.regression import RegressionFit
from bquantal.analysis.sequential import SequentialFit
from bquantal.core.data import Data
from bquantal.plots.styles import MOST_STYLES
from bquantal.reports import glossary, groups, link_checks, observations, shot_lists, single_levels
from bquantal.reports.figures import against_each, plotted
from bquantal.reports.headline import (
    cautions,
    chances_table,
    coefficients_table,
    contrast_table,
    headline,
    weights_table,
)
from bquantal.reports.page import Block, Facts, Page, Section, Text, attempt, gap
from bquantal.reports.request import OF_CURVES, Request
from bquantal.reports.tables import number, table_of


def page(fit: Any, request: Request) -> Page:
    # A fit's own rows may lack controls that it did not need, or repeat those that groups share.
    data = fit.call.arguments["data"] if fit.call and not fit.call.group else fit.data
    facts = observations.facts(data)
    if has_no_curve(fit):
        return Page("Assay report", "", facts, single_levels.sections(fit, request))
    one = groups.first_fit(fit) if isinstance(fit, GroupedFit) else fit
    request.allow_only(_options(fit, one), "this fit")
    result = _result(fit, request)
    sections = [result, Section("The fit", [*_figures(fit, request), *_details(fit, one, request)])]
    if isinstance(fit, GroupedFit):
        sections.append(groups.comparisons(fit, one, request))
    if _has_link_checks(fit, one):
        sections.append(_links(fit, one, request))
        link_checks.warn_in(result, sections[-1])
    is_test = isinstance(fit, SequentialFit) or shot_lists.designs_of(fit)
    sections += [shot_lists.section(fit)] if is_test else []
    has_chances = not (_is_model_free(fit) or isinstance(one, RegressionFit))
    more = {"fitted chance": partial(_chances, fit)} if has_chances else {}
    sections.append(observations.section(data, more))
    sections.append(glossary.method_section(_assumptions(fit, one), sections))
    return Page("Test report" if is_test else "Assay report", "", facts, sections)


def _is_model_free(fit: Any) -> bool:
    return isinstance(fit, ModelFreeFit | GroupedModelFreeFit)


def _has_link_checks(fit: Any, one: Any) -> bool:
    return one is not None and not _is_model_free(fit) and not hasattr(one, "bandwidth")


def _options(fit: Any, one: Any) -> list[str]:
    names = [name for name in OF_CURVES if name not in ("links", "check_link")]
    if _has_link_checks(fit, one):
        names += ["check_link"] + ["links"] * (not hasattr(one, "model"))
    if isinstance(one, RegressionFit):
        names += ["at"] + ["versus"] * (one is fit)
    return names + ["reference", "parallel"] * isinstance(fit, GroupedFit)


def _result(fit: Any, request: Request) -> Section:
    is_grouped, label = isinstance(fit, GroupedFit), fit.data.label
    asked = {"confidence": request.confidence, **request.of_tables}
    levels = (fit.summary if is_grouped else fit.quantile)(**request.among("p"), **asked)
    bounds = request.bounds(fit, **request.of_tables)
    blocks = cautions([] if is_grouped else fit.notes, levels, bounds)
    if is_grouped and fit.failures:
        text = f"There is no fit for {len(fit.failures):,} of the {len(fit):,} groups."
        blocks.append(Text(text, "caution"))
    blocks += headline(levels, bounds, label, request.confidence)
    asked.pop("absolute", None)
    if (at_levels := request.get("probability_at")) is not None:
        blocks.append(chances_table(fit.probability(at_levels, **asked), label))
    if "versus" in request.given:
        request.require("versus", "at")
        contrast = fit.contrast(**request.among("p", "versus"), **asked)
        blocks.append(contrast_table(contrast, fit.log))
    return Section("Result", blocks)


def _figures(fit: Any, request: Request) -> list[Block]:
    asked = request.of_figures | request.of_tables
    if isinstance(fit, GroupedFit) and len(fit) > MOST_STYLES:
        return plotted("Each group's L_p.", fit, rows=len(fit), **asked)
    if _is_model_free(fit):
        return plotted("The data and the estimate of L_p.", fit, **asked)
    if request.has_tail or isinstance(fit, SequentialFit):
        caption = "The data and the fitted curve, on a probability scale."
        blocks = plotted(caption, fit, scale="probability", **asked)
    else:
        blocks = plotted("The data and the fitted curve.", fit, **asked)
    if isinstance(fit, RegressionFit):
        observed = fit.inference.problem.observed
        numbers = [name for name in observed.names if observed.columns[name].levels is None]
        blocks += against_each(fit, [name for name in numbers if name not in fit.held], asked)
    return blocks


def _details(fit: Any, one: Any, request: Request) -> Iterator[Block]:
    if isinstance(fit, GroupedFit):
        yield from groups.details(fit, one, request)
        return
    if isinstance(fit, ModelFreeFit):
        # Dixon and Mood's N is the sum of their n.
        yield table_of(fit.working_table, "The method's working", {"i": "i", "n": "n"}, digits=6)
        yield from map(Text, fit.working_lines())
        return
    model = getattr(fit, "parametric", fit)
    if model is not fit:
        caption = "The parameters of the model, which is one part of the mix"
        yield from attempt(
            "Parameters", lambda: [table_of(model.coefficients(request.confidence), caption)]
        )
    elif hasattr(fit, "bandwidth"):
        yield gap("Parameters", "A local fit has none.")
    else:
        asked, label = request.of_coefficients, fit.data.label
        yield from attempt(
            "Parameters", lambda: [coefficients_table(fit.coefficients(**asked), label)]
        )
    if hasattr(model, "fits"):
        yield weights_table(model.weights)
    if isinstance(fit, RegressionFit):
        yield from attempt(
            "Tests of the terms", lambda: [table_of(fit.tests(), "Tests of the terms")]
        )
    yield _goodness(fit)
    yield Text(" ".join(note.sentence for note in fit.notes))


def _goodness(fit: Any) -> Facts:
    pairs = [
        ("Log-likelihood", number(fit.loglik, 6)),
        ("AIC", number(fit.aic, 6)),
        ("Deviance", f"{number(fit.deviance)} on {number(fit.df_residual)} df"),
    ]
    if test := fit.pearson_test:
        pairs.append(
            ("Pearson's test", f"{test.statistic:.4g} on {test.df} df, P = {test.p_value:.2g}")
        )
    pairs.append(("Dispersion used", number(fit.dispersion, 3)))
    return Facts(pairs, "Goodness of fit")


def _links(fit: Any, one: Any, request: Request) -> Section:
    if isinstance(fit, GroupedFit) and len(fit) > groups.MOST_CHECKED:
        why = (
            f"They are made for at most {groups.MOST_CHECKED} groups. Report one group for its own."
        )
        return Section("Dependence on the link", [gap("These checks", why)])
    own = (
        None
        if hasattr(one, "fits") or hasattr(one, "model")
        else one.inference.problem.options.link
    )
    return link_checks.section(fit.call, own, request, request.get("p", 0.5), **request.of_tables)


def _chances(fit: Any, rows: Data) -> Any:
    if not isinstance(fit, GroupedFit):
        return fit.predict(rows.level)
    chances, fitted = np.full(len(rows), np.nan), set(fit) - set(fit.failures)
    for code in np.unique(rows.group_codes):
        if (name := rows.group_names[code]) in fitted:
            own = rows.group_codes == code
            chances[own] = fit[name].predict(rows.level[own])
    return chances


def _assumptions(fit: Any, one: Any) -> list[Block]:
    read = fit.data.source.describe() if fit.data.source else []
    lines = [line.rstrip(".") for line in fit.describe() if line not in read]
    is_brief = isinstance(fit, GroupedFit) and not _is_model_free(fit)
    blocks: list[Block] = [glossary.LEVELS, Text(f"{'. '.join(lines if is_brief else lines[:1])}.")]
    if one is None or _is_model_free(fit):
        return blocks
    options = one.inference.problem.options
    is_local = hasattr(one, "bandwidth") and not hasattr(one, "parametric")
    if not (is_local or options.function or options.averaged):
        has_ends = (one.floor, one.ceiling) != (0, 1)
        blocks.append(glossary.curve_in_words(options.link.name, fit.log, has_ends))
    return blocks + [glossary.FORMULAS] * bool(options.formulas)
