"""From a sheet to data: roles, rows, numbers, and then a look at all that was not used."""

from dataclasses import replace
from typing import Any

from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.source import LevelLabel, Source
from bquantal.reading import groups, headings, outcomes, rows, unused, validity, wide
from bquantal.reading.request import OpenQuestionError, Request
from bquantal.reading.roles import Roles, complete, named_roles
from bquantal.reading.sheet import Sheet
from bquantal.reading.trials import tallied, trials_of


def data_of(sheet: Sheet, request: Request, source: Source) -> Data:
    """`source` has the file's path and hash, to which the rest is added."""
    if not sheet.columns or not len(sheet.lines):
        raise InputError("There are no rows of data under the header.")
    sheet, request, stacked = wide.lengthened(sheet, request)
    roles = named_roles(sheet, request)
    try:
        complete(roles, sheet, request)
        selection = rows.select(sheet, roles, request)
    except OpenQuestionError as question:
        raise _with_marks(question, sheet, roles, request) from None
    sheet = selection.rest
    for index in roles.open(sheet):
        if marked := validity.question_on(sheet.columns[index], request):
            raise marked
    data, meaning = _parsed(sheet, roles, request)
    unused.require_harmless(sheet, roles, data, request)
    label = headings.label(sheet.header[roles.level])
    data.label = LevelLabel(label.name, label.unit or selection.unit)
    data.source = replace(
        source,
        sheet=sheet.name,
        rows=sheet.lines.nunique() if stacked else len(data),
        columns=_columns(sheet, roles, stacked),
        response=meaning,
        rows_left_out=selection.left_out,
        columns_left_out=[name for i, name in enumerate(sheet.header) if i not in roles.used],
        remarks=sheet.remarks,
    )
    return data


def _with_marks(
    question: OpenQuestionError, sheet: Sheet, roles: Roles, request: Request
) -> OpenQuestionError:
    """Rows marked as invalid are asked about at once, to spare the user a round."""
    if any("hidden_rows" in choice or "where" in choice for choice in question.choices):
        return question
    others = (i for i in roles.open(sheet) if {"ignore": sheet.header[i]} not in question.choices)
    marks = (validity.question_on(sheet.columns[i], request) for i in others)
    if not (marked := next(filter(None, marks), None)):
        return question
    both = OpenQuestionError(f"{question}\nAlso, {marked.cause}", advice=marked.advice)
    both.choices = question.choices + marked.choices
    return both


def _parsed(sheet: Sheet, roles: Roles, request: Request) -> tuple[Data, str]:
    """The data, and what counts as a response."""
    columns = sheet.columns
    numeric = [columns[i] for i in (*roles.counted, *roles.covariates.values())]
    decimal = (
        request.decimal or sheet.decimal or outcomes.decimal_mark(numeric, sheet.separator, request)
    )
    level = outcomes.numbers(columns[roles.level], decimal, request)
    found = outcomes.outcomes(columns[roles.responses], level, decimal, request)
    found = tallied(sheet, roles, found, decimal, request)
    trials = trials_of(sheet, roles, found, decimal, request)
    if request.group is None:
        roles.groups = groups.guessed_groups(sheet, roles, level, request)
    covariates = {
        name: groups.covariate_of(columns[i], decimal, request, keeps_types=not sheet.separator)
        for name, i in roles.covariates.items()
    }
    group = groups.group_of([columns[i] for i in roles.groups], request)
    # As integers, the counts need not be checked for fractions again.
    responses, tested = (each.astype(int) for each in (found.responses, trials))
    data = Data(level, responses, tested, group, covariates=covariates or None)
    name = sheet.header[roles.responses]
    if found.meaning:
        return data, found.meaning
    if roles.each:
        return data, f"counted in {name!r}, out of {roles.each:g} each"
    is_single = roles.trials is None and roles.misses is None
    return data, f"1 in {name!r}, and each row is one specimen" if is_single else ""


def _columns(sheet: Sheet, roles: Roles, stacked: dict[str, list[str]]) -> dict[str, list[str]]:
    places: dict[str, Any] = {
        "level": [roles.level],
        "responses": [roles.responses],
        "trials": [roles.trials],
        "non-responses": [roles.misses],
        "group": roles.groups,
        "covariates": list(roles.covariates.values()),
        "rows chosen by": list(roles.where.values()),
    }
    names = {
        role: [
            name
            for i in each
            if i is not None
            for name in stacked.get(sheet.header[i], [sheet.header[i]])
        ]
        for role, each in places.items()
    }
    return {role: each for role, each in names.items() if each}
