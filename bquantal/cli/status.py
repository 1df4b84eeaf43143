"""`bquantal status`: a live test's estimate, bounds and history."""

import math
from typing import Any

import click

import bquantal as bq
from bquantal.cli import settings
from bquantal.cli.commands import Command
from bquantal.cli.given import Given
from bquantal.cli.options import choice, flag_of, option, options
from bquantal.cli.output import Table, output_options, plotted, show, take_output
from bquantal.cli.prompt import events_text

journal_argument = click.argument("journal", type=click.Path(dir_okay=False))

_in_tables: dict[str, Any] = {"is_flag": True, "section": "Tables"}


@click.command(cls=Command)
@journal_argument
@option("p", help="A share whose level is wanted; repeat for several.  [default: the design's]")
@options("upper", "lower")
@option("requirement", help="Also give the chance that L_p is below this level.", section="Tables")
@option("events", help="List every event instead, with no estimate.", **_in_tables)
@option("history", help="List every event instead, with the estimate after each run.", **_in_tables)
@options("confidence", "side", "interval", "absolute", "estimator", settings.method_options)
@output_options
@option("show", type=choice("runs", "curve"), help="What the plot shows.", section="Output")
@options("plot_scale", "legend")
def status(journal: str, **typed: Any) -> None:
    """Show the estimate so far."""
    output, given = take_output(typed), Given(typed)
    test = bq.Experiment.open(journal)
    drawn, text = _drawing(test, given, output["plot"]), None
    if given.keys() & {"history", "events"}:
        tables = [_events(test, given)]
        text = "\n".join([*test.describe(), events_text(tables[0].rows)])
    else:
        tables = _estimates(test, given)
    facts: dict[str, Any] = {
        "runs": len(test),
        "next": test.ask(),
        "done": test.done,
        "decision": test.decision,
    }
    facts |= test.heading._asdict()
    lines = test.describe()
    if working := tables[0].rows.attrs.get("working"):
        facts["working"] = working
        known = (f"{name} {value:.6g}" for name, value in working.items() if not math.isnan(value))
        lines.append(f"Working: {', '.join(known)}")
    show(lines, tables, plotted(test, **drawn), text=text, **output, **facts)


def _drawing(test: Any, given: Given, plot: Any) -> dict[str, Any]:
    """The options of `bq.plot`. A curve also shows the levels and bounds that were asked for."""
    drawn = given.take("show", "plot_scale", "legend")
    if not plot:
        for name in drawn:
            raise click.UsageError(f"{flag_of(name)} needs --plot.")
        return {}
    drawn |= given.take("confidence", "interval")
    if scale := drawn.pop("plot_scale", None):
        drawn["scale"] = scale
    if drawn.get("show", "curve" if scale or test.has_band else "runs") == "curve":
        drawn |= given.take("upper", "lower") or given.take("p", "side")
        drawn |= given.take("absolute", "estimator")
    for name in given.keys() & {"estimator", *settings.METHOD_SETTINGS} - drawn.keys():
        raise click.UsageError(f"This plot follows the test's own estimator, so takes no --{name}.")
    return drawn


def _events(test: Any, given: Given) -> Table:
    name = "history" if given.value("history") else "events"
    asked = given.take("confidence", "interval") if name == "history" else given.take("events")
    given.refuse_rest(f"cannot be combined with --{name}")
    rows = test.history(events=True, **asked) if name == "history" else test.events()
    return Table(name, name.capitalize(), rows, test.log)


def _estimates(test: Any, given: Given) -> list[Table]:
    """That of L_p, unless only one-sided bounds are asked for; then those bounds."""
    how = given.take("confidence", "interval", "absolute", "estimator", "requirement")
    how["settings"] = given.take(*settings.METHOD_SETTINGS)
    sides, tables = given.take("upper", "lower"), []
    if sides:
        given.needs("side", "p")
    if "p" in given or not sides:
        rows = test.estimate(**given.take("p", "side"), **how)
        tables.append(Table("quantile", "L_p", rows, test.log))
    if sides:
        tables.append(Table("bounds", "Bounds on L_p", bq.bounds(test, **sides, **how), test.log))
    return tables
