"""The one table of estimates and limits, which fits, posteriors, priors and live tests return."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.notes import Note, Notes
from bquantal.core.source import LevelLabel

# Imported on use: recording a run needs no table.
if TYPE_CHECKING:
    import pandas as pd

_RESERVED = {"p", "level", "estimate", "lower", "upper", "p_value", "note"}
_NO_NOTES = Notes()


class Confidence(NamedTuple):
    """An interval, or a one-sided bound, that holds with probability `level`."""

    level: float
    side: str

    @classmethod
    def of(cls, level: float, side: str = "both") -> Confidence:
        level = checks.probability("confidence", level)
        if checks.one_of("side", side, ("both", "lower", "upper")) != "both":
            checks.require(level > 0.5, "confidence", level, "a one-sided bound needs over 0.5")
        return cls(level, side)

    @property
    def two_sided(self) -> float:
        """The confidence of the interval that has the wanted bound as one of its limits."""
        return self.level if self.side == "both" else 2 * self.level - 1

    @property
    def miss(self) -> float:
        """The share of tests in which each limit may miss, rounded so that 90% and 95% agree."""
        return round((1 - self.two_sided) / 2, 15)

    @property
    def chances(self) -> Floats:
        """The quantiles of a distribution that are the estimate and the two limits."""
        return 0.5 + np.array([0, -0.5, 0.5]) * self.two_sided

    def label(self, method: str, interval: str) -> str:
        kind = "interval" if self.side == "both" else f"{self.side} bound"
        return f"{method}, {100 * self.level:g}% {interval} {kind}"


def estimate_table(
    asked: Floats,
    limits: Any,
    notes: Iterable[Sequence[Note]],
    method: str,
    side: str = "both",
    ends: tuple[Any, Any] = (-np.inf, np.inf),
    key: str = "p",
    labels: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """One row for each p, or level, that was `asked`; `limits` has its estimate, lower and upper.

    The side that a one-sided bound does not have is set to its end of the range, from `ends`.
    `labels` are columns to go first, with a value for each equal run of rows.
    """
    import pandas as pd

    values = np.empty((len(asked), 4))
    values[:, 0], values[:, 1:] = asked, limits
    if side != "both":
        other = int(side == "lower")
        values[:, 2 + other] = np.where(np.isnan(values[:, 1]), np.nan, ends[other])
    cells = np.empty(len(asked), object)
    cells[:] = [Notes.of(row) if row else _NO_NOTES for row in notes]
    columns = {
        f"{name} (covariate)" if name in _RESERVED else name: np.repeat(
            each, len(asked) // len(each)
        )
        for name, each in (labels or {}).items()
    }
    columns |= dict(zip((key, "estimate", "lower", "upper"), values.T, strict=True))
    table = pd.DataFrame(columns | {"note": pd.Series(cells, dtype=object)}, copy=False)
    table.attrs["method"] = method
    return table


def with_label(table: pd.DataFrame, label: LevelLabel) -> pd.DataFrame:
    """Record the user's name and unit for the level, if there are any, in `attrs["level"]`."""
    if label != LevelLabel():
        table.attrs["level"] = str(label)
    return table


def labelled[Method: Callable[..., pd.DataFrame]](method: Method) -> Method:
    """For a result's table of L_p, which then has the label of the result's data."""

    @wraps(method)
    def table_of(result: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
        return with_label(method(result, *arguments, **options), result.data.label)

    return cast(Method, table_of)


def contrast_table(
    p: Floats, limits: Any, notes: Any, method: str, side: str, log: bool, labels: Any
) -> pd.DataFrame:
    """A row for each contrast and p."""
    method = f"{method} for the {'ratio' if log else 'difference'} of L_p"
    return estimate_table(
        np.resize(p, len(limits)), limits, notes, method, side, level_ends(log), "p", labels
    )


def add_chances(table: pd.DataFrame, below: Any) -> None:
    """Those of L_p lying below a requirement, and above it."""
    table.insert(4, "chance_below", below)
    table.insert(5, "chance_above", 1 - below)


def level_ends(log: bool) -> tuple[float, float]:
    return 0.0 if log else -np.inf, np.inf


def digits_for(table: pd.DataFrame) -> int:
    """Enough to tell an estimate and its limits apart, wherever the origin lies."""
    values = table[["estimate", "lower", "upper"]].to_numpy(float)
    estimate = values[:, :1]
    # An open side says nothing of how close the other lies.
    limits = np.where(np.isfinite(values[:, 1:]) & (values[:, 1:] != 0), values[:, 1:], estimate)
    with np.errstate(all="ignore"):
        needed = np.log10(np.abs(estimate / np.diff(limits)))
    return int(np.clip(np.max(needed, initial=0, where=np.isfinite(needed)) + 4, 4, 15))


def rounded(value: float, digits: int) -> str:
    """To so many significant digits, but 12346 rather than 1.235e+04."""
    text = f"{value:.{digits}g}"
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e9 else text


def format_table(table: pd.DataFrame, max_rows: int | None = 60) -> str:
    shown = table if "note" not in table or table["note"].any() else table.drop(columns="note")
    in_digits = partial(rounded, digits=digits_for(table))
    return shown.to_string(index=False, float_format=in_digits, max_rows=max_rows)


def table_lines(table: pd.DataFrame, max_rows: int | None = 60) -> list[str]:
    """A table of L_p as text, with its caption and each p that has no row."""
    lines = [
        f"No L{100 * p:g} within the tested levels: the curve never crosses {p:g} there."
        for p in table.attrs.get("unreached", [])
    ]
    if not table.empty:
        level = f" of {table.attrs['level']}" if "level" in table.attrs else ""
        lines += [f"L_p{level} by {table.attrs['method']}:", format_table(table, max_rows)]
    return lines


class Summarised:
    """A result that shows as a few lines and a table of L_p, in a terminal and in a notebook."""

    def describe(self) -> list[str]:
        """The summary's sentences, without its table."""
        raise NotImplementedError

    def _summary_table(self) -> pd.DataFrame:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join([*self.describe(), *table_lines(self._summary_table())])

    def _repr_html_(self) -> str:
        table = self._summary_table()
        lines = self.describe() + table_lines(table)[: None if table.empty else -1]
        sentences = "<br>".join(map(html.escape, lines))
        return f"<p>{sentences}</p>{'' if table.empty else table.to_html(index=False, max_rows=60)}"
