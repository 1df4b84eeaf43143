"""The curves that a plot shows of a model with formulas, and the rows that belong to each."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.models.formulas.settings import Observed, Settings
from bquantal.plots.scene import require_few
from bquantal.plots.styles import MOST_STYLES

_MOST_VALUES_LISTED, _POINTS_ALONG = 6, 25


class Shown(NamedTuple):
    """A setting for each curve, with its rows. `along` has the values of a number that is free."""

    settings: list[dict[str, Any]]
    rows: list[Data]
    rest: Data
    along: Floats | None


def shown(observed: Observed, data: Data, log: bool, at: Any, against: str | None) -> Shown:
    """Each level of a factor has a curve, and so has each value of a number that has few."""
    choices, along = observed.choices(at), None
    checks.require({*choices} <= {*observed.names}, "at", at, "a plot shows the typical unit")
    if against in observed.names and (column := observed.columns[against]).levels is None:
        values = choices[against].values if against in choices else column.values
        checks.require(np.ptp(values) > 0, "at", at, f"give the two ends of {against}, or none")
        along = np.linspace(values.min(), values.max(), _POINTS_ALONG)
        choices[against] = column.take([0])
    for name in (name for name in observed.names if name not in choices):
        values = np.unique(observed.columns[name].values)
        if observed.columns[name].levels is None and len(values) <= _MOST_VALUES_LISTED:
            listed = choices | observed.choices({name: values})
            choices = listed if observed.grid(listed).size <= MOST_STYLES else choices
    grid = observed.grid(choices)
    if along is not None:
        grid = grid._replace(columns={n: c for n, c in grid.columns.items() if n != against})
    return Shown(*with_rows(observed, data, log, grid), along)


def with_rows(
    observed: Observed, data: Data, log: bool, grid: Settings
) -> tuple[list[dict[str, Any]], list[Data], Data]:
    """Each setting, its rows, and those that are left. Controls serve all, so they are left."""
    require_few(grid.size)
    dosed, is_left = np.flatnonzero((data.level > 0) | (not log)), np.ones(len(data), bool)
    labels: Mapping[str, list[Any]] = {n: each.tolist() for n, each in grid.labels().items()}
    settings, rows = [], []
    for index in range(grid.size):
        matches = np.ones(len(dosed), bool)
        for name, column in grid.columns.items():
            matches &= observed.columns[name].values == column.values[index]
        is_left[dosed[matches]] = False
        settings.append({name: cells[index] for name, cells in labels.items()})
        rows.append(data.subset(dosed[matches]))
    return settings, rows, data.subset(is_left)


def check_against(against: str | None, names: Any) -> None:
    if against is not None:
        checks.require(len(names), "against", against, "the result has no groups and no formula")
        checks.one_of("against", against, names)
