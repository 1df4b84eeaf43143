"""The report of a live test or its journal."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bquantal.analysis.fit import fit
from bquantal.core.calls import Call
from bquantal.core.code import arguments_of
from bquantal.core.links import as_link
from bquantal.lab.experiment import Experiment
from bquantal.reports import designs, glossary, link_checks
from bquantal.reports.figures import plotted
from bquantal.reports.headline import cautions, chances_table, coefficients_table, headline, of
from bquantal.reports.page import (
    Block,
    Facts,
    Page,
    Section,
    Table,
    Text,
    attempt,
    gap,
    level_name,
    percent,
)
from bquantal.reports.request import OF_CURVES, Request
from bquantal.reports.tables import NONE, table_of

_OPTIONS = (*OF_CURVES, "estimator", "settings", "requirement")
_MOST_EVENTS = 2000
# The history estimates again after every run.
_MOST_RUNS_IN_HISTORY = 1000
_NO_LINK = "This design assumes no link, and no monotone curve."
_CHANCES = (
    "The chances that L_p is below or above the requirement are posterior chances. They are not "
    "calibrated, and are not the decision."
)


def page(test: Experiment, request: Request) -> Page:
    request.allow_only(_OPTIONS, "a test")
    events = test.events()
    sections = [_result(test, request)]
    if len(test):
        sections += [_curve(test, request), _history(test, request), _links(test, request)]
        link_checks.warn_in(sections[0], sections[-1])
    sections += [_design(test, events), Section("Journal", [_events_table(test, events)])]
    sections.append(glossary.method_section(_assumptions(test), sections))
    return Page(
        "Test report", test.title, _facts(test, events), sections, list(test.fields.items())
    )


def _facts(test: Experiment, events: pd.DataFrame) -> list[tuple[str, str]]:
    counts, responses = events["event"].value_counts(), int(test.data.responses.sum())
    planned = f" of {test.planned_runs} planned" if test.planned_runs else ""
    outcomes = zip(test.outcomes, (responses, len(test) - responses), strict=True)
    amendments = [
        f"{counts[kind]}\N{NO-BREAK SPACE}{kind}{'s' * int(counts[kind] > 1)}"
        for kind in ("no-test", "correction", "undo")
        if kind in counts
    ]
    # A test may be set up days before its first run, and corrected weeks after its last.
    times = events["time"][events["event"].isin(["run", "no-test"])].tolist()
    days = dict.fromkeys(time[:10] for time in times[:1] + times[-1:])
    return [
        *[("Level", str(test.data.label))] * bool(of(test.data.label)),
        ("Design", type(test.design).__name__),
        ("Runs", f"{len(test):,}{planned}"),
        ("Outcomes", "\n".join(f"{word}: {count:,}" for word, count in outcomes)),
        *[("Tested", " to ".join(days))] * bool(days),
        *[("Also on record", ", ".join(amendments))] * bool(amendments),
    ]


def _result(test: Experiment, request: Request) -> Section:
    if not len(test):
        why = "The test has no runs yet, so it has no estimate, curve, history or link check."
        return Section("Result", [gap("The result", why)])
    levels = test.estimate(request.confidence, p=request.get("p"), **request.of_tables)
    bounds = request.bounds(test, **request.of_tables)
    remarks = test.remarks()
    blocks = [*_decision(test, remarks), *cautions(remarks, levels, bounds)]
    blocks += headline(levels, bounds, test.data.label, request.confidence)
    if "chance_below" in levels and isinstance(blocks[-1], Table):
        blocks[-1].remarks.append(_CHANCES)
    if working := levels.attrs.get("working"):
        blocks.append(Facts(designs.settings(working, 6), "The estimator's working"))
    return Section("Result", blocks)


def _decision(test: Experiment, remarks: list[Any]) -> Iterator[Block]:
    stop = test.stop
    ended = " ".join(note.sentence for note in remarks if note.code == "done")
    if stop is not None and stop.requirement is not None:
        level, decision = test.heading.amount(stop.requirement), test.decision
        if decision is None:
            yield Text(f"No decision yet on the requirement, {level}: the test goes on.", "caution")
            return
        for p, side in zip(
            test.p, [decision] if isinstance(decision, str) else decision, strict=True
        ):
            name = level_name(p)
            if side == "undecided":
                text = f"Undecided: the runs do not show whether {name} is below or above {level}."
                yield Text(text, "caution")
            else:
                sure = f"with {percent(stop.chance)} confidence"
                yield Text(
                    f"Decision: {name} is {side} the requirement, {level}, {sure}.", "verdict"
                )
    if ended:
        yield Text(ended)
    elif stop is not None or test.planned_runs:
        yield Text("The test has not reached its end, so these are interim figures.", "caution")


def _curve_settings(test: Experiment) -> dict[str, Any]:
    origin = test.data.origin
    assert origin is not None
    return origin.curve


def _of_fits(request: Request) -> dict[str, Any]:
    """A fit has no credible limits, so in their place it has its default, the calibrated."""
    return {"interval": "profile"} if request.get("interval") == "profile" else {}


def _curve(test: Experiment, request: Request) -> Section:
    confidence, levels = request.confidence, request.get("probability_at")
    caption = "The runs and their curve."
    if test.has_band:
        blocks: list[Block] = [gap("Location and scale", _NO_LINK)]
        if levels is not None:
            blocks.append(chances_table(test.band(levels, confidence), test.data.label))
        return Section(
            "The curve", blocks + plotted(caption, test, show="curve", confidence=confidence)
        )
    asked = _of_fits(request)
    blocks = attempt(
        "Location and scale",
        lambda: [
            coefficients_table(fit(test.data).coefficients(confidence, **asked), test.data.label)
        ],
    )
    if levels is not None:
        blocks += attempt(
            "The chance of a response",
            lambda: [
                chances_table(
                    fit(test.data).probability(levels, confidence, **asked), test.data.label
                )
            ],
        )
    caption = "The runs and their curve, on a probability scale, where the link is a straight line."
    shown = request.of_figures | request.among("interval", "absolute", "estimator", "settings")
    blocks += plotted(caption, test, show="curve", scale="probability", **shown)
    return Section("The curve", blocks)


def _history(test: Experiment, request: Request) -> Section:
    if len(test) > _MOST_RUNS_IN_HISTORY:
        why = f"It is drawn for at most {_MOST_RUNS_IN_HISTORY:,} runs."
        return Section("History", [gap("The history", why)])
    confidence = request.confidence
    # It follows the test's own estimator, which may not have the interval of another.
    asked = request.among("interval") if request.get("interval") != "own" else {}
    caption = (
        f"Each run that stands, as corrected. The line is the estimate of {level_name(test.p[0])} "
        f"after each run, with its {percent(confidence)} interval."
    )
    return Section("History", plotted(caption, test, show="runs", confidence=confidence, **asked))


def _links(test: Experiment, request: Request) -> Section:
    call = Call("fit", {"data": test.data})
    if test.has_band and request.get("check_link", True):
        blocks = [gap("The answer under other links", _NO_LINK), *link_checks.robust_verdict(call)]
        return Section("Dependence on the link", blocks, ("MRR1",))
    asked = _of_fits(request) | request.among("absolute")
    link = as_link(_curve_settings(test)["link"])
    section = link_checks.section(call, link, request, request.get("p", test.p), **asked)
    for table in (block for block in section.blocks if isinstance(block, Table)):
        table.remarks.append(
            "These are fits of the runs alone. Where the result has another method, its figures "
            "differ from those in bold."
        )
    return section


def _design(test: Experiment, events: pd.DataFrame) -> Section:
    blocks: list[Block] = []
    *earlier, last = designs.chosen_by(test.data)
    lines = events["line"][events["event"].isin(["start", "switch"])]
    for design, line in zip([*earlier, last], lines, strict=True):
        blocks.append(
            designs.design_facts(design, f"From line {line} of the journal" * bool(earlier))
        )
    if test.stop is not None:
        rule = arguments_of(test.stop)
        unused = ["chance"] * ("requirement" not in rule) + ["confidence"] * (
            "half_width" not in rule
        )
        used = {name: value for name, value in rule.items() if name not in unused}
        blocks.append(Facts(designs.settings(used), "Stopping rule"))
    return Section("Design", blocks)


def _events_table(test: Experiment, events: pd.DataFrame) -> Table:
    """A long journal loses its plain runs first, so that no amendment is hidden."""
    is_plain = events["event"].isin(["run", "earlier run"]) & (events["status"] == "")
    is_plain &= (events["note"] == "") | (events["event"] == "earlier run")
    room = max(_MOST_EVENTS - (~is_plain).sum(), 0)
    shown = events[~is_plain | (is_plain.cumsum() <= room)]
    # Earlier data share one note.
    notes = shown["note"].mask(shown["line"].duplicated(), "")
    frame = pd.DataFrame(
        {
            "line": shown["line"],
            "time": shown["time"].str.replace("T", " "),
            "event": shown["event"],
            "run": shown["run"],
            "asked": shown["asked"],
            "level": shown["level"],
            "outcome": shown["outcome"],
            "remarks": [
                "\n".join(
                    filter(None, [status and f"later {status}", detail, note and f"Note: {note}"])
                )
                for status, detail, note in zip(
                    shown["status"], shown["detail"], notes, strict=True
                )
            ],
        }
    )
    unit = f" ({test.unit})" * bool(test.unit)
    headings = {"asked": f"Asked{unit}", "level": f"Applied{unit}"}
    table = table_of(frame, "Every event, as it was entered", headings, most=2 * _MOST_EVENTS)
    for row, status in zip(table.rows, shown["status"], strict=False):
        row.cells = ["" if cell == NONE else cell for cell in row.cells]
        row.style = "amended" * bool(status)
    table.styles[1:3], table.styles[-1] = ["word", "word"], "text"
    if len(shown) < len(events):
        left = len(events) - len(shown)
        table.remarks.append(f"Abridged: the last {left:,} runs without a remark are not listed.")
    if software := [each for each in events["software"].unique() if each]:
        table.remarks.append(f"Recorded with bquantal {', '.join(software)}.")
    return table


def _assumptions(test: Experiment) -> list[Block]:
    response = Text(
        f'A response is the outcome "{test.outcomes[0]}". No-tests and undone runs are left out.'
    )
    if test.has_band:
        text = (
            "The design keeps a posterior over curves of any shape, and L_p is the level at which "
            "the curve first crosses p, from the side that the design names."
        )
        return [glossary.LEVELS, response, Text(text)]
    curve = _curve_settings(test)
    has_ends = curve["floor"] is not None or curve["ceiling"] is not None
    blocks: list[Block] = [
        glossary.LEVELS,
        response,
        glossary.curve_in_words(as_link(curve["link"]).name, test.log, has_ends),
    ]
    if test.stop is not None and test.stop.requirement is not None:
        text = (
            "The decision was tested after every run, against thresholds that were set by "
            f"simulating whole tests. If the link is right, the wrong side is declared in at most "
            f"about {percent(round(1 - test.stop.chance, 12))} of tests, however near L_p is to "
            "the requirement."
        )
        blocks.append(Text(text))
    return blocks
