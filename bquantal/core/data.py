"""Observed and fake quantal data."""

from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.compiling import is_traced
from bquantal.core.covariates import Covariate, as_covariates
from bquantal.core.errors import InputError
from bquantal.core.origin import Origin
from bquantal.core.source import LevelLabel, Source
from bquantal.core.spelling import one_form

# Imported on use: recording a run needs no table.
if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 20_000_000


class Counts:
    """Responses out of trials at each level. A JAX pytree."""

    COLUMNS = ("level", "responses", "trials")

    level: Floats
    responses: Floats
    trials: Floats
    label: LevelLabel = LevelLabel()
    source: Source | None = None
    group_codes: Any = None
    group_names: tuple[Any, ...] = ()
    covariate_columns: tuple[Covariate, ...] = ()

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node_class(cls)

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        columns = self.level, self.responses, self.trials, self.group_codes
        return (*columns, self.covariate_columns), self.group_names

    @classmethod
    def tree_unflatten(cls, group_names: tuple[Any, ...], columns: Any) -> Self:
        counts = object.__new__(cls)
        counts.level, counts.responses, counts.trials, counts.group_codes = columns[:4]
        counts.covariate_columns, counts.group_names = columns[4], group_names
        return counts

    def __len__(self) -> int:
        return self.level.shape[-1]

    def subset(self, rows: Any) -> Self:
        return self._handed_to(jax.tree.map(lambda values: values[rows], self))

    def _handed_to(self, other: Self) -> Self:
        """The label and the source are no part of the pytree, so that they cost no compile."""
        other.label, other.source = self.label, self.source
        return other

    @property
    def has_both_outcomes(self) -> bool:
        return bool(0 < self.responses.sum() < self.trials.sum())

    def trend(self, by_rank: bool = True) -> float:
        """The z score of a rise with the levels, or with their ranks."""
        levels, index = np.unique(self.level, return_inverse=True)
        trials = np.bincount(index, self.trials)
        if np.count_nonzero(trials) < 2 or not self.has_both_outcomes:
            return 0.0
        share, scores = self.responses.sum() / trials.sum(), np.cumsum(trials) - trials / 2
        scores = scores if by_rank else levels
        scores = (scores - np.average(scores, weights=trials))[index]
        return float(
            scores @ self.responses / np.sqrt(share * (1 - share) * self.trials @ scores**2)
        )

    def shows_direction(self, sign: float) -> bool:
        """Whether a test of trend establishes a rise (1), or a fall (-1), at the 5% level."""
        return max(sign * self.trend(by_rank) for by_rank in (True, False)) > 1.96

    def describe_source(self) -> list[str]:
        """What was used of a file, for the summary of a result. Nothing if there was none."""
        return self.source.describe() if self.source else []

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(
            {"level": self.level, "responses": self.responses, "trials": self.trials}
        )

    def __repr__(self) -> str:
        if is_traced(self):
            return f"{type(self).__name__}(traced)"
        totals = f"{self.responses.sum():g} responses in {self.trials.sum():g} trials"
        return f"{type(self).__name__}: {totals}\n{self.to_frame().to_string(max_rows=20)}"


class Data(Counts):
    """Observations: at each `level`, `responses` out of `trials`, optionally in named groups.

    `covariates` are other variables, as a DataFrame or a dict of columns, for the formulas of a
    fit or a posterior. Text, booleans and pandas categoricals are factors.

    `name` and `unit` are the level's, for tables and plots; they are kept in `label`. Data from
    `bq.read` have a `source`, which says what was used of the file and what was left out.

    Those of a live test or a journal have an `origin`, from which a fit takes the design.
    """

    origin: Origin | None = None

    def __init__(
        self,
        level: Any,
        responses: Any,
        trials: Any = 1,
        group: Any = None,
        *,
        covariates: Any = None,
        name: str = "level",
        unit: str = "",
    ) -> None:
        self.label = LevelLabel(str(name), str(unit or ""))
        self.level, self.responses, self.trials = _columns(level, responses, trials, whole=True)
        self.group_codes, self.group_names = _groups(group, self.level.shape[-1])
        self.covariate_columns = as_covariates(covariates, len(self))
        if group is not None and any(each.name == "group" for each in self.covariate_columns):
            raise InputError('A covariate is named "group", which formulas use for the groups.')

    def regrouped(self, codes: Any = None, names: tuple[Any, ...] = ()) -> Data:
        """The same rows in other groups, or in none."""
        columns = self.level, self.responses, self.trials, codes, self.covariate_columns
        return self._handed_to(self.tree_unflatten(names, columns))

    @property
    def covariates(self) -> pd.DataFrame | None:
        import pandas as pd

        columns = {each.name: each.cells for each in self.covariate_columns}
        return pd.DataFrame(columns) if columns else None

    @property
    def group(self) -> np.ndarray | None:
        if self.group_codes is None:
            return None
        return np.array(self.group_names, dtype=object)[self.group_codes]

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        frame = super().to_frame().astype({"responses": int, "trials": int})
        frame = frame if self.group is None else frame.assign(group=self.group)
        return pd.concat([frame, self.covariates], axis=1) if self.covariate_columns else frame


class FakeData(Counts):
    """Prior opinion written as observations (Sellke's fake initial data). Fractions are allowed."""

    def __init__(self, level: Any, responses: Any, trials: Any = 1) -> None:
        self.level, self.responses, self.trials = _columns(level, responses, trials, whole=False)
        total = self.responses.sum()
        checks.require(
            (total > 0) & (total < self.trials.sum()),
            "The number of fake responses",
            total,
            "fake data need both outcomes, or they do not locate L_p",
        )


def _columns(level: Any, responses: Any, trials: Any, whole: bool) -> tuple[Any, Any, Any]:
    if is_traced(level, responses, trials):
        level, responses, trials = (
            jnp.asarray(values, dtype=float) for values in (level, responses, trials)
        )
        return level, responses, jnp.broadcast_to(trials, responses.shape)

    if hasattr(level, "shape") or isinstance(level, list | tuple | range):
        rows = len(level) if getattr(level, "ndim", 1) else 1
        checks.require(rows <= MAX_ROWS, "The number of rows", rows, f"the limit is {MAX_ROWS:,}")
    level = np.atleast_1d(checks.column("level", level))
    responses = np.atleast_1d(_counts("responses", responses, whole))
    trials = _counts("trials", trials, whole)
    if trials.ndim == 0:
        trials = np.full(level.shape, trials)
    _require_length("responses", len(responses), len(level))
    _require_length("trials", len(trials), len(level))
    if (excess := responses > trials).any():
        row = int(np.argmax(excess))
        raise InputError(
            f"responses in row {row + 1} is {responses[row]:.12g}, more than its "
            f"{trials[row]:.12g} trials. Give the number tested as `trials`."
        )
    for array in (level, responses, trials):
        array.flags.writeable = False
    return level, responses, trials


def _counts(name: str, given: Any, whole: bool) -> Floats:
    if type(given) is int and given >= 0:
        return np.array(given, float)
    values = checks.column(name, given)
    checks.require_rows(values >= 0, name, values, "a count cannot be negative")
    if not whole or np.asarray(given).dtype.kind in "biu":
        return values
    rounded = np.asarray(np.rint(values))
    checks.require_rows(
        np.abs(values - rounded) < 1e-9,
        name,
        values,
        "it must be a whole number. Give counts of responses and of trials, not proportions",
    )
    return rounded


def _require_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise InputError(
            f"level has {rows} values but {name} has {length}: the lengths differ, "
            f"so row {min(length, rows) + 1} is incomplete."
        )


def _groups(group: Any, rows: int) -> tuple[Any, tuple[Any, ...]]:
    if group is None:
        return None, ()
    import pandas as pd

    labels: Any = group if isinstance(group, pd.Categorical) else np.asarray(group, dtype=object)
    labels = np.full(rows, group, dtype=object) if labels.ndim == 0 else labels
    _require_length("group", len(labels), rows)
    codes, names = pd.factorize(labels)
    if (codes < 0).any():
        checks.require_rows(codes >= 0, "group", np.full(rows, np.nan), "every row needs a group")
    codes, merged = one_form(codes, list(names))
    return codes, tuple(merged)
