"""Data at one level: no curve, but a share with exact binomial limits (Clopper and Pearson)."""

from functools import cached_property
from typing import NoReturn

import numpy as np
from scipy.special import betaincinv

from bquantal.core.advice import call
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.notes import Note
from bquantal.core.syntax import option, spelled
from bquantal.inference import scatter
from bquantal.inference.problem import Problem
from bquantal.inference.protocol import Inference


class SingleLevel(Inference):
    """Whatever needs a curve, or any other level, raises the "single-level" error."""

    method = "binomial share"
    df = 1
    intervals = ("exact",)

    def __init__(self, problem: Problem) -> None:
        self.problem, self.asymptotes = problem, problem.asymptotes
        self.level = float(problem.data.level[0])
        self._responses, self._trials = problem.data.responses.sum(), problem.data.trials.sum()
        self.share = float(self._responses / self._trials)

    @classmethod
    def of(cls, problem: Problem, firth: bool) -> SingleLevel | None:
        """None for other data. Options that only a curve could obey are refused."""
        level, options = problem.data.level, problem.options
        if not len(level) or np.ptp(level) or problem.controls[1]:
            return None
        found, given = (
            cls(problem),
            {
                spelled(method="firth"): firth,
                option("model"): options.function is not None,
                option("floor"): problem.asymptotes.floor is not None,
                option("ceiling"): problem.asymptotes.ceiling is not None,
                option("dispersion"): options.dispersion not in (None, scatter.Dispersion()),
            },
        )
        if names := [name for name in given if given[name]]:
            found.refuse(
                f"Without {' and '.join(names)}, {call('fit')} gives exact limits at that level."
            )
        return found

    def refuse(self, advice: str = "") -> NoReturn:
        raise InputError(
            f"Every row has the single level {self.level:.12g}. A curve needs at least two "
            "distinct levels.",
            "single-level",
            advice or "Only the probability at that level has an estimate and limits.",
        )

    @property
    def axis(self) -> NoReturn:  # type: ignore[override]
        self.refuse()

    def require_curve(self) -> None:
        self.refuse()

    @property
    def parameters(self) -> NoReturn:
        self.refuse()

    def band(self, position: Floats) -> NoReturn:
        self.refuse()

    def holds(self, level: Floats) -> np.ndarray:
        """Levels that differ by rounding alone, as 0.1 + 0.2 and 0.3 do, are one level."""
        return np.isclose(level, self.level, rtol=1e-14, atol=0)

    def predict(self, level: Floats) -> Floats:
        if not self.holds(level).all():
            self.refuse()
        return np.full(len(level), self.share)

    def probability_rows(
        self, level: Floats, confidence: float, interval: str
    ) -> tuple[Floats, list[list[Note]]]:
        limits = np.tile(self._limits(confidence), (len(level), 1))
        return np.column_stack([self.predict(level), limits]), [self._rows_disagree] * len(level)

    def _limits(self, confidence: float) -> tuple[float, float]:
        hits, misses, tail = self._responses, self._trials - self._responses, (1 - confidence) / 2
        return (
            betaincinv(hits, misses + 1, tail) if hits else 0.0,
            betaincinv(hits + 1, misses, 1 - tail) if misses else 1.0,
        )

    @cached_property
    def log_tails(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log([[self.share], [1 - self.share]]).repeat(len(self.problem.data), axis=1)

    @cached_property
    def dispersion(self) -> scatter.Dispersion:
        return scatter.Dispersion()

    @property
    def _rows_disagree(self) -> list[Note]:
        test = self.pearson_test
        if self.problem.options.dispersion or not test or test.p_value >= scatter.SIGNIFICANCE:
            return []
        text = "the rows scatter more than binomially, so the exact limits are too narrow"
        return [Note("rows-disagree", text)]

    @property
    def title(self) -> str:
        return f"no curve, as all rows have the single level {self.level:.12g}"

    @property
    def notes(self) -> list[Note]:
        lower, upper = self._limits(0.95)
        text = (
            f"the share responding is {self.share:.6g} (95% exact interval {lower:.6g} to "
            f"{upper:.6g})"
        )
        return [Note("single-level", text), *self._rows_disagree]
