"""`bquantal report`, and the `--report` of the studies."""

import shlex
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import bquantal as bq
from bquantal.cli import questions, settings
from bquantal.cli.commands import Command
from bquantal.cli.fit import analyse, fit_options
from bquantal.cli.given import Given
from bquantal.cli.options import LINKS, LIST, SECTIONS, choice, option, options
from bquantal.cli.values import NewFile, as_dict

# A page always has these tables, and asks for a bound by --upper or --lower.
_NOT_TAKEN = ("side", "coefficients", "tests", "potency", "parallel_test", "compare_links", "loo")
_OF_HEADING = ("title", "field", "remark")
_OF_PAGE = ("links", "check_link", "reference", "parallel")
_OF_TESTS = ("estimator", "requirement")
_SHOWN = ("p", "upper", "lower", "confidence", "interval", "absolute", "probability_at")
_OF_FORMULAS = ("at", "versus", "by", "population")
_in_output: dict[str, Any] = {"section": "Output"}


class Reporting(Command):
    """A command that keeps its words, so that a page can say how to make it again."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[__name__] = shlex.join(["bquantal", str(self.name), *args])
        return super().parse_args(ctx, args)


def _checked(_: Any, __: Any, path: Path | None) -> Path | None:
    """Before any work is done."""
    if path is not None:
        from bquantal.reports.saving import checked_path

        checked_path(path)
    return path


_page: dict[str, Any] = {"type": NewFile(".html", ".htm"), "callback": _checked, **_in_output}
report_option = option("report", help="Write a report to this HTML file.", **_page)


def write(result: Any, path: Path | None, **asked: Any) -> None:
    """Within a `Reporting` command."""
    if path is not None:
        bq.report(result, path, command=click.get_current_context().meta[__name__], **asked)


@click.command(cls=Reporting)
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@option(
    "output", help="The page to write.  [default: FILE, ending in .html]", aliases=["-o"], **_page
)
@option("title", help="[default: a test's own, or the file's name]", **_in_output)
@option(
    "field",
    help="An entry for the heading; repeat for each.",
    multiple=True,
    callback=as_dict,
    metavar="NAME=VALUE",
    **_in_output,
)
@option("remark", help="A paragraph to go under the heading; repeatable.", **LIST, **_in_output)
@option(
    "links",
    type=choice(*LINKS),
    help="A link under which to repeat the answer; repeat for each.  [default: all but cauchit]",
    section="Tables",
    **LIST,
)
@option(
    "check_link", like="loo", help="The other links and the robust fit, which take the longest."
)
@fit_options
@options(
    "estimator",
    option("requirement", help="For a journal: also give the chance that L_p is below this level."),
)
def report(file: str, output: Path | None, **typed: Any) -> None:
    """Write one HTML page on a journal, a CSV or TSV file or a workbook.

    It takes the options of `fit`. A journal gives the report of its test, with the options of
    `status`; with one that changes the model, it gives that of a fit of its runs.
    """
    from bquantal.lab.journal import is_journal

    path = output or _checked(None, None, Path(file).with_suffix(".html"))
    given = Given(typed)
    asked = given.take(*_OF_PAGE, *_SHOWN)
    heading = {"title": given.value("title"), "remarks": given.value("remark", [])}
    fields = given.value("field", {}).items()
    heading["fields"] = {name: x if isinstance(x, str) else ", ".join(x) for name, x in fields}
    of_tests = [*_OF_TESTS, *settings.METHOD_SETTINGS]
    if is_journal(file) and not given.left([*of_tests, *SECTIONS["Computing"]]):
        given.refuse_rest("does not apply to the report of a test", besides=of_tests)
        result = bq.Experiment.open(file)
        asked |= given.take(*_OF_TESTS) | {
            "settings": given.take(*settings.METHOD_SETTINGS) or None
        }
    else:
        for name in (name for name in _OF_TESTS if name in given):
            raise click.UsageError(f"--{name} is for a journal, with the test's own model.")
        result, remarks = _analysed(file, typed, given)
        heading["remarks"] = heading["remarks"] + remarks
        asked |= given.take(*_OF_FORMULAS)
        if questions.is_posterior(result):
            # It was drawn with that.
            asked.pop("absolute", None)
        asked = questions.with_reference(asked, result)
    write(result, path, **asked, **heading)
    click.echo(f"Wrote {path}")


report.params = [each for each in report.params if each.name not in _NOT_TAKEN]


def _analysed(file: str, typed: dict[str, Any], given: Given) -> tuple[Any, list[str]]:
    """What `fit` would give, and why that is a posterior if none was asked for."""
    of_fit = {name: x for name, x in typed.items() if name not in (*_OF_HEADING, *_OF_PAGE)}
    if "bayes" in given and "pointwise" not in given:
        # The checks of the model need each row's draws.
        click.get_current_context().set_parameter_source("pointwise", ParameterSource.COMMANDLINE)
        of_fit["pointwise"] = True
    answer = analyse(file, **of_fit)
    if "bayes" in given or not questions.is_posterior(answer.result):
        return answer.result, []
    said = [*answer.data.source.describe(), *bq.summary(answer.result).describe()]
    return answer.result, [" ".join(line for line in answer.lines if line not in said)]
