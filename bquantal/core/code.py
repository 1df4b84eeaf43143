"""Values written as the Python source that makes them again."""

import dataclasses
import inspect
import keyword
import math
import sys
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

import bquantal
from bquantal.core.data import Data
from bquantal.core.links import LINKS, Link
from bquantal.core.source import LevelLabel

MOST_NUMBERS = 2000
_DISTRIBUTIONS = "numpyro.distributions"
_HOLD_CODE = ("Link", "Model", "Prior")
# How a design holds an apparatus that was not stated.
_UNSET = {"limits": (-math.inf, math.inf), "resolution": 0.0}


class Code(NamedTuple):
    """An expression, for a program that has imported bquantal as `bq`.

    `needs` are names that the user must define: their own functions, and data too long to write.
    `modules` are those to import.
    """

    text: str
    needs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()


def as_code(value: Any, role: str = "value") -> Code:
    """`role` names the value, if it is one that only the user can supply."""
    writer = _Writer()
    return Code(writer.text(value, role), tuple(writer.needs), tuple(writer.modules))


def arguments_of(value: Any) -> dict[str, Any]:
    """The arguments that make an instance of one of our classes, less those that are not set."""
    match type(value).__name__:
        case "Belief":
            ranges = dict(zip(value.p.tolist(), map(tuple, value.ranges.tolist()), strict=True))
            return {"ranges": ranges, "confidence": value.confidence}
        case "ShatterGap":
            parts = [name.removesuffix("_scale") for name in value.start if name.endswith("_scale")]
            return {p: (value.start[f"{p}_location"], value.start[f"{p}_scale"]) for p in parts}
    names = list(inspect.signature(type(value).__init__).parameters)[1:]
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    derived = {field.name for field in fields if not field.repr}
    given = {name: getattr(value, name) for name in names if name not in derived}
    return {
        name: each
        for name, each in given.items()
        if each is not None and not (name in _UNSET and each == _UNSET[name])
    }


class _Writer:
    def __init__(self) -> None:
        self.needs: list[str] = []
        self.modules: list[str] = []

    def text(self, value: Any, role: str) -> str:
        match value:
            case Code():
                self.needs += [name for name in value.needs if name not in self.needs]
                self.modules += [name for name in value.modules if name not in self.modules]
                return value.text
            case np.generic():
                return self.text(value.item(), role)
            case None | bool() | int() | str():
                return repr(value)
            case float():
                return repr(value) if math.isfinite(value) else f"float({str(value)!r})"
            case np.ndarray() | jax.Array() | pd.Series() | pd.Index() | range():
                is_short = np.size(value) <= MOST_NUMBERS
                return self.text(np.asarray(value).tolist(), role) if is_short else self._own(role)
            case pd.DataFrame():
                return self.text(dict(value.items()), role)
            case Link() if LINKS.get(value.name) is value:
                return repr(value.name)
            case Data():
                return self._data(value)
            case Mapping():
                pairs = (f"{self.text(k, role)}: {self.text(x, role)}" for k, x in value.items())
                return f"{{{', '.join(pairs)}}}"
            case tuple() if type(value) is not tuple and hasattr(value, "trials"):
                return self.text({"level": value.level, "trials": value.trials}, role)  # type: ignore[attr-defined]
            case list() | tuple() if type(value) in (list, tuple):
                items = ", ".join(self.text(each, role) for each in value)
                return (
                    f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
                )
        return self._instance(value, role)

    def _instance(self, value: Any, role: str) -> str:
        if isinstance(value, type) and (name := _public_name(value)):
            return name
        kind = type(value)
        if name := _public_name(kind):
            return self._call(name, arguments_of(value))
        if kind.__module__.startswith(_DISTRIBUTIONS) and (given := _parameters(value)):
            self.modules += [_DISTRIBUTIONS] * (_DISTRIBUTIONS not in self.modules)
            return self._call(f"{_DISTRIBUTIONS}.{kind.__name__}", given)
        name = str(getattr(value, "__name__", ""))
        return self._own(name if name.isidentifier() and not keyword.iskeyword(name) else role)

    def _call(self, function: str, given: Mapping[str, Any]) -> str:
        return f"{function}({', '.join(f'{k}={self.text(x, k)}' for k, x in given.items())})"

    def _own(self, role: str) -> str:
        """A new name each time, as two functions may have one name or none."""
        name = f"your_{role}"
        while name in self.needs:
            name += "_"
        self.needs.append(name)
        return name

    def _data(self, data: Data) -> str:
        names = chain(data.group_names, *(each.levels or () for each in data.covariate_columns))
        is_plain = (isinstance(name, str | int | float | np.number) for name in names)
        if len(data) > MOST_NUMBERS or data.origin or not all(is_plain):
            return self._own("data")
        given: dict[str, Any] = {"level": data.level, "responses": data.responses.astype(int)}
        given |= {"trials": data.trials.astype(int)} if (data.trials != 1).any() else {}
        given |= {} if data.group is None else {"group": data.group}
        if data.covariate_columns:
            given["covariates"] = {
                each.name: self._covariate(each) for each in data.covariate_columns
            }
        return self._call(
            "bq.Data", given | (data.label._asdict() if data.label != LevelLabel() else {})
        )

    def _covariate(self, column: Any) -> Any:
        """A factor keeps the order of its levels, as the first is the reference."""
        if column.levels is None:
            return column.values
        cells, levels = (
            self.text(list(each), "covariate") for each in (column.cells, column.levels)
        )
        return Code(f"pandas.Categorical({cells}, {levels})", modules=("pandas",))


def _public_name(kind: type) -> str | None:
    """None for a class of the user's, and for those of ours that hold the user's code."""
    module, name = kind.__module__, kind.__name__
    if not module.startswith("bquantal.") or name in _HOLD_CODE or name.endswith("Fit"):
        return None
    if name in dir(bquantal):
        return f"bq.{name}"
    for prefix, home in {
        "designs": "bquantal.designs",
        "truths": "bquantal.simulation.truths",
    }.items():
        if module.startswith(home) and name in sys.modules[home].__all__:
            return f"bq.{prefix}.{name}"
    return None


def _parameters(distribution: Any) -> dict[str, Any]:
    """Those of a NumPyro distribution, if they are all that its constructor takes."""
    names = set(inspect.signature(type(distribution).__init__).parameters) - {
        "self",
        "validate_args",
    }
    constrained = list(getattr(distribution, "arg_constraints", ()))
    return {name: getattr(distribution, name) for name in constrained if names == {*constrained}}
