"""Commands that start a live test and write to its journal."""

from typing import Any

import click

import bquantal as bq
from bquantal.cli import prompt, settings, values
from bquantal.cli.commands import Command
from bquantal.cli.given import Given
from bquantal.cli.options import option, options
from bquantal.cli.status import journal_argument, status
from bquantal.lab.heading import Heading
from bquantal.lab.journal import Journal
from bquantal.lab.record import Record
from bquantal.lab.typed import Entry, level_of, response_of, result_of

_HEADING = ("title", "level_name", "unit", "fields", "outcomes", "planned_runs")

_note = click.option("--note", default="", help="Text to keep in the journal.")
_heading_options = options(
    click.option("--title", help="What is tested."),
    click.option("--level-name", help="What the level is, such as Velocity."),
    click.option("--unit", help="The level's unit, such as m/s."),
    click.option(
        "--fields",
        "--field",
        multiple=True,
        callback=values.as_dict,
        metavar="NAME=VALUE",
        help="Anything else to keep on record, such as lot=A7; repeat for each.",
    ),
    click.option(
        "--outcomes",
        type=(str, str),
        metavar="RESPONSE NONE",
        help="Your words for a response and for none, such as CP PP.",
    ),
    click.option("--planned-runs", type=int, help="End at this many runs, with any earlier data."),
)


@click.command(cls=Command)
@journal_argument
@_heading_options
@options("design", settings.design_options, *settings.STOP, "estimator", "seed")
@option("confidence", help="Of the interval that --half-width narrows.", section="Goal")
@option(
    "from",
    type=click.Path(exists=True, dir_okay=False),
    help="A file of earlier data to start from.",
    section="Reading",
)
@settings.reading_options
def new(journal: str, design: str, **typed: Any) -> None:
    """Start a test in a new journal."""
    rule, given = settings.build(design, settings.take_settings(typed)), Given(typed)
    given.needs("chance", "requirement")
    given.needs("confidence", "half_width")
    for name in settings.READING:
        given.needs(name, "from")
    of_stop = given.take(*settings.STOP, "confidence")
    test = bq.Experiment(
        rule,
        journal,
        data=bq.read(given["from"], **given.take(*settings.READING)) if "from" in given else None,
        stop=bq.Stop(**of_stop) if of_stop else None,
        **given.take(*_HEADING, "estimator", "seed"),
    )
    if "from" in given:
        click.echo(f"Runs 1 to {len(test)} are {test.events()['note'].iloc[1]}")
    level = test.heading.amount(test.ask())
    click.echo(f"Started {journal} with {test.design!r}. First level: {level}")


@click.command(cls=Command)
@journal_argument
@option("design", required=True, default=None, section="Design")
@settings.design_options
@_note
def switch(journal: str, design: str, note: str, **typed: Any) -> None:
    """Go on with another design, which takes over every run.

    It keeps the test's p, link, axis, floor, ceiling and apparatus, unless you give others.
    """
    test, given = bq.Experiment.open(journal), settings.take_settings(typed)
    test.switch(settings.build(design, _lasting(test.design, design, given) | given), note=note)
    click.echo(prompt.with_next(test, f"Switched to {test.design!r}."))


@click.command()
@journal_argument
@click.option("-n", "count", type=int, help="Give this many levels, to be tested together.")
def ask(journal: str, count: int | None) -> None:
    """Print the next level, and nothing else."""
    events = Journal(journal).read()
    if count is not None:
        levels = bq.Experiment.open(journal).ask(count).tolist()
    else:
        # The journal holds its next level, which saves loading JAX.
        known = events[-1]["next"]
        levels = [bq.Experiment.open(journal).ask() if known is None else known]
    click.echo("\n".join(f"{level:.15g}" for level in levels))
    planned = Heading.of(events[0]).planned_runs
    if planned and (beyond := len(Record.of(events).runs) + len(levels)) > planned:
        click.echo(f"Warning: run {beyond} is beyond the {planned} that were planned.", err=True)


@click.command()
@journal_argument
@click.argument("response")
@click.option("--level", help="The level really applied, if not the one asked for.")
@_note
def tell(journal: str, response: str, level: str | None, note: str) -> None:
    """Record a RESPONSE: 1 or 0, yes or no, or the test's own word; "skip" for no valid result."""
    test = bq.Experiment.open(journal)
    entry = result_of(response, test.heading)._replace(level=_level(level, test), note=note)
    click.echo(prompt.enter(test, entry))


@click.command()
@journal_argument
@_note
def undo(journal: str, note: str) -> None:
    """Take back the last run, no-test or correction."""
    click.echo(prompt.enter(bq.Experiment.open(journal), Entry("undo", note=note)))


@click.command()
@journal_argument
@click.argument("run", type=int)
@click.argument("response", required=False)
@click.option("--level", help="The level that was really applied.")
@_note
def correct(journal: str, run: int, response: str | None, level: str | None, note: str) -> None:
    """Mend the RESPONSE or the level of an earlier RUN."""
    test = bq.Experiment.open(journal)
    outcome = None if response is None else response_of(response, test.heading)
    click.echo(prompt.enter(test, Entry("correct", outcome, _level(level, test), note, run)))


@click.command()
@journal_argument
@click.argument("text")
def note(journal: str, text: str) -> None:
    """Put a remark on record between runs."""
    click.echo(prompt.enter(bq.Experiment.open(journal), Entry("note", note=text)))


@click.command()
@journal_argument
def run(journal: str) -> None:
    """Prompt an operator, run by run. Ctrl-C is safe at any time."""
    test = bq.Experiment.open(journal)
    try:
        prompt.converse(test)
        click.echo(repr(test))
    except click.Abort, KeyboardInterrupt:
        click.echo(f"\nStopped. Every run shown as recorded is in {journal}.")


def _lasting(old: Any, design: str, given: dict[str, Any]) -> dict[str, Any]:
    """Those settings of the old design that a new one keeps, unless it is given others."""
    names = {"p", *settings.CURVE, "limits", "resolution", "levels"}
    if given.keys() & {"resolution", "levels"}:
        names -= {"resolution", "levels"}
    # An up-and-down rule settles at its own p.
    if "rule" in given and design != "bayesian":
        names.remove("p")
    found = {name: value for name in names if (value := getattr(old, name, None)) is not None}
    kept = settings.settings_of(design, found)
    for name in found.keys() & {"floor", "ceiling"} - kept.keys():
        raise click.UsageError(f"The test has a {name}, which {design} cannot allow for.")
    return kept


def _level(text: str | None, test: Any) -> float | None:
    return None if text is None else level_of(text, test.unit)


COMMANDS = [new, ask, tell, undo, correct, note, switch, status, run]
