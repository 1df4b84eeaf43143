"""Options that several commands share, and the designs that they describe."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import click

import bquantal as bq
from bquantal.cli.output import options

LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
DESIGNS = {
    "bayesian": "Bayesian",
    "repeated-mle": "RepeatedMLE",
    "adaptive-mle": "AdaptiveMLE",
    "robbins-monro": "RobbinsMonro",
    "neyer": "Neyer",
    "3pod": "ThreePod",
    "bruceton": "Bruceton",
    "langlie": "Langlie",
    "biased-coin": "BiasedCoin",
    "joseph": "Joseph",
    "robust": "Robust",
    "staircase": "Staircase",
    "fixed": "Fixed",
}
# Named here, so that the command starts without JAX.
MODEL_FREE = ["spearman-karber", "isotonic", "dixon-mood", "reversals", "mixed-mean"]
METHOD_SETTINGS = ("trim", "shrink", "discard", "shots")
_SETTINGS = ("p", "location", "scale", "link", "log", "limits", "resolution", "levels")
# Settings that only some designs have, and the option that gives each.
_OWN_SETTINGS = {
    "steps": "--step",
    "rule": "--rule",
    "tail": "--tail",
    "ratio": "--ratio",
    "quick_start": "--quick-start",
    "allocation": "--trials-at",
    "crossing": "--crossing",
    "floor": "--floor",
    "ceiling": "--ceiling",
}

design_choice = click.Choice(list(DESIGNS), case_sensitive=False)
link_choice = click.Choice(LINKS, case_sensitive=False)
confidence_option = click.option("--confidence", type=float, default=0.95)
side_option = click.option("--side", type=click.Choice(["both", "lower", "upper"]), default="both")
# For `bq.bounds`. Each is a tuple, empty if it was not given.
bounds_options = options(
    click.option("--upper", type=float, multiple=True, metavar="P", help="An upper bound on L_P."),
    click.option("--lower", type=float, multiple=True, metavar="P", help="A lower bound on L_P."),
)
interval_option = click.option(
    "--interval",
    type=click.Choice(["calibrated", "profile", "credible", "own"]),
    help="For a sequential test, the default is calibrated to its design. The others are not.",
)
estimator_option = click.option(
    "--estimator",
    type=click.Choice(["design", "mle", "firth", "posterior", *MODEL_FREE]),
    help="[default: the design's]",
)
method_options = options(
    click.option("--trim", type=float, help="For spearman-karber: the share cut from each tail."),
    click.option("--shrink/--no-shrink", default=None, help="For isotonic.  [default: shrink]"),
    click.option("--discard", type=int, help="For reversals: how many of the first to leave out."),
    click.option("--shots", type=int, help="For mixed-mean: how many to average.  [default: 6]"),
)
absolute_option = click.option(
    "--absolute", is_flag=True, help="Read p as a probability, not relative to floor and ceiling."
)
curve_options = options(
    click.option(
        "--link", type=link_choice, help="[default: logit; probit for the classical designs]"
    ),
    click.option("--log", is_flag=True, help="Work in ln(level)."),
)


def _asymptote(_: Any, __: Any, text: str | None) -> Any:
    return text if text in (None, "estimate") else click.FLOAT(text)


def _rule(_: Any, __: Any, text: str | None) -> Any:
    return int(text) if text and text.isdecimal() else text


def _allocation(_: Any, __: Any, rows: tuple[tuple[float, int], ...]) -> Any:
    return dict(zip(("level", "trials"), zip(*rows, strict=True), strict=True)) if rows else None


asymptote_options = options(
    click.option("--floor", callback=_asymptote, help='A number, or "estimate".'),
    click.option("--ceiling", callback=_asymptote, help='A number, or "estimate".'),
)
allocation_option = click.option(
    "--trials-at",
    "allocation",
    type=(float, int),
    multiple=True,
    callback=_allocation,
    metavar="LEVEL TRIALS",
    help="A row of a fixed plan; repeat for each.",
)
apparatus_options = options(
    click.option(
        "--limits", type=(float, float), help="The lowest and highest level of the apparatus."
    ),
    click.option("--resolution", type=float, help="Propose only multiples of this."),
    click.option(
        "--available",
        "levels",
        type=float,
        multiple=True,
        help="A level that can be set; repeat for each.",
    ),
)
guess_options = options(
    click.option("--location", type=float, help="Your guess of the curve's location."),
    click.option("--scale", type=float, help="Your guess of its scale; negative if it falls."),
    apparatus_options,
    click.option(
        "--step",
        "steps",
        type=float,
        multiple=True,
        help="A staircase's step; repeat for the step after each reversal.",
    ),
    click.option("--rule", callback=_rule, help="An up-and-down rule, such as 3-in-a-row."),
    click.option("--tail", type=click.Choice(["upper", "lower"]), help="Where that rule settles."),
    click.option("--ratio", type=float, help="A staircase's step down, over its step up."),
    click.option(
        "--quick-start", is_flag=True, default=None, help="Move every run until the first reversal."
    ),
    allocation_option,
    click.option(
        "--crossing",
        type=click.Choice(["lowest", "highest"]),
        help="For the robust design: the crossing of p to seek.  [default: lowest]",
    ),
)
design_options = options(
    click.option(
        "--p",
        "-p",
        type=float,
        help="The share of responses whose level is wanted.  [default: 0.5, or where a staircase's "
        "rule settles]",
    ),
    curve_options,
    asymptote_options,
    guess_options,
)


def take_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Remove the design's settings from a command's options."""
    settings = {name: given.pop(name, None) for name in (*_SETTINGS, *_OWN_SETTINGS)}
    return {name: value for name, value in settings.items() if value is not None and value != ()}


def take_method_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Remove a model-free method's settings from a command's options."""
    return {name: value for name in METHOD_SETTINGS if (value := given.pop(name)) is not None}


def build(name: str, settings: dict[str, Any]) -> Any:
    return build_each([name], settings)[name]


def build_each(names: Sequence[str], settings: dict[str, Any]) -> dict[str, Any]:
    """A setting that only some designs have goes to those. If none has it, it is refused."""
    taken = {name: _own_settings(name) for name in names}
    for setting in filter(settings.__contains__, _OWN_SETTINGS):
        without = [name for name, own in taken.items() if setting not in own]
        # A floor changes what p means, so designs that are compared must all have it.
        if len(without) == len(taken) or (without and setting in ("floor", "ceiling")):
            option = _OWN_SETTINGS[setting]
            raise click.UsageError(f"{option} does not apply to {' or '.join(without)}.")
    if "fixed" in names and "allocation" not in settings:
        raise click.UsageError("The fixed design needs --trials-at LEVEL TRIALS, for each level.")
    designs = {}
    for name, own in taken.items():
        others = set(_OWN_SETTINGS) - own
        # Beside other designs, the guess is theirs.
        others |= {"location", "scale"} if name == "robust" and len(taken) > 1 else set()
        given = {key: x for key, x in settings.items() if key not in others}
        designs[name] = getattr(bq.designs, DESIGNS[name])(**given)
    return designs


def curve_settings_of(name: str, curve: dict[str, Any]) -> dict[str, Any]:
    """Those of a fit's settings that the named design shares."""
    shared = {"link", "log"} | _own_settings(name)
    return {key: value for key, value in curve.items() if key in shared}


def _own_settings(name: str) -> set[str]:
    kind = getattr(bq.designs, DESIGNS[name])
    own = {field.name for field in dataclasses.fields(kind)} & set(_OWN_SETTINGS)
    # The Bayesian design's rule is no up-and-down rule.
    return own if "tail" in own else own - {"rule"}
