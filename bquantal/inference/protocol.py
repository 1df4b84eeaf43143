"""What all fits of a curve of any shape share: predictions, bands, and every L_p."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from bquantal.core import checks
from bquantal.core import table as tables
from bquantal.core.axis import checked_levels, to_axis
from bquantal.core.checks import Floats
from bquantal.core.crossings import Crossing, crossings, first_zero
from bquantal.core.data import Data
from bquantal.core.knots import Knots
from bquantal.inference import scatter
from bquantal.inference.goodness import Goodness
from bquantal.inference.pointwise import Mixture

_GRID = 257
# In tested ranges. Squares of positions stay finite within it.
_FARTHEST = 1e100


class TabulatedCurve(eqx.Module):
    """A traceable curve, linear between its points and constant beyond them."""

    axis: Any
    probability: Any
    log: bool = eqx.field(static=True)

    def __call__(self, level: Any) -> Array:
        return jnp.interp(to_axis(jnp.asarray(level), self.log), self.axis, self.probability)


class FlexibleFit(Goodness, tables.Summarised):
    """A fitted curve that need not be monotone.

    Attributes:
        data: The rows that were fitted.
        log: Whether the fit is in ln(level).
    """

    method: str
    _interval = "pointwise"

    def __init__(self, data: Data, knots: Knots, dispersion: float | None) -> None:
        self.data, self.knots, self.log = data, knots, knots.span.log
        self._fixed_dispersion = scatter.Dispersion.stated(dispersion)

    @abstractmethod
    def mixture(self, position: Floats) -> Mixture:
        """The curve and its variance, at positions from 0 to 1 across the tested levels."""

    @abstractmethod
    def _description(self) -> list[str]: ...

    def predict(self, levels: Any) -> Floats:
        """The probability of a response at each level."""
        return self._probability(self._positions(levels)).reshape(np.shape(levels))

    def band(self, levels: Any = None, confidence: float = 0.95) -> pd.DataFrame:
        """Pointwise limits for the curve: a table of level, estimate, lower and upper.

        Without `levels`, it covers the tested range.
        """
        levels = self.knots.span.level(self.grid) if levels is None else levels
        mixture = self.mixture(self._positions(levels))
        lower, upper = mixture.limits(self._cutoff(confidence), self.dispersion)
        columns = {"estimate": mixture.probability, "lower": lower, "upper": upper}
        return pd.DataFrame({"level": np.ravel(levels).astype(float), **columns})

    def quantile(
        self, p: Any = 0.5, confidence: float = 0.95, *, side: str = "both"
    ) -> pd.DataFrame:
        """One row for each time the curve crosses each p, and none for a p that it never reaches.

        The columns are p, estimate, lower, upper, direction ("rising" or "falling") and note.
        An open side is infinite. `attrs["unreached"]` lists each p that has no row.
        `side` is "lower" or "upper" for a one-sided bound.
        """
        targets = checks.probabilities("p", p)
        cutoff = self._cutoff(tables.two_sided_confidence(confidence, side))
        rows, directions, notes, unreached = [], [], [], []
        for target in targets.tolist():
            found = crossings(self._probability, *self._scan, target)
            if not found:
                unreached.append(target)
            for crossing in found:
                lower, upper = (self._limit(crossing, sign, target, cutoff) for sign in (-1, 1))
                rows.append([target, crossing.position, lower, upper])
                directions.append("rising" if crossing.rising else "falling")
                shared = sum(lower < each.position < upper for each in found) > 1
                notes.append(self._note(crossing.position, upper - lower, shared))
        p, *positions = np.reshape(rows, (-1, 4)).T
        estimate, lower, upper = self.knots.span.level(np.array(positions))
        method = f"{self.method}, {tables.interval_label(confidence, self._interval, side)}"
        table = tables.quantile_table(p, estimate, lower, upper, notes, method)
        table.insert(4, "direction", pd.Series(directions, dtype=table["note"].dtype))
        table.attrs["unreached"] = unreached
        return tables.keep_side(table, side, tables.level_ends(self.log))

    def _note(self, position: float, width: float, shared: bool) -> str:
        notes = {
            "extrapolation": position < 0 or position > 1,
            "the curve is undefined where it crosses": np.isnan(position),
            "the data leave a side open": np.isinf(width),
            "not distinct from the next crossing": shared,
            tables.WIDENED: self._dispersion.df,
        }
        return "; ".join(note for note, applies in notes.items() if applies)

    def _limit(self, crossing: Crossing, side: int, p: float, cutoff: float) -> float:
        """The nearest position on one side at which the band no longer holds p."""

        def clearance(mixture: Mixture) -> Floats:
            lower, upper = mixture.limits(cutoff, self.dispersion)
            # An undefined curve rules nothing out.
            return np.nan_to_num(np.maximum(lower - p, p - upper), nan=-1)

        start = crossing.position
        if np.isnan(start):
            start = 0.5 * (crossing.before + crossing.after)
        clear = np.flatnonzero((side * (self.grid - start) > 0) & (clearance(self._on_grid) > 0))
        if not clear.size:
            return side * np.inf
        at = clear[0 if side > 0 else -1]
        inside = side * max(side * start, side * self.grid[at - side])
        return float(first_zero(lambda x: clearance(self.mixture(x)), inside, self.grid[at]))

    @cached_property
    def grid(self) -> Floats:
        """Positions that resolve the curve across the tested levels."""
        return self.knots.spaced(_GRID)

    @cached_property
    def _on_grid(self) -> Mixture:
        return self.mixture(self.grid)

    @property
    def _scan(self) -> tuple[Floats, Floats]:
        """Where to look for crossings, and the curve there."""
        return self.grid, self._on_grid.probability

    def _probability(self, position: Floats) -> Floats:
        return self.mixture(position).probability

    def _positions(self, levels: Any) -> Floats:
        return self.knots.span.position(checked_levels(levels, self.log)).clip(
            -_FARTHEST, _FARTHEST
        )

    @cached_property
    def curve(self) -> Any:
        """The fit as a JAX function of the level, for use as the truth of a simulation."""
        probability = self._on_grid.probability
        undefined = self.knots.span.level(self.grid[np.isnan(probability)])
        rule = "a simulation needs a whole curve, so use a wider or automatic bandwidth"
        if undefined.size:
            checks.require(False, f"The curve at level {undefined[0]:.6g}", np.nan, rule)
        return TabulatedCurve(self.knots.span.axis(self.grid), probability, self.log)

    @cached_property
    def _log_tails(self) -> Floats:
        p = np.clip(self.predict(self.data.level), 1e-300, 1 - 1e-16)
        return np.array([np.log(p), np.log1p(-p)])

    def _cutoff(self, confidence: float) -> float:
        return self._dispersion.cutoff(checks.probability("confidence", confidence))

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        lines = [
            f"{self.method[0].upper()}{self.method[1:]}{' in ln(level)' if self.log else ''}: "
            f"{self.data.responses.sum():.0f} responses in {self.data.trials.sum():.0f} trials",
            *self._description(),
        ]
        if self._fixed_dispersion is not None:
            lines.append(f"The dispersion is fixed at {self.dispersion:g}.")
        elif self._dispersion.df and (test := self.pearson_test):
            lines.append(
                f"Pearson {test.statistic:.4g} on {test.df} df, P = {test.p_value:.2g}: extra "
                f"scatter, so intervals are widened (dispersion {self.dispersion:.3g})."
            )
        table = self.quantile(0.5)
        none = "No L50 within the tested levels: the curve never crosses 0.5 there."
        return [*lines, none if table.empty else f"95% {self._interval} interval:"], table

    def __repr__(self) -> str:
        lines, table = self._summary()
        return "\n".join(lines if table.empty else [*lines, tables.format_table(table)])
