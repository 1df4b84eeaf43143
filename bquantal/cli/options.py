"""Every option, once, under the name of the Python argument that it stands for.

An option is that name with `-` for `_`, which is how `core.syntax.spelled` writes advice. Only
options that were typed reach Python, so the defaults are Python's. tests/test_cli_options.py holds
this table to the signatures.
"""

from collections.abc import Callable
from typing import Any

import click

from bquantal.cli import values
from bquantal.cli.values import Column, Limit, NumberOr

# Named here, so that the command starts without JAX.
LINKS = ["logit", "probit", "cloglog", "loglog", "cauchit"]
MODEL_FREE = ["spearman-karber", "isotonic", "dixon-mood", "reversals", "mixed-mean"]
MODELS = {"shatter-gap": "ShatterGap"}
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
BAYESIAN_RULES = ("information", "interval", "median")

type Decorator = Callable[[Any], Any]

LIST: dict[str, Any] = {"multiple": True, "callback": values.as_list}
ONE_OR_MORE: dict[str, Any] = {"multiple": True, "callback": values.one_or_list}
_PAIRS: dict[str, Any] = {"multiple": True, "callback": values.as_dict, "metavar": "NAME=VALUE"}


def choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


def _value(kind: Any, text: str, *aliases: str, **more: Any) -> dict[str, Any]:
    return {"type": kind, "help": text, "aliases": aliases, **more}


def _flag(text: str, *aliases: str) -> dict[str, Any]:
    return {"is_flag": True, "default": None, "help": text, "aliases": aliases}


def _switch(text: str) -> dict[str, Any]:
    """A flag that also has a --no- form."""
    return _flag(text) | {"negated": True}


_READING = {
    "level": _value(str, "The column of levels.", metavar="COLUMN"),
    "responses": _value(
        str, "The column of responses; several are a group each.", metavar="COLUMN", **ONE_OR_MORE
    ),
    "trials": _value(Column(), "The column of numbers tested, one number for all rows, or none."),
    "group": _value(Column(), "The column of groups, or none; repeat for several.", **ONE_OR_MORE),
    "covariates": _value(
        str, "A column to keep; those in a formula are.", "--covariate", metavar="COLUMN", **LIST
    ),
    "ignore": _value(str, "A column to leave out; repeat for each.", metavar="COLUMN", **LIST),
    "where": _value(str, "Keep only the rows with this value; repeat for each.", **_PAIRS),
    "responded": _value(str, "The word that marks a response, such as fail."),
    "nondetects": _flag("The responses are readings, such as Cq: a blank is no response."),
    "cutoff": _value(float, "With --nondetects: a reading at or above this is none either."),
    "decimal": _value(choice(".", ","), "The decimal mark, where both are possible."),
    "sheet": _value(str, "The sheet of a workbook."),
    "hidden_rows": _value(choice("skip", "use"), "What to do with rows that a workbook hides."),
}
_CURVE = {
    "link": _value(choice(*LINKS), "[default: logit; probit for the classical designs]"),
    "model": _value(choice(*MODELS), "A curve to take the place of a link."),
    "log": _switch("Work in ln(level)."),
    "location": _value(float, "Your guess of the curve's location."),
    "scale": _value(float, "Your guess of its scale; negative if it falls."),
    "floor": _value(NumberOr("estimate"), "The chance of a response far below the threshold."),
    "ceiling": _value(NumberOr("estimate"), "And far above it."),
    "dispersion": _value(float, "The factor on the binomial variance; 1 turns off widening."),
}
_METHOD = {
    "method": _value(
        choice("mle", "firth", *MODEL_FREE),
        "[default: mle, or the Bayesian answer where that has none]",
    ),
    "firth": _flag("Short for --method firth."),
    "robust": _flag("Model-robust regression (MRR1); with --bayes, its posterior."),
    "local": _flag("A local logit fit alone."),
    "bayes": _flag("The posterior, by NUTS.", "--bayesian"),
    "estimator": _value(
        choice("design", "mle", "firth", "posterior", *MODEL_FREE), "[default: the design's]"
    ),
    "trim": _value(float, "For spearman-karber: the share cut from each tail."),
    "shrink": _switch("For isotonic.  [default: shrink]"),
    "discard": _value(int, "For reversals: how many of the first to leave out."),
    "shots": _value(int, "For mixed-mean: how many to average.  [default: 6]"),
    "bandwidth": _value(NumberOr("average", "cv", "amise"), "Of a local fit.", default="average"),
    "degree": _value(int, "Of a local fit: 1 for a line, 2 for a parabola."),
    "mixing": _value(
        NumberOr("leave-one-out", "in-sample"),
        "For --robust: the model's weight, or the rule for it.",
        default="leave-one-out",
    ),
    "monotone": _value(
        choice("either", "rising", "falling"),
        "For --robust: the nearest curve that never turns.",
        is_flag=False,
        flag_value="either",
        callback=lambda _, __, way: way == "either" or way,
    ),
}
_POSTERIOR = {
    "belief": _value(
        (float, Limit(), Limit()),
        "You believe that L_P lies in this range; none leaves a side open. Repeat for each P.",
        multiple=True,
        callback=values.as_ranges,
        metavar="P LOW HIGH",
    ),
    "belief_confidence": _value(float, "How sure you are of each range.", default=0.95),
    "fake": _value(
        (float, float, float),
        "Or a prior as a row of fake data; repeat for each.",
        metavar="LEVEL RESPONSES TRIALS",
        **LIST,
    ),
    "prior": _value(
        str,
        "Or a parameter's distribution, by its NumPyro name, as 'location=Normal(10, 2)'.",
        multiple=True,
        callback=values.as_dict,
        metavar="NAME=DISTRIBUTION",
    ),
    "direction": _value(choice("rising", "falling"), "[default: as the data show]"),
    "pool": _flag("Let groups borrow strength from each other."),
    "chains": _value(int, "Of NUTS.", default=4),
    "draws": _value(int, "In each chain.", default=1000),
    "save": _value(values.NewFile(".nc"), "Save the draws to this netCDF file, for ArviZ."),
    "pointwise": _switch("Keep each row's log-likelihood and predictive draws in that file."),
}
_TABLES = {
    "p": _value(float, "A share whose level, L_p, is wanted; repeat for several.", "-p", **LIST),
    "upper": _value(
        float, "An upper bound on L_P, such as all-fire; repeatable.", multiple=True, metavar="P"
    ),
    "lower": _value(
        float, "A lower bound on L_P, such as no-fire; repeatable.", multiple=True, metavar="P"
    ),
    "probability_at": _value(
        float, "The chance of a response at this level; repeatable.", metavar="LEVEL", **LIST
    ),
    "coefficients": _flag("Each parameter, with its limits."),
    "tests": _flag("A likelihood-ratio test of each term of the formulas."),
    "at": _value(str, "A covariate's value; repeat for each.", **_PAIRS),
    "versus": _value(str, "Contrast L_p at --at with L_p at this value.", **_PAIRS),
    "by": _value(str, "With random effects: L_p for each unit of this grouping."),
    "population": _flag("With random effects: L_p over all units, not for the typical one."),
    "potency": _flag("Each group's potency relative to the reference."),
    "reference": _value(str, "The reference group.  [default: the first]"),
    "parallel": _switch("For --potency: one common slope, or each group's own."),
    "parallel_test": _flag("Test whether all groups have one slope."),
    "compare_links": _flag("L_p, AIC and LOO for each link, or for each --link."),
    "loo": _switch("For --compare-links: LOO, which takes a few seconds for each link."),
}
_LIMITS = {
    "confidence": _value(float, "Of each interval or bound.", default=0.95),
    "side": _value(choice("both", "lower", "upper"), "An interval, or a bound.", default="both"),
    "interval": _value(
        choice("calibrated", "profile", "credible", "own"),
        "For a sequential test, the default is calibrated to its design. The others are not.",
    ),
    "absolute": _flag("Read p as a probability, not relative to floor and ceiling."),
}
_DESIGN = {
    "design": _value(choice(*DESIGNS), "The rule that chooses the levels.", default="bayesian"),
    "design_p": _value(float, "The p that it aimed at.  [default: the first -p]", **ONE_OR_MORE),
    "limits": _value(
        (Limit(), Limit()), "The lowest and highest level of the apparatus.", metavar="LOW HIGH"
    ),
    "resolution": _value(float, "Propose only multiples of this."),
    "levels": _value(float, "A level that can be set; repeat for each.", "--available", **LIST),
    "steps": _value(float, "A staircase's step; repeat for each reversal.", "--step", **LIST),
    "rule": _value(
        NumberOr(number=click.INT),
        f"An up-and-down rule, such as 3-in-a-row. For bayesian: {', '.join(BAYESIAN_RULES)}.",
    ),
    "tail": _value(choice("upper", "lower"), "Where an up-and-down rule settles."),
    "ratio": _value(float, "A staircase's step down, over its step up."),
    "quick_start": _flag("A staircase moves every run until the first reversal."),
    "allocation": _value(
        (float, int),
        "A row of a fixed plan; repeat for each.",
        "--trials-at",
        multiple=True,
        callback=values.as_allocation,
        metavar="LEVEL TRIALS",
    ),
    "crossing": _value(choice("lowest", "highest"), "For robust: the crossing of p to seek."),
    "slope": _value(float, "For robbins-monro: the guessed slope at L_p, in place of --scale."),
    "adaptive": _flag("For robbins-monro: use the slope of the responses so far."),
    "bounds": _value(
        (float, float),
        "For --adaptive and adaptive-mle: the range of the step, as multiples of the guess.",
        metavar="LOW HIGH",
    ),
    "spread": _value(float, "For joseph: the prior standard deviation of L_p."),
    "half_range": _value(float, "For neyer and 3pod: half the range of the location, in scales."),
    "phase3_start": _value(int, "For 3pod: the runs in phases I and II.", default=25),
}
_GOAL = {
    "half_width": _value(float, "Stop once half the interval's width is at most this."),
    "requirement": _value(float, "Stop once L_p is shown to be on one side of this level."),
    "reversals": _value(int, "Stop after this many reversals."),
    "chance": _value(float, "The confidence of a decision on the requirement.", default=0.95),
    "min_runs": _value(int, "Never stop sooner."),
    "max_runs": _value(int, "Stop here in any case.  [with a requirement: 100]"),
    "assurance": _value(float, "The chance that a test is to reach the goal.", default=0.8),
}
_TRUTH = {
    "true_location": _value(float, "[default: the guess]"),
    "true_scale": _value(float, "[default: the guess]"),
    "true_link": _value(choice(*LINKS), "[default: the design's]"),
    "true_floor": _value(float, "[default: --floor]"),
    "true_ceiling": _value(float, "[default: --ceiling]"),
    "true_part": _value(
        (float, float, float),
        "Or one part of a mixture of curves; repeat for each.",
        metavar="LOCATION SCALE SHARE",
        **LIST,
    ),
    "true_shatter_gap": _value(
        float,
        "Or a shatter gap: the intact, transition and shattered curves.",
        nargs=6,
        metavar="(LOCATION SCALE)x3",
    ),
    "true_power": _value(float, "Skew the true curve, by raising it to this power."),
    "noise": _value(float, "The standard deviation of noise in the level; in ln units if --log."),
    "measured": _flag("The design is told the noisy level."),
}
_SIMULATION = {
    "runs": _value(int, "Specimens in each test.  [default: 40]"),
    "estimate_p": _value(float, "The L_p to estimate, if not the one that the design aims at."),
    "stage_size": _value(int, "Choose this many levels at a time."),
    "replications": _value(int, "Tests to simulate."),
    "guess": _value(
        (float, float),
        "Try every design on this guess; repeat for each.",
        metavar="LOCATION SCALE",
        **LIST,
    ),
    "by_run": _flag("Show the errors along the way."),
    "every": _value(int, "The runs between those rows."),
}
_COMPUTING = {
    "seed": _value(int, "Fixes every random draw.", default=0),
    "device": _value(choice("cpu", "gpu"), "[default: the CPU for small jobs]"),
    "chunk_size": _value(int, "Tests computed side by side. It changes speed, not results."),
    "progress": _switch("Show a bar once the work has taken a while."),
}
_OUTPUT = {
    "plot": _value(values.NewFile(".png", ".pdf", ".svg"), "Save a plot to this file."),
    "plot_scale": _value(choice("linear", "probability"), "The plot's vertical scale."),
    "legend": _value(choice("right", "below", "inside", "none"), "Where the plot's legend goes."),
    "against": _value(str, "Plot L_p against this covariate, or against group."),
}
SECTIONS = {
    "Tables": _TABLES,
    "Limits": _LIMITS,
    "Curve": _CURVE,
    "Method": _METHOD,
    "Reading": _READING,
    "Prior and posterior": _POSTERIOR,
    "Design": _DESIGN,
    "Goal": _GOAL,
    "True curve": _TRUTH,
    "Simulation": _SIMULATION,
    "Computing": _COMPUTING,
    "Output": _OUTPUT,
}
OPTIONS = {
    name: spec | {"section": title}
    for title, section in SECTIONS.items()
    for name, spec in section.items()
}


class Option(click.Option):
    """One that the help lists under a heading."""

    def __init__(self, *names: Any, section: str, **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.section = section


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def option(name: str, /, like: str | None = None, **changes: Any) -> Decorator:
    """The table's option, or one `like` it, with whatever differs in one command."""
    spec = OPTIONS.get(like or name, {}) | changes
    flag = flag_of(name)
    if spec.pop("negated", False):
        flag += f"/--no-{flag[2:]}"
    return click.option(flag, *spec.pop("aliases", ()), name, cls=Option, **spec)


def options(*parts: str | Decorator) -> Decorator:
    """Several options as one decorator. A name stands for the table's option."""

    def apply(command: Any) -> Any:
        for part in reversed(parts):
            command = (option(part) if isinstance(part, str) else part)(command)
        return command

    return apply
