"""The axis on which a curve is drawn, and the one way to standardise it.

A `level` is in the user's units, `x` is the level or its logarithm, and a `position` is standard.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from bquantal.core import checks
from bquantal.core.advice import on_a_log_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import array_module, is_traced

# Stands in for ln(0): far in the tail, yet finite, so that derivatives stay finite too.
LOG_ZERO = -1e15
_MAX_EXPONENT = 700.0


class Axis(NamedTuple):
    """Standard units: position = (x - origin) / unit."""

    origin: Any = 0.0
    unit: Any = 1.0
    log: Any = False

    @classmethod
    def spanning(cls, lowest: float, highest: float, log: bool) -> Axis:
        """The axis that puts two levels at positions 0 and 1."""
        start, end = np.log([lowest, highest]) if log else (lowest, highest)
        return cls(float(start), float(end - start), log)

    def with_traced_log(self) -> Axis:
        """The same, but one compiled program serves it whether or not it is logarithmic."""
        return self._replace(log=np.bool_(self.log))

    def standardize(self, level: Any) -> Any:
        return self.position_of(to_axis(level, self.log))

    def position_of(self, x: Any) -> Any:
        return (x - self.origin) / self.unit

    def x_at(self, position: Any) -> Any:
        return self.origin + self.unit * position

    def level_at(self, position: Any) -> Any:
        return from_axis(self.x_at(position), self.log)


def is_dosed(level: Any, log: bool) -> Any:
    """Which rows lie on the axis. With `log`, those at level 0 are controls."""
    return (level > 0) | (not log)


def to_axis(level: Any, log: Any) -> Any:
    if not isinstance(log, bool) and is_traced(log):
        return jnp.where(log, to_axis(level, True), level)
    if not log:
        return level
    xp = array_module(level)
    return xp.where(level <= 0, LOG_ZERO, xp.log(xp.where(level <= 0, 1, level)))


def from_axis(x: Any, log: Any) -> Any:
    """Finite for any finite x, so that a design always has a level to propose."""
    if not isinstance(log, bool) and is_traced(log):
        return jnp.where(log, from_axis(x, True), x)
    if not log:
        return x
    xp = array_module(x)
    level = xp.exp(xp.clip(x, -_MAX_EXPONENT, _MAX_EXPONENT))
    return xp.where(xp.isinf(x), xp.maximum(x, 0), level)


def limit_from_axis(x: Any, log: bool) -> Any:
    """`from_axis` for a confidence limit, which is open once it leaves the range of floats."""
    if log:
        xp = array_module(x)
        x = xp.where(abs(x) > _MAX_EXPONENT, xp.copysign(np.inf, x), x)
    return from_axis(x, log)


def check_log_levels(level: Floats) -> None:
    checks.require_rows(level >= 0, "level", level, on_a_log_axis("it cannot be negative"))


def checked_levels(levels: Any, log: bool) -> Floats:
    """The levels at which a curve is asked for, flattened."""
    levels = checks.column("level", np.ravel(levels))
    if log:
        check_log_levels(levels)
    return levels
