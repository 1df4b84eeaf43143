"""The command's options are held to Python's signatures, so that the two cannot drift apart."""

import inspect
import shlex
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

import bquantal as bq
from bquantal.analysis.summary import PosteriorSummary
from bquantal.cli import cli, options
from bquantal.cli.given import arguments_of
from bquantal.core.links import LINKS
from bquantal.core.syntax import command_line, spelled
from bquantal.designs.estimators import ESTIMATORS, INTERVALS
from bquantal.inference.likelihood.parametric import METHODS
from bquantal.inference.model_free.catalogue import MODEL_FREE

DESIGNS = [getattr(bq.designs, name) for name in options.DESIGNS.values()]
TABLES = ("quantile", "probability", "coefficients", "contrast", "tests", "potency")
RESULTS = bq.Fit, bq.GroupedFit, bq.RegressionFit, PosteriorSummary
# What each command calls.
CALLS = {
    "fit": [
        *(bq.read, bq.fit, bq.mrr1, bq.local_fit, bq.posterior, bq.summary, bq.contrast),
        *(bq.bounds, bq.compare_links, bq.Belief, bq.plot, *DESIGNS),
        *(getattr(kind, name) for kind in RESULTS for name in TABLES if hasattr(kind, name)),
    ],
    "allocate": [bq.allocate, bq.Curve, bq.Prior],
    "simulate": [bq.simulate, bq.Stop, *DESIGNS],
    "compare": [bq.compare, *DESIGNS],
    "plan": [bq.plan, *DESIGNS],
    "new": [bq.Experiment, bq.Stop, *DESIGNS],
    "status": [bq.Experiment.estimate, bq.bounds],
    "report": [bq.report],
}
# Arguments whose option has another name, by the function that has them.
RENAMED = {
    "Belief.ranges": "belief",
    "compare_links.links": "link",
    "compare.designs": "design",
    "compare.guesses": "guess",
    "compare.truths": "true_location",
    "truth": "true_location",
    "stop": "requirement",
    "settings": "discard",
    "report.fields": "field",
    "report.remarks": "remark",
    "allocate.curve": "location",
    "Experiment.data": "from",
    "probability.levels": "probability_at",
}
WITHOUT_OPTION = {
    "self": "the result",
    "result": "the result",
    "data": "the file",
    "source": "the file",
    "path": "the journal",
    "report.command": "the words that were typed",
    "ax": "axes of the caller's own",
    "executor": "a Python object",
    "keep": "only summaries are printed",
    "paths": "only summaries are printed",
    "density": "filled in by the design",
    "has_controls": "filled in by the design",
    "has_a_slope": "filled in by the design",
    "Bayesian.requirement": "set by the stopping rule",
}
OTHER_DEFAULTS = {
    ("simulate", "replications"): "a command is waited for",
    ("compare", "replications"): "a command is waited for",
}


def parameters(command):
    return {each.name: each for each in cli.commands[command].params}


def lookup(table, function, argument):
    return table.get(f"{function.__name__}.{argument}", table.get(argument))


def missing(command, function):
    flags = {flag for each in cli.commands[command].params for flag in each.opts}
    return [
        argument
        for argument in arguments_of(function)
        if options.flag_of(lookup(RENAMED, function, argument) or argument) not in flags
        and not lookup(WITHOUT_OPTION, function, argument)
    ]


@pytest.mark.parametrize("command", CALLS)
def test_every_argument_has_an_option_or_a_reason(command):
    found = {function.__qualname__: missing(command, function) for function in CALLS[command]}
    assert {name: arguments for name, arguments in found.items() if arguments} == {}


def test_a_new_argument_is_noticed():
    def fit(data, link, weights): ...

    assert missing("fit", fit) == ["weights"]


def test_no_reason_outlives_its_argument():
    known = {
        name
        for functions in CALLS.values()
        for function in functions
        for argument in arguments_of(function)
        for name in (argument, f"{function.__name__}.{argument}")
    }
    assert {*RENAMED, *WITHOUT_OPTION} <= known


@pytest.mark.parametrize("command", CALLS)
def test_the_defaults_in_the_help_are_pythons(command):
    for name, option in parameters(command).items():
        shown = option.default
        if type(shown) in (int, float, str) and (command, name) not in OTHER_DEFAULTS:
            signatures = map(arguments_of, CALLS[command])
            defaults = {each[name].default for each in signatures if name in each}
            assert defaults - {None, inspect.Parameter.empty} <= {shown}, name


def test_the_choices_are_pythons():
    def choices(command, name):
        return set(parameters(command)[name].type.choices)

    kinds = (getattr(bq.designs, name) for name in bq.designs.__all__)
    designs = {kind for kind in kinds if bq.designs.Design in getattr(kind, "__mro__", [])[1:]}
    assert set(DESIGNS) == designs
    assert choices("fit", "link") == set(LINKS)
    assert choices("fit", "method") == {*METHODS, *MODEL_FREE}
    assert choices("simulate", "estimator") == set(ESTIMATORS)
    assert choices("simulate", "interval") == set(INTERVALS)
    assert {getattr(bq, name) for name in options.MODELS.values()} == {
        kind for kind in bq.Model.__subclasses__() if kind.__module__.startswith("bquantal")
    }


@pytest.mark.parametrize(
    "given",
    [
        {"level": "Dose (mg/kg)", "log": True, "trials": False, "group": ["a", "b c"]},
        {"where": {"Fair hit": "Y", "lot": ["A", "it's"]}, "ignore": ["Aim"], "group": False},
        {"shrink": False, "log": False, "parallel": False, "pointwise": False, "loo": False},
        {"location": "temp + (1 | lot)", "scale": -1.5, "interval": "r*", "floor": "estimate"},
        {"monotone": True, "link": ["logit", "probit"], "hidden_rows": "skip", "p": [0.1, 0.9]},
    ],
)
def test_advice_parses_to_the_values_that_it_spells(given, monkeypatch):
    parsed = {}
    monkeypatch.setattr(cli.commands["fit"], "callback", lambda **values: parsed.update(values))
    with command_line():
        words = shlex.split(spelled(**given))
    cli(["fit", __file__, *words], standalone_mode=False)
    assert {name: parsed[name] for name in given} == given


def test_a_single_value_given_twice_is_refused_by_every_command():
    for name, command in cli.commands.items():
        for each in command.params:
            if isinstance(each, click.Option) and not each.multiple:
                once = [each.opts[0], *["1"] * (0 if each.is_flag else each.nargs)]
                printed = CliRunner().invoke(cli, [name, *once, *once]).output
                assert f"{each.opts[0]} is given 2 times" in printed


def test_help_needs_no_heavy_import():
    script = (
        "import sys; from bquantal.cli import cli\n"
        "for name in cli.commands: cli([name, '--help'], standalone_mode=False)\n"
        "sys.exit(str({'jax', 'pandas', 'numpy'} & set(sys.modules) or '') or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "--probability-at" in done.stdout
