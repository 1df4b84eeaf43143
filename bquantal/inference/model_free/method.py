"""What every model-free method is given, and what it answers."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import Axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.models.asymptotes import Asymptotes

# Shares, and lengths relative to their range, are equal if they are this close.
TIE = 1e-9


class Sample(NamedTuple):
    """Rows in test order, at positions along which the curve rises: x, or -x if it falls.

    `ends` has the floor and the ceiling, and `end_variances` theirs where controls estimate them.
    """

    rows: Rows
    direction: Any
    ends: Any
    end_variances: Any

    @classmethod
    def of(
        cls,
        runs: Rows,
        log: bool,
        direction: Any,
        asymptotes: Asymptotes,
        end_variances: Any = (0.0, 0.0),
    ) -> Sample:
        rows = runs.at_levels(direction * to_axis(runs.level, log))
        return cls(rows, direction, asymptotes.ends, end_variances)

    @property
    def asymptotes(self) -> Asymptotes:
        return Asymptotes(*self.ends)


class Ask(NamedTuple):
    """Limits of L_p that may each miss with this chance. `factors` are the method's own."""

    p: Any
    miss: Any
    factors: Any = None


class Found(NamedTuple):
    """As x. The estimate is NaN where none exists, and the limits None if not asked for."""

    estimate: Any
    lower: Any
    upper: Any
    working: Any


class Account(NamedTuple):
    """A method's working in the user's units. `curve` is a polygon, as positions and chances."""

    values: dict[str, float]
    lines: list[str]
    table: dict[str, Any]
    notes: Sequence[Note] = ()
    curve: tuple[Floats, Floats] | None = None


class Method(eqx.Module):
    """Its fields are its settings. `work` and `limits` are traced, and the rest run on the host."""

    name: ClassVar[str]
    title: ClassVar[str]
    interval: ClassVar[str]
    """The label of its own limits."""
    median_only: ClassVar[bool] = False
    takes_asymptotes: ClassVar[bool] = False
    finds_balance: ClassVar[bool] = False
    """Whether it estimates the level around which a staircase turns, whatever the curve."""

    @abstractmethod
    def work(self, sample: Sample, p: Any) -> Any:
        """The working, whose `estimate` is the position of L_p."""

    @abstractmethod
    def limits(self, working: Any, ask: Ask) -> tuple[Array, Array]:
        """As positions."""

    @abstractmethod
    def account(self, working: Any, axis: Axis) -> Account:
        """`axis` leads from positions to levels. Raises a `FitError` if the data do not suit."""

    def ask(self, p: float, miss: float) -> Ask:
        return Ask(p, miss)

    def require_p(self, p: float) -> None:
        rule = f'{self.title} gives L50 only; "isotonic" gives others'
        checks.require(not self.median_only or abs(p - 0.5) < TIE, "p", p, rule)

    def __call__(self, sample: Sample, p: Any, ask: Ask | None = None) -> Found:
        working = self.work(sample, p)
        estimate = sample.direction * working.estimate
        if ask is None:
            return Found(estimate, None, None, working)
        first, second = (sample.direction * each for each in self.limits(working, ask))
        lower, upper = (
            jnp.where(jnp.isnan(estimate), np.nan, pick(first, second))
            for pick in (jnp.minimum, jnp.maximum)
        )
        return Found(estimate, lower, upper, working)
