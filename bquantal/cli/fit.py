"""`bquantal fit`. `bquantal report` uses its `fit_options` and `analyse` too."""

from typing import Any, NamedTuple

import click

import bquantal as bq
from bquantal.cli import questions, settings
from bquantal.cli.commands import Command
from bquantal.cli.given import Given, arguments_of
from bquantal.cli.options import (
    DESIGNS,
    LINKS,
    MODELS,
    ONE_OR_MORE,
    SECTIONS,
    choice,
    flag_of,
    option,
    options,
)
from bquantal.cli.output import Table, form_of, output_options, plotted, show, take_output
from bquantal.cli.priors import PRIOR, with_prior
from bquantal.cli.values import NumberOr

_LEFT_TO_THE_POSTERIOR = {
    "one-outcome",
    "no-overlap",
    "step",
    "flat",
    "against-controls",
    "every-group",
}
_BAYESIAN_INSTEAD = "The answer below is Bayesian, and depends on a weak default prior."
# The options of --plot, and their names in `bq.plot`.
_DRAWING = {"plot_scale": "scale", "against": "against", "legend": "legend"}
_FORMULA = "in covariates, such as 'temp + lot', or a number that fixes it."

fit_options = options(
    option("p", help="A share whose level, L_p, is wanted; repeat for several.  [default: 0.5]"),
    *(name for name in SECTIONS["Tables"] if name != "p"),
    "confidence",
    "side",
    option(
        "interval",
        type=choice("calibrated", "profile", "r*", "fieller", "delta", "pointwise", "exact", "own"),
        help="[default: calibrated for a sequential test; else profile, or r* for one side; "
        "own for a model-free method, unless the design is known]",
    ),
    "absolute",
    option(
        "link",
        type=choice(*LINKS),
        help="Repeat for an average over links.  [default: logit, or the design's]",
        **ONE_OR_MORE,
    ),
    "model",
    "log",
    option("location", type=NumberOr(), help=f"A formula {_FORMULA} With --design, its guess."),
    option("scale", type=NumberOr(), help="The same for the scale."),
    "floor",
    "ceiling",
    "dispersion",
    *(name for name in SECTIONS["Method"] if name != "estimator"),
    settings.reading_options,
    *SECTIONS["Prior and posterior"],
    option(
        "design",
        type=choice(*DESIGNS, "none"),
        default=None,
        help="The design that chose a shot list's levels, with its settings below; or none.",
    ),
    "design_p",
    *settings.OF_DESIGNS,
    "seed",
    "device",
    "progress",
)


class Answer(NamedTuple):
    """What `bquantal fit` found, before anything is printed.

    Attributes:
        result: A `Fit`, a `GroupedFit` or a posterior.
        lines: Sentences on what was read and fitted.
        tables: Each table that the options asked for.
        asked: The options that say which L_p and limits are wanted, as `bq.plot` takes them.
    """

    data: Any
    result: Any
    lines: list[str]
    tables: list[Table]
    asked: dict[str, Any]


@click.command(cls=Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@fit_options
@output_options
@options(*_DRAWING)
def fit(file: str, **rest: Any) -> None:
    """Analyse a CSV or TSV file, a workbook or a journal."""
    given, output = Given(rest), take_output(rest)
    for name in _DRAWING:
        given.needs(name, "plot")
    if output["plot"] and "population" in given:
        raise click.UsageError("--plot draws the typical unit, so it cannot go with --population.")
    drawing = {_DRAWING[name]: value for name in _DRAWING if (value := rest.pop(name))}
    data, result, lines, tables, asked = analyse(file, **rest)
    if output["plot"] and questions.has_only_shares(result):
        raise questions.no_curve("plot")
    if form_of(**output) != "text":
        tables = [questions.with_limits_first(table) for table in tables]
    facts = questions.facts_of(data, result)
    show(lines, tables, plotted(result, **asked, **drawing), **output, **facts)


def analyse(file: str, **typed: Any) -> Answer:
    """Read and fit a file. `typed` has the values of `fit_options`, in a running command."""
    given = Given(typed)
    _check_combinations(given)
    data, lines = _read(file, given), []
    # A plain fit may turn into a posterior, so these are never out of place.
    given.take("seed", "progress")
    model = _model(given, data)
    if "bayes" in given:
        result = _posterior(data, model, given)
    else:
        has_fallback = _suits_a_posterior(model, given)
        try:
            result = _fitted(data, model, given)
            if has_fallback:
                _require_some_curve(result, model)
        except bq.BquantalError as error:
            if error.code not in _LEFT_TO_THE_POSTERIOR or not has_fallback:
                raise
            lines = [error.cause, *_model_free_advice(error, model), _BAYESIAN_INSTEAD]
            result = _posterior(data, model, given)
    described, tables, asked = questions.answer(data, result, model, given)
    read = [line for line in data.source.describe() if line not in described]
    return Answer(data, result, lines + described + read, tables, asked)


def _check_combinations(given: Given) -> None:
    if "firth" in given and given.get("method", "firth") != "firth":
        raise click.UsageError(f"--firth cannot be combined with --method {given['method']}.")
    for name in ("method", "firth", "design", *settings.METHOD_SETTINGS):
        given.excludes(name, "robust", "local", "bayes")
    given.excludes("local", "robust", "bayes")
    given.excludes("model", "link")
    for name in (*settings.OF_DESIGNS, "design_p"):
        if name in given and given.get("design", "none") == "none":
            raise click.UsageError(f"{flag_of(name)} is a design's setting: give --design too.")
    questions.check_combinations(given)


def _read(file: str, given: Given) -> Any:
    how = given.take(*settings.READING)
    location, scale = (x if type(x) is str else None for x in map(given.get, ("location", "scale")))
    if location or scale:
        from bquantal.models.formulas.parsing import Formulas

        parsed: Any = Formulas.checked(location, scale, log=False)
        grouped = how["group"] if isinstance(how.get("group"), list) else [how.get("group")]
        for name in parsed.names.intersection(grouped) - {"group"}:
            raise click.UsageError(
                f"{name!r} is in a formula, which fits it with the rest: leave it out of --group."
            )
        named = [*how.get("covariates", []), *sorted(parsed.names - {"group", "level"})]
        how |= {"covariates": list(dict.fromkeys(named))} if named else {}
    return bq.read(file, **how)


def _model(given: Given, data: Any) -> dict[str, Any]:
    """The arguments that every method may share."""
    model = given.take(*settings.CURVE, "dispersion", "location", "scale", "device")
    if "model" in given:
        model["model"] = getattr(bq, MODELS[given.value("model")])()
    if (name := given.value("design")) == "none":
        model["design"] = False
    elif name:
        guess = [n for n in ("location", "scale") if isinstance(model.get(n), float)]
        own = given.take(*settings.OF_DESIGNS, *PRIOR) | {n: model.pop(n) for n in guess}
        if aim := given.value("design_p", given.get("p", [None])[0]):
            own["p"] = aim
        curve = {n: model[n] for n in settings.CURVE if not isinstance(model.get(n, []), list)}
        curve.setdefault("log", bool(data.origin and data.origin.curve["log"]))
        model["design"] = settings.build(name, own | settings.settings_of(name, curve))
    return model


def _fitted(data: Any, model: dict[str, Any], given: Given) -> Any:
    method = "firth" if given.value("firth") else given.get("method")
    function: Any = bq.fit
    name = f"--method {method}" if method else "a maximum-likelihood fit"
    if given.value("robust"):
        function, name = bq.mrr1, "--robust"
    elif given.value("local"):
        function, name = bq.local_fit, "--local"
    given.taken -= model.keys() - set(arguments_of(function))
    own = given.take_for(function, but=given.taken) | ({"method": method} if method else {})
    for left in given.left([*questions.OPTIONS, *model]):
        if left in {*arguments_of(bq.posterior), *PRIOR}:
            given.needs(left, "bayes")
    given.refuse_rest(f"does not apply to {name}", besides=questions.OPTIONS)
    return function(data, **model | own)


def _require_some_curve(result: Any, model: dict[str, Any]) -> None:
    """With formulas there is nothing to turn to, as no posterior fits each group's by itself."""
    if isinstance(result, bq.GroupedFit) and not model.keys() & {"location", "scale"}:
        is_empty = result.method == "mle" and len(result.failures) == len(result)
        if is_empty and not questions.has_only_shares(result):
            raise bq.FitError("No maximum-likelihood estimate exists for any group.", "every-group")


def _suits_a_posterior(model: dict[str, Any], given: Given) -> bool:
    """Whether one can give all that was asked. A method that was named is never replaced."""
    left = set(given.left([*arguments_of(bq.posterior), *questions.OF_POSTERIORS]))
    return not left and "model" not in model


def _posterior(data: Any, model: dict[str, Any], given: Given) -> Any:
    given.take("bayes")
    own = with_prior(given.take(*PRIOR))
    own |= given.take_for(bq.posterior, but=["p", "at", *PRIOR, *model])
    path = given.value("save")
    given.refuse_rest("does not apply to --bayes", besides=questions.OF_POSTERIORS)
    own.setdefault("pointwise", path is not None or "robust" in given)
    model = {name: value for name, value in model.items() if name != "design"}
    result = bq.posterior(data, questions.shares(given), **model, **own)
    if path is not None:
        result.to_netcdf(path, engine="h5netcdf")
    return result


def _model_free_advice(error: Exception, model: dict[str, Any]) -> list[str]:
    method = getattr(error, "model_free", None)
    unused = " and ".join(f"--{name}" for name in ("link", "dispersion") if name in model)
    advice = f"For L50 without a curve, use --method {method}{unused and f' in place of {unused}'}."
    return [advice] if method else []
