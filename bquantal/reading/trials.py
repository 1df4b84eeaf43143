"""The number tested in each row."""

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.syntax import option
from bquantal.reading import headings
from bquantal.reading.outcomes import Outcomes, counts
from bquantal.reading.request import Request
from bquantal.reading.roles import TALLY, Roles, is_frequency
from bquantal.reading.sheet import Sheet


def tallied(
    sheet: Sheet, roles: Roles, found: Outcomes, decimal: str, request: Request
) -> Outcomes:
    """In a tally each row has one result, and the user names the column of how many had it."""
    if not (found.is_worded and request.trials and roles.trials is not None):
        return found
    if not is_frequency(column := sheet.columns[roles.trials]):
        return found
    tested = counts(column, decimal, request)
    meaning = f"{found.meaning}, and {column.name!r} says how many had each row's result"
    return Outcomes(found.responses * tested, tested, meaning)


def trials_of(
    sheet: Sheet, roles: Roles, found: Outcomes, decimal: str, request: Request
) -> Floats:
    """From a column, a given number, the cells themselves, or the sum with the misses."""
    results, responses = sheet.columns[roles.responses], found.responses
    if found.is_worded:
        roles.misses = None
    counted = responses
    if roles.misses is not None:
        counted = responses + counts(sheet.columns[roles.misses], decimal, request)
    if roles.trials is not None:
        column = sheet.columns[roles.trials]
        trials, origin = counts(column, decimal, request), f"in {column.name!r}"
        _require_counts(sheet, roles, found, trials, request)
        if (short := counted > trials).any() and not (responses > trials).any():
            raise InputError(f"{column.quoted(short)}; that is fewer than the row counts.")
    elif roles.each:
        trials, origin = np.full(len(responses), roles.each), f"that {option('trials')} gives"
        if found.is_worded and roles.each > 1:
            raise InputError(
                f"{results.name!r} has one result a row, so {option('trials')} cannot apply."
            )
    elif found.trials is not None:
        return found.trials
    elif roles.misses is not None:
        return counted
    elif responses.max() > 1:
        raise _none_found(sheet, roles, responses, request)
    else:
        return np.ones(len(responses))
    if (excess := responses > trials).any():
        raise InputError(
            f"{results.name!r} in {results.place(row := excess.argmax())} is {responses[row]:g}, "
            f"more than the {trials[row]:g} tested {origin}."
        )
    if found.trials is not None and (differs := found.trials != trials).any():
        raise InputError(
            f"{results.quoted(differs)}, which disagrees with the number tested {origin}."
        )
    return trials


def _none_found(sheet: Sheet, roles: Roles, responses: Floats, request: Request) -> InputError:
    cause = (
        f"{sheet.columns[roles.responses].quoted(responses > 1)}, but nothing says how many were "
        f"tested. Give their column, or the number that all rows share, with {option('trials')}"
    )
    others = [sheet.columns[i] for i in roles.open(sheet)]
    fitting = [
        each for each in others if ((each.values >= responses) & (each.values % 1 == 0)).all()
    ]
    choices = [{"trials": each.name} for each in fitting[:3]]
    return request.question(cause + "." * bool(choices), {"if that holds them": choices})


def _require_counts(
    sheet: Sheet, roles: Roles, found: Outcomes, trials: Floats, request: Request
) -> None:
    """The responses may not be counts out of these trials."""
    results, tested = sheet.header[roles.responses], sheet.columns[roles.trials or 0].name
    responses, has_frequencies = found.responses, is_frequency(sheet.columns[roles.trials or 0])
    top = responses.max()
    if found.trials is not None or (trials == 1).all():
        return
    single = {"if each row is one specimen": {"trials": False}}
    cause = f"{results!r} has one result a row, so {tested!r} may not be the number tested."
    if found.is_worded:
        if request.trials:
            raise InputError(cause, advice=f"Do not give {option('trials')}")
        raise request.question(cause, {TALLY: has_frequencies and {"trials": tested}} | single)
    if request.trials:
        return
    confirmed = {"if these are counts": {"trials": tested}}
    if top == 1 and len(trials) > 2:
        if has_frequencies and _is_tally(sheet.columns[roles.level].values, responses, trials):
            tally = {TALLY: {"trials": tested, "responded": "1"}}
            raise request.question(cause, tally | confirmed)
        is_index = (np.diff(trials) > 0).all() or (responses > trials).any()
        if is_index or headings.has(tested, headings.VAGUE_TRIALS) or _too_even(responses, trials):
            raise request.question(cause, single | confirmed)
        if sheet.name and responses.min() == 0 and trials.min() > 1:
            cause = f"{results!r} holds only 0 and 1, which is how a workbook stores 0% and 100%."
            raise request.question(cause, confirmed)
    if headings.has(results, headings.MAYBE_SHARES) and 1 < top <= 100 < trials.max():
        raise request.question(
            f"{results!r} may hold percentages, but counts are needed.", confirmed
        )


def _is_tally(level: Floats, responses: Floats, trials: Floats) -> bool:
    """Whether levels have a row for each result, and the numbers beside them differ."""
    both = np.intersect1d(level[responses == 0], level[responses == 1])
    return len(both) > 1 and bool(trials.max() > 1.5 * trials.min())


def _too_even(responses: Floats, trials: Floats) -> bool:
    """Whether counts with so many responses would probably have included a 2."""
    share = responses.sum() / trials.sum()
    at_most_one = (1 - share) ** np.maximum(trials - 1, 0) * (1 + share * np.maximum(trials - 1, 0))
    return bool(responses.min() == 0 and np.prod(at_most_one) < 0.5)
