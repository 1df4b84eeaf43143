"""The tables that `bquantal fit` can be asked for, from a fit or from a posterior."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import click

import bquantal as bq
from bquantal.cli.given import Given
from bquantal.cli.options import MODEL_FREE, SECTIONS, flag_of
from bquantal.cli.output import Table

OPTIONS = (*SECTIONS["Tables"], *SECTIONS["Limits"])
_OF_RANDOM_EFFECTS = ("by", "population")
OF_POSTERIORS = (
    *("p", "upper", "lower", "probability_at", "coefficients", "at", "versus"),
    *("confidence", "side", "absolute", *_OF_RANDOM_EFFECTS),
)
# Each of these asks for a table of its own. The first few take over -p.
_WITH_P = ("versus", "potency", "reference", "compare_links")
_TABLES = (*_WITH_P, "upper", "lower", "probability_at", "coefficients", "tests", "parallel_test")
_LIMITS = ("confidence", "side", "interval")
_FIGURES = ("parameters", "floor", "ceiling", "loglik", "aic", "dispersion")
_OF_GROUPS = ("trials", "scale", "slope", "slope_se", "pearson", "df", "dispersion")


def check_combinations(given: Given) -> None:
    given.needs("versus", "at")
    given.needs("parallel", "potency", "reference")
    given.needs("loo", "compare_links")
    given.excludes(
        "compare_links", "method", "firth", "robust", "local", "model", "location", "scale"
    )
    for name in (*_OF_RANDOM_EFFECTS, "save", "pointwise"):
        given.needs(name, "bayes")


def shares(given: Given) -> list[float]:
    """Every p that some table needs."""
    bounded = [*given.get("lower", ()), *given.get("upper", ())]
    usual = given.get("p", [0.5] * (_shows_levels(given) or "versus" in given))
    return list(dict.fromkeys([*usual, *bounded])) or [0.5]


def _shows_levels(given: Given) -> bool:
    """The table of L_p is the default. Beside others, it comes with a -p that they leave."""
    return given.keys().isdisjoint(_WITH_P if "p" in given else _TABLES)


def answer(
    data: Any, result: Any, model: dict[str, Any], given: Given
) -> tuple[list[str], list[Table], dict[str, Any]]:
    """The result's sentences, the tables that were asked for, and the options of its plot."""
    # A plot marks either bounds or intervals.
    drawn = [*given.keys() & {"upper", "lower"}] or ["p", "side"]
    if is_posterior(result):
        lines, tables = bq.summary(result).describe(), [*_of_posterior(result, given)]
    elif has_only_shares(result):
        lines, tables = _of_single_levels(result, given)
    else:
        tables = [*_of_fit(data, result, model, given)]
        lines = result.describe() + _gaps(result, tables)
        drawn += ["interval", "absolute"]
    asked = {name: given[name] for name in (*drawn, "confidence", "at") if name in given}
    given.refuse_rest("does not apply to any table that was asked for")
    return lines, tables, asked


def _of_fit(data: Any, result: Any, model: dict[str, Any], given: Given) -> Iterator[Table]:
    is_grouped, log = isinstance(result, bq.GroupedFit), result.log
    if not {"location", "scale"} & model.keys():
        for name in ("at", "tests"):
            given.needs(name, "location", "scale")
    if _shows_levels(given):
        table_of = result.summary if is_grouped else result.quantile
        rows = table_of(**given.take("p", *_LIMITS, "absolute", "at"))
        yield Table("quantile", "L_p", _with_fitted_scale(rows, result), log)
    if given.keys() & {"upper", "lower"}:
        asked = given.take("upper", "lower", "confidence", "interval", "absolute", "at")
        rows = _with_fitted_scale(bq.bounds(result, **asked), result)
        yield Table("bounds", "Bounds on L_p", rows, log)
    if levels := given.value("probability_at"):
        rows = result.probability(levels, **given.take(*_LIMITS, "at"))
        yield Table("probability", "P(response)", rows)
    if "versus" in given:
        if is_grouped:
            raise click.UsageError(
                "--versus needs one model for all groups: add group to --location."
            )
        rows = result.contrast(**given.take("p", *_LIMITS, "at", "versus"))
        yield Table("contrast", "Contrast", rows, log)
    yield from _of_groups(result, given)
    if given.value("coefficients"):
        yield _indexed("coefficients", "Coefficients", result.coefficients(**given.take(*_LIMITS)))
    if given.value("tests"):
        yield _indexed("tests", "Each term's effect", result.tests())
    if given.value("compare_links"):
        yield _compared_links(data, model, given, log)
    elif is_grouped and isinstance(model.get("link"), list):
        yield _indexed("weights", "Weights of the links", result.weights)


def _of_groups(result: Any, given: Given) -> Iterator[Table]:
    import pandas as pd

    for name in ("potency", "reference", "parallel_test"):
        if name in given and not isinstance(result, bq.GroupedFit):
            raise click.UsageError(f"{flag_of(name)} needs a fit for each of several groups.")
    if given.take("potency", "reference"):
        asked = with_reference(given.take("reference", "confidence", "p", "parallel"), result)
        title = "Relative potency" if result.log else "Potency, as a difference of levels,"
        yield Table("potency", title, result.potency(**asked), result.log)
    if given.value("parallel_test"):
        rows = pd.DataFrame([result.parallel_test()])
        yield Table("parallel_test", "The likelihood-ratio test of one common slope", rows)


def with_reference(asked: dict[str, Any], result: Any) -> dict[str, Any]:
    """The reference was typed as text, but a group's name may be a number."""
    if "reference" not in asked or not isinstance(result, bq.GroupedFit):
        return asked
    named = {str(group): group for group in result.groups}
    return asked | {"reference": named.get(asked["reference"], asked["reference"])}


def _compared_links(data: Any, model: dict[str, Any], given: Given, log: bool) -> Table:
    asked = model | given.take("p", "confidence", "loo", "seed")
    if link := asked.pop("link", None):
        asked["links"] = link if isinstance(link, list) else [link]
    return Table("links", "L_p under each link", bq.compare_links(data, **asked), log)


def _of_posterior(result: Any, given: Given) -> Iterator[Table]:
    log = bool(result.attrs["log"])
    summary = partial(bq.summary, result)
    if _shows_levels(given):
        rows = summary(**given.take("confidence", "side", "at", *_OF_RANDOM_EFFECTS)).table
        rows = rows[rows["p"].isin(given.value("p", [0.5]))]
        yield Table("quantile", "L_p", _with_drawn_scale(rows, result), log)
    if given.keys() & {"upper", "lower"}:
        asked = given.take("upper", "lower", "confidence", "at", *_OF_RANDOM_EFFECTS)
        rows = _with_drawn_scale(bq.bounds(result, **asked), result)
        yield Table("bounds", "Bounds on L_p", rows, log)
    if levels := given.value("probability_at"):
        rows = summary().probability(levels, **given.take("confidence", "side", "at"))
        yield Table("probability", "P(response)", rows)
    if "versus" in given:
        asked = given.take("p", "confidence", "side", "at", "versus", "population")
        yield Table("contrast", "Contrast", bq.contrast(result, **asked), log)
    if given.value("coefficients"):
        rows = summary().coefficients(**given.take("confidence", "side"))
        yield _indexed("coefficients", "Coefficients", rows)


def _indexed(name: str, title: str, rows: Any) -> Table:
    return Table(name, title, rows.reset_index())


def _with_fitted_scale(rows: Any, result: Any) -> Any:
    if isinstance(result, bq.GroupedFit) and "scale" not in rows:
        # Some fits have no one scale.
        with suppress(bq.InputError):
            return _with_scale(rows, result.scale)
    return rows


def _with_drawn_scale(rows: Any, result: Any) -> Any:
    scale = result.posterior.get("scale")
    if scale is None or "group" not in scale.dims:
        return rows
    return _with_scale(rows, scale.median(("chain", "draw")).to_pandas())


def _with_scale(rows: Any, scale: Any) -> Any:
    rows = rows.copy()
    rows.insert(1, "scale", rows["group"].map(scale.to_dict().get))
    return rows


def with_limits_first(table: Table) -> Table:
    """For programs: a group's own figures go last, so that the other columns keep their places."""
    if table.name not in ("quantile", "bounds") or "group" not in table.rows:
        return table
    return table._replace(rows=table.rows[sorted(table.rows, key=_OF_GROUPS.__contains__)])


def _gaps(result: Any, tables: list[Table]) -> list[str]:
    """Why rows are missing or empty."""
    unreached = (p for table in tables for p in table.rows.attrs.pop("unreached", []))
    lines = [
        f"The curve does not reach p = {p:g} within the tested levels."
        for p in dict.fromkeys(unreached)
    ]
    if isinstance(result, bq.GroupedFit) and result.failures and result.method == "mle":
        lines.append("For a group without a fit, --bayes gives an answer.")
    return lines


def is_posterior(result: Any) -> bool:
    return not isinstance(result, bq.Fit | bq.GroupedFit)


def has_only_shares(result: Any) -> bool:
    from bquantal.analysis.grouped import has_no_curve

    return not is_posterior(result) and has_no_curve(result)


def no_curve(name: str) -> Exception:
    return bq.InputError(
        f"{flag_of(name)} needs a curve, and data at a single level have none.", "single-level"
    )


def _of_single_levels(result: Any, given: Given) -> tuple[list[str], list[Table]]:
    import pandas as pd

    asked, levels = given.take(*_LIMITS), given.value("probability_at")
    for name in given.left():
        raise no_curve(name)
    is_grouped = isinstance(result, bq.GroupedFit)
    if levels or not is_grouped:
        rows = result.probability(levels or result.data.level[0], **asked)
    else:
        fits = (result[name] for name in result)
        rows = pd.concat([fit.probability(fit.data.level[0], **asked) for fit in fits])
        rows.insert(0, "group", list(result))
    lines = ["No curves, as each group has a single level."] if is_grouped else result.describe()
    return lines, [Table("probability", "P(response)", rows)]


def facts_of(data: Any, result: Any) -> dict[str, Any]:
    """What JSON has besides the tables, so that no program need parse the sentences."""
    facts: dict[str, Any] = {"source": dataclasses.asdict(data.source)}
    facts["level"] = data.label._asdict()
    if isinstance(result, bq.GroupedFit):
        if result.method in MODEL_FREE:
            failures = result.failures
            fitted = (name for name in result if name not in failures)
            facts["working"] = {name: dict(result[name].working) for name in fitted}
        return facts
    result = bq.summary(result) if is_posterior(result) else result
    facts["notes"] = [{"code": note.code, "text": note} for note in result.notes]
    if isinstance(result, bq.ModelFreeFit):
        facts["working"] = dict(result.working)
    elif isinstance(result, bq.Fit) and not has_only_shares(result):
        facts |= {name: getattr(result, name) for name in _FIGURES}
    # A local fit has a method of this name.
    weights: Any = getattr(result, "weights", None)
    if hasattr(weights, "to_dict"):
        facts["weights"] = weights.T.to_dict()
    return facts
