"""Profile-likelihood limits for any model.

A point of the plane is plausible if some curve through it is. Moving the point along the levels
gives the limits of L_p, and moving it up or down gives those of a probability.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, xlogy

from bquantal.core.checks import Floats
from bquantal.core.compiling import own_settings
from bquantal.core.evaluation import host_quantiles
from bquantal.core.knots import Knots
from bquantal.inference.likelihood.maximiser import Objective, Peak, Point, maximise
from bquantal.inference.protocol import Target
from bquantal.models.asymptotes import Asymptotes
from bquantal.models.link import LinkFamily
from bquantal.models.model import CurveModel

# As shares of the tested range.
_FARTHEST, _LONGEST_STEP = 1e4, 0.04
# Beyond these a probability rounds to 0 or to 1.
_LOG_ODDS_RANGE = (-700.0, 36.0)


class Profile(NamedTuple):
    """`peaks` are the maxima of the objective, the highest first.

    `root` may replace the root of the likelihood ratio, given the best curve through a point.
    """

    objective: Objective
    model: CurveModel
    knots: Knots
    peaks: list[Peak]
    unit: Floats | float = 1.0
    root: Callable[[Peak, Point], float] | None = None

    def level_limits(
        self, position: float, target: Target, cutoff: float, step: float, least: float = -np.inf
    ) -> tuple[float, float]:
        """Of the crossing at a position, as positions. `step` is about the half-width."""
        is_link = isinstance(self.model.family, LinkFamily)
        log_odds = math.log(target.p) - math.log1p(-target.p)

        def point_at(position: float) -> Point:
            return Point(self.knots.axis.x_at(position), log_odds, target.absolute)

        ends = {-1: max(-_FARTHEST, least), 1: _FARTHEST}
        if not is_link:
            # Short steps among the data, or the walk would jump to another crossing.
            lower, upper = (
                self._walk(
                    point_at, position, ends[side], self.peaks[0], cutoff, step, _LONGEST_STEP
                )
                for side in ends
            )
            return lower, upper
        # A link has one L_p, so the limits must hold that of every plausible maximum. Where a side
        # is open, curves of the other direction form a second ray, and are left to the note.
        threshold, ours = self._threshold(cutoff), self._rivals(cutoff, same_direction=True)
        may_be_flat = self._flat_bound() > threshold
        is_open = {
            s: may_be_flat and self._best(point_at(ends[s]), ours).value > threshold for s in ends
        }
        rivals = ours if any(is_open.values()) else self._rivals(cutoff)
        starts = [(position, rivals[0]), *((self._crossing(r, target), r) for r in rivals[1:])]
        starts = [start for start in starts if abs(start[0]) < _FARTHEST] or starts[:1]

        def limit(side: int) -> float:
            start, peak = max(starts, key=lambda start: side * start[0])
            return self._walk(point_at, start, ends[side], peak, cutoff, step)

        lower, upper = (side * np.inf if is_open[side] else limit(side) for side in ends)
        return lower, upper

    def probability_limits(
        self, x: float, log_odds: float, cutoff: float, step: float
    ) -> list[float]:
        """Of the probability at x, whose estimate has these log odds."""
        start = float(np.clip(log_odds, *_LOG_ODDS_RANGE))
        return [
            expit(
                self._walk(lambda at: Point(x, at, True), start, end, self.peaks[0], cutoff, step)
            )
            for end in np.array(_LOG_ODDS_RANGE) * (1 + 1e-9)
        ]

    @own_settings()
    def _walk(
        self,
        point_at: Callable[[float], Point],
        inside: float,
        end: float,
        peak: Peak,
        cutoff: float,
        step: float,
        longest: float = np.inf,
    ) -> float:
        """From a plausible value toward the end, until the likelihood ratio passes the cutoff."""
        from scipy.optimize import brentq

        side, margins = math.copysign(1, end - inside), {inside: self._margin(peak, cutoff)}
        is_thorough = False

        def margin(at: float) -> float:
            nonlocal peak
            if at not in margins:
                starts = [peak, *self._rivals(cutoff)] if is_thorough else [peak]
                found = (self._best if is_thorough else self._through)(point_at(at), starts)
                margins[at] = self._margin(found, cutoff, point_at(at))
                peak = found if margins[at] >= 0 else peak
            return margins[at]

        while inside != end:
            step = min(step, longest) if 0 < inside < 1 else step
            trial = side * min(side * inside + step, side * end)
            if margin(trial) >= 0:
                inside, step = trial, 2 * step
                continue
            tolerance = 1e-8 * step + 1e-14 * abs(trial)
            limit = brentq(margin, inside, trial, xtol=tolerance, disp=False)
            if is_thorough or (self._is_concave and len(self._rivals(cutoff)) == 1):
                return limit
            # Following one maximum may have missed a higher one, which leads on.
            is_thorough, inside, margins = (
                True,
                side * min(side * limit + 20 * tolerance, side * end),
                {},
            )
            if margin(inside) < 1e-5:
                return limit
        return side * np.inf

    @property
    def _is_concave(self) -> bool:
        family = self.model.family
        is_concave = isinstance(family, LinkFamily) and family.link.log_concave
        return is_concave and self.model.asymptotes.are_plain

    def _flat_bound(self) -> float:
        """No curve that is flat across the tested levels, as a far L_p needs, can do better."""
        rows, dosed = self.objective.rows, self.knots.outcomes.sum(axis=1)
        controls = np.maximum(
            [rows.responses.sum(), (rows.trials - rows.responses).sum()] - dosed, 0
        )
        # A far L_p is not quite flat, hence the margin.
        return sum(xlogy(n, n / max(n.sum(), 1e-300)).sum() for n in (dosed, controls)) + 0.1

    def _threshold(self, cutoff: float) -> float:
        return self.peaks[0].value - cutoff / 2

    def _margin(self, peak: Peak, cutoff: float, point: Point | None = None) -> float:
        """By the root of the likelihood ratio, which is nearly linear."""
        if self.root and point:
            return math.sqrt(cutoff) - self.root(peak, point)
        return math.sqrt(cutoff) - math.sqrt(
            np.clip(2 * (self.peaks[0].value - peak.value), 0, 1e6)
        )

    def _rivals(self, cutoff: float, same_direction: bool = False) -> list[Peak]:
        return [
            peak
            for peak in self.peaks
            if peak.value > self._threshold(cutoff)
            and not (same_direction and peak.theta[1] * self.peaks[0].theta[1] < 0)
        ]

    def _crossing(self, peak: Peak, target: Target) -> float:
        return self.knots.axis.position_of(link_crossing(self.model, peak.theta, target))

    def _through(self, point: Point, starts: list[Peak]) -> Peak:
        """The best curve through the point, from these starts."""
        if isinstance(self.model.family, LinkFamily):
            # On a plateau the curve can move only with its asymptote, which a penalty allows.
            share = self._asymptotes(starts[0]).relative(expit(point.log_odds))
            may_move = point.absolute and self.model.asymptotes.estimated
            point = point._replace(by_intercept=not may_move or 0.01 < share < 0.99)
        return maximise(self.objective, self.model, Peak.as_starts(starts, self.unit), point)[0]

    def _best(self, point: Point, starts: list[Peak]) -> Peak:
        """`_through`, with further starts for a link: lines that suit the nearest levels."""
        family, estimated = self.model.family, self.model.asymptotes.estimated
        found = self._through(point, starts)
        if not isinstance(family, LinkFamily):
            return found
        if point.absolute and estimated:
            # The point may also be met by an asymptote alone, however far it lies from the start's.
            moved = maximise(self.objective, self.model, Peak.as_starts(starts, self.unit), point)
            found = max(found, moved[0], key=lambda peak: peak.value)
        gaps = family.axis.position_of(self.knots.axis.x_at(self.knots.level))
        gaps -= family.axis.position_of(point.x)
        nearest = [np.min(side * gaps, initial=np.inf, where=side * gaps > 0) for side in (-1, 1)]
        slopes = np.array([0.3, 3, 2, 2, 30]) / [*[np.abs(gaps).max()] * 2, *nearest, min(nearest)]
        # A steep curve has the shares on the two sides of the point as its asymptotes.
        sides = np.array([gaps < 0, gaps > 0])
        shares = np.sort((sides @ self.knots.responses + 0.5) / (sides @ self.knots.trials + 1))
        p, lines = expit(point.log_odds), []
        for peak in {np.sign(each.theta[1]): each for each in reversed(starts)}.values():
            for floor, ceiling in [self._asymptotes(peak).ends, shares][: 1 + bool(estimated)]:
                if point.absolute:
                    floor, ceiling = min(floor, 0.9 * p), max(ceiling, 0.1 + 0.9 * p)
                extra = [floor if name == "floor" else ceiling for name in estimated]
                for slope in np.sign(peak.theta[1]) * slopes[slopes > 0]:
                    lines.append(peak._replace(theta=np.array([0, slope, *extra])))
        space = Peak.as_starts(lines, self.unit)
        exact = partial(
            maximise, self.objective, self.model, point=point._replace(by_intercept=True)
        )
        best = exact(space, negligible=1e-4)[0]
        if best.value > found.value:
            return exact(Peak.as_starts([best], self.unit))[0]
        return found

    def _asymptotes(self, peak: Peak) -> Asymptotes:
        return self.model.asymptotes.filled(self.model.named(peak.theta))


def link_crossing(model: CurveModel, theta: Floats, target: Target) -> float:
    """The x at which a link's curve reaches p; NaN if it never does."""
    family, values = model.family, model.named(theta)
    assert isinstance(family, LinkFamily)
    share = model.asymptotes.filled(values).relative(target.p) if target.absolute else target.p
    return float(family.x_at(values, host_quantiles(family.link, share)))
