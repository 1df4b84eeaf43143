"""The one calibration, for live tests, fits and simulations. It never sees responses or a truth."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from bquantal.core.cache.results import lasting
from bquantal.core.checks import Floats
from bquantal.core.evaluation import host_quantiles
from bquantal.core.packing import ByValue
from bquantal.designs.estimators import Estimator
from bquantal.designs.guess import frame_of
from bquantal.designs.protocol import Driven
from bquantal.designs.stopping import Stop, Watch
from bquantal.inference.calibrated.cutoffs import Chart, Cutoffs
from bquantal.inference.calibrated.frame import Frame
from bquantal.inference.calibrated.quantities import Quantity
from bquantal.simulation.calibration import tables, thresholds
from bquantal.simulation.calibration.pool import BLOCK, Pool
from bquantal.simulation.calibration.schedule import Schedule
from bquantal.simulation.engine import capacity_for

_WITH_A_RESTART = 8192
# Longer tests are not simulated, without a stopping rule and with one.
_LONG = 96
_LONGEST_WATCHED = 128
# A stop piles tests up at its threshold, and so makes a ridge in the miss rate that is narrower
# than a table resolves. This share of the allowed misses leaves room for it.
_AT_STOP = 0.75

type Test = int | Watch
"""A number of runs; or a rule, for a test that it has just ended."""


class Calibration(NamedTuple):
    """Of one schedule, for the curves of one frame. What it finds is kept for the next call."""

    schedule: Schedule
    frame: Frame

    @classmethod
    def of(cls, design: Driven) -> Calibration:
        return cls(Schedule.of(design), frame_of(design))

    def z_at(self, p: Any) -> Floats:
        return host_quantiles(self.frame.link, np.atleast_1d(np.asarray(p, float)))

    def cutoffs(self, quantity: Quantity, miss: float, test: Test) -> Cutoffs:
        """For bounds that may each miss in this share of tests."""
        if isinstance(test, Watch):
            rule = test.rule, test.p, test.thresholds
            return _kept(ByValue((Calibration._cutoffs_at_stop, self, quantity, miss, rule)))
        if test < 2:
            return Cutoffs.bounding_nothing()
        return _kept(ByValue((Calibration._cutoffs, self, quantity, miss, int(test))))

    def thresholds(self, stop: Stop, p: float) -> Floats:
        return _kept(ByValue((Calibration._thresholds, self, stop, p)))

    def level_cutoffs(self, p: float, miss: float, test: Test) -> Cutoffs:
        return self.cutoffs(Quantity.level(self.z_at(p)[0]), miss, test)

    def watch(self, stop: Stop, estimator: str | None, p: float | None = None) -> Watch:
        """The rule, ready to judge this schedule's runs."""
        watch = self.uncalibrated_watch(stop, estimator, p)
        if stop.requirement is not None:
            found = np.array([self.thresholds(stop, each) for each in watch.p])
            watch = replace(watch, thresholds=found)
        if watch.estimators[0].interval == "calibrated":
            miss = watch.estimators[0].miss
            each_p = [self.level_cutoffs(each, miss, watch) for each in watch.p]
            watch = replace(watch, cutoffs=_stacked(each_p))
        return watch

    def uncalibrated_watch(self, stop: Stop, estimator: str | None, p: Any = None) -> Watch:
        schedule = self.schedule
        return Watch.of(stop, schedule.design, self.frame, estimator, p, schedule.inherited)

    def _cutoffs(self, quantity: Quantity, miss: float, runs: int) -> Cutoffs:
        simulated, chart = min(runs, _LONG), self._chart()
        points = tables.spread_points(self._size)
        truths = chart.line_at(points, np)
        pool = self._pool(truths, simulated, runs)
        found = tables.cutoffs(pool.roots(quantity, chart), points, chart, miss)
        if self.schedule.turns[0].stands_in:
            # The true design's cutoffs need not be lopsided as the stand-in's are.
            found = found._replace(table=np.maximum(found.table, tables.normal_cutoff(miss)))
        if runs == simulated:
            return found
        # Cutoffs near the normal one as the root of what is known about the scale. Some designs
        # learn that in proportion to the runs, and some hardly at all.
        early, late = self._pool(truths, simulated // 2, runs).best.trend, pool.best.trend
        growth = np.median(late[early > 0] / early[early > 0]) if early.any() else 1.0
        remaining = np.clip(growth, 1, np.sqrt(2)) ** -np.log2(runs / simulated)
        normal, (apart, overlapping) = tables.normal_cutoff(miss), found.table
        overlapping = normal + remaining * (overlapping - normal)
        table = np.array([np.maximum(apart, overlapping), overlapping])
        return found._replace(table=table, error=remaining * found.error)

    def _cutoffs_at_stop(self, quantity: Quantity, miss: float, rule: Any) -> Cutoffs:
        pool, points, chart, is_whole = _kept_pool(ByValue((Calibration._stopped, self, *rule)))
        found = tables.cutoffs(pool.roots(quantity, chart), points, chart, _AT_STOP * miss)
        # A test that outlasts the simulated ones has cutoffs between theirs and the normal one.
        least = 0 if is_whole else round(tables.normal_cutoff(miss), 3)
        return found._replace(table=np.maximum(found.table, least), miss=miss)

    def _stopped(self, stop: Stop, p: Any, limits: Any) -> tuple[Pool, Floats, Chart, bool]:
        """A pool whose tests end where the rule would end them."""
        z_p, chart, requirement = self.z_at(p), self._chart(), 0.0
        if stop.requirement is not None:
            requirement = float(self.frame.axis.standardize(stop.requirement))
            chart = Chart(requirement, z_p[0])
        points = tables.spread_points(max(4 * BLOCK, self._size // (2 * BLOCK) * BLOCK))
        longest, simulated, first, runs = self._watched(stop, chart.line_at(points, np))
        pool, ends = longest.cut_at(simulated), np.zeros((points.shape[1], simulated), bool)
        if stop.reversals is not None:
            ends |= longest.reversals(self.schedule.design)[:, :simulated] >= stop.reversals
        if stop.weighs_evidence:
            looks = longest.looks(z_p, requirement).between(0, simulated)
        if stop.requirement is not None:
            ends |= (Watch.decided(looks.r, looks.trend, limits) != 0).all(axis=-1)
        if stop.half_width is not None:
            # The rule's own interval needs these very cutoffs. Wald's stands in for it: that
            # stops sooner, and is easier to fool, so the cutoffs err on the safe side.
            axis, spread = self.frame.axis, tables.normal_cutoff((1 - stop.confidence) / 2)
            true = np.stack([pool.truths.u_at(z, np) for z in z_p], axis=-1)[:, None]
            unit = abs(axis.unit) * (axis.level_at(true) if axis.log else 1)
            ends |= (looks.standard_error <= stop.half_width / spread / unit).all(axis=-1)
        ends[:, :first], ends[:, -1] = False, True
        return pool.cut_at(1 + ends.argmax(axis=1)), points, chart, runs == pool.runs

    def _thresholds(self, stop: Stop, p: float) -> Floats:
        z_p, requirement = self.z_at(p), float(self.frame.axis.standardize(stop.requirement))
        truths = thresholds.boundary_truths(self.frame.link, z_p[0], requirement, self._size)
        longest, simulated, first, runs = self._watched(stop, truths)
        seen = longest.looks(z_p, requirement).between(first, simulated)
        return thresholds.thresholds(seen, 1 - stop.chance, runs / simulated)

    def _watched(self, stop: Stop, truths: Any) -> tuple[Pool, int, int, float]:
        """A pool; how many of its runs count, from which on; and the runs that the rule allows."""
        earlier = self.schedule.inherited
        runs = stop.last_run(earlier)
        planned = int(earlier + _LONG if np.isinf(runs) else runs)
        simulated = min(planned, _LONGEST_WATCHED)
        # A longer test that the design runs alone begins with these very runs.
        stands_for = planned if earlier else simulated
        longest = self._longest(truths, simulated, stands_for)
        first = int(max(earlier, stop.min_runs) * simulated / stands_for)
        return longest, simulated, int(np.clip(first, 1, simulated)) - 1, runs

    def _chart(self) -> Chart:
        """A rule that tests at its own estimate starts at the guessed L_p, others in the middle."""
        design = self.schedule.design
        z = self.z_at(design.targets[0])[0] if design.default_estimator == "design" else 0.0
        return Chart(float(z), float(z))

    @property
    def _size(self) -> int:
        turns = self.schedule.turns
        tests = min(turn.design.calibration_tests for turn in turns)
        # Each restart of a stepping rule takes a posterior, which costs more than all its runs.
        restarts = sum(len(t.batches) + (t.first > 0) for t in turns if t.design.restart)
        tests = min(tests, _WITH_A_RESTART // restarts) if restarts else tests
        return BLOCK * max(4, tests // BLOCK)

    def _pool(self, truths: Any, runs: int, stands_for: int) -> Pool:
        return self._longest(truths, runs, stands_for).first(runs)

    def _longest(self, truths: Any, runs: int, stands_for: int) -> Pool:
        """Tests of at least `runs`, whose first runs are the schedule's `stands_for` in small."""
        schedule = self.schedule if runs == stands_for else self.schedule.shrunk(runs / stands_for)
        slot = _slot(ByValue((schedule, self.frame, truths)))
        if not slot or slot[0].runs < runs:
            # A test that has grown once will grow again.
            runs = (
                max(runs, min(capacity_for(runs), _LONG)) if slot and runs == stands_for else runs
            )
            slot[:] = [Pool.simulated(schedule, self.frame, truths, runs)]
        return slot[0]


def calibrated(plain: Estimator, design: Driven, tests: Sequence[Test]) -> Estimator:
    """An estimator that is ready for tests that one design runs alone."""
    if plain.interval != "calibrated":
        return plain
    calibration = Calibration.of(design)
    # The longest first, since the shorter are its first runs.
    found = [calibration.level_cutoffs(plain.p, plain.miss, test) for test in reversed(tests)]
    return replace(plain, frame=calibration.frame, cutoffs=_stacked(found[::-1]))


def _stacked(found: list[Cutoffs]) -> Cutoffs:
    return jax.tree.map(lambda *parts: np.stack(parts), *found)


def _call(call: ByValue) -> Any:
    function, *arguments = call.value
    return function(*arguments)


# Tables are small, and pools take tens of megabytes.
_kept, _kept_pool = lru_cache(512)(lasting(_call)), lru_cache(2)(_call)


@lru_cache(6)
def _slot(_: ByValue) -> list[Pool]:
    return []
