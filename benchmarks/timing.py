"""Side-by-side timing, shared by the benchmarks."""

import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np


@dataclass(frozen=True)
class Timing:
    wall: float
    cpu: float


def side_by_side(*calls: Callable[[], object], rounds: int = 5, repeats: int = 1) -> list[Timing]:
    """Median seconds for each warm call. The calls take turns, so that drift hits all alike."""
    for call in calls:
        call()
    samples = np.empty((rounds, len(calls), 2))
    for row in samples:
        for sample, call in zip(row, calls, strict=True):
            start = time.perf_counter(), time.process_time()
            for _ in range(repeats):
                call()
            sample[:] = time.perf_counter() - start[0], time.process_time() - start[1]
    return [Timing(*pair) for pair in np.median(samples, axis=0) / repeats]


def seconds(value: float) -> str:
    unit, factor = ("s", 1) if value > 0.999 else ("ms", 1e3) if value > 0.999e-3 else ("us", 1e6)
    return f"{value * factor:.3g} {unit}"


def report(case: str, ours: float, peer: float, target: float | None = None) -> None:
    verdict = ""
    if target is not None:
        verdict = f"  target {target:.3g}: {'met' if ours / peer <= target else 'MISSED'}"
    print(f"{case:46} {seconds(ours):>9} {seconds(peer):>9}  ratio {ours / peer:.3g}{verdict}")


def heading(title: str, peer: str) -> None:
    machine = f"{os.cpu_count()} cores, {jax.devices()[0].device_kind}"
    print(f"\n{title}")
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, {machine}")
    print(f"{'':46} {'bquantal':>9} {peer:>9}")
