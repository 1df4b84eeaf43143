"""`bq.compare`: several designs against the same simulated specimens."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import pandas as pd
from tqdm import tqdm

from bquantal.core.errors import InputError
from bquantal.designs.base import DesignProtocol, require_design
from bquantal.studies.simulate import Simulation, simulate
from bquantal.studies.truths import as_truth


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """The result of `bq.compare`: a `table`, and the `simulations` by (design, truth)."""

    table: pd.DataFrame
    simulations: dict[tuple[str, str], Simulation]

    def __repr__(self) -> str:
        first = next(iter(self.simulations.values()))
        return (
            f"{first.estimate.size:,} simulated tests of {first.runs} runs for each row, "
            "on the same specimens\n"
            + self.table.to_string(index=False, float_format="{:.3g}".format)
        )


def compare(
    designs: Mapping[str, DesignProtocol],
    truths: Any,
    runs: int = 40,
    replications: int = 10_000,
    seed: int = 0,
    *,
    estimator: str | None = None,
    progress: bool = True,
) -> Study:
    """Simulate each named design against each named truth. See `simulate` for the arguments."""
    truths = truths if isinstance(truths, Mapping) else {"truth": truths}
    if not isinstance(designs, Mapping) or not designs or not truths:
        raise InputError('Give at least one design and one truth, by name: {"name": design}.')
    for design in designs.values():
        require_design(design)
    truths = {name: as_truth(truth) for name, truth in truths.items()}
    simulations, rows = {}, []
    cells = list(product(designs, truths))
    for name, truth in tqdm(cells, unit=" rows", delay=2, leave=False, disable=not progress):
        simulation = simulations[name, truth] = simulate(
            designs[name],
            truths[truth],
            runs,
            replications,
            seed,
            estimator=estimator,
            progress=progress,
        )
        rows.append({"design": name, "truth": truth, **simulation.summary()})
    return Study(pd.DataFrame(rows), simulations)
