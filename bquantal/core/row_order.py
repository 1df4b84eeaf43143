"""Whether the order of a shot list shows that its levels followed the responses."""

from itertools import pairwise

import numpy as np
from scipy.special import ndtri

from bquantal.core.checks import Floats
from bquantal.core.data import Data

# Levels that were fixed in advance, and tested in random order, pass each of two tests this often.
FALSE_ALARMS = 0.01
_FEWEST_ROWS, _MOST_ROWS = 8, 300


def followed_responses(data: Data, false_alarms: float = FALSE_ALARMS) -> bool:
    """Whether a response, among runs at like levels, foretells a step against the curve's trend.

    Some designs alternate between two tails, so the nearer of the next two levels is tried too.
    """
    level, response = data.level[:_MOST_ROWS], data.responses[:_MOST_ROWS]
    if len(level) < _FEWEST_ROWS or (data.trials[:_MOST_ROWS] != 1).any():
        return False
    first = level[1:] - level[:-1]
    if min(np.count_nonzero(first > 0), np.count_nonzero(first < 0)) < 2 or _cycles(level):
        return False
    second = np.append(level[2:] - level[:-2], np.inf)
    moves = np.sign([first, np.where(np.abs(second) < np.abs(first), second, first)])
    ranks = np.searchsorted(np.sort(level), level[:-1]) / len(level) - 0.5
    basis, columns = np.vander(ranks, 4), np.vstack([response[:-1], moves]).T
    ridge = 1e-9 * np.eye(4)
    smooth = basis @ np.linalg.solve(basis.T @ basis + ridge, basis.T @ columns)
    surprise, *steps = (columns - smooth).T
    chance = smooth[:, 0].clip(0.02, 0.98)
    z = steps @ surprise / np.sqrt(np.square(steps) @ (chance * (1 - chance)) + 1e-6)
    direction = np.sign((ranks - ranks.mean()) @ response[:-1])
    return bool(np.max(-direction * z) > -ndtri(false_alarms))


def _cycles(level: Floats) -> bool:
    """Whether it goes through the same levels again and again, in one order."""
    moves = [pair for pair in pairwise(level.tolist()) if pair[0] != pair[1]]
    return len(set(moves)) == len(dict(moves)) < len(moves) / 2
