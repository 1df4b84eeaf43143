"""The plots of what no fit has touched: data, a curve and a prior."""

from functools import partial
from typing import Any

from bquantal.core import checks
from bquantal.core.axis import check_log_levels
from bquantal.core.source import LevelLabel
from bquantal.plots.scene import Asked, Scene, Series, require_few
from bquantal.plots.styles import MOST_STYLES


def data(counts: Any, *, log: bool | None = None) -> Scene:
    """Each group by itself. Those of a test are on its design's axis."""
    origin = getattr(counts, "origin", None)
    log = bool(origin and origin.curve["log"]) if log is None else log
    checks.require(len(counts), "The number of rows", 0, "there is nothing to plot")
    if log:
        check_log_levels(counts.level)
    require_few(len(counts.group_names), MOST_STYLES)
    series = [
        Series(counts.subset(counts.group_codes == index), setting={"group": name})
        for index, name in enumerate(counts.group_names)
    ]
    return Scene(series or [Series(counts)], counts.label, log)


def curve(curve: Any) -> Scene:
    series = Series(trace=lambda levels: curve.predict(levels)[None], asymptotes=curve.asymptotes)
    levels = curve.quantile([0.01, 0.99])
    return Scene([series], LevelLabel(), curve.log, link=curve.link, levels=levels)


def prior(prior: Any, asked: Asked, *, count: int = 60) -> Scene:
    """Some of the curves that it predicts."""
    confidence = asked.confidence.two_sided
    series = Series(table_of=lambda p, side: prior.quantile(0.5 if p is None else p, confidence))
    series.parts = {
        "prior curves": partial(prior.curves, count=checks.whole("count", count, 2, 10**4))
    }
    levels = prior.quantile([0.1, 0.9], 0.5)[["lower", "upper"]].to_numpy().ravel()
    return Scene([series], LevelLabel(), prior.guess.log, asked, prior.guess.link, levels=levels)
