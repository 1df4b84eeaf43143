"""The curves of fits, of any method and in any number of groups, and that of a live test."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, logit

from bquantal.analysis.fit import fit as fit_data
from bquantal.analysis.grouped import GroupedFit
from bquantal.analysis.model_free import ModelFreeFit
from bquantal.analysis.regression import RegressionFit
from bquantal.analysis.result import Fit
from bquantal.analysis.sequential import SequentialFit
from bquantal.core import checks
from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.errors import BquantalError
from bquantal.core.links import LINKS, Link, as_link
from bquantal.inference.average import LinkAverage
from bquantal.inference.likelihood.parametric import Parametric
from bquantal.models.asymptotes import Asymptotes
from bquantal.plots.scene import Asked, Scene, Series, require_few
from bquantal.plots.settings import check_against, shown

# Limits cost a search at each level, or a table of cutoffs, so a band is interpolated from a few.
_BAND_POINTS, _CALIBRATED_POINTS = 17, 9
_FARTHEST_LOG_ODDS = 30


def fit(
    result: Any,
    asked: Asked,
    *,
    interval: str | None = None,
    absolute: bool = False,
    at: Any = None,
    against: str | None = None,
) -> Scene:
    scene = Scene([], result.data.label, result.log, asked, absolute=absolute, against=against)
    parts: list[tuple[dict[str, Any], Any]] = [({}, result)]
    if isinstance(result, GroupedFit):
        require_few(len(result))
        failures, codes = result.failures, result.data.group_codes
        parts = [
            ({"group": name}, result.data.subset(codes == i) if name in failures else result[name])
            for i, name in enumerate(result)
        ]
    fitted = [each for _, each in parts if isinstance(each, Fit)]
    has_formulas = any(isinstance(each, RegressionFit) for each in fitted)
    checks.require(at is None or has_formulas, "at", at, "the fit has no formula")
    names = fitted[0].inference.problem.observed.names if has_formulas else ()
    check_against(against, [*parts[0][0], *names])
    for group, part in parts:
        if isinstance(part, RegressionFit):
            found = _of_formulas(part, scene, interval, at)
        elif isinstance(part, Fit):
            found = [_series(part, scene, interval, _with_controls(part))]
        else:
            found = [Series(part, title="no fit")]
        scene.series += [replace(each, setting=group | each.setting) for each in found]
    scene.link = _link(fitted[0]) if fitted else scene.link
    return scene


def _of_formulas(fit: RegressionFit, scene: Scene, interval: str | None, at: Any) -> list[Series]:
    observed, found = fit.inference.problem.observed, []
    # Checked before it is joined with what the fit holds.
    observed.choices(at)
    curves = shown(observed, fit.data, fit.log, fit.held | dict(at or {}), scene.against)
    for setting, rows in zip(curves.settings, curves.rows, strict=True):
        if curves.along is None:
            series = _series(fit.at(setting), scene, interval, rows)
        else:
            along: dict[Any, Any] = setting | {scene.against: curves.along}
            table_of = partial(_table, partial(fit.quantile, at=along), scene, interval)
            series = Series(rows, table_of, along=curves.along)
        found.append(replace(series, setting=setting))
    rest = curves.rest if scene.against else _with_controls(fit, curves.rest)
    scene.rest.append(Series(rest, asymptotes=Asymptotes(fit.floor, fit.ceiling)))
    return found


def _table(quantile: Any, scene: Scene, interval: str | None, p: Any, side: str) -> Any:
    assert scene.asked is not None
    options = {"interval": interval, "side": side, "absolute": scene.absolute}
    shares = {} if p is None else {"p": p}
    return quantile(confidence=scene.asked.confidence.level, **shares, **options)


def _with_controls(fit: Fit, rows: Data | None = None) -> Data:
    """A fit leaves out controls that agree with its curve, but a reader wants to see them."""
    problem, rows = fit.inference.problem, fit.data if rows is None else rows
    if not (count := problem.set_aside):
        return rows
    columns = rows.level, rows.responses, rows.trials
    return Data(*map(np.append, columns, (0, count * bool(problem.falls), count), strict=True))


def _series(fit: Fit, scene: Scene, interval: str | None, rows: Data) -> Series:
    inference = fit.inference
    inference.require_curve()
    table_of = partial(_table, fit.quantile, scene, interval)
    series = Series(rows, table_of, asymptotes=Asymptotes(fit.floor, fit.ceiling))
    series.title = f"{fit.link.name} fit" if "link" in inference.attributes else "fit"
    series.title += " (Firth)" * (fit.method == "firth")
    if isinstance(fit, ModelFreeFit):
        series.title = fit.inference.description
        if fit.inference.account.curve is not None:
            series.trace, series.domain = partial(_alone, fit), inference.problem.tested
    elif isinstance(fit, RegressionFit) and inference.problem.asymptotes.estimated:
        # Here a profile of the probability takes a second at each level.
        series.trace = partial(_with_band, fit, scene.asked)
    elif inference.crosses_once:
        series.trace = partial(_with_limits, fit, scene.asked, interval)
        series.title = "average over links" if isinstance(inference, LinkAverage) else series.title
    else:
        series.trace = partial(_with_band, fit, scene.asked)
        is_model = isinstance(inference, Parametric)
        series.domain = (inference.lowest_level, np.inf) if is_model else inference.problem.tested
    if "mixing" in inference.attributes:
        series.parts = {"model": partial(_alone, fit.parametric)}
        series.parts["local fit"] = partial(_alone, fit.local)
        series.title = f"mix ({fit.mixing:.0%} model)"
    return series


def _link(fit: Fit) -> Link:
    """A curve that has none is drawn on that of its model, else on the logit's."""
    if "parametric" in fit.inference.attributes:
        return _link(fit.parametric)
    if isinstance(fit.inference, LinkAverage):
        return fit.fits[fit.weights.idxmax()].link
    return LINKS["probit"] if fit.method == "dixon-mood" else fit.inference.problem.options.link


def _alone(fit: Fit, levels: Floats) -> Floats:
    return fit.predict(levels)[None]


def _with_band(fit: Fit, asked: Any, levels: Floats) -> Floats:
    table = fit.band(levels, asked.confidence.two_sided)
    return table[["estimate", "lower", "upper"]].to_numpy().T


def _with_limits(fit: Fit, asked: Any, interval: str | None, levels: Floats) -> Floats:
    """The band has the same kind of limits as L_p, so that the two agree."""
    curve, x = fit.predict(levels), to_axis(levels, fit.log)
    # Evenly along the curve's own length, and so closest where it is steep.
    length = np.append(0, np.hypot(np.diff(x) / np.ptp(x), np.diff(curve)).cumsum())
    is_calibrated = isinstance(fit, SequentialFit) and interval in (None, "calibrated")
    count = _CALIBRATED_POINTS if is_calibrated else _BAND_POINTS
    knots = np.unique(length.searchsorted(np.linspace(0, length[-1], count)))
    interval = "profile" if interval == "fieller" else interval
    table_of = partial(fit.probability, levels[knots], asked.confidence.level, interval=interval)
    if asked.confidence.side == "both":
        limits = table_of()[["lower", "upper"]].to_numpy().T
    else:
        limits = np.array([table_of(side=side)[side] for side in ("lower", "upper")])
    limits = np.where(np.isnan(limits), [[0], [1]], limits)
    log_odds = logit(limits).clip(-_FARTHEST_LOG_ODDS, _FARTHEST_LOG_ODDS)
    lower, upper = expit(PchipInterpolator(x[knots], log_odds, axis=1)(x))
    return np.array([curve, np.minimum(lower, curve), np.maximum(upper, curve)])


def live_test(
    test: Any,
    asked: Asked,
    *,
    interval: str | None = None,
    absolute: bool = False,
    estimator: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Scene:
    """The runs and their curve, with the test's own estimate."""
    data = test.data
    scene = Scene([], data.label, test.log, asked, absolute=absolute, outcomes=test.outcomes)
    scene.link = as_link(data.origin.curve["link"])
    if test.has_band:
        band = test.band(confidence=asked.confidence.two_sided)
        known, *columns = band[["level", "estimate", "lower", "upper"]].to_numpy().T
        scene.levels = known[0], known[-1]
        series = Series(data, title="posterior mean", domain=scene.levels)
        series.trace = lambda levels: np.array([np.interp(levels, known, x) for x in columns])
    else:
        checks.require(len(test), "The number of runs", len(test), "there is nothing to plot yet")
        series = _fitted(data, scene, interval if interval == "profile" else None)
    estimate = partial(test.estimate, estimator=estimator, settings=settings)
    series.table_of = partial(_table, estimate, scene, interval)
    scene.series.append(series)
    return scene


def _fitted(data: Data, scene: Scene, interval: str | None) -> Series:
    """Firth's fit serves until the runs overlap."""
    for method in ("mle", "firth") if data.has_both_outcomes else ():
        try:
            return _series(fit_data(data, method=method), scene, interval, data)
        except BquantalError:
            continue
    return Series(data, title="no fitted curve yet")
