"""The results of `bq.fit` by a model-free method."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bquantal.analysis.grouped import GroupedFit
from bquantal.analysis.origin import curve_settings, is_sequential
from bquantal.analysis.result import Fit
from bquantal.core import checks, notes
from bquantal.core.advice import either
from bquantal.core.data import Data
from bquantal.core.devices import on_device
from bquantal.core.errors import InputError
from bquantal.core.notes import Note
from bquantal.core.origin import Origin
from bquantal.core.syntax import spelled
from bquantal.core.table import Confidence, estimate_table, labelled, level_ends
from bquantal.inference.groups import Groups
from bquantal.inference.model_free.catalogue import MODEL_FREE
from bquantal.inference.model_free.inference import OWN, ModelFree
from bquantal.inference.model_free.method import Method
from bquantal.inference.problem import Options, prepare
from bquantal.inference.protocol import Target

_MOST_ROWS_SHOWN = 30
_MOST_GROUPS_SHOWN = 10


class ModelFreeFit(Fit):
    """The result of `bq.fit` by a model-free method, on one group.

    Attributes:
        working: The method's usual intermediate values, by name.
        working_table: The levels or runs that they come from.

    It has no likelihood and no coefficients, and limits for L_p only. `predict` and `curve` give
    the method's polygon or normal curve, where it has one.
    """

    inference: ModelFree

    def __init__(
        self, inference: Any, origin: Origin | None = None, sequential: bool = False
    ) -> None:
        super().__init__(inference)
        self._origin, self._is_sequential = origin, sequential

    @property
    def working_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.inference.account.table)

    @labelled
    def quantile(
        self,
        p: Any = None,
        confidence: float = 0.95,
        *,
        interval: str | None = None,
        side: str = "both",
        absolute: bool = False,
    ) -> pd.DataFrame:
        """As `Fit.quantile`. By default p is 0.5, or where a known staircase's reversals balance.

        Args:
            interval: "own", the method's; or, for a sequential test, "calibrated" under its link.
                That is the default where the design is known.
        """
        inference, asked = self.inference, Confidence.of(confidence, side)
        kinds = (OWN, "calibrated")[: 1 + self._is_sequential]
        interval = checks.one_of("interval", interval or kinds[bool(self._origin)], kinds)
        chances = checks.probabilities("p", inference.p if p is None else p)
        values, remarks = [], []
        for chance in chances.tolist():
            (row,) = inference.rows(Target(chance, bool(absolute)), asked.two_sided, OWN)
            if interval != OWN and not np.isnan(row.limits[0]):
                share = inference.asymptotes.relative(chance) if absolute else chance
                row = self._calibrated(row, share, asked)
            values.append(row.limits)
            remarks.append(row.notes)
        if interval == OWN:
            interval = "uncalibrated " * self._is_sequential + inference.rule.interval
        label = asked.label(inference.description, interval)
        return estimate_table(chances, values, remarks, label, side, level_ends(self.log))

    @cached_property
    def _runs(self) -> Any:
        # Imported late, so that other fits need not load the designs and the simulator.
        from bquantal.analysis.sequential import calibrated_runs

        return calibrated_runs(self._origin, self.inference.problem)

    def _calibrated(self, row: Any, share: float, asked: Confidence) -> Any:
        *limits, remarks = self._runs.level([share], asked)
        kept = [note for note in row.notes if note is not notes.OPEN_SIDE]
        kept += [notes.OPEN_SIDE] * bool(np.isin(limits, level_ends(self.log)).any())
        return row._replace(
            limits=[row.limits[0], *limits], notes=kept + remarks + self._runs.notes
        )

    def probability(self, levels: Any, confidence: float = 0.95, **asked: Any) -> pd.DataFrame:
        """Refused, as the limits are for L_p only."""
        self.inference.band(levels)

    def coefficients(self, confidence: float = 0.95, **asked: Any) -> pd.DataFrame:
        """Refused, as no curve is fitted."""
        raise InputError(
            f"A fit by {self.inference.description} has no coefficients.",
            "no-curve",
            f"Its intermediate values are in {either('.working', 'its summary')}.",
        )

    @property
    def notes(self) -> list[Note]:
        advice = f"{spelled(interval='calibrated')} gives limits that allow for that"
        uncalibrated = Note("uncalibrated", f"the levels followed the responses: {advice}")
        unnamed = [uncalibrated] * (self._is_sequential and not self._origin)
        return [*self.inference.notes, *unnamed, *self.inference.problem.notes]

    def describe(self) -> list[str]:
        """The method, its working and the notes."""
        inference, title = self.inference, self.inference.title
        return [
            f"{title[0].upper()}{title[1:]}: "
            f"{self.data.responses.sum():.0f} responses in {self.data.trials.sum():.0f} trials"
            + " (a falling curve)"
            * inference.falls,
            *_as_lines(self.working_table),
            *self.working_lines(),
            *self.data.describe_source(),
        ]

    def working_lines(self) -> list[str]:
        """The working and the notes, without the table."""
        lines = list(self.inference.account.lines)
        if not self.inference.asymptotes.are_plain:
            lines.append(f"Floor {self.floor:.4g}, ceiling {self.ceiling:.4g}")
        return lines + [note.sentence for note in self.notes]

    def _summary_table(self) -> pd.DataFrame:
        return self.quantile()


def _as_lines(table: pd.DataFrame) -> list[str]:
    shown = table.to_string(
        index=False,
        max_rows=_MOST_ROWS_SHOWN,
        float_format="{:.6g}".format,
        formatters={"level": "{:.10g}".format},
    )
    return shown.splitlines()


class GroupedModelFreeFit(GroupedFit):
    """`table` has each group's working."""

    def __init__(self, p: float, *grouped: Any) -> None:
        super().__init__(*grouped)
        self._p = p

    @cached_property
    def table(self) -> pd.DataFrame:
        return self._parameters.drop(columns=["loglik", "dispersion"])

    def summary(self, p: Any = None, confidence: float = 0.95, **asked: Any) -> pd.DataFrame:
        """As `quantile`: there is no slope, and no test of fit."""
        return self.quantile(p, confidence, **asked)

    def quantile(self, p: Any = None, confidence: float = 0.95, **asked: Any) -> pd.DataFrame:
        if len(self.failures) == len(self):
            asked["interval"] = asked.get("interval") or OWN
        return super().quantile(self._p if p is None else p, confidence, **asked)

    def describe(self) -> list[str]:
        failures, title = self.failures, MODEL_FREE[self.method].title
        fitted = [name for name in self if name not in failures]
        lines = [
            f"{title[0].upper()}{title[1:]}{' in ln(level)' * self.log}, for each of "
            f"{len(self):,} groups" + f"; {len(failures):,} failed" * bool(failures),
            *super().describe()[1:],
        ]
        for name in fitted[:_MOST_GROUPS_SHOWN]:
            fit: Any = self[name]
            lines += [f"Group {name}:", *(f"  {line}" for line in fit.working_lines())]
        if len(fitted) > _MOST_GROUPS_SHOWN:
            place = either("is in .table", "comes with --json")
            lines.append(f"The working of all groups {place}.")
        return lines


def fit_model_free(
    data: Data, rule: Method, origin: Origin | None, fixed_levels: bool, device: Any, **given: Any
) -> ModelFreeFit | GroupedModelFreeFit:
    """`given` has the link, log, floor and ceiling as the user gave them."""
    curve = curve_settings(origin, False, **given)
    groups, origin = Groups(data, curve["log"]), None if fixed_levels else origin
    sequential = not fixed_levels and is_sequential(groups, origin)
    checks.require(
        sequential or given["link"] is None,
        "link",
        given["link"],
        f'"{rule.name}" fits no curve, so leave the link out',
    )
    options, p, balance = Options.checked(**curve), 0.5, None
    checks.require(not options.averaged, "link", given["link"], "calibration takes only one")
    if rule.finds_balance and (replayed := origin and origin.replay()):
        from bquantal.designs.estimators import balance_of

        p = balance = balance_of(replayed[0].design)
    infer = partial(ModelFree, rule=rule, p=p, balance=balance)
    result: Callable[[Any], Any] = partial(ModelFreeFit, origin=origin, sequential=sequential)
    with on_device(device):
        if len(groups) > 1:
            return GroupedModelFreeFit(p, groups, options, infer, rule.name, result)
        return result(infer(prepare(groups.data, options)))
