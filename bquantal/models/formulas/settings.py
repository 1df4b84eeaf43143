"""The covariates that formulas use, and the settings of them at which a curve is asked for."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bquantal.core import checks, notes
from bquantal.core.advice import either
from bquantal.core.checks import Floats
from bquantal.core.covariates import Covariate
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.notes import Note
from bquantal.core.syntax import option
from bquantal.models.formulas.parsing import Formulas

MAX_SETTINGS = 100_000


class Settings(NamedTuple):
    """A row for each curve. They run through a grid of this `shape`, which ends in `axes`."""

    columns: dict[str, Covariate]
    shape: tuple[int, ...]
    axes: tuple[Covariate, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def take(self, rows: Any) -> Settings:
        return Settings({name: each.take(rows) for name, each in self.columns.items()}, rows.shape)

    def labels(self, prefix: str = "") -> dict[str, Any]:
        """The columns as a table shows them."""
        return {
            prefix + name: each.values
            if each.levels is None
            else np.array([each.levels[code] for code in each.values.tolist()])
            for name, each in self.columns.items()
        }

    def label(self, row: int) -> str:
        cells = ((n, c.tolist()) for n, c in self.take(np.array([row])).labels().items())
        return ", ".join(
            f"{name} = {cell:.4g}" if isinstance(cell, float) else f"{name} = {cell}"
            for name, (cell,) in cells
        )


class Observed:
    """The used covariates in the rows that were fitted, which are weighted by their trials.

    `numbers` count those rows from 0 among all that were given. The groups are a covariate named
    "group", and "level" may name units.
    """

    def __init__(self, data: Data, formulas: Formulas, numbers: np.ndarray) -> None:
        available = {each.name: each for each in data.covariate_columns}
        if data.group_names:
            available["group"] = Covariate(data.group_codes, "group", data.group_names)
        self.names, self.weights = formulas.covariates, data.trials / data.trials.sum()
        self.numbers = numbers
        self.columns = {name: self._checked(name, available) for name in self.names}
        wrapped = {name for part in formulas for piece in part.pieces for name in piece.factors}
        # Numbers that `C` wraps are asked for by level, but other terms still see the numbers.
        self.listed = {name for name in wrapped if self.columns[name].levels is None}
        for name, column in self.columns.items():
            if column.levels is not None or name in wrapped:
                self.columns[name] = column.as_factor()
        available.setdefault("level", Covariate(data.level, "level"))
        for name in (name for grouping in formulas.groupings for name in grouping):
            if name not in self.columns:
                self.columns[name] = self._checked(name, available).as_factor()

    def _checked(self, name: str, available: dict[str, Covariate]) -> Covariate:
        if name not in available:
            raise InputError(
                f"The formula names {name!r}, but the data's covariates are {list(available)}.",
                "unknown-covariate",
                "The level is in every model already."
                if name == "level"
                else either(
                    "Give them as bq.Data(..., covariates=).", "Name the groups with --group."
                ),
            )
        column = available[name]
        if not (is_known := column.is_known).all():
            raise InputError(
                f"Covariate {name!r} is missing or not finite in row "
                f"{self.numbers[is_known.argmin()] + 1}.",
                "missing-value",
                "Fill it in, or leave the row out.",
            )
        return column

    def choices(self, at: Mapping[str, Any] | None, argument: str = "at") -> dict[str, Covariate]:
        """The values that were asked for, checked."""
        rule = 'give a dict such as {"temp": [20, 40]}'
        checks.require(at is None or isinstance(at, Mapping), argument, at, rule)
        found = {}
        for name, given in (at or {}).items():
            if name not in self.columns:
                raise InputError(
                    f"{argument} names {name!r}, but the model's covariates are "
                    f"{list(self.columns)}.",
                    "unknown-covariate",
                )
            found[name] = _in_terms_of(self.columns[name], given)
            checks.require(found[name].values.size > 0, name, given, "give at least one value")
        return found

    def grid(self, choices: dict[str, Covariate], first: Settings | None = None) -> Settings:
        """Every combination. One left out is listed by level if a factor, else held at its mean.

        The rows of `first` are crossed as they are, and take the place of their covariates.
        """
        given = first.columns if first else {}
        axes = [
            choices.get(name) or self._typical(name) for name in self.names if name not in given
        ]
        shape = (*(first.shape if first else ()), *(axis.values.size for axis in axes))
        rule = f"the limit is {MAX_SETTINGS:,}, so choose values with {option('at')}"
        count = math.prod(shape)
        checks.require(count <= MAX_SETTINGS, "The number of settings", count, rule)
        places = list(np.indices(shape).reshape(len(shape), count))
        columns = first.take(places.pop(0)).columns if first else {}
        columns |= {axis.name: axis.take(rows) for axis, rows in zip(axes, places, strict=True)}
        return Settings(columns, shape, tuple(axes))

    def _typical(self, name: str) -> Covariate:
        column = self.columns[name]
        if column.levels is None:
            return Covariate(np.array([self.weights @ column.values]), name)
        return Covariate(np.arange(len(column.levels)), name, column.levels)

    def pairs(
        self, at: Any, versus: Any, held: Any = None
    ) -> tuple[Settings, Settings, dict[str, Any]]:
        """The two sides of each contrast, which share whatever `versus` leaves out; and labels."""
        ours, theirs = (held or {}) | self.choices(at), self.choices(versus, "versus")
        checks.require(bool(theirs), "versus", versus, "name the setting to compare with")
        for name, choice in theirs.items():
            checks.require(name in ours, "versus", versus, f"at must give {name!r} too")
            checks.require(choice.values.size == 1, "versus", versus, "give single values")
        for name in {*ours} - {*self.names}:
            raise InputError(f"{name!r} names units, and a contrast is between fixed terms.")
        first = self.grid(ours)
        other = Settings(theirs, (1,)).take(np.zeros(first.size, int))
        second = first._replace(columns=first.columns | other.columns)
        return first, second, first.labels() | other.labels("versus ")

    @cached_property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        numbers = {name: each.values for name, each in self.columns.items() if each.levels is None}
        return {name: (values.min(), values.max()) for name, values in numbers.items()}

    def notes_on(self, settings: Settings) -> list[list[Note]]:
        """For each setting, the covariates that lie beyond the data."""
        found: list[list[Note]] = [[] for _ in range(settings.size)]
        for name, (low, high) in self._ranges.items():
            margin = 1e-12 * (abs(low) + abs(high))
            for row, value in enumerate(settings.columns[name].values.tolist()):
                if not low - margin <= value <= high + margin:
                    text = f"extrapolation: {name} was tested from {low:.6g} to {high:.6g}"
                    found[row].append(Note(notes.EXTRAPOLATION.code, text))
        return found

    @property
    def settings(self) -> Settings:
        return Settings(self.columns, self.weights.shape)


def _in_terms_of(column: Covariate, given: Any) -> Covariate:
    import pandas as pd

    name, levels = column.name, column.levels
    if levels is None:
        numbers: Floats = checks.column(name, given)
        return Covariate(np.atleast_1d(numbers), name)
    # Text matches too: a saved posterior, or the command line, has nothing else.
    places = {str(level): i for i, level in enumerate(levels)}
    places |= {level: i for i, level in enumerate(levels)}
    codes = []
    for cell in given if pd.api.types.is_list_like(given) else [given]:
        if (place := places.get(cell, places.get(str(cell)))) is None:
            raise InputError(
                f"{name} has no level {cell!r}; it has {list(levels[:20])}.", "unknown-level"
            )
        codes.append(place)
    return Covariate(np.array(codes, int), name, levels)
