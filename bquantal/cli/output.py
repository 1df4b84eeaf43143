"""Tables as text, JSON or CSV, and plots as files."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import click

import bquantal as bq
from bquantal.cli.options import Option, options

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
OUTPUT = ("form", "as_json", "as_csv", "plot")

_in_output: dict[str, Any] = {"cls": Option, "section": "Output"}
output_options = options(
    click.option(
        "--format",
        "form",
        type=click.Choice(["text", "json", "csv"]),
        help="[default: text]",
        **_in_output,
    ),
    click.option("--json", "as_json", is_flag=True, help="Short for --format json.", **_in_output),
    click.option("--csv", "as_csv", is_flag=True, help="Short for --format csv.", **_in_output),
    "plot",
)


class Table(NamedTuple):
    """A DataFrame of `rows`, with its `name` for programs and its `title` for people.

    `log` says that a lower limit of 0 is an open one.
    """

    name: str
    title: str
    rows: Any
    log: bool = False

    @property
    def caption(self) -> str:
        level, method = map(self.rows.attrs.get, ("level", "method"))
        title = f"{self.title} of {level}" if level and self.title.endswith("L_p") else self.title
        return f"{title} by {method}" if method else title


def form_of(form: str | None, as_json: bool, as_csv: bool, **_: Any) -> str:
    """The one form that the output options ask for."""
    forms = {form, as_json and "json", as_csv and "csv"} - {None, False}
    if len(forms) > 1:
        raise click.UsageError("Give only one of --format, --json and --csv.")
    return str(forms.pop()) if forms else "text"


def take_output(given: dict[str, Any]) -> dict[str, Any]:
    """Remove the arguments of `show` from a command's options, and check them before any work."""
    output = {name: given.pop(name) for name in OUTPUT}
    form_of(**output)
    return output


def show(
    lines: list[str],
    table: Any,
    drawn: Callable[[], Any],
    *,
    form: str | None,
    as_json: bool,
    as_csv: bool,
    plot: Path | None,
    text: str | None = None,
    log: bool = False,
    **facts: Any,
) -> None:
    """Print a DataFrame of L_p, or a list of `Table`s.

    `lines` describe them. JSON has those as "summary"; beside CSV they go to stderr.
    """
    tables = table if isinstance(table, list) else [Table("quantile", "L_p", table, log)]
    match form_of(form, as_json, as_csv):
        case "json":
            click.echo(json.dumps(_as_json(lines, tables, facts), indent=2, default=str))
        case "csv":
            captions = [each.caption for each in tables if each.rows.attrs.get("method")]
            click.echo("\n".join(lines + captions), err=True)
            written = _as_csv(tables)
            # A file gets UTF-8, in which no character is lost, whatever the console's encoding.
            click.echo(written if sys.stdout.isatty() else written.encode(), nl=False)
        case _:
            click.echo(text or "\n".join([*lines, "\n\n".join(map(_as_text, tables))]).rstrip())
    if plot is not None:
        drawn().figure.savefig(plot, dpi=150)


def plotted(result: Any, **options: Any) -> Callable[[], Any]:
    return lambda: bq.plot(result, **options)


def _as_text(table: Table) -> str:
    from bquantal.core.table import format_table, table_lines

    rows = table.rows
    if table.name == "quantile":
        return "\n".join(table_lines(rows, None))
    if rows.empty:
        return f"{table.caption}: none."
    if "estimate" in rows:
        return f"{table.caption}:\n{format_table(rows, None)}"
    return f"{table.caption}:\n{rows.to_string(index=False, float_format='{:.4g}'.format)}"


def _as_json(lines: list[str], tables: list[Table], facts: dict[str, Any]) -> dict[str, Any]:
    each = {
        table.name: {
            "method": table.rows.attrs.get("method"),
            "table": [
                {name: _in_json(cell, table.log and name == "lower") for name, cell in row.items()}
                for row in table.rows.to_dict("records")
            ],
        }
        for table in tables
    }
    first = each[tables[0].name]
    whole = {"method": first["method"], "summary": lines, **_in_json(facts), **first}
    return whole | ({"tables": each} if len(each) > 1 else {})


def _in_json(cell: Any, is_open_at_zero: bool = False) -> Any:
    """JSON has no infinity, so an open limit is null. On a log axis that holds for 0 too."""
    if isinstance(cell, float):
        return None if not math.isfinite(cell) or (is_open_at_zero and not cell) else cell
    if isinstance(cell, Mapping):
        return {str(name): _in_json(value) for name, value in cell.items()}
    return cell


def _as_csv(tables: list[Table]) -> str:
    import pandas as pd

    rows = tables[0].rows
    if len(tables) > 1:
        # As objects, so that whole numbers stay whole beside the gaps.
        named = {table.name: table.rows.astype(object) for table in tables}
        rows = pd.concat(named, names=["table"]).reset_index("table", allow_duplicates=True)
    rows = rows.astype(object).map(_in_spreadsheet).rename(columns=_in_spreadsheet)
    return rows.to_csv(index=False, lineterminator="\n")


def _in_spreadsheet(cell: Any) -> Any:
    """A spreadsheet would run text such as "=1+1" as a formula."""
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
        else cell
    )
