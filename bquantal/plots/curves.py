"""Plots of response curves: fits, posteriors and priors."""

from typing import Any

import numpy as np

from bquantal.analysis.summary import summary
from bquantal.core import checks
from bquantal.core.axis import to_axis
from bquantal.core.links import LINKS
from bquantal.inference.problem import groups
from bquantal.models.evaluation import host_chances
from bquantal.plots import marks
from bquantal.plots.marks import MAIN, named

_MOST_GROUPS = 20
_BAND_POINTS = 40
_COLOURS = ["blue", "orange", "green", "red", "purple", "brown", "pink", "gray", "olive", "cyan"]


def data(ax: Any, counts: Any, log: bool = False) -> None:
    marks.level_grid(ax, counts.level, log)
    marks.observations(ax, counts.level, counts.responses, counts.trials)


def curve(ax: Any, curve: Any) -> None:
    levels = marks.level_grid(ax, curve.quantile([0.02, 0.98]), curve.log)
    ax.plot(levels, curve.predict(levels), color=MAIN)


def fit(ax: Any, fit: Any, p: Any = 0.5, confidence: float = 0.95, **asked: Any) -> None:
    table = fit.quantile(p, confidence, **asked).dropna()
    levels = marks.level_grid(ax, [*fit.data.level, *table["estimate"]], fit.log)
    marks.observations(ax, fit.data.level, fit.data.responses, fit.data.trials)
    named(ax.plot(levels, fit.predict(levels), color=MAIN), f"{fit.link.name} fit")
    limits = fit.probability(
        levels[np.linspace(0, len(levels) - 1, _BAND_POINTS).astype(int)], confidence
    )
    marks.band(ax, limits["level"], limits["lower"], limits["upper"], confidence)
    marks.quantiles(ax, table, fit.predict(table["estimate"]))


def grouped_fit(ax: Any, fits: Any, p: Any = 0.5, confidence: float = 0.95, **asked: Any) -> None:
    checks.require(
        len(fits) <= _MOST_GROUPS,
        "The number of groups",
        len(fits),
        f"a plot shows at most {_MOST_GROUPS}; plot fits[name]",
    )
    levels = marks.level_grid(ax, fits.data.level, fits.log)
    table = fits.quantile(p, confidence, **asked)
    for index, ((name, _, part), chances) in enumerate(
        zip(groups(fits.data), fits.predict(levels), strict=True)
    ):
        colour, rows = _colour(index), table[table["group"] == name].dropna()
        marks.observations(ax, part.level, part.responses, part.trials, colour)
        named(ax.plot(levels, chances, color=colour), name if len(rows) else f"{name} (no fit)")
        marks.quantiles(ax, rows, fits.predict(rows["estimate"])[index], colour)


def flexible_fit(ax: Any, fit: Any, p: Any = 0.5, confidence: float = 0.95, **asked: Any) -> None:
    """An MRR1 fit with both its parts, a local fit, or a model with named parameters."""
    levels = marks.level_grid(ax, fit.data.level, fit.log)
    marks.observations(ax, fit.data.level, fit.data.responses, fit.data.trials)
    label = "fit"
    if hasattr(fit, "mixing"):
        named(
            ax.plot(levels, fit.parametric.predict(levels), "--", color="0.45", linewidth=1.1),
            "model",
        )
        named(
            ax.plot(levels, fit.local.predict(levels), ":", color="C1", linewidth=1.6, zorder=2.5),
            "local fit",
        )
        label = f"mix ({fit.mixing:.0%} model)"
    named(ax.plot(levels, fit.predict(levels), color=MAIN), label)
    limits, table = fit.band(confidence=confidence), fit.quantile(p, confidence, **asked)
    marks.band(ax, limits["level"], limits["lower"], limits["upper"], confidence)
    marks.quantiles(ax, table, table["p"])


def prior(ax: Any, prior: Any, count: int = 60) -> None:
    table = prior.quantile([0.1, 0.5, 0.9], 0.8)
    levels = marks.level_grid(ax, table[["lower", "upper"]].to_numpy().ravel(), prior.guess.log)
    named(
        ax.plot(levels, prior.curves(levels, count).T, color=MAIN, alpha=0.2, linewidth=0.8),
        "prior curves",
    )
    marks.quantiles(ax, prior.quantile(0.5), [0.5])


def posterior(ax: Any, result: Any, confidence: float = 0.95, side: str = "both") -> None:
    """The curve's median and band. Where the draws do not define the curve, the density of L_p."""
    draws, table = result.posterior, summary(result, confidence, side=side).table
    if "curve" not in draws and draws.attrs["link"] not in LINKS:
        for p in draws["p"].values:
            levels = draws["L_p"].sel(p=p).values
            span = np.nanquantile(levels, [0.005, 0.995])
            named(
                ax.hist(levels.ravel(), 60, tuple(span), density=True, histtype="step")[2],
                f"L{100 * p:g}",
            )
        ax.set(xlabel="L_p", ylabel="posterior density")
        return
    level, trials = result.constant_data["level"].values, result.constant_data["trials"].values
    responses, grouped = result.observed_data["responses"].values, "group" in draws.dims
    grid = marks.level_grid(ax, [*level, *table["estimate"]], bool(draws.attrs["log"]))
    for index, name in enumerate(draws["group"].values if grouped else ["posterior median"]):
        rows = result.constant_data["group_index"].values == index if grouped else slice(None)
        colour = _colour(index) if grouped else MAIN
        own = table[table["group"] == name] if grouped else table
        marks.observations(
            ax, level[rows], responses[rows], trials[rows], colour if grouped else marks.INK
        )
        levels, chances = _curve_draws(draws.sel(group=name) if grouped else draws, grid)
        middle, lower, upper = np.quantile(
            chances, [0.5, 0.5 - confidence / 2, 0.5 + confidence / 2], axis=0
        )
        named(ax.plot(levels, middle, color=colour), name)
        marks.band(ax, levels, lower, upper, confidence, colour)
        marks.quantiles(
            ax, own, np.interp(own["estimate"], levels, middle), colour if grouped else marks.ACCENT
        )


def _curve_draws(draws: Any, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if "curve" in draws:
        levels = draws["curve_level"].values
        return levels, draws["curve"].values.reshape(-1, len(levels))
    location, scale, floor, ceiling = (
        draws[name].values.reshape(-1, 1)[::4] if name in draws else absent
        for name, absent in (("location", 0), ("scale", 1), ("floor", 0), ("ceiling", 1))
    )
    log = bool(draws.attrs["log"])
    z = (to_axis(levels, log) - to_axis(location, log)) / scale
    return levels, host_chances(LINKS[draws.attrs["link"]], z, floor, ceiling)


def _colour(index: int) -> str:
    """Named unlike MAIN and ACCENT, which mark the plots of a single curve."""
    return f"tab:{_COLOURS[index % len(_COLOURS)]}"
