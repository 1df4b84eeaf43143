"""How far the answer rests on the link: other links side by side, and the robust fit's verdict."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.fit import fit, mrr1
from bquantal.analysis.grouped import GroupedFit
from bquantal.core.calls import Call
from bquantal.core.errors import BquantalError, FitError
from bquantal.core.links import Link, as_links
from bquantal.core.notes import Note, Notes
from bquantal.reports.headline import bound_texts
from bquantal.reports.page import Block, Section, Text, attempt, capitalised, gap, level_name
from bquantal.reports.request import Request
from bquantal.reports.tables import NONE, number, printed_limits, table_of

LINKS = ("probit", "logit", "cloglog", "loglog")
_OF_CURVES = ("data", "link", "model", "log", "floor", "ceiling", "dispersion")
_ROBUST = "The robust fit's verdict"
_DISTRUSTED = "model-distrusted"
_UNJUDGED = "model-not-judged"
_VERDICTS = ("model-trusted", "model-in-doubt", _DISTRUSTED, _UNJUDGED)


def section(call: Call | None, own: Link | None, request: Request, p: Any, **asked: Any) -> Section:
    """`call` is that of `bq.fit`. Each link gets the same p, bounds and options, `asked`."""
    given = call.arguments if call else {}
    terms: tuple[str, ...] = ()
    if not request.get("check_link", True):
        blocks: list[Block] = [gap("These checks", "The report was asked to leave them out.")]
    elif call is None:
        blocks = [gap("These checks", "This fit is a part of another, whose report has them.")]
    else:
        blocks = [] if given.get("model") else other_links(call, own, request, p, asked)
        if given.get("location") is None and given.get("scale") is None:
            blocks, terms = blocks + robust_verdict(call), ("MRR1",)
        else:
            blocks.append(gap(_ROBUST, "It takes no formula and no fixed parameter."))
    return Section(f"Dependence on the {'model' if given.get('model') else 'link'}", blocks, terms)


def warn_in(result: Section, checks: Section) -> None:
    """A reader who stops at the result must still learn that the link is distrusted."""
    if any(isinstance(block, Text) and block.tone == "caution" for block in checks.blocks):
        text = f'The robust fit distrusts the curve behind these figures. See "{checks.heading}".'
        result.blocks.insert(0, Text(text, "caution"))


def other_links(call: Call, own: Link | None, request: Request, p: Any, asked: Any) -> list[Block]:
    listed = [*([own] if own else []), *as_links(request.get("links", LINKS))]
    links = {link.name: link for link in listed}
    return attempt(
        "The answer under other links", lambda: _compared(call, links, own, request, p, asked)
    )


def _compared(
    call: Call, links: dict[str, Link], own: Link | None, request: Request, p: Any, asked: Any
) -> Iterator[Block]:
    parts, failures, methods = [], {}, []
    for name, link in links.items():
        arguments: dict[str, Any] = call.arguments | {"link": link}
        try:
            fitted = _of_group(fit(**arguments), call)
        except BquantalError as error:
            failures[name] = error
            continue
        tables = [fitted.quantile(p, request.confidence, **asked), request.bounds(fitted, **asked)]
        for table in (table for table in tables if table is not None):
            parts.append(_cells(table, fitted).assign(link=name))
            methods.append(table.attrs["method"])
    if not parts:
        raise next(iter(failures.values()))
    cells = pd.concat(parts, ignore_index=True)
    table = table_of(
        _side_by_side(cells), "The same data under each link", {"aic": "AIC"}, digits=6
    )
    table.method = "; and ".join(dict.fromkeys(methods))
    if own:
        place = table.headings.index("Link")
        for row in table.rows:
            row.style = "chosen" * (row.cells[place] == own.name)
        table.remarks.append("The link in bold is the one that was used.")
    table.remarks.append(
        "A lower AIC is a better fit, but a difference under about 2 does not tell two links apart."
    )
    table.remarks += [f"No {name} fit: {error.cause}" for name, error in failures.items()]
    yield from _spreads(cells)
    yield table


def _of_group(result: Any, call: Call) -> Any:
    return result[call.group[0]] if call.group else result


def _cells(table: pd.DataFrame, fitted: Any) -> pd.DataFrame:
    """A row for each group or setting and each quantity, with its value and its text."""
    place = list(table).index("p")
    labels = table.iloc[:, :place]
    settings = [
        ", ".join(
            number(x) if name == "group" else f"{name} {number(x)}" for name, x in row.items()
        )
        for _, row in labels.iterrows()
    ]
    names = list(map(level_name, table["p"]))
    if table.columns[place + 1] == "side":
        sides = table.iloc[:, place + 1].tolist()
        names = [f"{side} bound on {name}" for side, name in zip(sides, names, strict=True)]
        values = np.where(np.array(sides) == "lower", table["lower"], table["upper"])
        texts = brief = bound_texts(table)
    else:
        printed, values = printed_limits(table), table["estimate"].to_numpy()
        brief = list(printed["estimate"])
        texts = [x if x == NONE else f"{x} ({a} to {b})" for x, a, b in printed.to_numpy()]
    if isinstance(fitted, GroupedFit):
        failures = fitted.failures
        aic = [np.nan if name in failures else fitted[name].aic for name in table["group"]]
    else:
        aic = fitted.aic
    columns = {"setting": settings, "quantity": names, "value": values, "text": texts}
    return pd.DataFrame(columns | {"brief": brief, "aic": np.round(aic, 2)})


def _side_by_side(cells: pd.DataFrame) -> pd.DataFrame:
    rows: dict[str, dict[str, dict[str, Any]]] = {}
    for cell in cells.to_dict("records"):
        start = {"for": cell["setting"]} if cell["setting"] else {}
        start |= {"link": cell["link"], "aic": cell["aic"]}
        row = rows.setdefault(cell["setting"], {}).setdefault(cell["link"], start)
        row[cell["quantity"]] = cell["text"]
    return pd.DataFrame([row for by_link in rows.values() for row in by_link.values()])


def _spreads(cells: pd.DataFrame) -> Iterator[Text]:
    """For one curve, each quantity's least and greatest value, in a sentence."""
    if cells["setting"].any():
        return
    spans = []
    for name, rows in cells.dropna(subset="value").groupby("quantity", sort=False):
        least, most = rows.sort_values("value").iloc[[0, -1]].to_dict("records")
        if least["link"] != most["link"]:
            ends = (f"{row['brief']} ({row['link']})" for row in (least, most))
            spans.append(f"{'the ' * ('bound' in str(name))}{name} runs from {' to '.join(ends)}")
    if spans:
        yield Text(f"Across these links, {'; '.join(spans)}.")


def robust_verdict(call: Call) -> list[Block]:
    """What `bq.mrr1` makes of the same data and the same curve."""
    given = {name: call.arguments[name] for name in _OF_CURVES if name in call.arguments}
    if (design := call.arguments.get("design")) not in (None, False):
        of_design = {name: getattr(design, name, None) for name in _OF_CURVES[1:]}
        of_design = {"log": of_design["log"]} if given.get("model") else of_design
        given = {name: x for name, x in (*of_design.items(), *given.items()) if x is not None}
    return attempt(_ROBUST, lambda: verdicts(_of_group(mrr1(**given), call)))


def verdicts(robust: Any) -> Iterator[Block]:
    """Of the result of `bq.mrr1`."""
    if not isinstance(robust, GroupedFit):
        verdict = _verdict(robust)
        tone = "caution" if verdict.code == _DISTRUSTED else "verdict"
        yield Text(f"Robust check (MRR1). {verdict.sentence}", tone)
        if verdict.code != _UNJUDGED:
            yield Text(" ".join(note.sentence for note in _evidence(robust)))
        return
    failures = robust.failures
    if len(failures) == len(robust):
        raise FitError(f"{capitalised(next(iter(failures.values())))}")
    rows = [
        (name, np.nan, NONE, Notes.of([failures[name]]))
        if name in failures
        else (name, robust[name].mixing, _verdict(robust[name]).sentence, Notes())
        for name in robust
    ]
    frame = pd.DataFrame(rows, columns=["group", "mixing", "verdict", "note"], dtype=object)
    frame.attrs["method"] = robust.method
    if count := sum(_verdict(robust[n]).code == _DISTRUSTED for n in robust if n not in failures):
        yield Text(
            f"Robust check (MRR1). It distrusts the model in {count:,} of {len(robust):,} groups.",
            "caution",
        )
    headings = {"mixing": "Model's share"}
    yield table_of(frame.astype({"mixing": float}).round(2), "The verdict on the model", headings)


def _verdict(robust: Any) -> Note:
    return next(note for note in robust.notes if note.code in _VERDICTS)


def _evidence(robust: Any) -> list[Note]:
    return [n for n in robust.notes if n.code in ("mixing", "model-gap", "constant")]
