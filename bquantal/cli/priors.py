"""The options that state a prior: beliefs, fake data, or a distribution for each parameter."""

import ast
from typing import Any

import click

import bquantal as bq

PRIOR = ("belief", "belief_confidence", "fake", "prior")


def with_prior(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, with those that state a prior made into `prior`."""
    rest = {name: value for name, value in settings.items() if name not in PRIOR}
    if len(settings.keys() & {"belief", "fake", "prior"}) > 1:
        raise click.UsageError("Give only one of --belief, --fake and --prior.")
    if "belief" in settings:
        sure = [settings["belief_confidence"]] if "belief_confidence" in settings else []
        return rest | {"prior": bq.Belief(settings["belief"], *sure)}
    if "belief_confidence" in settings:
        raise click.UsageError("--belief-confidence needs --belief.")
    if "fake" in settings:
        return rest | {"prior": bq.FakeData(*zip(*settings["fake"], strict=True))}
    if "prior" in settings:
        return rest | {"prior": {n: _distribution(n, x) for n, x in settings["prior"].items()}}
    return rest


def _distribution(name: str, text: Any) -> Any:
    """A number, or one of NumPyro's distributions with numbers as arguments. No code is run."""
    from numpyro import distributions

    if isinstance(text, list):
        raise click.UsageError(f"--prior names {name} {len(text)} times.")
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(ast.Name(kind), given, keywords) if kind in distributions.__all__:
                numbers = [ast.literal_eval(each) for each in given]
                named = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
                return getattr(distributions, kind)(*numbers, **named, validate_args=True)
            case number:
                return float(ast.literal_eval(number))
    except SyntaxError, ValueError, TypeError, NotImplementedError:
        raise click.UsageError(
            f"--prior has {text!r} for {name}; give a NumPyro distribution with valid numbers, "
            "such as 'Normal(10, 2)' or 'LogNormal(0, 0.5)'."
        ) from None
