"""One fit for each group. A group that cannot be fitted is reported in its row."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.potency import Comparison
from bquantal.analysis.result import Fit
from bquantal.core import checks, notes
from bquantal.core.advice import either
from bquantal.core.axis import checked_levels, is_dosed
from bquantal.core.calls import Call
from bquantal.core.checks import Floats
from bquantal.core.errors import BquantalError, InputError
from bquantal.core.notes import Note, Notes
from bquantal.core.syntax import spelled
from bquantal.core.table import Confidence, Summarised, estimate_table, labelled, level_ends
from bquantal.inference.groups import Groups
from bquantal.inference.likelihood.batch import LineBatch
from bquantal.inference.likelihood.failures import in_brief
from bquantal.inference.likelihood.parametric import METHODS
from bquantal.inference.problem import Options, Problem, prepare, unused_covariates
from bquantal.inference.protocol import Inference
from bquantal.inference.regression.common_slope import (
    ParallelTest,
)
from bquantal.inference.single_level import SingleLevel

_SUMMARY = ("floor", "ceiling", "loglik", "dispersion")


class GroupedFit(Summarised):
    """The result of `bq.fit`, `bq.mrr1` or `bq.local_fit` on several groups.

    `fits[name]` is one group's `Fit`.
    """

    call: Call | None = None

    def __init__(
        self,
        groups: Groups,
        options: Options,
        infer: Callable[[Problem], Inference],
        method: str,
        result: Callable[[Inference], Fit] = Fit,
    ) -> None:
        self.data, self.groups, self.log = groups.data, groups.names, options.log
        self.link, self.method = options.link, method
        self._groups, self._options, self._infer = groups, options, infer
        is_one_link = not (options.function or options.formulas or options.averaged)
        self._is_link_fit = is_one_link and method in METHODS
        self._fits: dict[int, Fit | BquantalError] = {}
        # Small groups of a plain link are fitted side by side, and the others one by one.
        self._result, is_plain = result, self._is_link_fit and result is Fit
        self._batch = LineBatch.of(groups, options, method == "firth") if is_plain else None
        self._failures = dict(self._batch.failures) if self._batch else {}
        batched: Any = self._batch.members if self._batch else []
        self._alone = np.setdiff1d(np.arange(len(groups)), batched).tolist()
        for index in self._alone:
            if isinstance(fit := self._fit(index), BquantalError):
                self._failures[index] = Note(fit.code, f"no fit: {fit}")
            elif isinstance(fit.inference, SingleLevel):
                self._failures[index] = Note("single-level", f"no fit: {in_brief('single-level')}")

    def _fit(self, index: int) -> Any:
        if index not in self._fits:
            try:
                problem = prepare(self._groups.part(index), self._options)
                self._fits[index] = self._result(self._infer(problem))
            except BquantalError as error:
                self._fits[index] = error
        return self._fits[index]

    def _fitted(self, indices: Any = None) -> dict[int, Fit]:
        indices = range(len(self)) if indices is None else indices
        return {index: self._fit(index) for index in indices if index not in self._failures}

    @cached_property
    def _shares(self) -> dict[int, Fit]:
        """The groups at a single level. They have no curve, but they have a probability."""
        single = (index for index, note in self._failures.items() if note.code == "single-level")
        return {index: fit for index in single if isinstance(fit := self._fit(index), Fit)}

    def __getitem__(self, group: Any) -> Fit:
        if group not in self.groups:
            raise InputError(f"There is no group {group!r}; there are {list(self.groups[:10])}.")
        fit = self._fit(self.groups.index(group))
        if isinstance(fit, BquantalError):
            raise type(fit)(f"Group {group!r}: {fit}", fit.code)
        fit.call = self.call and self.call._replace(group=(group,))
        return fit

    def __iter__(self) -> Iterator[Any]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    @property
    def failures(self) -> dict[Any, Note]:
        """Why each group without a curve has none."""
        return {self.groups[index]: note for index, note in sorted(self._failures.items())}

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each group's parameters, log-likelihood and dispersion, and for a link the columns of
        its `summary`; or why it has no fit."""
        parameters, cause = self._parameters.iloc[:, :-1], self._parameters["note"]
        more = self._paper_columns.set_axis(self._index).drop(columns="scale", errors="ignore")
        if self._is_link_fit:
            median = self.quantile(0.5)[["estimate", "lower", "upper"]].set_axis(self._index)
            more = more.join(median.rename(columns={"estimate": "L50"}))
        return pd.concat([parameters, more, cause], axis=1)

    def summary(self, p: Any = 0.5, confidence: float = 0.95, **options: Any) -> pd.DataFrame:
        """The table for a paper: `quantile`, with each group's trials, a link's slope (1 / scale)
        with its standard error, Pearson's statistic with its df, and a link's scale."""
        table = self.quantile(p, confidence, **options)
        owners = self._index.get_indexer(pd.Index(table["group"], tupleize_cols=False))
        for place, (name, column) in enumerate(self._paper_columns.items(), 1):
            table.insert(place, name, column.array[owners])
        dispersion = self._parameters["dispersion"].to_numpy()[owners]
        if (dispersion > 1).any():
            table.insert(place + 1, "dispersion", dispersion)
        return table

    @cached_property
    def _paper_columns(self) -> pd.DataFrame:
        rows = {}
        for index, fit in self._fitted(self._alone).items():
            error = np.sqrt(fit.covariance[1, 1]) if self._is_link_fit else np.nan
            rows[index] = [error, fit.pearson, round(fit.df_residual)]
        names = ["slope_se", "pearson", "df"]
        parts = [self._batch.paper_columns()] if self._batch else []
        if rows or not parts:
            parts.append(pd.DataFrame(list(rows.values()), list(rows), names, float))
        table = pd.concat(parts).reindex(range(len(self))).astype({"df": "Int64"})
        dosed = is_dosed(self.data.level, self.log)
        trials = np.bincount(self.data.group_codes, self.data.trials * dosed)
        table.insert(0, "trials", trials.astype(int))
        if not self._is_link_fit:
            return table.drop(columns="slope_se")
        table.insert(1, "slope", 1 / self.scale.to_numpy())
        return table.assign(scale=self.scale.to_numpy())

    @cached_property
    def _parameters(self) -> pd.DataFrame:
        rows = {
            index: fit.parameters | {name: getattr(fit, name) for name in _SUMMARY}
            for index, fit in self._fitted(self._alone).items()
        }
        parts = [self._batch.summary] if self._batch else []
        parts += [pd.DataFrame.from_dict(rows, "index")] if rows else []
        names = ("location", "scale") * self._is_link_fit + _SUMMARY
        table = pd.concat(parts or [pd.DataFrame(columns=list(names), dtype=float)])
        causes = [Notes()] * len(self)
        for index, note in self._failures.items():
            causes[index] = Notes.of([note])
        table = table.reindex(range(len(self))).assign(note=pd.Series(causes, dtype=object))
        return table.set_axis(self._index)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.groups, name="group", tupleize_cols=False)

    @property
    def location(self) -> pd.Series:
        return self._parameter("location")

    @property
    def scale(self) -> pd.Series:
        return self._parameter("scale")

    def _parameter(self, name: str) -> pd.Series:
        if name not in self._parameters:
            raise InputError(f"These fits have no one {name}.", advice="See fits.coefficients().")
        return self._parameters[name]

    @property
    def weights(self) -> pd.DataFrame:
        """Of each link, in an average over links."""
        checks.require(bool(self._options.averaged), "link", self.link.name, "weights need a list")
        rows = {
            index: getattr(fit, "parametric", fit).weights for index, fit in self._fitted().items()
        }
        return pd.DataFrame(rows).T.reindex(range(len(self))).set_axis(self._index)

    @property
    def loglik(self) -> pd.Series:
        return self._parameters["loglik"]

    def _settings(self, at: Any) -> dict[str, Any]:
        rule = "the fit has no formula"
        checks.require(at is None or self._options.formulas is not None, "at", at, rule)
        return {} if at is None else {"at": at}

    def predict(self, levels: Any, at: Any = None) -> Floats:
        """Probabilities, (group, level). A group without a fit has NaN."""
        levels, settings = checked_levels(levels, self.log), self._settings(at)
        probability = np.full((len(self), len(levels)), np.nan)
        if self._batch:
            probability[self._batch.members] = self._batch.predict(levels)
        for index, fit in self._fitted(self._alone).items():
            probability[index] = (
                fit.at(settings.get("at")) if self._options.formulas else fit
            ).predict(levels)
        return probability

    @labelled
    def quantile(
        self,
        p: Any = 0.5,
        confidence: float = 0.95,
        *,
        interval: str | None = None,
        side: str = "both",
        absolute: bool = False,
        at: Any = None,
    ) -> pd.DataFrame:
        """`Fit.quantile` for each group, with a group column. Every group has a row for every p."""
        p, asked = checks.probabilities("p", p), Confidence.of(confidence, side)
        settings = self._settings(at)
        batched = self._batch.interval_for(interval, side) if self._batch else None
        batch = self._batch if batched else None
        method = asked.label(
            METHODS.get(self.method, self.method), batched or interval or "profile"
        )
        parts, missing = [], [(i, each, note) for i, note in self._failures.items() for each in p]
        if batch and batched:
            owners, shares, limits, remarks = batch.rows(p, asked.two_sided, batched)
            table = estimate_table(shares, limits, remarks, method, side, level_ends(self.log))
            parts.append((owners, table))
        for index, fit in self._fitted(self._alone if batch else None).items():
            table = fit.quantile(
                p, confidence, interval=interval, side=side, absolute=absolute, **settings
            )
            missing += [
                (index, each, notes.NOT_REACHED) for each in table.attrs.pop("unreached", ())
            ]
            parts.append((np.full(len(table), index), table))
        return self._joined(parts, missing, method, "p", p)

    def probability(
        self,
        levels: Any,
        confidence: float = 0.95,
        *,
        interval: str | None = None,
        side: str = "both",
        at: Any = None,
    ) -> pd.DataFrame:
        """`Fit.probability` for each group, with a group column.

        A group at a single level has exact limits there, and NaN at any other level.
        """
        levels = np.atleast_1d(checks.column("level", levels))
        asked: dict[str, Any] = {"confidence": confidence, "interval": interval, "side": side}
        tables = {
            index: fit.probability(levels, **asked, **self._settings(at))
            for index, fit in self._fitted().items()
        }
        parts = [(np.full(len(table), index), table) for index, table in tables.items()]
        missing, has_curves = [], bool(parts)
        for index, note in self._failures.items():
            known = np.zeros(len(levels), bool)
            # Beside curves, an interval that is named may be theirs.
            if index in self._shares and (interval in (None, "exact") or not has_curves):
                known = self._fit(index).inference.holds(levels)
            if known.any():
                table = self._shares[index].probability(levels[known], **asked)
                parts.append((np.full(len(table), index), table))
            missing += [(index, level, note) for level in levels[~known]]
        return self._joined(parts, missing, self.method, "level", levels)

    def coefficients(
        self, confidence: float = 0.95, *, side: str = "both", interval: str | None = None
    ) -> pd.DataFrame:
        """`Fit.coefficients`, indexed by group and parameter. A group without a fit has NaN."""
        return self._stacked(lambda fit: fit.coefficients(confidence, side=side, interval=interval))

    def tests(self) -> pd.DataFrame:
        """`RegressionFit.tests`, for each group."""
        if not self._options.formulas:
            slopes = either("fits.parallel_test()", "--parallel-test")
            raise InputError(f"The fits have no terms to test; see {slopes}.")
        return self._stacked(lambda fit: fit.tests())

    def _stacked(self, table_of: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
        tables = {index: table_of(fit) for index, fit in self._fitted().items()}
        if not tables:
            way_on = either("see fits.failures", "use --bayes")
            raise InputError(f"No group has a fit, so none has coefficients; {way_on}.")
        first = next(iter(tables.values()))
        parts = [tables.get(index, first * np.nan) for index in range(len(self))]
        table = pd.concat(parts)
        owners = self._index.repeat([len(part) for part in parts])
        inner = map(table.index.get_level_values, range(table.index.nlevels))
        table.index = pd.MultiIndex.from_arrays([owners, *inner])
        methods = dict.fromkeys(each.attrs["method"] for each in tables.values())
        table.attrs["method"] = "; or ".join(methods)
        return table

    def _joined(
        self, parts: list[Any], missing: list[Any], method: str, key: str, asked: Floats
    ) -> pd.DataFrame:
        """`parts` are tables with each row's group; `missing` has (group, value asked for, why)."""
        parts = [part for part in parts if len(part[1])] or parts[:1]
        method = parts[0][1].attrs["method"] if parts else method
        for _, table in parts:
            if table.attrs["method"] != method:
                other = Note("other-method", f"by {table.attrs['method']}")
                cells = [Notes.of([*cell.parts, other]) for cell in table["note"]]
                table["note"] = pd.Series(cells, table.index, object)
        if missing:
            owners, values, causes = zip(*missing, strict=True)
            blank = estimate_table(np.array(values), np.nan, ([c] for c in causes), method, key=key)
            parts = [*parts, (np.array(owners), blank)]
        owner = np.concatenate([owners for owners, _ in parts])
        table = pd.concat([table for _, table in parts], ignore_index=True)
        turn = pd.Index(pd.unique(asked)).get_indexer(pd.Index(table[key]))
        table.insert(0, "group", self._index[owner])
        table = table.iloc[np.lexsort((turn, owner))].reset_index(drop=True)
        table.attrs["method"] = method
        return table

    def parallel_test(self) -> ParallelTest:
        """The likelihood-ratio test that all groups have one slope."""
        return self._comparison.common_slope.test

    def potency(
        self,
        reference: Any = None,
        confidence: float = 0.95,
        *,
        p: Any = None,
        parallel: bool = True,
    ) -> pd.DataFrame:
        """Each group's potency relative to the `reference`, by default the first.

        With `log` it is the ratio of equally effective levels, the reference's over the group's.
        Otherwise it is their difference.

        Args:
            p: The shares at which levels are compared. With a common slope, all give one answer.
            parallel: True fits one common slope, with Fieller's interval. False lets each group
                keep its own, with a profile interval. With `log` the table then has the inverse
                too, as `resistance_ratio`, `resistance_lower` and `resistance_upper`.
        """
        reference = self.groups[0] if reference is None else reference
        rule = f"there is no such group, but there are {list(self.groups[:10])}"
        checks.require(reference in self.groups, "reference", reference, rule)
        table = self._comparison.potency(self.groups.index(reference), confidence, p, parallel)
        return table.assign(**{name: self._index[table[name]] for name in ("group", "reference")})

    @cached_property
    def _comparison(self) -> Comparison:
        if not self._is_link_fit or self.method != "mle":
            raise InputError(
                "Potency and the parallel test compare the slopes of one link by maximum "
                "likelihood, so they take no other model, formula or method.",
                advice=f"Or fit with {spelled(location='group')}, and use "
                f"{either('its contrast', '--at and --versus')}.",
            )
        is_sequential = self._result is not Fit
        return Comparison(
            self._groups, self._options, self._fitted(), self._failures, is_sequential
        )

    def describe(self) -> list[str]:
        failed = f"; {len(self._failures):,} failed" if self._failures else ""
        name = self._options.name if self.method in METHODS else self.method
        lines = [
            f"{name[0].upper()}{name[1:]} fits in {'ln(level)' if self.log else 'level'}, one for "
            f"each of {len(self):,} groups{failed}"
        ]
        if formulas := self._options.formulas and self._options.formulas.description:
            lines.append(f"Each has {formulas}.")
        lines += ["The group of controls serves each of them."] * self._groups.share_controls
        fits = self._fitted(self._alone).values()
        if agreed := sum(bool(fit.inference.problem.set_aside) for fit in fits):
            where = "each group" if agreed == len(self) else f"{agreed:,} of the groups"
            lines.append(f"In {where}, the controls agree with the curve and are left out.")
        pooled = unused_covariates(self.data, self._options)
        return [*lines, *(note.sentence for note in pooled), *self.data.describe_source()]

    def _summary_table(self) -> pd.DataFrame:
        return self.summary()


def has_no_curve(fit: Any) -> bool:
    """Whether the data, or each of their groups, lie at a single level."""
    if isinstance(fit, GroupedFit):
        return [note.code for note in fit.failures.values()] == ["single-level"] * len(fit)
    return any(note.code == "single-level" for note in fit.notes)
