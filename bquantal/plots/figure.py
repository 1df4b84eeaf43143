"""Which plot a result gets, which options it takes, and the axes that it is drawn on."""

import inspect
from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes

from bquantal.analysis.grouped import GroupedFit
from bquantal.analysis.inference_data import is_posterior
from bquantal.analysis.result import Fit
from bquantal.core import checks
from bquantal.core.data import Counts
from bquantal.core.errors import InputError
from bquantal.lab.experiment import Experiment
from bquantal.models.curve import Curve
from bquantal.models.priors.prior import Prior
from bquantal.plots import against, curves, fits, history, legends, posteriors, simple, studies
from bquantal.plots.scene import Asked, Drawing, Scene
from bquantal.plots.styles import MOST_STYLES
from bquantal.simulation.simulate import Simulation
from bquantal.studies.compare import Study
from bquantal.studies.plan import Plan

# Each takes the result, then `asked` if it shows L_p, then its own options by keyword. One that can
# give a `Scene` has a `scale` too.
_PLOTS: dict[Any, tuple[str, Callable[..., Scene | Drawing]]] = {
    Fit | GroupedFit: ("a fit", fits.fit),
    Prior: ("a prior", simple.prior),
    Curve: ("a curve", simple.curve),
    Counts: ("data", simple.data),
    Simulation: ("a simulation", studies.simulation),
    Study: ("a study", studies.study),
    Plan: ("a plan", studies.plan),
}
_OF_TESTS: dict[str, tuple[str, Callable[..., Scene | Drawing]]] = {
    "runs": ("a test's runs", history.history),
    "curve": ("a test's curve", fits.live_test),
}
_OF_TABLES = ("p", "confidence", "side", "upper", "lower")
_SIZE, _INCHES_A_ROW = (8.5, 4.2), 0.22


def draw(result: Any, ax: Any, legend: str | None, given: dict[str, Any]) -> Any:
    if legend is not None:
        checks.one_of("legend", legend, legends.PLACES)
    drawing = _drawing(result, {name: each for name, each in given.items() if each is not None})
    if ax is None:
        from matplotlib import pyplot

        height = max(_SIZE[1], 1 + _INCHES_A_ROW * drawing.rows)
        ax = pyplot.subplots(figsize=(_SIZE[0], height), layout="constrained")[1]
    checks.require(isinstance(ax, Axes), "ax", ax, "give one matplotlib axes")
    drawing.draw(ax)
    ax.spines[["top", "right"]].set_visible(False)
    legends.place(ax, legend, drawing.caption)
    return ax


def _drawing(result: Any, options: dict[str, Any]) -> Drawing:
    noun, build = _plot_for(result, options)
    parameters = inspect.signature(build).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return build(result, **options)  # type: ignore[return-value]
    known = [name for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY]
    known += _OF_TABLES * ("asked" in parameters)
    known += ["scale"] * (inspect.get_annotations(build)["return"] is not Drawing)
    if unknown := [name for name in options if name not in known]:
        takes = f"It takes {', '.join(sorted([*known, 'ax', 'legend']))}."
        raise InputError(f"The plot of {noun} has no option {unknown[0]!r}.", advice=takes)
    scale = checks.one_of("scale", options.pop("scale", "linear"), ("linear", "probability"))
    if "asked" in parameters:
        options["asked"] = Asked.checked(**{n: options.pop(n) for n in _OF_TABLES if n in options})
    scene = build(result, **options)
    rule = "only a plot of curves has a scale of probability"
    if isinstance(scene, Drawing):
        checks.require(scale == "linear", "scale", scale, f"{rule}, and this one has none")
        return scene
    if scene.against is not None:
        checks.require(scale == "linear", "scale", scale, f"{rule}, so leave out against")
        return against.drawing(scene)
    # More curves than can be told apart still have their L_p, a row for each.
    if len(scene.series) > MOST_STYLES and scale == "linear" and scene.asked:
        return against.drawing(scene)
    return curves.drawing(scene, scale == "probability")


def _plot_for(result: Any, options: dict[str, Any]) -> tuple[str, Callable[..., Scene | Drawing]]:
    if isinstance(result, Experiment):
        usual = "curve" if result.has_band or "scale" in options else "runs"
        return _OF_TESTS[checks.one_of("show", options.pop("show", usual), _OF_TESTS)]
    if is_posterior(result):
        return "a posterior", posteriors.posterior
    for kind, found in _PLOTS.items():
        if isinstance(result, kind):
            return found
    raise InputError(f"Cannot plot a {type(result).__name__}.")
