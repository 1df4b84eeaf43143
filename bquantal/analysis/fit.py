"""`bq.fit`, `bq.mrr1` and `bq.local_fit`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from bquantal.analysis.grouped import GroupedFit
from bquantal.analysis.model_free import fit_model_free
from bquantal.analysis.origin import curve_settings, origin_of, result_for
from bquantal.analysis.regression import RegressionFit
from bquantal.analysis.result import Fit
from bquantal.core import checks
from bquantal.core.calls import remembered
from bquantal.core.data import Data
from bquantal.core.devices import on_device
from bquantal.core.links import LinkLike
from bquantal.core.origin import Origin
from bquantal.inference.fitting import maximum_likelihood
from bquantal.inference.groups import Groups
from bquantal.inference.likelihood.line_fit import require_plain_link
from bquantal.inference.likelihood.parametric import METHODS
from bquantal.inference.model_free.catalogue import MODEL_FREE, method_named
from bquantal.inference.problem import Options, Problem, prepare
from bquantal.inference.protocol import Inference
from bquantal.inference.robust.bandwidth import Bandwidth, check_bandwidth
from bquantal.inference.robust.local import LocalFit
from bquantal.inference.robust.mrr1 import Mrr1
from bquantal.models.asymptotes import Asymptotes
from bquantal.models.function import ModelLike


def analyse(
    data: Data,
    options: Options,
    infer: Callable[[Problem], Inference],
    method: str,
    device: Any = None,
    origin: Origin | None = None,
    fixed_levels: bool = False,
) -> Any:
    """Run a method on the data, or on each of their groups. `origin` replaces the data's own."""
    is_joint = options.formulas is not None and "group" in options.formulas.names
    groups = Groups(data, options.log and not is_joint)
    result = Fit if fixed_levels else result_for(groups, origin or data.origin)
    if options.formulas:
        result = partial(RegressionFit, is_sequential=result is not Fit)
    with on_device(device):
        if len(groups) > 1 and not is_joint:
            return GroupedFit(groups, options, infer, method, result)
        return result(infer(prepare(groups.data, options)))


@remembered
def fit(
    data: Data,
    link: LinkLike | Sequence[LinkLike] | None = None,
    *,
    model: ModelLike | None = None,
    log: bool | None = None,
    method: str = "mle",
    location: str | float | None = None,
    scale: str | float | None = None,
    dispersion: float | None = None,
    floor: Any = None,
    ceiling: Any = None,
    design: Any = None,
    trim: float | None = None,
    shrink: bool | None = None,
    discard: int | None = None,
    shots: int | None = None,
    device: Any = None,
) -> Any:
    """Fit P(response) = floor + (ceiling - floor) * G((level - location) / scale).

    Returns a `Fit` or, for data in several groups, a `GroupedFit` with one fit for each. The data
    of a test or a journal bring their design, and its link, log, floor and ceiling as defaults.

    Args:
        data: The observations.
        link: "logit" (the default), "probit", "cloglog", "loglog", "cauchit", or a `Link` of your
            own. A list of links gives their average, with its `weights`.
        model: A `Model`, such as `ShatterGap()`, to take the place of G.
        log: Fit in ln(level). Rows at level 0 are then controls, and if any responded the floor is
            estimated. A group that holds only controls serves all the others.
        method: "mle", or "firth" for the Jeffreys penalty, which needs no overlap. Or one that
            fits no curve, and gives a `ModelFreeFit`: "spearman-karber", "isotonic", "dixon-mood",
            "reversals" or "mixed-mean".
        location, scale: A formula in the data's covariates, such as "temp + lot", or a number that
            fixes the parameter. The result is a `RegressionFit`. A formula that names "group" fits
            all groups together.
        dispersion: The factor on the binomial variance. By default it is estimated where Pearson's
            test finds extra scatter, and is 1 otherwise.
        floor, ceiling: A number, or "estimate".
        design: The sequential design that chose the levels, to which limits are then calibrated.
            Rows must be in test order. False says that the levels were fixed in advance. Without
            it, a cautious design stands in if the levels seem to have followed the responses.
        trim: For "spearman-karber", the share cut from each tail. By default the least possible.
        shrink: For "isotonic", False leaves the shares as observed.
        discard: For "reversals", how many of the first to leave out. By default none.
        shots: For "mixed-mean", how many to average, half of each outcome. By default 6.
        device: "cpu", "gpu" or a JAX device. By default small jobs stay on the CPU.

    Raises:
        FitError: No maximum exists. The message says why, and what to do instead.
    """
    origin = origin_of(data, design)
    checks.one_of("method", method, [*METHODS, *MODEL_FREE])
    settings = {"trim": trim, "shrink": shrink, "discard": discard, "shots": shots}
    if rule := method_named(method, settings):
        of_curves = {"model": model, "dispersion": dispersion, "location": location, "scale": scale}
        for name, value in of_curves.items():
            checks.require(value is None, name, value, f'"{method}" fits no curve, so leave it out')
        given = {"link": link, "log": log, "floor": floor, "ceiling": ceiling}
        return fit_model_free(data, rule, origin, design is False, device, **given)
    curve = curve_settings(
        origin, model is not None, link=link, log=log, floor=floor, ceiling=ceiling
    )
    options = Options.checked(
        model=model, dispersion=dispersion, location=location, scale=scale, **curve
    )
    firth = method == "firth"
    if firth:
        require_plain_link(options, Asymptotes.checked(options.floor, options.ceiling))
    infer = partial(maximum_likelihood, firth=firth)
    return analyse(data, options, infer, method, device, origin, fixed_levels=design is False)


@remembered
def mrr1(
    data: Data,
    link: LinkLike | Sequence[LinkLike] | None = None,
    *,
    model: ModelLike | None = None,
    log: bool | None = None,
    bandwidth: Bandwidth = "average",
    degree: int | None = None,
    mixing: float | str = "leave-one-out",
    monotone: bool | str = False,
    dispersion: float | None = None,
    floor: Any = None,
    ceiling: Any = None,
    device: Any = None,
) -> Any:
    """Model-robust regression: mixing * parametric fit + (1 - mixing) * local fit.

    Args:
        data, link, model, log, dispersion, floor, ceiling, device: As in `fit`.
        bandwidth: As in `local_fit`, but a separated window gets fake data rather than NaN.
        degree: Of the local fit: by default 2 for the "average" bandwidth, and otherwise 1.
        mixing: "leave-one-out"; "in-sample", the published formula, which distrusts even a correct
            model; or a number from 0 (the local fit) to 1 (the model).
        monotone: True for the nearest curve that never turns; or "rising" or "falling".

    Raises:
        FitError: All trials had the same outcome.
    """
    if isinstance(mixing, str):
        checks.one_of("mixing", mixing, ["leave-one-out", "in-sample"])
    else:
        mixing = checks.number("mixing", mixing)
        checks.require(0 <= mixing <= 1, "mixing", mixing, "it must lie from 0 to 1")
    checks.one_of("monotone", monotone, [False, True, "rising", "falling"])
    check_bandwidth(bandwidth, 1 if degree is None else degree)
    origin = origin_of(data)
    curve = curve_settings(
        origin, model is not None, link=link, log=log, floor=floor, ceiling=ceiling
    )
    options = Options.checked(model=model, dispersion=dispersion, **curve)
    infer = partial(Mrr1, bandwidth=bandwidth, degree=degree, rule=mixing, monotone=monotone)
    return analyse(data, options, infer, "model-robust (MRR1)", device)


@remembered
def local_fit(
    data: Data,
    bandwidth: Bandwidth = "average",
    degree: int = 1,
    *,
    log: bool | None = None,
    dispersion: float | None = None,
) -> Any:
    """Fit a logit near each level, weighting the data by the Epanechnikov kernel.

    Args:
        data, log, dispersion: As in `fit`.
        bandwidth: The kernel's half-width, in the level's units (ln units with `log=True`). A
            number gives the exact local MLE, which is NaN where the window is empty or separated.
            The rules "average", "cv" and "amise" always give a finite curve.
        degree: 1 for a local line in the log odds, 2 for a local parabola.
    """
    check_bandwidth(bandwidth, degree)
    log = curve_settings(origin_of(data), True, log=log)["log"]
    options = Options.checked(log=bool(log), dispersion=dispersion)
    return analyse(data, options, partial(LocalFit.of, bandwidth=bandwidth, degree=degree), "local")
