"""Options that several commands share, and the designs, priors and rules that they describe."""

from collections.abc import Sequence
from typing import Any

import click

import bquantal as bq
from bquantal.cli.given import arguments_of
from bquantal.cli.options import (
    BAYESIAN_RULES,
    DESIGNS,
    LINKS,
    ONE_OR_MORE,
    SECTIONS,
    choice,
    flag_of,
    option,
    options,
)
from bquantal.cli.priors import PRIOR, with_prior
from bquantal.cli.values import NumberOr

READING = tuple(SECTIONS["Reading"])
METHOD_SETTINGS = ("trim", "shrink", "discard", "shots")
CURVE = ("link", "log", "floor", "ceiling")
# What only a design has: its apparatus, and each family's own settings.
OF_DESIGNS = tuple(name for name in SECTIONS["Design"] if not name.startswith("design"))
DESIGN_SETTINGS = ("p", "location", "scale", *CURVE, *PRIOR, *OF_DESIGNS)
STOP = ("half_width", "requirement", "reversals", "chance", "min_runs", "max_runs")

design_choice = choice(*DESIGNS)
link_choice = choice(*LINKS)
confidence_option = option("confidence")
side_option = option("side")
interval_option = option("interval")
estimator_option = option("estimator")
absolute_option = option("absolute", default=False)
# For `bq.bounds`. Each is a tuple, empty if it was not given.
bounds_options = options("upper", "lower")
method_options = options(*METHOD_SETTINGS)
reading_options = options(*READING)
aim_option = option(
    "p",
    type=NumberOr("curve"),
    help="The share of responses whose level is wanted; bayesian takes several, or the whole "
    "curve.  [default: 0.5, or where a staircase's rule settles]",
    section="Design",
    **ONE_OR_MORE,
)
design_options = options(aim_option, *(name for name in DESIGN_SETTINGS if name != "p"))


def take_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Remove the design's settings from a command's options."""
    return _take(given, DESIGN_SETTINGS)


def take_method_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Remove a model-free method's settings from a command's options."""
    return _take(given, METHOD_SETTINGS)


def _take(given: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    source = click.get_current_context().get_parameter_source
    found = {name: given.pop(name) for name in names if name in given}
    return {n: x for n, x in found.items() if source(n) is not click.core.ParameterSource.DEFAULT}


def build(name: str, settings: dict[str, Any]) -> Any:
    return build_each([name], settings)[name]


def build_each(names: Sequence[str], settings: dict[str, Any]) -> dict[str, Any]:
    """A setting that only some designs have goes to those. If none has it, it is refused."""
    settings = with_prior(settings)
    taken = {name: settings_of(name, settings) for name in names}
    for setting in settings:
        without = [name for name, own in taken.items() if setting not in own]
        # A floor changes what p means, so designs that are compared must all have it.
        if len(without) == len(taken) or (without and setting in ("floor", "ceiling")):
            typed = {"steps": "--step", "allocation": "--trials-at"}.get(setting, flag_of(setting))
            raise click.UsageError(f"{typed} does not apply to {' or '.join(without)}.")
    if "fixed" in names and "allocation" not in settings:
        raise click.UsageError("The fixed design needs --trials-at LEVEL TRIALS, for each level.")
    if "robust" in taken and len(taken) > 1:
        # Beside other designs, the guess is theirs.
        for guess in ("location", "scale", "prior"):
            taken["robust"].pop(guess, None)
    return {name: getattr(bq.designs, DESIGNS[name])(**own) for name, own in taken.items()}


def settings_of(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Those of the settings that the named design has."""
    own = set(arguments_of(getattr(bq.designs, DESIGNS[name])))
    # The Bayesian design's rules are no up-and-down rules.
    if (name == "bayesian") != (settings.get("rule") in BAYESIAN_RULES):
        own -= {"rule"}
    return {key: value for key, value in settings.items() if key in own}
