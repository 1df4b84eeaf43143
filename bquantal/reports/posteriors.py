"""The report of a posterior."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from bquantal.analysis import diagnostics
from bquantal.analysis.formula_tables import contrast
from bquantal.analysis.inference_data import StoredPosterior, elpd_loo
from bquantal.analysis.summary import PosteriorSummary, summary
from bquantal.core import checks
from bquantal.core.calls import Call
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.syntax import at_command_line, spelled
from bquantal.core.table import Confidence
from bquantal.plots.styles import MOST_STYLES
from bquantal.reports import glossary, observations
from bquantal.reports.figures import against_each, figure, plotted
from bquantal.reports.headline import (
    cautions,
    chances_table,
    coefficients_table,
    contrast_table,
    headline,
    weights_table,
)
from bquantal.reports.page import Block, Facts, Page, Section, Text, gap, percent
from bquantal.reports.request import Request
from bquantal.reports.tables import number, table_of

_OPTIONS = ("p", "upper", "lower", "confidence", "probability_at")
_OF_FORMULAS = ("at", "versus", "by", "population")
_MOST_QUANTITIES, _MOST_TRACES, _TRACE_POINTS = 60, 4, 250
_DEFAULT_PRIOR = (
    "The prior is the weak default, in the units of the tested levels. The location is Student's t "
    "on 3 df about their mean, 4 mean absolute deviations wide. The logarithm of the scale is t on "
    "7 df about 0.6 such deviations, 1.5 wide."
)
_SAMPLING = Text(
    "The draws are by the No-U-Turn sampler (NUTS). R-hat compares its chains, and should be under "
    "1.01. The effective sample size (ESS) is how many independent draws they are worth, in the "
    "middle of the posterior and in its tails; about 400 is enough. A divergence is a step that "
    "the sampler could not follow, and there should be none."
)


def page(result: Any, request: Request) -> Page:
    stored = StoredPosterior.of(result)
    request.allow_only(_OPTIONS + _OF_FORMULAS * stored.has_formulas, "this posterior")
    found = summary(result, request.confidence, **request.of_tables)
    data = diagnostics.all_rows(stored)
    predicted = diagnostics.predicted_counts(stored, Confidence.of(request.confidence))
    has_ranges = predicted is not None and (data.trials > 1).any()
    sections = [
        Section("Result", list(_result(stored, found, request))),
        Section("The curve", list(_curve(stored, found, data, request))),
        Section("The prior", list(_prior(stored, request))),
        Section("Sampling", list(_sampling(stored))),
        Section("Checks of the model", list(_checks(stored, data, predicted, request))),
        observations.section(
            data, {"predicted responses": partial(_ranges, predicted)} if has_ranges else {}
        ),
    ]
    opening: list[Block] = [glossary.LEVELS, Text(f"{found.heading}.")]
    if len(stored.links) == 1 and stored.links[0]:
        has_ends = any(end is not None for end in stored.asymptotes(0))
        opening.append(
            glossary.curve_in_words(stored.link_names[0], bool(stored.attrs["log"]), has_ends)
        )
    opening += [glossary.FORMULAS] * stored.has_formulas + [_SAMPLING]
    also = ["MRR1"] * (stored.curve_levels is not None) + ["averaged"] * (
        stored.weights is not None
    )
    facts = observations.facts(data)
    return Page(
        "Posterior report",
        "",
        facts,
        [*sections, glossary.method_section(opening, sections, *also)],
    )


def _result(stored: StoredPosterior, found: PosteriorSummary, request: Request) -> Iterator[Block]:
    levels, confidence = found.table, request.confidence
    if "p" in request.given:
        p, drawn = checks.probabilities("p", request.get("p")), stored.p.tolist()
        checks.require_rows(np.isin(p, drawn), "p", p, f"the posterior was drawn for p in {drawn}")
        levels = levels[levels["p"].isin(p)]
    bounds = request.bounds(stored.result, **request.of_tables)
    yield from cautions(found.notes)
    yield from headline(levels, bounds, stored.label, confidence, found.notes)
    if (at_levels := request.get("probability_at")) is not None:
        yield chances_table(
            found.probability(at_levels, confidence, **request.among("at")), stored.label
        )
    if "versus" in request.given:
        request.require("versus", "at")
        asked = request.among("at", "versus", "population")
        table = contrast(stored.result, levels["p"].unique(), confidence, **asked)
        yield contrast_table(table, bool(stored.attrs["log"]))


def _curve(
    stored: StoredPosterior, found: PosteriorSummary, data: Data, request: Request
) -> Iterator[Block]:
    asked = {"confidence": request.confidence, **request.bounded, **request.among("at")}
    is_tail = request.has_tail and len(stored.groups) <= MOST_STYLES
    caption = "The data and the posterior" + ", on a probability scale" * is_tail
    caption += ", for the typical unit" * bool(request.among("by", "population"))
    shape = {"scale": "probability"} if is_tail else {"rows": len(stored.groups)}
    yield from plotted(f"{caption}.", stored.result, **asked, **shape)
    numbers = [each.name for each in data.covariate_columns if each.levels is None]
    yield from against_each(stored.result, numbers, asked)
    yield coefficients_table(found.coefficients(request.confidence), stored.label)
    if found.weights is not None:
        yield weights_table(found.weights)
    if found.notes:
        yield Text(" ".join(note.sentence for note in found.notes))


def _prior(stored: StoredPosterior, request: Request) -> Iterator[Block]:
    call = Call.from_json(stored.attrs["call"]) if "call" in stored.attrs else None
    stated = call.arguments.get("prior") if call else None
    if stated and stated.text != "None":
        yield Facts([("Stated prior", stated.text)])
        yield Text("Whatever it leaves open has the weak default prior.")
    elif call and not stored.has_formulas and "pool" not in call.arguments:
        yield Text(_DEFAULT_PRIOR)
    elif call:
        yield Text("The prior is the weak default, in the units of the tested levels.")
    draws, rest = _first(diagnostics.chains(stored, "prior"))
    if not draws:
        yield gap("The prior's ranges", "This posterior holds no draws from its prior.")
        return
    ranges = diagnostics.range_table(draws, Confidence.of(request.confidence))
    caption = f"The median and the middle {percent(request.confidence)} of draws from the prior"
    table = table_of(ranges, caption, {"estimate": "Median"})
    table.remarks += rest
    yield table


def _first(quantities: Iterator[tuple[str, Floats]]) -> tuple[dict[str, Floats], list[str]]:
    """As many as a table shows, with a remark if there are more."""
    first, more = dict(islice(quantities, _MOST_QUANTITIES)), sum(1 for _ in quantities)
    return first, [f"Abridged: {more:,} further quantities are not listed."] * bool(more)


def _sampling(stored: StoredPosterior) -> Iterator[Block]:
    draws, rest = _first(diagnostics.chains(stored))
    chains, length = next(iter(draws.values())).shape
    yield Facts(
        [
            ("Draws", f"{chains} chains of {length:,}"),
            ("Divergences", f"{diagnostics.divergences(stored):,}"),
        ]
    )
    figures = diagnostics.convergence_table(draws).round({"r_hat": 3, "ess_bulk": 0, "ess_tail": 0})
    headings = {"r_hat": "R-hat", "ess_bulk": "Bulk ESS", "ess_tail": "Tail ESS"}
    table = table_of(figures, "Convergence of the chains", headings, digits=7)
    table.remarks += rest
    yield table
    moving = [(name, x) for name, x in draws.items() if np.isfinite(x).all() and np.ptp(x) > 0]
    if traced := dict(moving[:_MOST_TRACES]):
        caption = "Each chain's draws, thinned, and their density. The chains should look alike."
        yield figure(caption, partial(_draw_traces, traced), 0.5 + 1.05 * len(traced))


def _draw_traces(draws: dict[str, Floats], canvas: Any) -> None:
    rows = canvas.subplots(len(draws), 2, squeeze=False, sharey="row", width_ratios=[5, 1])
    for (trace, density), (name, own) in zip(rows, draws.items(), strict=True):
        step = -(-own.shape[1] // _TRACE_POINTS)
        trace.plot(np.arange(0, own.shape[1], step), own[:, ::step].T, linewidth=0.6, alpha=0.8)
        trace.set_title(name, loc="left", fontsize="medium", parse_math=False)
        trace.margins(x=0)
        trace.spines[["top", "right"]].set_visible(False)
        trace.label_outer()
        density.hist(own.ravel(), 40, orientation="horizontal", histtype="stepfilled", color="0.6")
        density.set_axis_off()
    rows[-1, 0].set_xlabel("draw")


def _checks(
    stored: StoredPosterior, data: Data, predicted: Any, request: Request
) -> Iterator[Block]:
    if predicted is None:
        needed = {"bayes": True} if at_command_line() else {}
        why = f"They need a posterior that was drawn with {spelled(**needed, pointwise=True)}."
        yield gap("The predictive check and the leave-one-out score", why)
        return
    if (data.trials > 1).any():
        outside = np.count_nonzero(
            (data.responses < predicted[0]) | (data.responses > predicted[1])
        )
        yield Text(
            f"In {outside:,} of the {len(data):,} rows, the number of responses lies outside the "
            f"{percent(request.confidence)} range that the posterior predicts. The table of data "
            "has those ranges."
        )
    else:
        yield gap(
            "The predictive check", "Each row is one trial, whose outcome no range rules out."
        )
    if "log_likelihood" not in stored.result:
        yield gap("The leave-one-out score", "This posterior has no likelihood of its own.")
        return
    elpd, error, pareto_k = elpd_loo(stored.result)
    rough = ": one row has great influence, so the score is rough" * (pareto_k > 0.7)
    yield Facts(
        [
            ("Leave-one-out score", f"elpd {number(elpd)}, with standard error {number(error, 2)}"),
            ("Largest Pareto k", f"{pareto_k:.2f}{rough}"),
        ]
    )


def _ranges(predicted: Any, rows: Data) -> list[str]:
    return [f"{least} to {most}" for least, most in predicted[:, : len(rows)].astype(int).T]
