"""One fit for each group. A group that cannot be fitted is reported in its row."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bquantal.analysis.result import METHODS, Fit
from bquantal.core import checks
from bquantal.core.axis import check_log_levels, checked_levels, from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.errors import BquantalError, InputError
from bquantal.core.likelihood import host_log_likelihoods
from bquantal.core.links import Link
from bquantal.core.table import (
    WIDENED,
    Summarised,
    caveats,
    interval_label,
    keep_side,
    level_ends,
    quantile_table,
    two_sided_confidence,
)
from bquantal.inference.likelihood import batch
from bquantal.inference.likelihood import common_slope as parallel
from bquantal.inference.likelihood.line_fit import fit_assay
from bquantal.inference.problem import Assay, group_rows, subset
from bquantal.inference.scatter import Dispersion, pearson_tests
from bquantal.models.asymptotes import checked_asymptotes
from bquantal.models.evaluation import host_chances, host_log_tails

_SUMMARY = ["location", "scale", "floor", "ceiling", "loglik", "dispersion"]


class Method(NamedTuple):
    link: Link
    log: bool
    firth: bool
    dispersion: Dispersion | None
    floor: Any
    ceiling: Any


class GroupedFit(Summarised):
    """The result of `bq.fit` on several groups. `fits[name]` is one group's `Fit`.

    Small groups with curves from 0 to 1 are fitted side by side; the others one by one.
    """

    def __init__(self, data: Data, method: Method) -> None:
        self.data, self.groups, self._method = data, data.group_names, method
        self.link, self.log = method.link, method.log
        self.method = "firth" if method.firth else "mle"
        self._singles: dict[int, Fit | BquantalError] = {}
        if method.log:
            check_log_levels(data.level)
        codes, count = data.group_codes, len(self.groups)
        plain = checked_asymptotes(method.floor, method.ceiling) == (None, None)
        has_controls = np.bincount(codes, method.log & (data.level == 0), count) > 0
        sizes = np.bincount(codes, data.trials > 0, count)
        batched = plain & ~has_controls & (sizes > 0) & (sizes <= batch.MAX_ROWS)
        self._batched, self._alone = np.flatnonzero(batched), np.flatnonzero(~batched)
        self._values = np.full((count, len(_SUMMARY)), np.nan)
        self._failures = np.full(count, "", object)
        if batched.any():
            rows = batched[codes] & (data.trials > 0)
            self._fit_side_by_side(subset(data, rows), (batched.cumsum() - 1)[codes[rows]])
        for index in self._alone:
            if isinstance(single := self._single(index), Fit):
                self._values[index] = [getattr(single, name) for name in _SUMMARY]
            else:
                self._failures[index] = str(single)

    def _fit_side_by_side(self, data: Data, group: np.ndarray) -> None:
        link, log, firth, fixed = self._method[:4]
        position, count = to_axis(data.level, log), len(self._batched)
        columns = np.array([position, data.responses, data.trials])
        self._batch = batch.Batch(link, firth, columns, group, count)
        found, (intercept, slope) = self._batch.found, self._batch.found.theta.T
        fitted = found._replace(theta=found.theta.T).found
        with np.errstate(all="ignore"):
            scale = np.where(fitted, found.spread / slope, np.nan)
            location = found.centre - scale * intercept
            tails = host_log_tails(link, np.nan_to_num((position - location[group]) / scale[group]))
        scatter = fixed or pearson_tests(data, tails, 2, group).dispersion
        self._dispersion = Dispersion(*(np.broadcast_to(x, count) for x in scatter))
        terms = host_log_likelihoods(tails, data)
        values = from_axis(location, log), scale, 0, 1, np.bincount(group, terms), scatter.factor
        self._values[self._batched] = np.where(fitted, np.broadcast_arrays(*values), np.nan).T
        overlap = found.overlap
        self._tested = from_axis(np.array(overlap.tested), log)
        causes = {
            "": fitted,
            "no fit: a single level": self._tested[0] == self._tested[1],
            "no fit: all responses are alike": ~overlap.both_outcomes,
            'no fit: no overlap; use method="firth" or bq.posterior': ~overlap.exists & (not firth),
            "no fit: the slope is zero": found.converged,
        }
        self._failures[self._batched] = np.select(
            list(causes.values()), list(causes), "no fit: no convergence"
        )

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        return group_rows(self.data)

    def _single(self, index: Any) -> Fit | BquantalError:
        if index not in self._singles:
            link, log, firth, fixed, floor, ceiling = self._method
            data, rows = self.data, self._rows[index]
            try:
                assay = Assay.of(
                    Data(data.level[rows], data.responses[rows], data.trials[rows]),
                    log,
                    floor,
                    ceiling,
                )
                self._singles[index] = fit_assay(assay, link, log, firth, fixed)
            except BquantalError as error:
                self._singles[index] = error
        return self._singles[index]

    def __getitem__(self, group: Any) -> Fit:
        if group not in self.groups:
            raise InputError(f"There is no group {group!r}; there are {list(self.groups[:10])}.")
        single = self._single(self.groups.index(group))
        if not isinstance(single, Fit):
            raise type(single)(f"Group {group!r}: {single}")
        return single

    def __iter__(self) -> Any:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each group's parameters, log-likelihood and dispersion; or why it has no fit."""
        index = pd.Index(self.groups, name="group", tupleize_cols=False)
        return pd.DataFrame(self._values, index, _SUMMARY).assign(note=self._failures)

    @property
    def location(self) -> pd.Series:
        return self.table["location"]

    @property
    def scale(self) -> pd.Series:
        return self.table["scale"]

    @property
    def loglik(self) -> pd.Series:
        return self.table["loglik"]

    def predict(self, levels: Any) -> Floats:
        """Probabilities, (group, level). A group without a fit has NaN."""
        location, scale, floor, ceiling = self._values.T[:4, :, None]
        position = to_axis(checked_levels(levels, self.log), self.log)
        z = (position - to_axis(location, self.log)) / scale
        return host_chances(self.link, z, floor, ceiling)

    def quantile(
        self,
        p: Any = 0.5,
        confidence: float = 0.95,
        *,
        interval: str = "profile",
        side: str = "both",
        absolute: bool = False,
    ) -> pd.DataFrame:
        """`Fit.quantile` for each group, with a group column."""
        p, level = checks.probabilities("p", p), two_sided_confidence(confidence, side)
        values = np.full((len(self), len(p), 3), np.nan)
        notes = np.repeat(self._failures[:, None], len(p), axis=1)
        one_by_one = self._alone if interval == "profile" else np.arange(len(self))
        for index in one_by_one[self._failures[one_by_one] == ""]:
            single: Any = self._single(index)
            rows = single.quantile(p, level, interval=interval, absolute=absolute)
            values[index], notes[index] = rows[["estimate", "lower", "upper"]], rows["note"]
        if interval == "profile" and len(self._batched):
            fitted = self._failures[self._batched] == ""
            for column, each in enumerate(p):
                found, remarks = self._profile_side_by_side(each, level, fitted)
                values[self._batched[fitted], column] = found[fitted]
                notes[self._batched[fitted], column] = remarks[fitted]
        method = f"{METHODS[self.method]}, {interval_label(confidence, interval, side)}"
        estimate, lower, upper = values.reshape(-1, 3).T
        table = quantile_table(np.tile(p, len(self)), estimate, lower, upper, notes.ravel(), method)
        table.insert(0, "group", self.table.index.repeat(len(p)))
        return keep_side(table, side, level_ends(self.log))

    def _profile_side_by_side(
        self, p: float, confidence: float, fitted: np.ndarray
    ) -> tuple[Floats, np.ndarray]:
        positions = self._batch.profile(p, self._dispersion.cutoff(confidence))
        levels = from_axis(positions, self.log)
        is_open = np.isinf(positions[:, 2] - positions[:, 1])
        outside = (levels[:, 0] < self._tested[0]) | (levels[:, 0] > self._tested[1])
        widened, notes = self._dispersion.df > 0, np.full(len(levels), "", object)
        for i in np.flatnonzero(fitted & (outside | is_open | widened)):
            remarks = caveats(levels[i, 0], self._tested[:, i], is_open[i], levels[i, 3])
            notes[i] = "; ".join(remarks + [WIDENED] * int(widened[i]))
        return levels[:, :3], notes

    def probability(
        self, levels: Any, confidence: float = 0.95, *, side: str = "both"
    ) -> pd.DataFrame:
        """`Fit.probability` for each group, with a group column."""
        missing = pd.DataFrame({"level": np.atleast_1d(checks.column("level", levels))})
        tables = {
            name: missing.assign(estimate=np.nan, lower=np.nan, upper=np.nan, note=failure)
            if failure
            else self[name].probability(levels, confidence, side=side)
            for name, failure in zip(self.groups, self._failures, strict=True)
        }
        return pd.concat(tables, names=["group"]).reset_index(0).reset_index(drop=True)

    def parallel_test(self) -> parallel.ParallelTest:
        """The likelihood-ratio test that all groups with a fit have one slope."""
        return self._parallel.test

    def potency(self, reference: Any = None, confidence: float = 0.95) -> pd.DataFrame:
        """Each group's potency relative to the `reference` (the first), under one common slope.

        With `log` it is the ratio of equally effective levels, the reference's over the group's.
        Otherwise it is their difference. The interval is Fieller's.
        """
        reference = self._fitted[0] if reference is None else reference
        checks.require(reference in self._fitted, "reference", reference, "no such group has a fit")
        table = self._parallel.potency(
            self._fitted.index(reference), checks.probability("confidence", confidence)
        )
        table.index = pd.Index([name for name in self._fitted if name != reference])
        others = self.table.drop(index=reference)
        table = table.reindex(others.index)
        return table.fillna({"note": others["note"]}).reset_index()

    @cached_property
    def _fitted(self) -> list[Any]:
        names = [
            name for name, failure in zip(self.groups, self._failures, strict=True) if not failure
        ]
        checks.require(len(names) > 1, "The number of fitted groups", len(names), "two are needed")
        return names

    @cached_property
    def _parallel(self) -> parallel.CommonSlope:
        if self._method.firth:
            raise InputError(
                'Slopes are compared by maximum likelihood; fit without method="firth".'
            )
        return parallel.CommonSlope([self[name] for name in self._fitted], self._method.dispersion)

    def describe(self) -> list[str]:
        failed = np.count_nonzero(self._failures != "")
        heading = (
            f"{self.link.name.capitalize()} fits in {'ln(level)' if self.log else 'level'}, one "
            f"for each of {len(self):,} groups{f'; {failed:,} failed' if failed else ''}"
        )
        return [heading]

    def _summary(self) -> tuple[list[str], pd.DataFrame]:
        table = self.quantile(0.5)
        return [*self.describe(), f"L_p by {table.attrs['method']}:"], table
