"""The call that made a result, so that a report can state it and repeat it with another link."""

import copy
import functools
import hashlib
import inspect
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bquantal.core.code import Code, as_code
from bquantal.core.data import Data

# These change where or how fast the work is done, and never the answer.
_NOT_KEPT = ("executor", "device", "chunk_size", "progress")


class Call(NamedTuple):
    """`bq.<function>(**arguments)`, and then one `group` of that result, if the tuple has one.

    Once it is `written`, each argument is `Code`, and `digest` stands for the data.
    """

    function: str
    arguments: dict[str, Any]
    group: tuple[Any, ...] = ()
    digest: str | None = None

    def written(self) -> Call:
        """Without the user's objects, so that it can be saved."""
        data = self.arguments.get("data")
        arguments = {name: as_code(value, name) for name, value in self.arguments.items()}
        digest = digest_of(data) if isinstance(data, Data) else self.digest
        return self._replace(arguments=arguments, digest=digest)

    def to_json(self) -> str:
        return json.dumps(self.written())

    @classmethod
    def from_json(cls, text: str) -> Call:
        function, stored, group, digest = json.loads(text)
        arguments = {name: Code(text, *map(tuple, rest)) for name, (text, *rest) in stored.items()}
        return cls(function, arguments, tuple(group), digest)


def digest_of(data: Data) -> str:
    """The SHA-256 of the levels, responses and trials as little-endian doubles, followed by any
    groups and covariates as JSON."""
    digest = hashlib.sha256(np.array([data.level, data.responses, data.trials], "<f8").tobytes())
    others = [] if data.group is None else [["group", data.group.tolist()]]
    others += [[each.name, np.asarray(each.cells).tolist()] for each in data.covariate_columns]
    digest.update(json.dumps(others, default=str).encode() if others else b"")
    return digest.hexdigest()


def remembered[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Give a public function's result its `call`. A posterior has it among its attributes."""
    names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def remembering(*args: P.args, **kwargs: P.kwargs) -> R:
        result: Any = function(*args, **kwargs)
        given = {
            name: copy.copy(value) if isinstance(value, list | dict) else value
            for name, value in (dict(zip(names, args, strict=False)) | kwargs).items()
            if name not in _NOT_KEPT
        }
        call = Call(function.__name__, given)
        if function.__name__ == "posterior":
            result.attrs["call"] = result.posterior.attrs["call"] = call.to_json()
        else:
            # A study stays fit for pickling, whatever functions it was given.
            vars(result)["call"] = call if "data" in given else call.written()
        return result

    return remembering
