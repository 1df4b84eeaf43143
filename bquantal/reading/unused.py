"""Whether a column that was not used could change the answer. If so, the user is asked."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bquantal.core.answers import plain
from bquantal.core.data import Data
from bquantal.core.source import listed
from bquantal.reading import headings, patterns, validity
from bquantal.reading.cells import Column
from bquantal.reading.explains import NullModel, Terms
from bquantal.reading.request import OpenQuestionError, Request, one_or_list
from bquantal.reading.roles import Roles
from bquantal.reading.sheet import Sheet

# The chance that harmless columns stop a read, shared among them.
FALSE_ALARMS = 0.01
# Large data are judged on a part. An effect that so many rows do not show is small.
_MOST_GROUPS, _BLOCKS, _BLOCK_ROWS = 20, 10, 400
_LEVELS_OF_A_SERIES, _RISES_BEYOND_CHANCE = 3, 5
_DAYS = headings.vocabulary("day days")
_UNIT = re.compile(r"[^\W\d]{2,6}|[%VANJMgms]|\D+/.+")


def require_harmless(sheet: Sheet, roles: Roles, data: Data, request: Request) -> None:
    if not (unused := roles.open(sheet)):
        return
    rows = _part(data)
    judge = _Judge(sheet, roles, data.subset(rows), request)
    tests: list[tuple[Column, Terms]] = []
    for index in unused:
        whole = sheet.columns[index]
        _require_one_unit(whole, data, request)
        column = whole.take(rows)
        if not column.varies or judge.only_numbers_rows(whole) or judge.is_settled(column):
            continue
        if judge.restates_outcome(column) and not judge.tracks_level(column):
            continue
        if question := validity.question_on(whole, request, by_shape=True):
            raise question
        judge.require_no_rival(column)
        judge.require_no_groups(column)
        tests += [(column, terms) for terms in judge.terms(column)]
    if tests and judge.data.has_both_outcomes:
        p_value, column = min(
            ((judge.null_model.p_value(terms), column) for column, terms in tests),
            key=lambda pair: pair[0],
        )
        if p_value < FALSE_ALARMS / len(tests):
            raise judge.question_on(
                column,
                f"The column {column.name!r} explains the responses beyond "
                f"{sheet.header[roles.level]!r} (P = {max(p_value, 1e-16):.1g}).",
            )


def _require_one_unit(column: Column, data: Data, request: Request) -> None:
    """A level of 500 µg is not above one of 1 mg. A control needs no unit."""
    parts = headings.words(column.name)
    if parts[-1:] not in (["unit"], ["units"]) or headings.has(column.name, headings.AFTER_EFFECTS):
        return
    # A unit under test has a number or a letter for a name.
    is_dosed = ~column.is_missing & (data.level != 0)
    units = column.take(is_dosed)
    if 2 * sum(bool(_UNIT.fullmatch(str(cell))) for cell in units.distinct) <= len(units.distinct):
        return
    spellings = pd.factorize(units.mapped(plain, object))[0]
    groups = np.zeros(len(data), int) if data.group_codes is None else data.group_codes
    if not patterns.determines(groups[is_dosed], spellings):
        raise request.question(
            f"{column.name!r} holds {listed(units.distinct)}. Put all levels in one unit.",
            {"if that is not the level's unit": {"ignore": column.name}},
        )


def _part(data: Data) -> np.ndarray:
    """Whole groups, and blocks of rows spread through them."""
    rows = np.arange(len(data))
    if len(data.group_names) > _MOST_GROUPS:
        step = -(-len(data.group_names) // _MOST_GROUPS)
        rows = rows[data.group_codes % step == 0]
    if len(rows) > _BLOCKS * _BLOCK_ROWS:
        starts = np.linspace(0, len(rows) - _BLOCK_ROWS, _BLOCKS).astype(int)
        rows = rows[np.add.outer(starts, np.arange(_BLOCK_ROWS)).ravel()]
    return rows


class _Judge:
    """The rules, on one part of the data."""

    def __init__(self, sheet: Sheet, roles: Roles, data: Data, request: Request) -> None:
        self.data, self.request = data, request
        self.level_name = sheet.header[roles.level]
        self.responses_name = sheet.header[roles.responses]
        self.group_names = [sheet.header[i] for i in roles.groups]
        self.is_single = bool(data.trials.max() <= 1)
        self.groups = np.zeros(len(data), int) if data.group_codes is None else data.group_codes
        # What the user has already told apart: groups, and the settings of the covariates.
        known = [self.groups, *(each.values for each in data.covariate_columns)]
        self.strata = _codes(*known)
        self.cells = _codes(self.groups, data.level)

    def only_numbers_rows(self, column: Column) -> bool:
        """Specimens are often numbered after sorting by outcome, which says nothing of a cause."""
        is_counter = self.is_single and headings.has(column.name, headings.INCIDENTAL)
        if headings.suggests(column.name, "level"):
            return False
        return patterns.is_running(column) or (is_counter and patterns.steps_by_one(column) >= 0.5)

    def restates_outcome(self, column: Column) -> bool:
        """As survivors or a percentage do, or a residual velocity that is 0 for every stop."""
        data = self.data
        if self.is_single:
            # Two lots, of which one always responded, also give two labels in two blocks.
            codes = column.coded[0]
            is_alike = any(len(np.unique(codes[data.responses == each])) == 1 for each in (0, 1))
            is_two_lots = len(column.distinct) == 2 and patterns.is_in_blocks(codes)
            return is_alike and patterns.determines(codes, data.responses) and not is_two_lots
        values = Column("", column.cells.map(lambda cell: str(cell).rstrip("% "))).values
        forms = (
            data.responses / np.maximum(data.trials, 1),
            data.trials - data.responses,
            data.responses,
        )
        return any(abs(patterns.correlation(values, form)) > 0.9995 for form in forms)

    def is_settled(self, column: Column) -> bool:
        """Whether it adds nothing to the level, or the user has chosen against it."""
        request, name = self.request, column.name
        if request.group == [] and (headings.suggests(name, "group") or self._names_groups(column)):
            return True
        if request.trials is not None and headings.suggests(name, "trials"):
            return True
        is_named = self._is_named_as_responses(name)
        if is_named and request.responses and self._could_be_responses(column):
            return True
        if headings.is_outcome(name):
            return bool(request.responses) or not is_named
        return self._converts_level(column) or (
            request.level is not None and self.tracks_level(column)
        )

    def _is_named_as_responses(self, name: str) -> bool:
        """Beside a column of accuracy, "response" may be only the key that was pressed."""
        is_accuracy = self.is_single and not headings.ACCURACY.isdisjoint(headings.words(name)[-1:])
        return is_accuracy or headings.suggests(name, "responses")

    def _could_be_responses(self, column: Column) -> bool:
        return bool((column.values <= self.data.trials).all()) or len(column.distinct) == 2

    def require_no_rival(self, column: Column) -> None:
        """A column that could as well hold the level or the responses."""
        name, request = column.name, self.request
        if self._is_named_as_responses(name):
            if self._could_be_responses(column):
                raise self._either("responses", self.responses_name, name)
        elif request.level is None and column.holds_numbers:
            shared = set(headings.words(name)) & set(headings.words(self.level_name))
            is_namesake = any(headings.suggests(word, "level") for word in shared)
            is_likelier = (
                headings.has(self.level_name, headings.CONDITIONS)
                and not headings.has(name, headings.INCIDENTAL)
                and len(column.distinct) > len(np.unique(self.data.level))
            )
            if is_namesake or is_likelier or self.tracks_level(column):
                raise self._either("level", self.level_name, name)

    def _either(self, role: str, chosen: str, other: str) -> OpenQuestionError:
        cause = f"The columns {chosen!r}, {other!r} could each hold the {role}."
        return self.request.question(cause, {"": [{role: other}, {role: chosen}]})

    def _converts_level(self, column: Column) -> bool:
        """The level again, in other units or as its logarithm."""
        level, values = self.data.level, column.values
        if not column.holds_numbers or not np.ptp(level):
            return False
        if self.tracks_level(column):
            return np.allclose(values, level, 1e-9, 0)
        with np.errstate(all="ignore"):
            pairs = (
                (level, values),
                (np.log(level), values),
                (level, np.log(values)),
                (1 / level, values),
            )
        return any(abs(patterns.correlation(*pair)) > 0.9999 for pair in pairs)

    def tracks_level(self, column: Column) -> bool:
        """Nearly the same numbers, as aimed and measured levels are."""
        level, values = self.data.level, column.values
        if not column.holds_numbers or patterns.correlation(level, values) < 0.6:
            return False
        distinct = np.unique(values[column.is_number])
        numbers_levels = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
        with np.errstate(all="ignore"):
            apart = np.abs(values - level)[column.is_number]
            is_near = np.median(apart / np.maximum(np.abs(level[column.is_number]), 1e-300)) < 0.3
        return bool(is_near and not numbers_levels)

    def require_no_groups(self, column: Column) -> None:
        if self._is_cumulative(column):
            cause = f"Counts only grow with {column.name!r}, as if specimens were counted again."
            raise self.question_on(column, cause)
        if self._names_groups(column):
            cause = f"The column {column.name!r} seems to name groups, which would be pooled."
            raise self.question_on(column, cause)

    def _is_cumulative(self, column: Column) -> bool:
        """Whether, at each level, the total never falls from one day to the next."""
        if self.is_single or not (headings.has(column.name, _DAYS) and column.is_number.all()):
            return False
        series = _codes(self.strata, self.data.level)
        totals = pd.Series(self.data.responses).groupby([series, column.values]).sum()
        steps = totals.groupby(level=0).diff().dropna()
        return bool((steps >= 0).all() and (steps > 0).sum() >= _RISES_BEYOND_CHANCE)

    def _names_groups(self, column: Column) -> bool:
        """Whether, within the known groups, several of its labels each have a series of levels."""
        name, (codes, labels) = column.name, column.coded
        is_named = headings.suggests(name, "group") or bool(headings.candidates([name], "level"))
        has_own_curves = {*headings.words(name)} - {"id", "name"} <= headings.OWN_CURVES
        has_own_curves &= headings.has(name, headings.OWN_CURVES) and not self.tracks_level(column)
        if not (is_named or has_own_curves) and (
            headings.has(name, headings.INCIDENTAL) or patterns.is_bookkeeping(column)
        ):
            return False
        if 2 * len(labels) > len(codes) or column.is_empty.mean() > 0.25:
            return False
        rows = pd.DataFrame({"stratum": self.strata, "label": codes, "level": self.data.level})
        pairs = rows.drop_duplicates()
        sizes = pairs.groupby(["stratum", "label"]).size()
        is_block = patterns.is_in_blocks(_codes(self.strata, codes))
        # Two levels make a series too, if every name heads a block of its own.
        is_short = is_block and sizes.min() == 2 and not (column.holds_numbers or self.is_single)
        is_series = sizes >= _LEVELS_OF_A_SERIES - is_short
        if is_series.groupby("stratum").sum().max() < 2:
            return False
        if has_own_curves:
            return True
        if self.is_single:
            # Any label that is scattered among single specimens meets several levels.
            return is_block and (is_named or not column.holds_numbers)
        # Numbers can repeat by chance, but hardly in blocks or with the same levels.
        is_crossed = 2 * len(pairs[["stratum", "level"]].drop_duplicates()) <= len(pairs) + 2
        is_planned = is_series.all() and (is_crossed or is_named or is_block)
        return bool(not column.holds_numbers or is_planned)

    def terms(self, column: Column) -> list[Terms]:
        """How it could shift the curve: by its labels, or in step with its numbers."""
        codes, count = column.coded[0], len(column.distinct)
        if patterns.determines(self.strata, codes) and self.strata.max() < len(codes) / 2:
            return []
        # A label for each of a fixed set of levels would only test the curve's shape.
        levels = self.cells.max() + 1
        is_tabulated = (not self.is_single or 2 * levels <= len(codes)) and 2 * count > levels
        if is_tabulated and patterns.determines(self.cells, codes) and self._follows_level(column):
            return []
        found = [Terms.of_numbers(column.values)] if column.holds_numbers and count > 2 else []
        if count <= len(codes) / (4 if self.is_single else 2) or count == 2:
            found.append(Terms.of_labels(codes))
        return found

    def _follows_level(self, column: Column) -> bool:
        """Whether levels repeat, or its labels lie in one stretch of levels each."""
        order = np.lexsort([self.data.level, self.groups])
        if self.cells.max() + 1 <= len(column) / 2:
            return True
        if not column.holds_numbers:
            return patterns.is_in_blocks(_codes(self.groups, column.coded[0])[order])
        steps = np.diff(column.values[order])[np.diff(self.groups[order]) == 0]
        return not ((steps > 0).any() and (steps < 0).any())

    @cached_property
    def null_model(self) -> NullModel:
        data = self.data
        known = [
            Terms.of_labels(each.values + 1) if each.levels else Terms.of_numbers(each.values)
            for each in data.covariate_columns
            if each.is_known.any()
        ]
        return NullModel(data.level, data.responses, data.trials, self.groups, known)

    def question_on(self, column: Column, cause: str) -> OpenQuestionError:
        name, request = column.name, self.request
        could_group = request.group != [] and 2 * len(column.distinct) <= len(column)
        could_group &= not column.is_empty.any()
        could_be_level = (
            request.level is None and column.is_number.all() and len(column.distinct) > 2
        )
        # As PsychoPy's key is "None" in a trial that timed out.
        gaps = column.take(column.is_missing & ~column.is_empty).distinct
        choices: dict[str, Any] = {
            "to leave out the rows without one": gaps and {"where": {name: f"not {gaps[0]}"}},
            "for a curve each": could_group and {"group": one_or_list([*self.group_names, name])},
            "to use it in a formula": {"covariates": name},
            "if it is the level": could_be_level and {"level": name},
            "to pool over it": {"ignore": name},
        }
        return request.question(cause, choices)


def _codes(*columns: np.ndarray) -> np.ndarray:
    """A number for each distinct row."""
    table = np.nan_to_num(np.column_stack(columns))
    return np.unique(table, axis=0, return_inverse=True)[1].ravel()
