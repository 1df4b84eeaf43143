"""Spreading simulations over threads, devices or any executor, with results in a fixed order."""

import os
import pickle
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cached_property, lru_cache
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from typing import Any
from uuid import uuid4

import jax
from tqdm import tqdm

from bquantal.core import checks
from bquantal.core.devices import DeviceName, on_device
from bquantal.core.errors import InputError
from bquantal.simulation import engine
from bquantal.simulation.engine import Job, Outcome

# Enough to fill a cluster, yet few enough that finished results cannot fill the memory.
_TASKS_IN_FLIGHT = 256
_FEWEST_TASKS = 16
_FILLS_AN_ACCELERATOR = 16_384


class _PickledOnce:
    """Holds a value that another process unpacks only once.

    JAX tells functions apart by identity, so each fresh copy of one would cost a compile.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def _packed(self) -> bytes:
        # cloudpickle comes with Dask, and can send a lambda.
        pickler = import_module("cloudpickle") if find_spec("cloudpickle") else pickle
        return pickler.dumps(self.value)

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        return _unpack, (self._packed,)


@lru_cache(maxsize=256)
def _unpack(packed: bytes) -> _PickledOnce:
    return _PickledOnce(pickle.loads(packed))


def _work(
    _ticket: str, job: _PickledOnce, truths: _PickledOnce, place: DeviceName | None, *share: int
) -> Outcome:
    """Dask takes calls with equal arguments for one task, even a cancelled one. Tickets differ."""
    with on_device(jax.local_devices()[0] if place is None else place.device()):
        return engine.run_task(job.value._replace(truths=truths.value), *share)


def _default_platform(_ticket: str) -> str:
    return jax.default_backend()


class Workers:
    """Where simulations run. The split into tasks never depends on how many workers there are."""

    def __init__(
        self,
        executor: Executor | None = None,
        device: Any = None,
        chunk_size: int | None = None,
        progress: bool = True,
    ) -> None:
        if executor is not None and not callable(getattr(executor, "submit", None)):
            raise InputError(f"executor is {executor!r}; give a concurrent.futures executor.")
        # A Dask client has `submit` too, but futures of its own kind.
        self._executor = getattr(executor, "get_executor", lambda: executor)()
        self._platform, self._numbers = _named(
            jax.config.values["jax_default_device"] if device is None else device
        )
        if executor is None and self._platform is not None:
            DeviceName(self._platform, 0).device()
        if chunk_size is not None:
            chunk_size = checks.whole("chunk_size", chunk_size, 1, 2**22)
        self._chunk_size, self._progress = chunk_size, progress

    def run(
        self, cells: Sequence[Sequence[Job]], replications: int
    ) -> Generator[tuple[int, list[Outcome]]]:
        """Yield a cell's number and its jobs' outcomes, one block of replications after another.

        Close the generator to cancel the work that has not begun.
        """
        threads = self._threads()
        executor = self._executor or ThreadPoolExecutor(threads, "bquantal")
        window = _TASKS_IN_FLIGHT if self._executor else 4 * threads
        waiting, outcomes = deque[tuple[int, Future[Outcome]]](), list[Outcome]()
        tasks = self._tasks(cells, replications)
        bar = tqdm(
            total=replications * sum(map(len, cells)),
            unit=" tests",
            unit_scale=True,
            delay=2,
            leave=False,
            disable=not self._progress,
        )
        try:
            while True:
                while len(waiting) < window and (task := next(tasks, None)):
                    waiting.append((task[0], executor.submit(_work, uuid4().hex, *task[1])))
                if not waiting:
                    return
                cell, future = waiting[0]
                outcomes.append(future.result())
                waiting.popleft()
                bar.update(len(outcomes[-1].report.estimate))
                if len(outcomes) == len(cells[cell]):
                    yield cell, outcomes
                    outcomes = []
        finally:
            bar.close()
            for _, future in waiting:
                future.cancel()
            if executor is not self._executor:
                executor.shutdown(wait=False)

    def _tasks(
        self, cells: Sequence[Sequence[Job]], replications: int
    ) -> Iterator[tuple[int, tuple[Any, ...]]]:
        platform, turns = self._platform_in_use, count()
        for cell, jobs in enumerate(cells):
            sizes = [
                self._chunk_size or chunk_size_for(job, platform, replications) for job in jobs
            ]
            chunks = max(1, replications // (_FEWEST_TASKS * max(sizes)))
            room = (n * engine.chunks_per_task(job, n) for job, n in zip(jobs, sizes, strict=True))
            size = min(chunks * max(sizes), *room)
            pickled = [
                (_PickledOnce(job._replace(truths=())), _PickledOnce(job.truths)) for job in jobs
            ]
            for first in range(0, replications, size):
                for parts, chunk_size in zip(pickled, sizes, strict=True):
                    share = first, min(size, replications - first), chunk_size
                    yield cell, (*parts, self._place(next(turns)), *share)

    @cached_property
    def _platform_in_use(self) -> str:
        """A cluster's workers may have other devices than this machine has."""
        if self._platform is None and self._executor is not None:
            return self._executor.submit(_default_platform, uuid4().hex).result()
        return self._platform or jax.default_backend()

    def _place(self, turn: int) -> DeviceName | None:
        if self._platform is None:
            return None
        numbers = self._numbers
        return DeviceName(self._platform, numbers[turn % len(numbers)] if numbers else turn)

    def _threads(self) -> int:
        """One for each core; for accelerators, one to compute and one to fetch on each."""
        if self._executor is None and (platform := self._platform_in_use) != "cpu":
            return 2 * (len(self._numbers) or jax.local_device_count(platform))
        return os.process_cpu_count() or 1


def chunk_size_for(job: Job, platform: str, replications: int) -> int:
    """How many tests to compute side by side. A chunk waits for its slowest member."""
    on_grid = job.estimator.density is not None or job.watch is not None
    on_grid |= bool(job.design.first_crossing or job.design.posterior)
    if platform == "cpu":
        # It should stay in cache. Limits are nested searches, whose lengths vary most.
        has_profile = job.estimator.interval is not None
        weight = max(job.capacity, 768 if on_grid else 192 if has_profile else 48)
        return max(16, 128 * 96 // weight)
    # An accelerator wants all the work that a few GB hold. Few sizes mean few compiles.
    grid_weight = 384 * (1 if job.design.asymptotes.are_plain else 16)
    weight = max(job.capacity, grid_weight if on_grid else 96, 32 * job.stages.runs.size)
    size = 256
    while size < replications and 4 * size * weight <= 2**18 * 96:
        is_busy, padding = size >= _FILLS_AN_ACCELERATOR, -replications % (4 * size)
        if is_busy and padding > replications / 4:
            break
        size *= 4
    return size


def _named(device: Any) -> tuple[str | None, list[int]]:
    """The platform, and the numbers of the devices on it; none stands for all."""
    if device is None or isinstance(device, str):
        return device, []
    devices = list(device) if isinstance(device, list | tuple) else [device]
    are_alike = len({getattr(each, "platform", None) for each in devices}) == 1
    rule = "give 'cpu', 'gpu', a JAX device, or a list of devices of one kind"
    checks.require(are_alike and isinstance(devices[0], jax.Device), "device", device, rule)
    return devices[0].platform, [DeviceName.of(each).number for each in devices]
