"""What the caller asked of `bq.read`, and the questions that the reader asks back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bquantal.core import checks
from bquantal.core.errors import InputError
from bquantal.core.syntax import option, spelled


class OpenQuestionError(InputError):
    """The file could mean several things. Each of `choices` has options that settle it."""

    code = "open-question"
    choices: tuple[dict[str, Any], ...] = ()


class Request:
    """The options of `bq.read`, checked. `options` has those that were given, as they were given.

    `trials` and `group` are None where the reader is to look for a column, and False and empty
    where there is to be none.
    """

    def __init__(self, **given: Any) -> None:
        self.level = _text(given["level"])
        self.responses = _names(given["responses"])
        self.trials: Any = False if given["trials"] is False else _text(given["trials"])
        self.group = [] if given["group"] is False else _names(given["group"]) or None
        self.covariates, self.ignore = _names(given["covariates"]), _names(given["ignore"])
        where = {} if given["where"] is None else given["where"]
        rule = 'give a dict of columns and values, such as {"Valid": "Y"}'
        checks.require(isinstance(where, Mapping), "where", where, rule)
        self.where = {str(name): _listed(wanted) for name, wanted in where.items()}
        self.responded, self.nondetects = given["responded"], bool(given["nondetects"])
        self.cutoff = (
            None if given["cutoff"] is None else checks.positive("cutoff", given["cutoff"])
        )
        self.decimal, self.sheet = given["decimal"], given["sheet"]
        self.hidden_rows = given["hidden_rows"]
        for name, allowed in {"decimal": ".,", "hidden_rows": ("skip", "use")}.items():
            if given[name] is not None:
                checks.one_of(name, given[name], allowed)
        if self.cutoff is not None and not self.nondetects:
            raise self.question(f"{option('cutoff')} is for readings.", {"": {"nondetects": True}})
        if self.nondetects and self.responded is not None:
            raise InputError(f"Give {option('responded')} or {option('nondetects')}, not both.")
        self.options = {
            name: _as_given(value)
            for name, value in (given | {"nondetects": self.nondetects or None}).items()
            if value is not None and _as_given(value) not in ([], {})
        }

    def refuse(self, names: Any, kind: str) -> None:
        """Options that do not apply to this kind of source."""
        for name in names:
            if name in self.options:
                raise InputError(f"{option(name)} does not apply to {kind}.")

    def question(self, cause: str, choices: Mapping[str, Any]) -> OpenQuestionError:
        """`choices` has options, or a list of such, for each purpose, such as "to pool them"."""
        merged = {
            purpose: [self._added(each) for each in _listed(options)]
            for purpose, options in choices.items()
            if options
        }
        ways = [
            f"{' or '.join(spelled(**each) for each in options)} {purpose}".strip()
            for purpose, options in merged.items()
        ]
        error = OpenQuestionError(cause, advice=f"Pass {', or '.join(ways)}" if ways else "")
        error.choices = tuple(each for options in merged.values() for each in options)
        return error

    def _added(self, options: dict[str, Any]) -> dict[str, Any]:
        """An option that takes several values keeps those that it was given."""
        merged = dict(options)
        for name, earlier in {"ignore": self.ignore, "covariates": self.covariates}.items():
            if name in options and earlier:
                merged[name] = earlier + _listed(options[name])
        if "where" in options:
            where = dict(self.where)
            for name, wanted in options["where"].items():
                where[name] = where.get(name, []) + _listed(wanted)
            merged["where"] = {name: one_or_list(wanted) for name, wanted in where.items()}
        return merged


def one_or_list(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _text(name: Any) -> Any:
    return None if name is None else str(name)


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Mapping) or not np.iterable(given) else list(given)


def _names(given: Any) -> list[str]:
    return [] if given is None else list(dict.fromkeys(map(str, _listed(given))))


def _as_given(value: Any) -> Any:
    """A copy in plain types, which can be stored with a posterior."""
    if isinstance(value, Mapping):
        return {str(name): _as_given(each) for name, each in value.items()}
    if isinstance(value, str) or not np.iterable(value):
        return value.item() if isinstance(value, np.generic) else value
    return [_as_given(each) for each in value]
