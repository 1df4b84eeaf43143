"""The shatter-gap model of armour penetration (Nottingham, Birch and Bodt 1999)."""

from itertools import combinations
from typing import Any

import jax
import numpy as np
from jax import Array
from scipy.special import expit

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.knots import Knots
from bquantal.core.likelihood import log_terms
from bquantal.core.links import Pair
from bquantal.models.function import Model, ModelCurve
from bquantal.models.model import SearchSpace

_NAMES = tuple(
    f"{part}_{what}"
    for part in ("intact", "transition", "shattered")
    for what in ("location", "scale")
)
# A narrower logistic is a step between two neighbouring levels: the data cannot resolve it.
_LEAST_SCALE_IN_GAPS = 1 / 8
_SCREENING_KNOTS, _PLACES, _STARTS = 48, 13, 10
_SCREENED_SCALES = (0.015, 0.05)


def _tails(level: Any, values: Any, logistic: Any) -> Pair:
    intact, transition, shattered = (
        (level - values[at]) / values[at + 1] for at in range(0, len(_NAMES), 2)
    )
    whole, broken = logistic(-transition), logistic(transition)
    # Each tail is its own sum, so that neither is lost in 1 - p.
    return (
        whole * logistic(intact) + broken * logistic(shattered),
        whole * logistic(-intact) + broken * logistic(-shattered),
    )


def shatter_gap(level: Array, **parameters: Array) -> Pair:
    return _tails(level, [parameters[name] for name in _NAMES], jax.nn.sigmoid)


class ShatterGap(Model):
    """P = (1 - T) I + T S, where I, T and S are rising logistic curves of the velocity.

    I is the chance that an intact projectile penetrates, T the chance that it shatters, and S the
    chance that a shattered one penetrates. `ShatterGap()` is the model to fit, and finds its own
    start values. With `intact`, `transition` and `shattered`, each a (location, scale) pair, it is
    also a curve that can be called or simulated from.
    """

    def __init__(
        self,
        intact: tuple[float, float] | None = None,
        transition: tuple[float, float] | None = None,
        shattered: tuple[float, float] | None = None,
    ) -> None:
        self.function, self.names, self.name = shatter_gap, _NAMES, "shatter-gap"
        self.start, self.bounds = {}, dict.fromkeys(_NAMES, (-np.inf, np.inf))
        parts = {"intact": intact, "transition": transition, "shattered": shattered}
        if all(pair is None for pair in parts.values()):
            return
        for part, pair in parts.items():
            if pair is None or np.shape(pair) != (2,):
                raise InputError(f"{part} is {pair!r}; give (location, scale) for all three parts.")
            self.start[f"{part}_location"] = checks.number(f"The location of {part}", pair[0])
            self.start[f"{part}_scale"] = checks.positive(f"The scale of {part}", pair[1])

    @property
    def curve(self) -> ModelCurve:
        if not self.start:
            raise InputError(
                "ShatterGap() has no parameters yet. Fit it, or give (location, scale) pairs as "
                "intact, transition and shattered."
            )
        return super().curve

    def search_space(self, knots: Knots) -> SearchSpace:
        least_scale = _LEAST_SCALE_IN_GAPS * np.median(np.diff(knots.level))
        origin, length = np.tile([knots.axis.origin, 0], 3), knots.axis.unit
        starts = origin + length * _promising(knots.binned(_SCREENING_KNOTS), least_scale)
        lower = origin + length * np.tile([-1, least_scale], 3)
        upper = origin + length * np.tile([2, 2], 3)
        if self.start:
            starts = np.vstack([np.clip(list(self.start.values()), lower, upper), starts])
        return SearchSpace(starts, lower, upper)


def _promising(knots: Knots, least_scale: float) -> Floats:
    """The best of a grid of curves that rise, fall and rise, no two of them neighbours."""
    places = np.concatenate([[-0.1], knots.spaced(2 * _PLACES + 1)[1::2], [1.1]])
    triples = np.array(list(combinations(range(len(places)), 3)))
    grid = np.empty((len(_SCREENED_SCALES), len(triples), len(_NAMES)))
    grid[..., 0::2] = places[triples]
    grid[..., 1::2] = np.maximum(_SCREENED_SCALES, 2 * least_scale)[:, None, None]
    hit, miss = _tails(knots.level, np.moveaxis(grid, -1, 0)[..., None], expit)
    tails = np.log(hit + 1e-12), np.log(miss + 1e-12)
    scores = log_terms(tails, knots, np).sum(axis=-1)
    best_scale, scores = scores.argmax(axis=0), scores.max(axis=0)
    starts = []
    for _ in range(_STARTS):
        best = np.argmax(scores)
        starts.append(grid[best_scale[best], best])
        scores[np.abs(triples - triples[best]).max(axis=1) <= 1] = -np.inf
    return np.array(starts)
