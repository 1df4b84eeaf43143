"""The one result of fitting one group, whatever the model and the method."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core import checks, notes
from bquantal.core.advice import either, on_a_log_axis
from bquantal.core.axis import checked_levels
from bquantal.core.calls import Call
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.likelihood import host_log_likelihoods
from bquantal.core.notes import Note
from bquantal.core.table import Confidence, Summarised, estimate_table, labelled, level_ends
from bquantal.inference import scatter
from bquantal.inference.average import LinkAverage
from bquantal.inference.likelihood.coefficients import Coefficient, coefficient_rows
from bquantal.inference.likelihood.parametric import LinkCurve, Parametric
from bquantal.inference.protocol import Inference, Row, Target, chosen_interval
from bquantal.inference.single_level import SingleLevel
from bquantal.models.function import listed


class Fit(Summarised):
    """The result of `bq.fit`, `bq.mrr1` or `bq.local_fit` on one group.

    Attributes:
        data: The rows that were fitted.
        log: Whether the fit is in ln(level).
        floor, ceiling: As estimated or given.
        method: "mle" or "firth" for a link; otherwise the method in words.

    A link also has `link`, `location` and `scale`, and a `Model` has `model` and `at_bound`. Both
    have `standard_error(p)`, and `coefficient_vector` with its `covariance`: a link's intercept and
    slope or a model's parameters, then any floor and ceiling. A local fit has `bandwidth`, `degree`
    and `weights`; MRR1 has `mixing`, `bandwidth`, and its two parts as `parametric` and `local`.
    An average over links has their `weights`, and each one's own fit in `fits`.

    Data at a single level have no curve. Their fit gives `probability` at that level, with exact
    limits, and whatever needs a curve raises the "single-level" error.
    """

    call: Call | None = None

    def __init__(self, inference: Inference) -> None:
        self.inference = inference
        self.data, self.log = inference.problem.data, inference.problem.options.log

    def __getattr__(self, name: str) -> Any:
        inference = vars(self).get("inference")
        if isinstance(inference, SingleLevel) and name in LinkCurve.attributes:
            inference.refuse()
        if inference is None or name not in inference.attributes:
            raise AttributeError(f"This fit has no {name!r}.")
        value = getattr(inference, name)
        if name == "fits":
            return {link: self._part(member) for link, member in value.items()}
        return self._part(value) if isinstance(value, Inference) else value

    def _part(self, inference: Inference) -> Fit:
        return Fit(inference)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.inference.attributes]

    @property
    def method(self) -> str:
        return self.inference.method

    @property
    def floor(self) -> float:
        return round(float(self.inference.asymptotes.ends[0]), 10)

    @property
    def ceiling(self) -> float:
        return round(float(self.inference.asymptotes.ends[1]), 10)

    @property
    def parameters(self) -> dict[str, float]:
        """A link's location and scale, or a model's own parameters, by name."""
        return self.inference.parameters

    @property
    def curve(self) -> Any:
        """The fit as a JAX function of the level; for a link, a `Curve`."""
        return self.inference.curve

    def predict(self, levels: Any) -> Floats:
        """The probability of a response at each level."""
        return self.inference.predict(checked_levels(levels, self.log)).reshape(np.shape(levels))

    @labelled
    def quantile(
        self,
        p: Any = 0.5,
        confidence: float = 0.95,
        *,
        interval: str | None = None,
        side: str = "both",
        absolute: bool = False,
    ) -> pd.DataFrame:
        """L_p for each p, in the columns p, estimate, lower, upper and note.

        A curve that may turn has a row for each crossing, with its direction, and lists each p that
        it never reaches in `attrs["unreached"]`. An open side is infinite.

        Args:
            interval: For a link, "profile" (the default), "fieller" or "delta". For a model,
                "profile" or "delta". Otherwise "pointwise". A link from 0 to 1, fitted by maximum
                likelihood, also has "r*": the profile, corrected for a small sample.
            side: "lower" or "upper" for a one-sided bound. Its default is "r*", where there is one.
            absolute: Read p as a probability, not as a share of the way from floor to ceiling.
        """
        inference, asked = self.inference, Confidence.of(confidence, side)
        inference.require_curve()
        interval = chosen_interval(interval, side, inference.intervals)
        shares = checks.probabilities("p", p).tolist()
        found = [
            (each, row)
            for each in shares
            for row in inference.rows(Target(each, bool(absolute)), asked.two_sided, interval)
        ]
        method = asked.label(inference.description, interval)
        ends = max(level_ends(self.log)[0], inference.lowest_level), np.inf
        table = table_of_rows(found, method, side, ends, inference.crosses_once)
        if not inference.crosses_once:
            table.attrs["unreached"] = [each for each in shares if each not in dict(found)]
        return table

    def probability(
        self,
        levels: Any,
        confidence: float = 0.95,
        *,
        interval: str | None = None,
        side: str = "both",
    ) -> pd.DataFrame:
        """The probability of a response at each level, with the same kind of limits as L_p.

        "delta" works on the log odds, and "fieller" is for L_p only.
        """
        inference, asked = self.inference, Confidence.of(confidence, side)
        levels = self._dosed(levels)
        kinds = tuple(kind for kind in inference.intervals if kind != "fieller")
        interval = chosen_interval(interval, side, kinds)
        values, remarks = inference.probability_rows(levels, asked.two_sided, interval)
        method = asked.label(inference.description, interval)
        return estimate_table(levels, values, remarks, method, side, (0.0, 1.0), "level")

    def coefficients(
        self, confidence: float = 0.95, *, side: str = "both", interval: str | None = None
    ) -> pd.DataFrame:
        """A row for each parameter, with the columns estimate, se, lower and upper.

        A link's location is an L_p, and takes `interval` as in `quantile`. All other limits are by
        the delta method: on the log for a scale, and on the log odds for a floor or a ceiling. A
        parameter at one of its bounds has no standard error, and those bounds as its limits.
        """
        inference, asked = self.inference, Confidence.of(confidence, side)
        inference.require_curve()
        if isinstance(inference, LinkAverage):
            return by_link(
                self, lambda fit: fit.coefficients(confidence, side=side, interval=interval)
            )
        if not isinstance(inference, Parametric):
            has_model = "parametric" in inference.attributes
            way_on = either(
                "use fit.parametric.coefficients()", "give --coefficients without --robust"
            )
            advice = f"Its model has: {way_on}." if has_model else ""
            raise InputError(f"A {self.method} has no coefficients.", advice=advice)
        return coefficient_table(*coefficient_rows(inference, asked, interval))

    def band(self, levels: Any = None, confidence: float = 0.95) -> pd.DataFrame:
        """Quick pointwise limits for the curve: a table of level, estimate, lower and upper.

        Without `levels`, it covers the tested range.
        """
        inference = self.inference
        levels = inference.axis.level_at(inference.grid) if levels is None else levels
        levels = checked_levels(levels, self.log)
        band = inference.band(inference.positions(levels))
        lower, upper = band.limits(self._cutoff(Confidence.of(confidence)), self.dispersion)
        columns = {"estimate": band.probability, "lower": lower, "upper": upper}
        return pd.DataFrame({"level": levels, **columns})

    def _dosed(self, levels: Any) -> Floats:
        levels = np.atleast_1d(checks.column("level", levels))
        if self.log:
            checks.require_rows(levels > 0, "level", levels, on_a_log_axis())
        return levels

    def _cutoff(self, confidence: Confidence) -> float:
        return self.inference.dispersion.stretched_cutoff(confidence.two_sided)

    @property
    def df(self) -> float:
        """The number of parameters, or the effective number."""
        return self.inference.df

    @property
    def df_residual(self) -> float:
        return len(self.data) - self.df

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood, with binomial coefficients and without any penalty."""
        return float(host_log_likelihoods(self.inference.log_tails, self.data).sum())

    @property
    def aic(self) -> float:
        return 2 * (self.df - self.loglik)

    @property
    def deviance(self) -> float:
        return scatter.deviance(self.data, self.inference.log_tails)

    @property
    def pearson(self) -> float:
        """Pearson's statistic over the rows as given."""
        return scatter.pearson(self.data, self.inference.log_tails)

    @property
    def pearson_test(self) -> scatter.PearsonTest | None:
        """The test behind the dispersion rule; None where the data are too sparse for it."""
        return self.inference.pearson_test

    @property
    def dispersion(self) -> float:
        """The factor on the binomial variance that the intervals use."""
        return float(self.inference.dispersion.factor)

    @property
    def notes(self) -> list[Note]:
        """What a reader must know about the whole fit, each with its `code`."""
        on_scatter = [] if isinstance(self.inference, SingleLevel) else [self._scatter_note()]
        return [*self.inference.notes, *on_scatter, *self.inference.problem.notes]

    def _scatter_note(self) -> Note:
        test, used = self.pearson_test, f"dispersion {self.dispersion:.3g}"
        if self.inference.problem.options.dispersion:
            code, rule = "dispersion-fixed", f"dispersion fixed at {self.dispersion:g}"
        elif self.inference.dispersion.df:
            code, rule = notes.WIDENED.code, f"extra scatter, so intervals are widened ({used})"
        else:
            code, rule = "binomial", f"intervals assume binomial scatter ({used})"
        if test is None:
            return Note(code, f"too few trials or rows for Pearson's test: {rule}")
        pooled = " after pooling sparse rows" if test.df < round(self.df_residual) else ""
        return Note(
            code,
            f"deviance {self.deviance:.4g}; Pearson {test.statistic:.4g} on {test.df} df{pooled}, "
            f"P = {test.p_value:.2g}: {rule}",
        )

    def describe(self) -> list[str]:
        """The method, the estimates and the notes, in a few lines."""
        title = self.inference.title
        return [
            f"{title[0].upper()}{title[1:]}: "
            f"{self.data.responses.sum():.0f} responses in {self.data.trials.sum():.0f} trials",
            *([] if isinstance(self.inference, SingleLevel) else [self._estimates()]),
            *(note.sentence for note in self.notes),
            *self.data.describe_source(),
        ]

    def _estimates(self) -> str:
        estimates = self.parameters
        if not self.inference.asymptotes.are_plain:
            estimates = estimates | {"floor": self.floor, "ceiling": self.ceiling}
        falls = " (a falling curve)" if self.inference.falls else ""
        return listed(estimates | {"log-likelihood": self.loglik}) + falls

    def _summary_table(self) -> pd.DataFrame:
        return pd.DataFrame() if isinstance(self.inference, SingleLevel) else self.quantile(0.5)


def coefficient_table(rows: dict[str, Coefficient], method: str) -> pd.DataFrame:
    index = pd.Index(list(rows), name="parameter")
    table = pd.DataFrame(list(rows.values()), index, list(Coefficient._fields), float)
    table.attrs["method"] = method
    return table


def by_link(average: Fit, table_of: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    """Coefficients mean something else in each link, so they are listed and not averaged."""
    tables = {link: table_of(fit) for link, fit in average.fits.items()}
    table = pd.concat(tables, names=["link"])
    table.attrs["method"] = next(iter(tables.values())).attrs["method"]
    return table


def table_of_rows(
    found: list[tuple[float, Row]], method: str, side: str, ends: Any, crosses_once: bool
) -> pd.DataFrame:
    """From each p with its row."""
    p, limits = np.array([p for p, _ in found]), np.array([row.limits for _, row in found])
    remarks = (row.notes for _, row in found)
    table = estimate_table(p, limits.reshape(-1, 3), remarks, method, side, ends)
    if not crosses_once:
        directions = ["rising" if row.rising else "falling" for _, row in found]
        table.insert(4, "direction", pd.Series(directions, dtype=object))
    return table


# The released names of what were separate classes.
ModelFit = LocalFit = RobustFit = Fit
