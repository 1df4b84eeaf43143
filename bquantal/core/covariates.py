"""The other variables of an experiment: numbers, and factors with named levels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import jax
import numpy as np

from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.core.spelling import one_form


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Covariate:
    """A number for each row; for a factor, its place in `levels`. Missing is NaN, or -1."""

    values: Any
    name: str = field(metadata={"static": True})
    levels: tuple[Any, ...] | None = field(default=None, metadata={"static": True})

    @classmethod
    def of(cls, name: str, given: Any) -> Covariate:
        """A factor's levels are sorted, unless it is a pandas categorical with its own order."""
        import pandas as pd

        if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype):
            categorical = pd.Categorical(given)
            return cls(categorical.codes.astype(int), name, tuple(categorical.categories))
        if type(given) is np.ndarray and given.dtype.kind in "fiu":
            return cls(given.astype(float), name)
        if type(given) is np.ndarray and given.dtype.kind == "U":
            levels = np.sort(np.unique_values(given))
            return _from_levels(name, levels.searchsorted(given), levels.tolist())
        cells = pd.Series(given).infer_objects()
        if cells.dtype.kind in "fiu":
            return cls(cells.to_numpy(float, copy=True, na_value=np.nan), name)
        codes, found = pd.factorize(cells)
        return _from_levels(name, codes, found.tolist())

    def take(self, rows: Any) -> Covariate:
        return Covariate(self.values[rows], self.name, self.levels)

    @property
    def cells(self) -> Any:
        """As the user gave them."""
        if self.levels is None:
            return self.values
        import pandas as pd

        return pd.Categorical.from_codes(self.values, pd.Index(self.levels, tupleize_cols=False))

    @property
    def is_known(self) -> np.ndarray:
        return np.isfinite(self.values) if self.levels is None else self.values >= 0

    def as_factor(self) -> Covariate:
        """With a level for each value that occurs, and no other."""
        if self.levels is None:
            numbers, codes = np.unique(self.values, return_inverse=True)
            levels = [int(x) if x.is_integer() else x for x in numbers.tolist()]
            return Covariate(codes, self.name, tuple(levels))
        occurs = np.bincount(self.values, minlength=len(self.levels)) > 0
        if occurs.all():
            return self
        levels = [self.levels[place] for place in np.flatnonzero(occurs)]
        return replace(self, values=(occurs.cumsum() - 1)[self.values], levels=tuple(levels))


def _from_levels(name: str, codes: np.ndarray, levels: list[Any]) -> Covariate:
    """Blank text is a missing value."""
    merged, levels = one_form(np.arange(len(levels)), levels)
    codes = np.append(merged, -1)[codes]
    known = [place for place, level in enumerate(levels) if str(level).strip()]
    words = [
        place
        for place in known
        if isinstance(levels[place], bool) or not isinstance(levels[place], Real)
    ]
    if not words:
        numbers = np.full(len(levels) + 1, np.nan)
        numbers[known] = [levels[place] for place in known]
        return Covariate(numbers[codes], name)
    if len(words) < len(known):
        raise InputError(
            f"Covariate {name!r} in row {np.argmax(codes == words[0]) + 1} is "
            f"{levels[words[0]]!r}, but other rows hold numbers. Mend that cell, or give every "
            "cell as text to make a factor."
        )
    known.sort(key=lambda place: str(levels[place]))
    places = np.full(len(levels) + 1, -1)
    places[known] = range(len(known))
    return Covariate(places[codes], name, tuple(levels[place] for place in known))


def as_covariates(given: Any, rows: int) -> tuple[Covariate, ...]:
    """From a DataFrame, or a dict of columns. A single value holds for every row."""
    if given is None:
        return ()
    import pandas as pd

    rule = "give a DataFrame, or a dict of columns by name"
    checks.require(isinstance(given, Mapping | pd.DataFrame), "covariates", type(given), rule)
    found: dict[str, Covariate] = {}
    for heading, cells in given.items():
        name, shape = str(heading), np.shape(cells)
        checks.require(name not in found, "A covariate's name", name, "it is used twice")
        if shape and shape != (rows,):
            raise InputError(
                f"level has {rows} values but covariate {name!r} has the shape {shape}; it must "
                "be one column, with a value for each row."
            )
        found[name] = Covariate.of(name, cells if shape else [cells] * rows)
    return tuple(found.values())
