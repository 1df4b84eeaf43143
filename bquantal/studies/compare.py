"""`bq.compare`: several designs against the same simulated specimens."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.calls import remembered
from bquantal.core.errors import InputError
from bquantal.core.syntax import option
from bquantal.designs.base import Design
from bquantal.designs.estimators import Estimator
from bquantal.designs.protocol import Driven, is_design
from bquantal.designs.seeds import checked_seed
from bquantal.simulation import engine
from bquantal.simulation.calibration.calibration import calibrated
from bquantal.simulation.calibration.pool import showing_progress
from bquantal.simulation.engine import Job, Outcome, Stages
from bquantal.simulation.simulate import Simulation, Store, will_keep
from bquantal.simulation.targets import Crossing, checked_crossing
from bquantal.simulation.truths import as_truth
from bquantal.simulation.workers import Workers
from bquantal.studies.scoreboard import Scoreboard

_MOST_KEPT_UNASKED = 20_000_000
_STAGES_BY_DEFAULT, _MOST_STAGES = 8, 700
_IN_LEVEL_UNITS = ("prior", "slope", "allocation")
_LABELS = ["design", "truth", "guess", "runs", "estimator"]
_BY_RUN = ["p", "bias", "rmse", "rmse_se", "median_abs_error", "failure_share", "response_share"]
_SHOWN = [
    "bias",
    "rmse",
    "rmse_se",
    "failure_share",
    "coverage",
    "median_width",
    "open_share",
    "runs_to_match",
]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The result of `bq.compare`.

    Attributes:
        table: One row for each design, truth, guess, number of runs and estimator.
        by_run: The errors along the way, with a row for every few runs.
        simulations: Each row's `Simulation`, if they were kept. The key is (design, truth), then
            the guess, the runs and the estimator if those were given as collections.
    """

    table: pd.DataFrame
    by_run: pd.DataFrame
    simulations: dict[tuple[Any, ...], Simulation]
    replications: int

    def __repr__(self) -> str:
        table = self.table
        settings = [name for name in (*_LABELS, "p") if name in table]
        same = [name for name in ("runs", "estimator", "p") if table[name].nunique() == 1]
        shown = [name for name in settings + _SHOWN if name in table and name not in same]
        shared = "".join(f"; {name} {table[name].iloc[0]}" for name in same)
        return (
            f"{self.replications:,} simulated tests for each row, on the same specimens{shared}\n"
            + table[shown].to_string(index=False, float_format="{:.3g}".format, max_rows=60)
        )


class _Cell(NamedTuple):
    """The jobs for one truth and one guess, with the labels of their rows."""

    labels: list[dict[str, Any]]
    jobs: list[Job]


@remembered
def compare(
    designs: Mapping[str, Any],
    truths: Any,
    runs: int | Sequence[int] = 40,
    replications: int = 10_000,
    seed: int = 0,
    *,
    guesses: Mapping[str, Any] | None = None,
    estimator: str | Sequence[str | None] | None = None,
    confidence: float | None = None,
    interval: str | None = None,
    p: float | None = None,
    crossing: Crossing = None,
    every: int | None = None,
    keep: bool | None = None,
    executor: Executor | None = None,
    device: Any = None,
    chunk_size: int | None = None,
    progress: bool = True,
) -> Study:
    """Simulate each named design against each named truth. See `simulate` for shared arguments.

    Args:
        designs: By name. With `guesses`, each may also be a class or function that builds a design
            from a guess's settings.
        truths: One, or several by name.
        runs: One number or several. The shorter tests are the first runs of the longest.
        guesses: By name, (location, scale) pairs or dicts of any settings, to try every design on.
        estimator: One or several. None is each design's default.
        confidence: Also give the coverage, the miss rates and the median width of intervals.
        every: The runs between rows of `by_run`. By default an eighth of the longest test.
        keep: Keep `simulations`. By default up to 20 million tests in all.
    """
    truths = truths if isinstance(truths, Mapping) else {"truth": truths}
    if not isinstance(designs, Mapping) or not designs or not truths:
        raise InputError('Give at least one design and one truth, by name: {"name": design}.')
    counts = sorted({engine.checked_runs(each) for each in _several("runs", runs)})
    replications, stages = engine.checked_replications(replications), _stages(counts, every)
    estimators, root = list(dict.fromkeys(_several("estimator", estimator))), checked_seed(seed)
    curves, capacity = tuple(map(as_truth, truths.values())), engine.capacity_for(counts[-1])
    crossing = checked_crossing(crossing)
    cells, entrants = [], list(_entrants(designs, guesses))
    for (number, truth), (guess, built) in product(enumerate(truths), entrants):
        cells.append(_Cell([], []))
        for (name, design), chosen in product(built.items(), estimators):
            method = Estimator.of(design, chosen, confidence, p=p, interval=interval)
            with showing_progress(progress):
                method = calibrated(method, design, stages.in_full)
            labels = {"design": name, "truth": truth, **guess, "estimator": method.name}
            if labels not in cells[-1].labels:
                job = Job(design, curves, np.int32(number), method, stages, root, capacity)
                cells[-1].labels.append(labels)
                cells[-1].jobs.append(job)

    tests = replications * len(counts) * sum(len(cell.jobs) for cell in cells)
    key = None
    if will_keep(keep, tests, _MOST_KEPT_UNASKED):
        varied = [True, True, guesses is not None, *map(_is_several, (runs, estimator))]
        key = [name for name, varies in zip(_LABELS, varied, strict=True) if varies]
    return _run(cells, replications, key, crossing, Workers(executor, device, chunk_size, progress))


def _is_several(values: Any) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str)


def _several(name: str, values: Any) -> list[Any]:
    several = list(values) if _is_several(values) else [values]
    checks.require(len(several), name, values, "give at least one")
    return several


def _stages(counts: list[int], every: int | None) -> Stages:
    longest = counts[-1]
    every = (
        -(-longest // _STAGES_BY_DEFAULT) if every is None else engine.checked_runs(every, "every")
    )
    stages = Stages.at(counts, range(every, longest, every))
    rule = (
        f"raise {option('every')}, or give fewer {option('runs')}, to have at most {_MOST_STAGES}"
    )
    checks.require(stages.used <= _MOST_STAGES, "The number of run counts", int(stages.used), rule)
    return stages


def _entrants(
    designs: Mapping[str, Any], guesses: Any
) -> Iterator[tuple[dict[str, str], dict[str, Driven]]]:
    """For each guess, its label and the designs that hold it."""
    if guesses is None:
        yield {}, {name: Driven.of(design) for name, design in designs.items()}
        return
    rule = 'give them by name, as {"low": (location, scale)} or {"low": {"location": 7}}'
    checks.require(isinstance(guesses, Mapping) and len(guesses), "guesses", guesses, rule)
    for label, guess in guesses.items():
        settings = guess
        if not isinstance(guess, Mapping):
            is_pair = isinstance(guess, list | tuple) and len(guess) == 2
            checks.require(is_pair, f"Guess {label!r}", guess, rule)
            settings = {"location": guess[0], "scale": guess[1]}
        yield {"guess": label}, {name: _guessing(name, designs[name], settings) for name in designs}


def _guessing(name: str, design: Any, settings: Mapping[str, Any]) -> Driven:
    build = design
    if is_design(design):
        # These are in the level's units, and would keep the old guess alive beside the new.
        held = {key for key in _IN_LEVEL_UNITS if getattr(design, key, None) is not None}
        if not isinstance(design, Design) or (held - set(settings) and set(settings) != {"p"}):
            raise InputError(
                f"Design {name!r} has a prior, a slope or settings of its own that cannot follow "
                "a guess. Give a function that builds it from the guess's settings."
            )
        build = partial(dataclasses.replace, design)
    try:
        design = build(**settings) if callable(build) else build
    except TypeError as error:
        raise InputError(f"Design {name!r} cannot be built from {settings}: {error}.") from error
    return Driven.of(design)


def _run(
    cells: list[_Cell],
    replications: int,
    key: list[str] | None,
    crossing: Crossing,
    workers: Workers,
) -> Study:
    """`key` names the labels under which simulations are kept; None keeps none."""
    table, by_run, simulations = [], [], {}
    with closing(workers.run([cell.jobs for cell in cells], replications)) as parts:
        for number, blocks in groupby(parts, lambda part: part[0]):
            cell = cells[number]
            board = Scoreboard(cell.jobs, crossing)
            kept = product(range(len(cell.jobs)), board.in_full if key else [])
            stores = {place: Store(replications) for place in kept}
            for _, outcomes in blocks:
                board.add([outcome.report for outcome in outcomes])
                for (entrant, stage), store in stores.items():
                    store.add(Outcome(outcomes[entrant].report.part(stages=[stage])))
            for entrant, stage, figures in board.rows():
                row = cell.labels[entrant] | figures
                labels = {name: row[name] for name in _LABELS if name in row}
                by_run.append(labels | {name: row[name] for name in _BY_RUN})
                if stage in board.in_full:
                    table.append(labels | row)
                if key and stage in board.in_full:
                    found = Simulation(
                        cell.jobs[entrant], row["runs"], stores[entrant, stage].whole, crossing
                    )
                    simulations[tuple(row[name] for name in key)] = found
    return Study(pd.DataFrame(table), pd.DataFrame(by_run), simulations, replications)
