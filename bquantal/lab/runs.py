"""A test's runs as data, and earlier data as runs."""

from collections.abc import Iterator, Sequence

import numpy as np

from bquantal.core import checks
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.rows import Rows
from bquantal.lab.record import Run

MAX_EARLIER_TRIALS = 100_000


def as_data(runs: Sequence[Run]) -> Data:
    return Data(*np.reshape([run[:2] for run in runs], (-1, 2)).T)


def as_rows(runs: Sequence[Run]) -> Rows:
    data = as_data(runs)
    return Rows.pack(data.level, data.responses, data.trials)


def single_trials(data: Data) -> Iterator[tuple[float, int]]:
    """Each trial's level and response, with a row's responses spread evenly among its trials."""
    if not isinstance(data, Data) or len(data.group_names) > 1:
        raise InputError("Earlier data must be a bq.Data of one group.")
    if data.covariate_columns:
        names = ", ".join(repr(each.name) for each in data.covariate_columns)
        raise InputError(f"A live test has no covariates, but the earlier data have {names}.")
    total = data.trials.sum()
    rule = f"a test can start from at most {MAX_EARLIER_TRIALS:,}"
    checks.require(total <= MAX_EARLIER_TRIALS, "The number of trials", total, rule)
    for level, hits, n in zip(data.level, data.responses, data.trials, strict=True):
        for i in range(int(n)):
            yield level, int((i + 1) * hits // n - i * hits // n)
