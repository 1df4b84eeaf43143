"""The fast case of many small groups: `LineFit` for all of them side by side."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from bquantal.core import notes
from bquantal.core.axis import from_axis, limit_from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.devices import DeviceName, on_device, placement
from bquantal.core.evaluation import host_chances, host_information, host_log_tails
from bquantal.core.likelihood import host_log_likelihoods
from bquantal.core.links import Link
from bquantal.core.newton import eliminated
from bquantal.core.notes import Note
from bquantal.core.padding import capacity_for
from bquantal.core.rows import Rows
from bquantal.inference.groups import Groups
from bquantal.inference.likelihood.failures import in_brief
from bquantal.inference.likelihood.line import Line, LineMaximum, fit_line
from bquantal.inference.likelihood.line_fit import line_intervals
from bquantal.inference.likelihood.modified_root import ModifiedRoot
from bquantal.inference.likelihood.tangents import modified_limits, profile_limits
from bquantal.inference.problem import Options
from bquantal.inference.protocol import R_STAR, chosen_interval, level_row
from bquantal.inference.scatter import Dispersion, pearson_terms, pearson_tests, stretched
from bquantal.models.asymptotes import Asymptotes

_FEW_ROWS, _MOST_ROWS = 16, 48
_BLOCK = 4
_BY_GROUP = Rows(0, 0, 0, None, _BLOCK)


@compiled
def _fit(link: Link, rows: Rows, firth: bool) -> LineMaximum:
    return jax.vmap(lambda rows: fit_line(link, rows, firth), (_BY_GROUP,))(rows)


@compiled
def _profile(
    link: Link, rows: Rows, firth: bool, p: Any, found: LineMaximum, cutoff: Array, dispersion: Any
) -> Array:
    """Given the dispersion, the limits are those of r*."""

    def one(rows: Rows, found: LineMaximum, cutoff: Array, dispersion: Any) -> Array:
        line, z_p = Line(link, rows, found.axis, firth), link.quantile(p)
        # A group without an estimate would keep the whole chunk searching.
        wanted = found._replace(converged=found.exists)
        if dispersion is None:
            limits = profile_limits(line, wanted, z_p, cutoff, has_overlap=not firth)
        else:
            limits = modified_limits(ModifiedRoot(line, wanted, dispersion), z_p, cutoff)
        return jnp.stack([found.x_at(z_p), *limits])

    return jax.vmap(one, (_BY_GROUP, 0, 0, 0))(rows, found, cutoff, dispersion)


class LineBatch:
    """`members` numbers its groups among all. `failures` and `summary` go by those numbers."""

    def __init__(self, groups: Groups, members: np.ndarray, options: Options, firth: bool) -> None:
        self._groups, self.members, self._firth = groups, members, firth
        self._link, self._log = link, log = options.link, options.log
        rows = np.isin(groups.data.group_codes, members) & (groups.data.trials > 0)
        data = groups.data.subset(rows)
        group, x = np.searchsorted(members, data.group_codes), to_axis(data.level, log)
        self._pad(np.array([x, data.responses, data.trials]), group)
        self._found: LineMaximum = self._by_chunks(
            lambda rows, _: _fit(link, rows, firth), np.argsort(self._sizes, kind="stable")
        )
        found = self._found._replace(theta=self._found.theta.T)
        self._exists, self._tested = found.exists, from_axis(np.array(found.overlap.tested), log)
        with np.errstate(all="ignore"):
            self._scale = np.where(found.exists, found.axis.unit / found.theta[1], np.nan)
            self._location = found.axis.origin - self._scale * found.theta[0]
            z = (x - self._location[group]) / self._scale[group]
        tails = host_log_tails(link, np.nan_to_num(z))
        scatter = options.dispersion or pearson_tests(data, tails, 2, group).dispersion
        self._dispersion = Dispersion(*(np.broadcast_to(each, len(members)) for each in scatter))
        columns = {"location": from_axis(self._location, log), "scale": self._scale}
        columns |= {"floor": 0.0, "ceiling": 1.0}
        columns["loglik"] = np.bincount(group, host_log_likelihoods(tails, data))
        self.summary = pd.DataFrame(columns | {"dispersion": scatter.factor}, members)[found.exists]
        self._rows, self._z, self._tails = data, np.nan_to_num(z), tails
        causes = {
            "single-level": self._tested[0] == self._tested[1],
            "one-outcome": ~found.overlap.both_outcomes,
            "no-overlap": ~found.overlap.exists & (not firth),
            "flat": found.converged,
        }
        codes = np.select(list(causes.values()), list(causes), "no-convergence")[~found.exists]
        self.failures = {
            index: Note(code, f"no fit: {in_brief(code)}")
            for index, code in zip(members[~found.exists].tolist(), codes.tolist(), strict=True)
        }

    @classmethod
    def of(cls, groups: Groups, options: Options, firth: bool) -> LineBatch | None:
        """The batch of the small groups without controls or asymptotes, if there are any."""
        data = groups.data
        has_controls = np.bincount(data.group_codes, options.log & (data.level == 0)) > 0
        sizes = np.bincount(data.group_codes, data.trials > 0)
        members = np.flatnonzero(~has_controls & (sizes > 0) & (sizes <= _MOST_ROWS))
        is_plain = Asymptotes.checked(options.floor, options.ceiling).are_plain
        return cls(groups, members, options, firth) if is_plain and len(members) else None

    def _pad(self, columns: Floats, group: np.ndarray) -> None:
        self._place = DeviceName.of(placement(columns.size).device)
        self._sizes, order = np.bincount(group), np.argsort(group, kind="stable")
        place = np.arange(len(group)) - (self._sizes.cumsum() - self._sizes)[group[order]]
        capacity = capacity_for(int(self._sizes.max()), _FEW_ROWS, _MOST_ROWS // _FEW_ROWS)
        self._padded = np.zeros((3, len(self._sizes), capacity))
        self._padded[:, group[order], place] = columns[:, order]

    def paper_columns(self) -> pd.DataFrame:
        """The slope's standard error, and Pearson's statistic with its df."""
        data, z = self._rows, self._z
        group = np.searchsorted(self.members, data.group_codes)
        weight = data.trials * host_information(self._link, z)
        total, first, second = (np.bincount(group, weight * z**power) for power in range(3))
        with np.errstate(all="ignore"):
            variance = self._dispersion.factor / (second - first**2 / total) / self._scale**2
        pearson = np.bincount(group, pearson_terms(data, self._tails))
        columns = {"slope_se": variance**0.5, "pearson": pearson, "df": self._sizes - 2}
        return pd.DataFrame(columns, self.members)[self._exists]

    def predict(self, levels: Floats) -> Floats:
        z = (to_axis(levels, self._log) - self._location[:, None]) / self._scale[:, None]
        return host_chances(self._link, z)

    def interval_for(self, asked: str | None, side: str) -> str | None:
        """The kind of limits that single fits would give; None if the batch cannot give them."""
        kinds = line_intervals(self._firth)
        interval = chosen_interval(asked, side, kinds)
        return interval if interval in ("profile", R_STAR) else None

    def rows(
        self, p: Floats, confidence: float, interval: str
    ) -> tuple[np.ndarray, Floats, Floats, list[Any]]:
        """For each p and each group with a fit: the group, p, L_p with its limits, and notes."""
        cutoff, stretch = self._dispersion.widening(confidence)
        member = np.tile(np.flatnonzero(self._exists), len(p))
        found = (self._profile(each, cutoff, interval) for each in p)
        x = np.vstack([stretched(limits, stretch)[self._exists] for limits in found])
        levels, tested = limit_from_axis(x, self._log), self._tested.T[member]
        is_plain = (tested[:, 0] <= levels[:, 0]) & (levels[:, 0] <= tested[:, 1])
        is_plain &= np.isfinite(levels[:, 1:3]).all(axis=1) & ((levels[:, 1] > 0) | (not self._log))
        remarks = [[notes.WIDENED] if df else [] for df in self._dispersion.df[member].tolist()]
        for i in np.flatnonzero(~is_plain):
            data = partial(self._groups.part, self.members[member[i]])
            row = level_row(levels[i], self._scale[member[i]] > 0, self._log, tested[i], data)
            levels[i, :3], remarks[i] = row.limits, row.notes + remarks[i]
        return self.members[member], np.repeat(p, self._exists.sum()), levels[:, :3], remarks

    def _profile(self, p: float, cutoff: Floats, interval: str) -> Floats:
        """For each group: the estimate, both limits and the end of any second ray."""

        def of_chunk(rows: Rows, chosen: np.ndarray) -> Floats:
            found = jax.tree.map(lambda values: values[chosen], self._found)
            factor = dispersion[chosen] if interval == R_STAR else None
            return _profile(self._link, rows, self._firth, float(p), found, cutoff[chosen], factor)

        dispersion = self._dispersion.in_cutoff

        # A chunk waits for its slowest member, so the groups with the weakest slopes go together.
        with np.errstate(all="ignore"):
            precision = eliminated(self._found.curvature.T[::-1, ::-1], 1)[0, 0]
            weakness = cutoff / (precision * self._found.theta[:, 1] ** 2)
        return self._by_chunks(of_chunk, np.argsort(weakness))

    def _by_chunks(self, function: Callable[[Rows, np.ndarray], Any], order: np.ndarray) -> Any:
        size = 256 if self._place.platform == "cpu" else 32_768

        def part(chosen: np.ndarray) -> Any:
            level, responses, trials = self._padded[:, chosen]
            rows = Rows(level, responses, trials, np.int32(self._sizes[chosen].max()), _BLOCK)
            with on_device(self._place.device()):
                return function(rows, chosen)

        chunks = np.pad(order, (0, -len(order) % size), "edge").reshape(-1, size)
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            parts = list(pool.map(part, chunks))
        return jax.tree.map(lambda *values: np.concatenate(values)[np.argsort(order)], *parts)
