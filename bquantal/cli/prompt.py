"""The operator's prompt, and what each entry says back. No entry waits for an estimate."""

from typing import TYPE_CHECKING, Any

import click

from bquantal.core.errors import InputError
from bquantal.lab.typed import Entry, entry_of, result_words

if TYPE_CHECKING:
    from bquantal.lab.experiment import Experiment

_HELP = """\
Type the result: {results}. Add 'at LEVEL' if it was another level, and '# TEXT' for a note.
  skip                               a specimen without a valid result
  undo                               take back the last entry
  correct RUN [RESULT] [at LEVEL]    mend an earlier run
  note TEXT, history, help, quit"""


def enter(test: Experiment, entry: Entry) -> str:
    """Record it, and say what was recorded and what comes next."""
    match entry:
        case Entry("tell"):
            test.tell(entry.response, entry.level, note=entry.note)
        case Entry("skip"):
            test.no_test(entry.level, note=entry.note)
        case Entry("correct", run=int(run)):
            test.correct(run, response=entry.response, level=entry.level, note=entry.note)
        case Entry("undo"):
            test.undo(note=entry.note)
        case Entry("note"):
            test.note(entry.note)
    return with_next(test, _recorded(test))


def with_next(test: Experiment, done: str) -> str:
    heading = test.heading
    following = (
        [] if heading.has_ended(len(test)) else [f"Next level: {heading.amount(test.ask())}"]
    )
    return " ".join([done, *following, *(f"({remark})" for remark in test.remarks())])


def _recorded(test: Experiment) -> str:
    amount = test.heading.amount
    match test.last_event:
        case {"event": "run", "run": run, "outcome": outcome, "level": level}:
            return f"Recorded run {run}: {outcome} at {amount(level)}."
        case {"event": "no-test", "level": level}:
            return f"Recorded a no-test at {amount(level)}."
        case {"event": "correction", "run": run, "outcome": outcome, "level": level, "detail": was}:
            return f"Corrected run {run}: {outcome} at {amount(level)}. It {was}."
        case {"event": "undo", "detail": takes_back}:
            return f"Undo {takes_back}."
    return "Recorded the note."


def events_text(events: Any) -> str:
    """For a terminal: without the columns that are empty or that only programs need."""
    cells = events.drop(columns=["response", "software"]).astype(object)
    cells["time"] = cells["time"].str.slice(0, 19).str.replace("T", " ")
    for name in events.select_dtypes(float):
        digits = 10 if name in ("level", "asked") else 6
        cells[name] = [f"{number:.{digits}g}" for number in events[name]]
    cells = cells.where(events.notna(), "")
    return str(cells.loc[:, (cells != "").any()].to_string(index=False))


def converse(test: Experiment) -> None:
    """Prompt until the operator quits, or the planned runs are made."""
    heading = test.heading
    click.echo("\n".join([*heading.describe(), _help(test)]))
    goes_beyond = heading.has_ended(len(test))
    if goes_beyond and not click.confirm(f"{heading.ending(len(test)).capitalize()}. Go on?"):
        return
    while goes_beyond or not heading.has_ended(len(test)):
        planned = f" of {test.planned_runs}" if test.planned_runs else ""
        line = click.prompt(
            f"Run {len(test) + 1}{planned}: test at {heading.amount(test.ask())}. Result"
        )
        try:
            if (entry := entry_of(line, heading)).action == "quit":
                return
            click.echo(_answer(test, entry))
        except InputError as error:
            click.echo(f"Not recorded: {error} Type help for the choices.")
        goes_beyond &= heading.has_ended(len(test))


def _answer(test: Experiment, entry: Entry) -> str:
    if entry.action == "help":
        return _help(test)
    if entry.action == "history":
        return events_text(test.events())
    lowest, highest = test.limits
    question = f"That level is outside the limits, {lowest:g} to {highest:g}. Record it?"
    if entry.level is None or lowest <= entry.level <= highest or click.confirm(question):
        return enter(test, entry)
    return "Nothing was recorded."


def _help(test: Experiment) -> str:
    return _HELP.format(results=result_words(test.heading))
