"""Many simulated tests of one schedule, each on a curve of its own."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from tqdm import tqdm

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.devices import on_host
from bquantal.core.rows import HISTORY_BLOCK, Rows
from bquantal.designs.protocol import Driven
from bquantal.inference.bayes.grid import layered
from bquantal.inference.calibrated.cutoffs import Chart
from bquantal.inference.calibrated.frame import Frame
from bquantal.inference.calibrated.quantities import Quantity, Rising
from bquantal.inference.calibrated.signed_root import Best
from bquantal.simulation.calibration.schedule import Schedule, Script

BLOCK = 1024
_SIDE_BY_SIDE = 32
# None shows a bar on a terminal only.
_QUIET: ContextVar[bool | None] = ContextVar("quiet", default=None)


def showing_progress(shown: bool) -> AbstractContextManager[Any]:
    return _QUIET.set(not shown)


class Sloped(NamedTuple):
    """Lines through (`u`, `z`) that may rise or fall."""

    u: Floats
    z: Floats
    slope: Floats

    @classmethod
    def of(cls, lines: Rising | Sloped) -> Sloped:
        """Both kinds in one form, so that a design's tests are compiled once."""
        if isinstance(lines, Sloped):
            return lines
        return cls(lines.u, lines.z, np.exp(-lines.log_scale))

    def z_at(self, u: Any) -> Any:
        return self.z + (u - self.u) * self.slope


class Paths(NamedTuple):
    """One row for each test. Levels are in standard units, and only the first `runs` count."""

    levels: Any
    responses: Any
    runs: Any

    def rows(self, count: Any) -> Rows:
        """Of one test. Tests side by side share `count`, which is at least their own."""
        whole = Rows(self.levels, self.responses, jnp.ones(len(self.levels)), count, HISTORY_BLOCK)
        return whole.first(jnp.minimum(self.runs, count))


class Roots(NamedTuple):
    """For each test: r at the true value, and where the best curve with that value is charted."""

    r: Floats
    point: Floats
    overlaps: Any
    peak: Any


class Looks(NamedTuple):
    """What a stopping rule would have seen, for each test, after each run, and for each p."""

    r: Any
    trend: Any
    standard_error: Any

    def between(self, first: int, end: int) -> Looks:
        return Looks(*(values[:, first:end] for values in self))


class Pool:
    """Simulated tests, and the `truths` that they met."""

    def __init__(self, frame: Frame, truths: Any, paths: Paths) -> None:
        self.frame, self.truths, self.paths = frame, truths, paths
        self.runs = np.int32(paths.runs.max())
        self._shorter: Pool = self
        self._looks: dict[tuple[float, ...], Looks] = {}

    @classmethod
    def simulated(cls, schedule: Schedule, frame: Frame, truths: Any, runs: int) -> Pool:
        numbers = np.arange(len(truths.u))
        chunk = 16 if any(turn.design.posterior for turn in schedule.turns) else _SIDE_BY_SIDE
        simulate = partial(_simulate, schedule.script(runs), frame, chunk)
        levels, responses = _in_blocks(simulate, Sloped.of(truths), numbers)
        return cls(frame, truths, Paths(levels, responses, np.full(len(numbers), runs, np.int32)))

    def first(self, runs: int) -> Pool:
        """`cut_at`, kept with its fits for the next call."""
        shorter = self._shorter
        if shorter.runs != runs:
            shorter = self._shorter = self.cut_at(runs)
        return shorter

    def cut_at(self, runs: Any) -> Pool:
        """The first runs of each test: one number, or one for each."""
        runs = np.minimum(self.paths.runs, runs).astype(np.int32)
        return Pool(self.frame, self.truths, self.paths._replace(runs=runs))

    @cached_property
    def best(self) -> Best:
        return _in_blocks(partial(_best, self.frame, self.runs), self.paths)

    def roots(self, quantity: Quantity, chart: Chart) -> Roots:
        of_block = partial(_roots, self.frame, self.runs, quantity, chart)
        r, point = _in_blocks(of_block, self.paths, self.best, self.truths)
        return Roots(r, point, self.best.overlaps, self.best.peak)

    def looks(self, z_p: Floats, requirement: float) -> Looks:
        key = (*z_p, requirement)
        if key not in self._looks:
            of_block = partial(_looks, self.frame, self.runs, z_p, requirement)
            self._looks[key] = _in_blocks(of_block, self.paths)
        return self._looks[key]

    def reversals(self, design: Driven) -> Floats:
        """The design's count for each test, after each run."""
        return _in_blocks(partial(_reversals, design, self.frame), self.paths)


def _in_blocks(function: Callable[..., Any], *arrays: Any) -> Any:
    """Apply a compiled function to each block of rows, on all cores, and join the results."""
    count = len(jax.tree.leaves(arrays)[0])

    def of_block(first: int) -> Any:
        # Whichever device a study uses, its bounds must be those of a live test.
        with on_host():
            return function(*jax.tree.map(lambda values: values[first : first + BLOCK], arrays))

    threads = ThreadPoolExecutor(os.process_cpu_count(), "bquantal")
    try:
        found = threads.map(of_block, range(0, count, BLOCK))
        bar = tqdm(found, "Calibrating", count // BLOCK, leave=False, delay=1, disable=_QUIET.get())
        return jax.tree.map(lambda *parts: np.concatenate(parts), *bar)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _each(function: Callable[..., Any], *arrays: Any, chunk: int = _SIDE_BY_SIDE) -> Any:
    return lax.map(lambda row: function(*row), arrays, batch_size=chunk)


@compiled
def _simulate(script: Script, frame: Frame, chunk: int, truths: Sloped, numbers: Any) -> Any:
    model = layered(frame.link, frame.asymptotes)

    def one(truth: Sloped, number: Array) -> tuple[Array, Array]:
        def chance(level: Array) -> Array:
            # An unknown floor or ceiling takes each of its equally likely values in turn.
            chances = model.cdf(truth.z_at(frame.axis.standardize(level))).ravel()
            return chances[number % len(chances)]

        levels, responses = script.run(chance, number)
        return frame.axis.standardize(levels), responses

    return _each(one, truths, numbers, chunk=chunk)


@compiled
def _best(frame: Frame, count: Any, paths: Paths) -> Best:
    def one(path: Paths) -> Best:
        return frame.evidence(path.rows(count)).best()._replace(evidence=None)

    return _each(one, paths)


@compiled
def _roots(frame: Frame, count: Any, quantity: Quantity, chart: Chart, *tests: Any) -> Any:
    def one(path: Paths, best: Best, truth: Rising) -> tuple[Array, Array]:
        best = best._replace(evidence=frame.evidence(path.rows(count)))
        r, line = best.root(quantity, quantity.of(truth))
        return r, chart.point_of(line)

    return _each(one, *tests)


@compiled
def _reversals(design: Driven, frame: Frame, paths: Paths) -> Array:
    def one(path: Paths) -> Array:
        def run(state: Any, outcome: tuple[Array, Array]) -> tuple[Any, Array]:
            state = design.update(state, *outcome)
            return state, design.reversals(state)

        outcomes = frame.axis.level_at(path.levels), path.responses.astype(float)
        return lax.scan(run, design.init(len(path.levels)), outcomes)[1]

    return _each(one, paths)


@compiled
def _looks(frame: Frame, count: Any, z_p: Array, requirement: Any, paths: Paths) -> Looks:
    def one(path: Paths) -> Looks:
        def look(index: Array, seen: Looks) -> Looks:
            best = frame.evidence(path.rows(index + 1)).best()
            r = lax.map(lambda z: best.root(Quantity.level(z), requirement)[0], z_p)
            error = jnp.where(best.overlaps & (best.trend > 0), best.standard_error(z_p), jnp.inf)
            now = Looks(r, best.trend[None], error)
            return jax.tree.map(lambda all_runs, this: all_runs.at[index].set(this), seen, now)

        blank = jnp.zeros((len(path.levels), len(z_p)))
        return lax.fori_loop(jnp.int32(0), count, look, Looks(blank, blank[:, :1], blank))

    return _each(one, paths)
