"""The curves of posteriors: the median and the credible band of the draws."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.inference_data import StoredPosterior
from bquantal.analysis.posterior_tables import chance_draws
from bquantal.analysis.summary import summary
from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.table import Confidence
from bquantal.models.asymptotes import Asymptotes
from bquantal.plots import legends, marks, scales, settings
from bquantal.plots.scene import Asked, Drawing, Scene, Series, require_few, setting_text
from bquantal.plots.styles import MOST_STYLES, style

_TITLE = "posterior median"
_MOST_VALUES_AT_ONCE = 2_000_000


def posterior(
    result: Any, asked: Asked, *, at: Any = None, against: str | None = None
) -> Scene | Drawing:
    stored = StoredPosterior.of(result)
    scene = Scene([], stored.label, bool(stored.attrs["log"]), asked, against=against)
    scene.absolute = any(note.code == "absolute" for note in stored.notes)
    if stored.has_formulas:
        return _of_formulas(stored, scene, at)
    checks.require(at is None, "at", at, "the posterior has no location or scale formula")
    settings.check_against(against, ["group"] * (stored.groups != [None]))
    require_few(len(stored.groups))
    tables = cache(lambda side: summary(result, asked.confidence.level, side=side).table)
    for index, name in enumerate(stored.groups):
        table_of = partial(_stored_rows, stored, tables, index)
        series = Series(stored.data(index), table_of, None, _TITLE)
        series.setting = {} if name is None else {"group": name}
        series.asymptotes = _typical(stored.asymptotes(index))
        series.trace = partial(_band, partial(chance_draws, stored, index), asked.confidence)
        if stored.curve_levels is not None:
            series.domain = stored.curve_levels.min(), stored.curve_levels.max()
        scene.series.append(series)
    scene.link = _likeliest(stored, stored.links) or scene.link
    has_curves = stored.curve_levels is not None or all(stored.links)
    if has_curves or against or len(scene.series) > MOST_STYLES:
        return scene
    return _densities(stored, scene)


def _stored_rows(stored: StoredPosterior, tables: Any, index: int, p: Any, side: str) -> Any:
    kept = stored.p.tolist()
    shares = kept if p is None else checks.probabilities("p", p).tolist()
    rule = f"the posterior keeps L_p for p in {kept} only, so draw it with this p"
    checks.require({*shares} <= {*kept}, "p", shares, rule)
    return tables(side).iloc[[index * len(kept) + kept.index(share) for share in shares]]


def _typical(drawn: Asymptotes) -> Asymptotes:
    return Asymptotes(*(None if end is None else float(np.median(end)) for end in drawn))


def _likeliest(stored: StoredPosterior, links: Any) -> Any:
    weights = np.ones(1) if stored.weights is None else stored.weights.to_numpy()
    return links[weights.reshape(-1, len(links)).sum(axis=0).argmax()]


def _band(chances: Callable[[Floats], Floats], confidence: Confidence, levels: Floats) -> Floats:
    pieces = 1 + len(chances(levels[:1])) * len(levels) // _MOST_VALUES_AT_ONCE
    parts = np.array_split(levels, min(pieces, len(levels)))
    return np.hstack([np.quantile(chances(part), confidence.chances, axis=0) for part in parts])


def _of_formulas(stored: StoredPosterior, scene: Scene, at: Any) -> Scene:
    """The typical unit's curves, with the rows of all units; or, against a grouping, each unit."""
    from bquantal.analysis.formula_layout import FormulaPosterior, stored_data
    from bquantal.analysis.formula_tables import level_table
    from bquantal.inference.bayes.regression.curves import Asked as Wanted

    assert scene.asked is not None
    whole, data, confidence = (
        FormulaPosterior.of(stored),
        stored_data(stored),
        scene.asked.confidence,
    )
    structure, against = whole.curves.structure, scene.against
    observed, ends = structure.observed, _typical(whole.asymptotes)
    settings.check_against(against, list(observed.columns))
    if against is None or against in observed.names:
        shown = settings.shown(observed, data, scene.log, at, against)
    else:
        every = {against: observed.columns[against].levels} | dict(at or {})
        grid = Wanted.of(structure, every).settings
        shown = settings.Shown(*settings.with_rows(observed, data, scene.log, grid), None)

    def table_of(setting: dict[str, Any], p: Any, side: str) -> pd.DataFrame:
        shares = None if p is None else checks.probabilities("p", p)
        return level_table(stored, confidence._replace(side=side), setting, None, False, shares)

    def chances(setting: dict[str, Any], levels: Floats) -> Floats:
        return whole.chances(Wanted.of(structure, setting), levels)

    for setting, rows in zip(shown.settings, shown.rows, strict=True):
        free: dict[Any, Any] = {} if shown.along is None else {against: shown.along}
        trace = partial(_band, partial(chances, setting), confidence)
        series = Series(rows, partial(table_of, setting | free), trace, _TITLE, setting)
        series.asymptotes, series.along = ends, shown.along
        scene.series.append(series)
    scene.rest, scene.absolute = [Series(shown.rest, asymptotes=ends)], whole.absolute
    scene.link = _likeliest(stored, whole.curves.links)
    return scene


def _densities(stored: StoredPosterior, scene: Scene) -> Drawing:
    """A user's own curve is code, which the draws do not hold. They still hold L_p."""
    assert scene.asked is not None
    estimates, kept = scene.estimates(), stored.p.tolist()
    found = [
        (series, each, stored.draws("L_p", index)[:, kept.index(each.p)])
        for index, series in enumerate(scene.series)
        for each in estimates[index]
    ]
    require_few(len(found), MOST_STYLES)
    bulk = [pd.Series(draws).quantile([0.005, 0.995]) for *_, draws in found]
    span = scales.span_of([*bulk, *(each.ends for _, each, _ in found)], [], scene.log, 0)
    spaced: Any = np.geomspace if scene.log else np.linspace
    edges = spaced(*span, 61)
    confidence = scene.asked.confidence.level

    def draw(ax: Any) -> None:
        scales.level_axis(ax.xaxis, scene.label, span, scene.log)
        for index, (series, each, draws) in enumerate(found):
            own, shares = style(index), np.histogram(draws, edges)[0] / len(draws)
            outline = ax.stairs(shares, edges, color=own.colour, linestyle=own.dashes)
            words = marks.in_words(each, scene.label.unit, scene.log, confidence)
            name = setting_text(series.setting, scene.varying)
            legends.named(outline, f"{name}: {words}" if name else words)
        legends.label(ax.yaxis, "share of the draws")

    return Drawing(draw)
