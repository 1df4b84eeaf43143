"""`bquantal simulate`, `bquantal compare` and `bquantal plan`."""

from collections.abc import Sequence
from typing import Any

import click

import bquantal as bq
from bquantal.cli import report, settings
from bquantal.cli.given import Given
from bquantal.cli.options import LIST, ONE_OR_MORE, SECTIONS, choice, option, options
from bquantal.cli.output import Table, output_options, plotted, show, take_output
from bquantal.cli.truths import truths

_COMPARED = ["bayesian", "3pod", "neyer", "repeated-mle"]
# Fewer than in Python, as a command is waited for.
_REPLICATIONS = 2000

_study_options = options(
    settings.aim_option,
    *(name for name in settings.DESIGN_SETTINGS if name not in ("p", "crossing")),
    option(
        "crossing",
        type=choice("lowest", "highest", "nearest"),
        help="Where the truth passes p more than once: the one to score, and for robust to seek.",
    ),
    "estimate_p",
    "stage_size",
    "interval",
    *(name for name in SECTIONS["True curve"] if name != "true_link"),
    option("replications", default=_REPLICATIONS),
    *SECTIONS["Computing"],
    output_options,
    report.report_option,
)
_coverage_option = option(
    "confidence", default=None, help="Also give the coverage and width of intervals."
)


@click.command(cls=report.Reporting)
@options("design", "true_link", "runs", "estimator", _coverage_option)
@options(*settings.METHOD_SETTINGS, *settings.STOP)
@_study_options
def simulate(design: str, replications: int, **rest: Any) -> None:
    """Run one design against simulated specimens, with a stopping rule if you give one."""
    page, output, given = rest.pop("report"), take_output(rest), Given(rest)
    designs, curves = _designs_and_truths([design], given)
    asked: dict[str, Any] = {"settings": given.take(*settings.METHOD_SETTINGS) or None}
    if rule := given.take(*settings.STOP):
        asked["stop"] = bq.Stop(**rule, **given.take("confidence"))
    ((label, truth),) = curves.items()
    asked |= _arguments(bq.simulate, given)
    found = bq.simulate(designs[design], truth, replications=replications, **asked)

    import pandas as pd

    rows = pd.DataFrame([{"design": design, "truth": label, **found.summary()}])
    lines = [f"{design} against {label}", *repr(found).splitlines()]
    tables = [Table("simulation", "Simulation", rows)]
    show(lines, tables, plotted(found), text="\n".join(lines), **output)
    report.write(found, page)


@click.command(cls=report.Reporting)
@option("design", help=f"Repeat for each.  [default: {', '.join(_COMPARED)}]", default=(), **LIST)
@option("true_link", help="Repeat for several truths.  [default: the designs' link]", **LIST)
@option("runs", help="Specimens in each test; repeat for several.  [default: 40]", **ONE_OR_MORE)
@option("estimator", help="Repeat for several.  [default: each design's]", **ONE_OR_MORE)
@options(_coverage_option, "guess", "by_run", "every")
@_study_options
def compare(design: list[str] | None, replications: int, **rest: Any) -> None:
    """Simulate several designs on the same specimens."""
    page, output, given = rest.pop("report"), take_output(rest), Given(rest)
    given.setdefault("link", "probit")
    designs, curves = _designs_and_truths(design or _COMPARED, given)
    by_run, guesses = given.value("by_run"), given.value("guess")
    asked = _arguments(bq.compare, given)
    if guesses:
        asked["guesses"] = {
            f"({location:g}, {scale:g})": (location, scale) for location, scale in guesses
        }
    study = bq.compare(designs, curves, replications=replications, **asked)
    lines = repr(study).splitlines()[:1]
    if by_run:
        show(
            lines,
            [Table("by_run", "The errors along the way", study.by_run)],
            plotted(study),
            **output,
        )
    else:
        tables = [Table("study", "Study", study.table)]
        show(lines, tables, plotted(study), text=repr(study), **output)
    report.write(study, page)


@click.command(cls=report.Reporting)
@options("design", "true_link", "estimator", "confidence", "side", "assurance")
@option(
    "half_width",
    help="Half the width of the interval wanted; with --side, the bound's distance from L_p.",
)
@option("requirement", help="Or: a level that L_p is to be shown to clear.")
@option("max_runs", help="Give up beyond this.", default=1000)
@_study_options
def plan(design: str, replications: int, **rest: Any) -> None:
    """Find how many runs a stated precision, bound or decision takes."""
    page, output, given = rest.pop("report"), take_output(rest), Given(rest)
    designs, curves = _designs_and_truths([design], given)
    asked = _arguments(bq.plan, given)
    found = bq.plan(designs[design], *curves.values(), replications=replications, **asked)
    tables = [Table("plan", "Plan", found.table.reset_index())]
    show(
        repr(found).splitlines(),
        tables,
        plotted(found),
        text=repr(found),
        runs=found.runs,
        **output,
    )
    report.write(found, page)


def _designs_and_truths(names: Sequence[str], given: Given) -> tuple[dict[str, Any], ...]:
    shared = given.take(*settings.DESIGN_SETTINGS)
    if "robust" not in names or shared.get("crossing") == "nearest":
        # It still says what to score against.
        shared.pop("crossing", None)
    designs = settings.build_each(names, shared)
    if "estimate_p" not in given and len({str(design.p) for design in designs.values()}) > 1:
        raise click.UsageError("The staircase's rule settles at a p of its own: give -p for all.")
    curves = truths(designs[next((n for n in names if n != "robust"), names[0])], given)
    if (size := given.value("stage_size")) is not None:
        designs = {name: bq.designs.Staged(design, size) for name, design in designs.items()}
    return designs, curves


def _arguments(function: Any, given: Given) -> dict[str, Any]:
    """The last of the options to be taken. -p has gone to the designs."""
    asked = given.take_for(function) | {"p": given.value("estimate_p")}
    given.refuse_rest("does not apply here")
    return asked


COMMANDS = [simulate, compare, plan]
