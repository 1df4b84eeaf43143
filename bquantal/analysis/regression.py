"""The result of `bq.fit` with formulas: curves at any covariate values, contrasts and tests."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.result import Fit, by_link, coefficient_table
from bquantal.core import checks, notes
from bquantal.core.axis import checked_levels, limit_from_axis
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.notes import Note
from bquantal.core.syntax import option, spelled
from bquantal.core.table import Confidence, contrast_table, estimate_table, labelled, level_ends
from bquantal.inference.average import LinkAverage
from bquantal.inference.protocol import R_STAR, Inference, Target, chosen_interval
from bquantal.inference.regression.coefficients import TermTest, regression_rows, term_tests
from bquantal.inference.scatter import stretched
from bquantal.models.formulas.settings import Settings

type At = Mapping[str, Any] | None

_MOST_SETTINGS_SHOWN = 24
# With fewer of the rarer outcome for each coefficient, the profile's outer limit misses too often.
_OUTCOMES_EACH = 20
_SAME_CURVE = Note("no-contrast", "the model gives both settings one L_p")
_UNCALIBRATED = Note(
    "uncalibrated", "the levels followed the responses, so these limits may be too narrow"
)


class RegressionFit(Fit):
    """A `Fit` whose location or scale has a formula, or is fixed.

    `at` gives one value or several for any covariates, and tables have a row for each combination.
    A covariate that it leaves out is listed by level if it is a factor, and held at its mean over
    the trials if it is a number.
    """

    inference: Any

    def __init__(self, inference: Inference, is_sequential: bool = False, held: Any = None) -> None:
        super().__init__(inference)
        self._observed, self._is_sequential = inference.problem.observed, is_sequential
        self._held = held or {}

    @property
    def held(self) -> dict[str, Any]:
        """The covariates that `at` has fixed."""
        return Settings(self._held, (1,)).labels()

    def _part(self, inference: Inference) -> Fit:
        return RegressionFit(inference, self._is_sequential, self._held)

    def _curves(self, at: At) -> tuple[Settings, list[Any]]:
        settings = self._observed.grid(self._held | self._observed.choices(at))
        return settings, self.inference.given(settings)

    def at(self, at: At) -> RegressionFit:
        """The fit at one setting, with its `location`, `scale` and `curve`."""
        _, curves = self._curves(at)
        checks.require(len(curves) == 1, "at", at, "give one value for each factor and number")
        return RegressionFit(
            curves[0], self._is_sequential, self._held | self._observed.choices(at)
        )

    def predict(self, levels: Any, at: At = None) -> Floats:
        """The probability of a response at each level; for several settings, a row for each."""
        flat, curves = checked_levels(levels, self.log), self._curves(at)[1]
        found = np.array([curve.predict(flat).reshape(np.shape(levels)) for curve in curves])
        return found[0] if len(curves) == 1 else found

    @labelled
    def quantile(
        self,
        p: Any = 0.5,
        confidence: float = 0.95,
        *,
        at: At = None,
        interval: str | None = None,
        side: str = "both",
        absolute: bool = False,
    ) -> pd.DataFrame:
        """As `Fit.quantile`, after a column for each covariate. There is no "fieller" interval."""
        asked, shares = Confidence.of(confidence, side), checks.probabilities("p", p)
        kind = chosen_interval(interval, side, self.inference.intervals)

        def rows(curve: Inference) -> tuple[Any, Any]:
            targets = (Target(each, bool(absolute)) for each in shares.tolist())
            found = [curve.rows(target, asked.two_sided, kind)[0] for target in targets]
            return [row.limits for row in found], [row.notes for row in found]

        return self._table(at, rows, shares, asked, kind, level_ends(self.log), "p")

    def probability(
        self,
        levels: Any,
        confidence: float = 0.95,
        *,
        at: At = None,
        interval: str | None = None,
        side: str = "both",
    ) -> pd.DataFrame:
        """As `Fit.probability`, after a column for each covariate."""
        asked, levels = Confidence.of(confidence, side), self._dosed(levels)
        kind = chosen_interval(interval, side, self.inference.intervals)

        def rows(curve: Inference) -> tuple[Any, Any]:
            return curve.probability_rows(levels, asked.two_sided, kind)

        return self._table(at, rows, levels, asked, kind, (0.0, 1.0), "level")

    def _table(
        self,
        at: At,
        rows: Callable[[Inference], tuple[Any, Any]],
        values: Floats,
        asked: Confidence,
        kind: str,
        ends: tuple[float, float],
        key: str,
    ) -> pd.DataFrame:
        (settings, curves), limits, remarks = self._curves(at), [], []
        for curve, beyond in zip(curves, self._observed.notes_on(settings), strict=True):
            own_limits, own_notes = rows(curve)
            limits.extend(own_limits)
            remarks += [beyond + self._caution(kind) + each for each in own_notes]
        method, values = self._label(asked, kind), np.tile(values, len(curves))
        return estimate_table(
            values, limits, remarks, method, asked.side, ends, key, settings.labels()
        )

    def _caution(self, kind: str) -> list[Note]:
        responses, trials, count = self.data.responses.sum(), self.data.trials.sum(), self.df
        is_thin = count > 3 and min(responses, trials - responses) < _OUTCOMES_EACH * count
        advice = f"few trials for so many coefficients: use {spelled(interval=R_STAR)}"
        many = Note("many-coefficients", advice)
        return [many] * bool(is_thin and kind == "profile" and R_STAR in self.inference.intervals)

    def _label(self, asked: Confidence, kind: str) -> str:
        return asked.label(self.inference.description, "uncalibrated " * self._is_sequential + kind)

    def band(self, levels: Any = None, confidence: float = 0.95, *, at: At = None) -> pd.DataFrame:
        """As `Fit.band`, at one setting."""
        return Fit.band(self.at(at), levels, confidence)

    def contrast(
        self,
        p: Any = 0.5,
        confidence: float = 0.95,
        *,
        at: Mapping[str, Any],
        versus: Mapping[str, Any],
        interval: str | None = None,
        side: str = "both",
    ) -> pd.DataFrame:
        """L_p `at` some settings, less L_p with the covariates of `versus` changed; with
        `log=True`, their ratio. `p_value` is the two-sided likelihood-ratio test of no change."""
        asked, shares = Confidence.of(confidence, side), checks.probabilities("p", p)
        kind = chosen_interval(interval, side, self.inference.intervals)
        (first, second, labels), observed = (
            self._observed.pairs(at, versus, self._held),
            self._observed,
        )
        cutoff, stretch = self.inference.dispersion.widening(asked.two_sided)
        general = [notes.WIDENED] if self.inference.dispersion.df else []
        limits, remarks, tails = [], [], []
        curves = zip(self.inference.given(first), self.inference.given(second), strict=True)
        beyond = zip(observed.notes_on(first), observed.notes_on(second), strict=True)
        for (ours, theirs), (of_first, of_second) in zip(curves, beyond, strict=True):
            for share in shares.tolist():
                shift = stretched(ours.contrast(theirs, share, cutoff, kind), stretch)
                limits.append(limit_from_axis(shift, self.log))
                tails.append(ours.contrast_tail(theirs, share))
                own = [notes.OPEN_SIDE] * bool(np.isinf(shift).any())
                own += [_SAME_CURVE] * bool(np.isnan(tails[-1]))
                remarks.append([*dict.fromkeys(of_first + of_second), *own, *general])
        table = contrast_table(
            shares, limits, remarks, self._label(asked, kind), side, self.log, labels
        )
        table.insert(len(table.columns) - 1, "p_value", 2 * np.minimum(tails, 1 - np.array(tails)))
        return table

    def coefficients(
        self, confidence: float = 0.95, *, side: str = "both", interval: str | None = None
    ) -> pd.DataFrame:
        """A row for each coefficient, with the columns estimate, se, lower and upper.

        `location[term]` is how far the threshold moves, in the units of the level or of its
        logarithm. `log_scale[term]` is the change in ln|scale|.
        """
        if isinstance(self.inference, LinkAverage):
            return by_link(
                self, lambda fit: fit.coefficients(confidence, side=side, interval=interval)
            )
        asked = Confidence.of(confidence, side)
        kind = chosen_interval(interval, side, self.inference.intervals)
        return coefficient_table(
            regression_rows(self.inference, asked, kind), self._label(asked, kind)
        )

    def tests(self) -> pd.DataFrame:
        """A likelihood-ratio test of each term, given all others but those that contain it."""
        if isinstance(self.inference, LinkAverage):
            return by_link(self, lambda fit: fit.tests())
        if not (found := term_tests(self.inference)):
            raise InputError(
                f"The model has no terms to test: give {option('location')} or {option('scale')} "
                "a formula."
            )
        index = pd.MultiIndex.from_tuples(list(found), names=["parameter", "term"])
        table = pd.DataFrame(list(found.values()), index, list(TermTest._fields))
        table.attrs["method"] = f"likelihood-ratio tests, by {self.inference.description}"
        return table

    @property
    def notes(self) -> list[Note]:
        return super().notes + [_UNCALIBRATED] * self._is_sequential

    def _summary_table(self) -> pd.DataFrame:
        columns = [each for name, each in self._observed.columns.items() if name not in self._held]
        if math.prod(len(each.levels) for each in columns if each.levels) <= _MOST_SETTINGS_SHOWN:
            return self.quantile(0.5)
        return self.quantile(0.5, at={each.name: each.levels[0] for each in columns if each.levels})
