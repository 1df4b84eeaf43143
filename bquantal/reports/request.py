"""What a report was asked to show."""

from collections.abc import Collection
from typing import Any

from bquantal.analysis.bounds import bounds
from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.core.syntax import option

OF_CURVES = (
    *("p", "upper", "lower", "confidence", "interval", "absolute", "probability_at"),
    *("links", "check_link"),
)
# The options that a result's own table of L_p takes.
_OF_TABLES = (
    "interval",
    "absolute",
    "at",
    "estimator",
    "settings",
    "requirement",
    "by",
    "population",
)
# Beyond this, a share cannot be told from 0 or 1 on a plain axis.
_TAIL = 0.02


class Request:
    """The options of `bq.report` that were given. Each takes effect or is refused by name."""

    def __init__(self, **options: Any) -> None:
        self.given = {
            name: value
            for name, value in options.items()
            if value is not None and not (isinstance(value, tuple) and not value)
        }
        if "links" in self.given and not self.get("check_link", True):
            raise InputError(
                f"{option('links')} is for the check of the link, which is turned off."
            )
        self.confidence = checks.probability("confidence", self.given.get("confidence", 0.95))

    def get(self, name: str, default: Any = None) -> Any:
        return self.given.get(name, default)

    def among(self, *names: str) -> dict[str, Any]:
        return {name: self.given[name] for name in names if name in self.given}

    def allow_only(self, names: Collection[str], subject: str) -> None:
        for name in self.given:
            if name not in names:
                raise InputError(f"{option(name)} does not apply to a report of {subject}.")

    @property
    def of_tables(self) -> dict[str, Any]:
        return self.among(*_OF_TABLES)

    @property
    def of_coefficients(self) -> dict[str, Any]:
        return {"confidence": self.confidence, **self.among("interval")}

    def require(self, name: str, other: str) -> None:
        if name in self.given and other not in self.given:
            raise InputError(f"{option(name)} needs {option(other)}.")

    @property
    def of_figures(self) -> dict[str, Any]:
        """A figure marks the bounds, if any were asked for, and else the intervals."""
        return {"confidence": self.confidence, **(self.bounded or self.among("p"))}

    @property
    def has_tail(self) -> bool:
        shares = [checks.probabilities(n, p) for n, p in self.among("p", "lower", "upper").items()]
        return any(min(p, 1 - p) < _TAIL for each in shares for p in each)

    @property
    def bounded(self) -> dict[str, list[float]]:
        """The shares that are to have a lower bound, and an upper one."""
        sides = self.among("lower", "upper").items()
        return {side: checks.probabilities(side, p).tolist() for side, p in sides}

    def bounds(self, result: Any, **options: Any) -> Any:
        """The table of those bounds, or None."""
        return bounds(result, self.confidence, **self.bounded, **options) if self.bounded else None
