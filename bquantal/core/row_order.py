"""Whether the order of a shot list shows that its levels followed the responses."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import chdtrc, ndtri

from bquantal.core.checks import Floats
from bquantal.core.data import Data

# Levels that were fixed in advance, and tested in random order, pass for sequential this often.
FALSE_ALARMS = 0.002
# A z score that is enough where the levels are plainly in no random order.
_LEAST_Z = 2.0
_FEWEST_ROWS, _MOST_ROWS = 8, 120


def followed_responses(data: Data, false_alarms: float = FALSE_ALARMS) -> bool:
    """Whether responses foretell the next steps."""
    level, response = data.level[:_MOST_ROWS], data.responses[:_MOST_ROWS]
    if len(level) < _FEWEST_ROWS or (data.trials[:_MOST_ROWS] != 1).any():
        return False
    steps = np.diff(level)
    if min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)) < 2:
        return False
    ranks = np.searchsorted(np.sort(level), level) / len(level)
    ranks -= ranks.mean()
    z = _foretelling(level, ranks[:-1], response[:-1])
    is_clear = z > -ndtri(false_alarms) or (
        z > _LEAST_Z and chdtrc(3, _orderliness(ranks)) < 10 * false_alarms
    )
    return bool(is_clear and not _cycles(level))


def _foretelling(level: Floats, ranks: Floats, response: Floats) -> float:
    """The z score of a step against the curve's trend after a response, among like levels.

    Some designs alternate between two tails, so the step to the nearest of the next two levels,
    and of the next four, count too.
    """
    beyond = np.append(level, np.full(3, np.inf))
    steps = sliding_window_view(beyond[1:], 4) - level[:-1, None]
    nearest = [np.abs(steps[:, :ahead]).argmin(axis=1) for ahead in (1, 2, 4)]
    moves = np.sign(steps[np.arange(len(steps)), nearest]).sum(axis=0)
    basis, columns = np.vander(ranks, 4), np.column_stack([response, moves])
    smooth = basis @ np.linalg.solve(basis.T @ basis + 1e-9 * np.eye(4), basis.T @ columns)
    (surprise, move), chance = (columns - smooth).T, smooth[:, 0].clip(0.02, 0.98)
    z = move @ surprise / np.sqrt(move**2 @ (chance * (1 - chance)) + 1e-6)
    return float(-np.sign((ranks - ranks.mean()) @ response) * z)


def _orderliness(ranks: Floats) -> float:
    """Chi-square on 3 df for a random order: serial correlation at two lags, and narrowing."""
    serial = np.array([ranks[lag:] @ ranks[:-lag] for lag in (1, 2)]) / (ranks @ ranks)
    spread, time = np.abs(ranks) - np.abs(ranks).mean(), np.linspace(-1, 1, len(ranks))
    narrowing = (spread @ time) ** 2 / ((spread @ spread) * (time @ time) + 1e-12)
    return float(len(ranks) * (serial @ serial + narrowing))


def _cycles(level: Floats) -> bool:
    """Whether it goes through the same levels again and again, in one order."""
    moves = [pair for pair in pairwise(level.tolist()) if pair[0] != pair[1]]
    return len(set(moves)) == len(dict(moves)) < len(moves) / 2
