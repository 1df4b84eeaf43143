"""The rows that a curve is fitted to, with controls and groups sorted out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from bquantal.core import checks
from bquantal.core.axis import check_log_levels, to_axis
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.models.asymptotes import ESTIMATE, checked_asymptotes


class Assay(NamedTuple):
    """One group's usable rows.

    `controls` counts the trials at level 0 that were set aside. `falls` is the direction, where it
    was stated or there are controls to show it.
    """

    data: Data
    floor: Any
    ceiling: Any
    controls: int
    kept: np.ndarray
    falls: bool | None = None

    @classmethod
    def of(
        cls,
        data: Data,
        log: bool,
        floor: Any = None,
        ceiling: Any = None,
        falls: bool | None = None,
    ) -> "Assay":
        """With `log`, controls that differ from the curve's own limit free that asymptote."""
        kept, controls = data.trials > 0, 0
        low, high = checked_asymptotes(floor, ceiling)
        if log:
            check_log_levels(data.level)
        if log and (is_control := kept & (data.level == 0)).any():
            if falls is None:
                falls = _falls(data, kept & ~is_control)
            name, stated = ("ceiling", ceiling) if falls else ("floor", floor)
            typical = ~is_control | (data.responses == (data.trials if falls else 0))
            if stated is None and not typical.all():
                low, high = (low, ESTIMATE) if falls else (ESTIMATE, high)
            if (high if falls else low) is None:
                rule = f"a control cannot do that with {name}={stated}"
                checks.require_rows(typical, "responses", data.responses, rule)
                kept, controls = kept & ~is_control, int(data.trials[is_control].sum())
        return cls(data if kept.all() else subset(data, kept), low, high, controls, kept, falls)

    @property
    def is_plain(self) -> bool:
        return self.floor is None and self.ceiling is None


def _falls(data: Data, dosed: np.ndarray) -> bool:
    """The trend of all rows, with the controls put just below the lowest dose."""
    if not dosed.any():
        return False
    position = to_axis(data.level, True)
    position = np.maximum(position, position[dosed].min() - 1)
    return bool(
        position @ (data.responses - data.trials * data.responses.sum() / data.trials.sum()) < 0
    )


def require_data(data: Any) -> None:
    if not isinstance(data, Data):
        raise InputError(
            f"data is a {type(data).__name__}; build it with bq.Data(...) or bq.read(...)."
        )


def require_one_group(data: Any) -> None:
    require_data(data)
    count, rule = len(data.group_names), "groups are never pooled unasked, so give one at a time"
    checks.require(count <= 1, "The number of groups", count, rule)


def with_shared_controls(data: Data, log: bool) -> Data:
    """With `log`, a group of controls alone is no group: its totals become each other group's."""
    if not log or len(data.group_names) < 2:
        return data
    names = np.array(data.group_names, object)
    is_dosed = np.bincount(data.group_codes, data.level != 0, len(names)) > 0
    if is_dosed.all() or not is_dosed.any():
        return data
    if np.count_nonzero(~is_dosed) > 1:
        raise InputError(
            f"Groups {names[~is_dosed][:10].tolist()} hold only controls. Give each control the "
            "name of the group that it serves, or give all one name if they serve every group."
        )
    dosed, count = is_dosed[data.group_codes], len(names) - 1
    level, responses, trials = (
        np.append(column[dosed], np.full(count, column[~dosed].sum()))
        for column in (data.level, data.responses, data.trials)
    )
    return Data(
        level, responses, trials, np.append(names[data.group_codes[dosed]], names[is_dosed])
    )


def subset(data: Data, rows: Any) -> Data:
    return jax.tree.map(lambda values: values[rows], data)


def group_rows(data: Data) -> list[np.ndarray]:
    """The row numbers of each group, in the order of `group_names`."""
    codes = data.group_codes
    return np.split(
        np.argsort(codes, kind="stable"),
        np.cumsum(np.bincount(codes, minlength=len(data.group_names)))[:-1],
    )


def groups(data: Data) -> Iterator[tuple[Any, np.ndarray, Data]]:
    """Each group's name, row numbers and data."""
    for name, rows in zip(data.group_names, group_rows(data), strict=True):
        yield name, rows, Data(data.level[rows], data.responses[rows], data.trials[rows])
