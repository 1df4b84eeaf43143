"""`bquantal allocate`."""

from typing import Any

import click

import bquantal as bq
from bquantal.cli import settings
from bquantal.cli.commands import Command
from bquantal.cli.given import Given
from bquantal.cli.options import LIST, option, options
from bquantal.cli.output import Table, output_options, show, take_output
from bquantal.cli.priors import PRIOR, with_prior
from bquantal.cli.values import NumberOr

_OF_THE_PLAN: dict[str, Any] = {"section": "Design"}


@click.command(cls=Command)
@options("location", "scale", *settings.CURVE, *PRIOR)
@option(
    "vague",
    is_flag=True,
    help="Average over the default prior around your guess.",
    section="Prior and posterior",
)
@option(
    "pilot",
    type=click.Path(exists=True, dir_okay=False),
    help="Or average over the posterior from this file of earlier data.",
    section="Prior and posterior",
)
@option("p", type=NumberOr("curve"), help="Repeat for several.  [default: 0.5]", **_OF_THE_PLAN)
@option(
    "whole_curve", is_flag=True, help="Estimate location and scale (D-optimal).", **_OF_THE_PLAN
)
@option("trials", type=int, help="In all.  [default: those of --plan]", **_OF_THE_PLAN)
@option(
    "levels",
    type=int,
    help="How many.  [default: as many as pay]",
    aliases=(),
    multiple=False,
    callback=None,
)
@option("least", type=int, help="The fewest trials at a level.", **_OF_THE_PLAN)
@options("limits", "resolution")
@option(
    "available", type=float, help="A level that can be set; repeatable.", **LIST, **_OF_THE_PLAN
)
@option("plan", like="allocation", help="A row of your own plan, to be rated; repeat for each.")
@options(*(name for name in settings.READING if name != "trials"))
@output_options
def allocate(**rest: Any) -> None:
    """Plan a fixed assay: its levels, and the trials at each."""
    output, given = take_output(rest), Given(rest)
    given.excludes("whole_curve", "p")
    if output["plot"]:
        raise click.UsageError("--plot does not apply to an allocation.")
    curve, lines = _curve(given)
    asked = given.take_for(bq.allocate, but=["link", "log"])
    if given.value("whole_curve") or asked.get("p") == ["curve"]:
        asked["p"] = "curve"
    given.refuse_rest("needs --pilot")
    table: Any = bq.allocate(curve, **asked)
    facts = {name: value for name, value in table.attrs.items() if name.endswith("efficiency")}
    lines.append(f"{table['trials'].sum()} trials, with an efficiency of {facts['efficiency']:.1%}")
    if "plan_efficiency" in facts:
        lines.append(f"Your own plan has {facts['plan_efficiency']:.1%}")
    lines += [f"Note: {note}" for note in table.attrs["notes"]]
    facts["standard_error"] = table.attrs.get("standard_error")
    text = "\n".join([*lines, table.to_string(index=False, float_format="{:.6g}".format)])
    show(
        lines,
        [Table("allocation", "Allocation", table)],
        lambda: None,
        text=text,
        **output,
        **facts,
    )


def _curve(given: Given) -> tuple[Any, list[str]]:
    """What is known of the curve, and what was read for that."""
    given.excludes("vague", "pilot", *PRIOR)
    given.excludes("pilot", "location", "scale")
    known = with_prior(given.take("link", "log", "location", "scale", *PRIOR))
    if file := given.value("pilot"):
        data = bq.read(file, **given.take(*(name for name in settings.READING if name != "trials")))
        return bq.posterior(data, pointwise=False, **known), data.describe_source()
    if given.value("vague") or "prior" in known:
        return bq.Prior(**known), []
    if not {"location", "scale"} <= known.keys():
        raise click.UsageError("Give --location and --scale, or --belief, --fake or --pilot.")
    return bq.Curve(**known), []
