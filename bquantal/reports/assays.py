"""The report of a fit: of an assay, or of a list of shots from a sequential test."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bquantal.analysis.grouped import GroupedFit
from bquantal.analysis.model_free import GroupedModelFreeFit, ModelFreeFit
from bquantal.analysis.regression import RegressionFit
from bquantal.analysis.sequential import SequentialFit
from bquantal.core.data import Data
from bquantal.reports import glossary, groups, link_checks, observations, shot_lists, single_levels
from bquantal.reports.figures import plotted
from bquantal.reports.headline import (
    cautions,
    chances_table,
    coefficients_table,
    contrast_table,
    headline,
    weights_table,
)
from bquantal.reports.page import Block, Facts, Page, Section, Text, attempt, gap, percent
from bquantal.reports.request import OF_CURVES, Request
from bquantal.reports.tables import number, table_of

_MOST_FIGURES = 4
_TAIL = 0.02


def page(fit: Any, request: Request) -> Page:
    facts = observations.facts(fit.data.label, fit.data.responses.sum(), fit.data.trials.sum())
    facts += [("Groups", f"{len(fit):,}")] if isinstance(fit, GroupedFit) else []
    if single_levels.has_no_curve(fit):
        return Page("Assay report", "", facts, single_levels.sections(fit, request))
    one = groups.first_fit(fit) if isinstance(fit, GroupedFit) else fit
    request.allow_only(_options(fit, one), "this fit")
    is_model_free = isinstance(fit, ModelFreeFit | GroupedModelFreeFit)
    sections = [
        _result(fit, request),
        Section("The fit", [*_figures(fit, one, request), *_details(fit, one, request)]),
    ]
    if isinstance(fit, GroupedFit):
        sections += groups.comparisons(fit, one, request)
    if _has_link_checks(fit, one):
        sections.append(_links(fit, one, request))
    is_test = isinstance(fit, SequentialFit) or shot_lists.designs_of(fit)
    sections += [shot_lists.section(fit)] if is_test else []
    has_chances = not (is_model_free or isinstance(one, RegressionFit))
    remark = "Each group has the shared controls as a row of its own." * groups.share_controls(fit)
    sections.append(
        observations.section(
            fit.data, {"fitted chance": partial(_chances, fit)} if has_chances else {}, remark
        )
    )
    sections.append(glossary.method_section(_assumptions(fit, one), sections))
    return Page("Test report" if is_test else "Assay report", "", facts, sections)


def _has_link_checks(fit: Any, one: Any) -> bool:
    is_model_free = isinstance(fit, ModelFreeFit | GroupedModelFreeFit)
    return one is not None and not is_model_free and not hasattr(one, "bandwidth")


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
        text = f"There is no fit for {len(fit.failures):,} of the {len(fit):,} groups; the notes say why."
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


def _figures(fit: Any, one: Any, request: Request) -> list[Block]:
    asked = {"confidence": request.confidence, **request.of_tables}
    is_model_free = isinstance(fit, ModelFreeFit | GroupedModelFreeFit)
    shares = request.shown([])
    asked |= {"p": shares} if shares else {}
    limits = f"with {percent(request.confidence)} two-sided limits"
    if is_model_free:
        return plotted(f"The data and the estimate of L_p, {limits}.", fit, **asked)
    caption = f"The data and the fitted curve, {limits}."
    has_tail = any(not _TAIL <= p <= 1 - _TAIL for p in shares)
    if has_tail or isinstance(fit, SequentialFit):
        blocks = plotted(
            f"{caption} The scale is a probability scale.", fit, scale="probability", **asked
        )
    else:
        blocks = plotted(caption, fit, **asked)
    if isinstance(fit, RegressionFit):
        columns = fit.inference.problem.observed.columns
        numbers = [
            name for name, each in columns.items() if each.levels is None and name not in fit.held
        ]
        for name in numbers[:_MOST_FIGURES]:
            others = {key: x for key, x in request.get("at", {}).items() if key != name}
            blocks += plotted(
                f"L_p against {name}, {limits}.",
                fit,
                against=name,
                **asked | {"at": others or None},
            )
    return blocks


def _details(fit: Any, one: Any, request: Request) -> Iterator[Block]:
    if isinstance(fit, GroupedFit):
        yield from groups.details(fit, one, request)
        return
    if isinstance(fit, ModelFreeFit):
        yield table_of(fit.working_table, "The method's working", digits=6)
        yield from (Text(line) for line in fit.working_lines())
        return
    asked = request.of_coefficients
    model = getattr(fit, "parametric", fit)
    if model is fit and hasattr(fit, "bandwidth"):
        yield gap("Parameters", "A local fit has none.")
    else:
        own = asked if model is fit else {"confidence": request.confidence}
        yield from attempt(
            "Parameters", lambda: [coefficients_table(model.coefficients(**own), fit.data.label)]
        )
    if hasattr(model, "fits"):
        yield weights_table(model.weights)
    if isinstance(fit, RegressionFit):
        yield from attempt(
            "Tests of the terms", lambda: [table_of(fit.tests(), "Tests of the terms")]
        )
    if model is not fit:
        yield from link_checks.verdicts(fit)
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
    chances, failures = np.full(len(rows), np.nan), fit.failures
    for code in np.unique(rows.group_codes):
        if (name := rows.group_names[code]) not in failures:
            own = rows.group_codes == code
            chances[own] = fit[name].predict(rows.level[own])
    return chances


def _assumptions(fit: Any, one: Any) -> list[Block]:
    blocks: list[Block] = [glossary.LEVELS, Text(f"{fit.describe()[0].rstrip('.')}.")]
    if one is None or isinstance(one, ModelFreeFit):
        return blocks
    options = one.inference.problem.options
    if hasattr(one, "parametric") or not hasattr(one, "bandwidth"):
        if not options.function and not options.averaged:
            has_ends = (one.floor, one.ceiling) != (0, 1)
            blocks.append(glossary.curve_in_words(options.link.name, fit.log, has_ends))
    if options.formulas:
        blocks.append(glossary.FORMULAS)
    return blocks
