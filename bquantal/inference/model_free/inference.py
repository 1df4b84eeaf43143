"""A model-free method applied to one set of rows, with its working, as a fit presents it."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from bquantal.core import checks, notes
from bquantal.core.advice import call
from bquantal.core.axis import Axis, from_axis, limit_from_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.errors import FitError, InputError
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.core.table import Confidence, level_ends
from bquantal.inference.model_free.method import Account, Ask, Found, Method, Sample
from bquantal.inference.model_free.preparation import direction_of, ends_of
from bquantal.inference.model_free.staircase import is_up_and_down
from bquantal.inference.problem import Problem
from bquantal.inference.protocol import Inference, Row, Target
from bquantal.models.tabulated import TabulatedCurve

OWN = "own"
# A p this close to a staircase's balance point is that point, rounded.
_BALANCED = 0.01
_UNKNOWN_BALANCE = Note(
    "unknown-balance", "this is L_p only for the p at which the staircase's rule balances"
)


@compiled
def _solve(method: Method, sample: Sample, ask: Ask) -> Found:
    return method(sample, ask.p, ask)


def require_balance(p: float, balance: float) -> None:
    rule = f"this staircase's reversals estimate L_p for p = {balance:.3g} only"
    checks.require(abs(p - balance) <= _BALANCED, "p", p, rule)


class ModelFree(Inference):
    """`p` is that of the working, and `balance` that of the design's reversals, if known."""

    df = np.nan
    intervals = (OWN,)
    attributes = ("working",)
    crosses_once = True

    def __init__(
        self, problem: Problem, rule: Method, p: float = 0.5, balance: float | None = None
    ) -> None:
        super().__init__(problem)
        data, log = problem.dosed, problem.options.log
        self.rule, self.method, self.p, self._balance = rule, rule.name, p, balance
        self._require_suitable()
        self.asymptotes, variances = ends_of(problem)
        direction = direction_of(problem)
        rows = Rows.pack(data.level, data.responses, data.trials)
        self._sample = Sample.of(rows, log, direction, self.asymptotes, variances)
        self._rising, self.falls = Axis(0.0, direction, log), bool(direction < 0)
        if rule.finds_balance and balance is None and is_up_and_down(data, log):
            self.p = self._balance = float(self.asymptotes.relative(0.5))
        working = _solve(rule, self._sample, rule.ask(self.p, 0.025)).working
        self.account: Account = rule.account(working, self._rising)

    def _require_suitable(self) -> None:
        problem, title, data = self.problem, self.rule.title, self.problem.dosed
        if not data.has_both_outcomes:
            raise FitError(
                f"No estimate by {title} exists: all {data.trials.sum():g} trials had one outcome.",
                "one-outcome",
            )
        if self.rule.finds_balance:
            rule = "for reversals, give one row for each specimen, in the order of testing"
            checks.require_rows(data.trials == 1, "trials", data.trials, rule)
        if not (self.rule.takes_asymptotes or problem.asymptotes.are_plain):
            raise InputError(
                f"A floor, a ceiling or controls that show one would be ignored by {title}.",
                advice='The methods "spearman-karber" and "isotonic" allow for them.',
            )

    @property
    def working(self) -> dict[str, float]:
        return {name: np.asarray(value).item() for name, value in self.account.values.items()}

    @property
    def parameters(self) -> dict[str, float]:
        return self.working

    @property
    def description(self) -> str:
        return self.rule.title

    @property
    def notes(self) -> list[Note]:
        return list(self.account.notes)

    def rows(self, target: Target, confidence: float, interval: str) -> list[Row]:
        log, remarks = self.axis.log, []
        share = float(self.asymptotes.relative(target.p)) if target.absolute else target.p
        self.rule.require_p(share)
        if self.rule.finds_balance:
            if self._balance is None:
                remarks.append(_UNKNOWN_BALANCE)
            else:
                require_balance(share, self._balance)
        if not self.asymptotes.are_plain:
            remarks.append(notes.ABSOLUTE if target.absolute else notes.RELATIVE)
        if not 0 < share < 1:
            return [Row(np.full(3, np.nan), not self.falls, [notes.NEVER_REACHED, *remarks])]
        ask = self.rule.ask(share, Confidence(confidence, "both").miss)
        found = _solve(self.rule, self._sample, ask)
        estimate, limits = (
            from_axis(found.estimate, log),
            limit_from_axis(np.array(found[1:3]), log),
        )
        own = notes.on_level(estimate, self.problem.tested)
        if np.isnan(estimate):
            # A method that gives L50 but not this L_p says why in its first note.
            own = self.notes[:1] or [notes.NOT_REACHED]
        elif np.isin(limits, level_ends(log)).any():
            own.append(notes.OPEN_SIDE)
        return [Row(np.append(estimate, limits), not self.falls, own + remarks)]

    @cached_property
    def curve(self) -> TabulatedCurve:
        if self.account.curve is None:
            raise InputError(f"A fit by {self.rule.title} has no curve here.", "no-curve")
        return TabulatedCurve(self._rising, *self.account.curve)

    def probability(self, position: Floats) -> Floats:
        curve = self.curve
        rising = curve.axis.position_of(self.axis.x_at(position))
        return np.interp(rising, curve.position, curve.probability)

    def band(self, position: Floats) -> NoReturn:
        raise InputError(
            f"A fit by {self.rule.title} has limits for L_p only.",
            "no-curve",
            f"Fit a link, or use {call('mrr1')}, for limits on the chance of a response.",
        )

    @cached_property
    def log_tails(self) -> Any:
        """There is no likelihood."""
        return np.full((2, len(self.problem.data)), np.nan)
