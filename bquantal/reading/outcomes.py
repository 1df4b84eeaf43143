"""From the cells of the chosen columns to levels, responses and trials."""

import re
from typing import Any, NamedTuple

import numpy as np

from bquantal.core.answers import answer, plain
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.source import listed
from bquantal.reading import headings
from bquantal.reading.cells import Column, is_missing, number, shown_mark
from bquantal.reading.request import Request

_FRACTION = re.compile(r"(\d+)\s*(?:/|\u2044|out of|of)\s*(\d+)")
# Pairs of words whose meaning is not in doubt, beyond those that a live test takes.
_PAIRS = [
    ("cp", "pp"),
    ("complete", "partial"),
    ("positive", "negative"),
    ("pos", "neg"),
    ("+", "-"),
    ("detected", "notdetected"),
    ("correct", "incorrect"),
    ("hit", "miss"),
]
_LIKELY_RESPONSES = re.compile(
    r"fail|broke|break|fractur|crack|penetr|perfor|explo|deton|died|kill"
)
_NONDETECT = re.compile(
    r"undet\w*|nd|n\.d\.?|no(ct|cq|amp\w*)|not?detect\w*|nondetect|neg(ative)?|na|n/a|nan|-+|[<>].+"
)


class Outcomes(NamedTuple):
    """`trials` only if the cells themselves give them; `meaning` only if they are not counts."""

    responses: Floats
    trials: Floats | None = None
    meaning: str = ""

    @property
    def is_worded(self) -> bool:
        """Whether each cell is one result, and no count."""
        return bool(self.meaning) and self.trials is None


def holds_fractions(column: Column) -> bool:
    return bool(column.matching("/\u2044o", _FRACTION.fullmatch).any())


def refusal(column: Column, bad: np.ndarray, rule: str, request: Request) -> InputError:
    """A cell that cannot be used. If it holds no number, the user may choose to go on without."""
    cause, cell = f"{column.quoted(bad)}; {rule}.", column.cell(np.argmax(bad))
    if bad.all() or any(map(str.isdigit, str(cell))):
        return InputError(cause)
    leave = {"where": {column.name: f"not {'blank' if is_missing(cell) else cell}"}}
    return request.question(f"{cause} Mend it if you can.", {"to leave such rows out": leave})


def decimal_mark(columns: list[Column], separator: str, request: Request) -> str:
    """The mark that the numbers themselves show; where they could mean two things, a question."""
    doubtful = None
    for column in (column for column in columns if not column.is_typed):
        for cell in column.distinct:
            if mark := shown_mark(cell):
                return mark
            if mark == "" and doubtful is None and ("," in cell or separator == ";"):
                doubtful = column, cell
    if doubtful:
        column, cell = doubtful
        mark, other = ",." if "," in cell else ".,"
        raise request.question(
            f"{column.quoted(column.mapped(lambda each: each == cell))}, which could be thousands.",
            {"if that is a decimal mark": {"decimal": mark}, "if not": {"decimal": other}},
        )
    return "."


def numbers(column: Column, decimal: str, request: Request) -> Floats:
    values = column.numbers(decimal)
    if (bad := np.isnan(values)).any():
        cell, rule = str(column.cell(np.argmax(bad))), "it must be a number"
        if "%" in cell:
            rule = "give counts or plain numbers, not percentages"
        elif "control" in cell.lower():
            rule += ", and a control's level is 0"
        raise refusal(column, bad, rule, request)
    return values


def counts(column: Column, decimal: str, request: Request) -> Floats:
    values = numbers(column, decimal, request)
    if values.min() < 0:
        raise InputError(f"{column.quoted(values < 0)}; a count cannot be negative.")
    if values.max() > 2**53:
        raise InputError(f"{column.quoted(values > 2**53)}; that is too large for a count.")
    whole = np.rint(values)
    if (values != whole).any() and (bad := np.abs(values - whole) > 1e-9).any():
        raise InputError(
            f"{column.quoted(bad)}; it must be a whole number. Give counts of responses and of "
            "trials, not proportions."
        )
    return whole


def outcomes(column: Column, level: Floats, decimal: str, request: Request) -> Outcomes:
    if request.nondetects:
        return _detections(column, decimal, request)
    if request.responded is not None:
        return _marked(column, request.responded, request)
    if holds_fractions(column):
        return _fractions(column, request)
    if _holds_readings(column):
        raise request.question(
            f"{column.name!r} seems to hold readings, not counts.",
            {"if a number is a response and a blank is none": {"nondetects": True}},
        )
    if column.is_missing.any():
        raise refusal(column, column.is_missing, "every row needs its result", request)
    if column.values.min() == -1 and np.isin(column.values, (-1, 1)).all():
        raise _which_word(column, level, request)
    if column.is_typed or (column.is_number.all() and not isinstance(column.cell(0), bool)):
        return Outcomes(counts(column, decimal, request))
    return _words(column, level, decimal, request)


def _holds_readings(column: Column) -> bool:
    if column.is_number.all():
        return headings.has(column.name, headings.READINGS) and bool(column.values.max() > 1)
    values = column.values[column.is_number]
    return bool(((values > 1) & (values % 1 != 0)).any())


def _detections(column: Column, decimal: str, request: Request) -> Outcomes:
    values, cutoff = column.numbers(decimal), request.cutoff
    is_none = column.is_missing
    if not column.is_typed:
        is_none = is_none | column.mapped(lambda cell: bool(_NONDETECT.fullmatch(plain(cell))))
    if (bad := np.isnan(values) & ~is_none).any():
        raise refusal(
            column, bad, 'it must be a number, blank, or a word such as "Undetermined"', request
        )
    top = np.fmax.reduce(values)
    if cutoff is None and top % 1 == 0 and (values == top).sum() > 1 and (values % 1 > 0).any():
        raise request.question(
            f"{column.name!r} is often {top:g}, as some instruments write a non-detect.",
            {"if so": {"cutoff": int(top)}, "if those are responses": {"cutoff": int(top) + 1}},
        )
    meaning = f"a positive number{f' below {cutoff:g}' if cutoff else ''} in {column.name!r}"
    return Outcomes(((values > 0) & (values < (cutoff or np.inf))).astype(float), None, meaning)


def _fractions(column: Column, request: Request) -> Outcomes:
    def parts(cell: Any) -> tuple[Any, ...]:
        found = _FRACTION.fullmatch(str(cell))
        return tuple(map(float, found.groups())) if found else (np.nan, np.nan)

    first, second = column.mapped(parts, float).T
    if (bad := np.isnan(first)).any():
        raise refusal(column, bad, "like the other cells, it must be such as 7/8", request)
    # Under "dead/alive" the second number is not the total.
    are_misses = headings.suggests(column.name.rpartition("/")[2], "misses") and "/" in column.name
    trials = second + first * are_misses
    if (bad := first > trials).any():
        raise InputError(f"{column.quoted(bad)}: more responses than trials.")
    return Outcomes(first, trials, "counted by the first number of a cell such as 7/8")


def _marked(column: Column, word: Any, request: Request) -> Outcomes:
    if (empty := column.mapped(lambda cell: is_missing(cell) and cell != "None")).any():
        raise refusal(column, empty, "every row needs its result", request)
    kinds = column.mapped(plain, object)
    found, sizes = np.unique(kinds, return_counts=True)
    if plain(word) not in found:
        raise InputError(
            f"No cell of {column.name!r} is {word!r}; it holds {listed(column.distinct)}."
        )
    if len(found) > 2:
        rarest = found[np.where(found == plain(word), np.inf, sizes).argmin()]
        rule = f"there must be two results only, but it holds {listed(column.distinct)}"
        raise refusal(column, kinds == rarest, rule, request)
    is_response = kinds == plain(word)
    others = "".join(f", and not {column.cell(i)!r}" for i in np.flatnonzero(~is_response)[:1])
    meaning = f"{column.cell(is_response.argmax())!r} in {column.name!r}{others}"
    return Outcomes(is_response.astype(float), None, meaning)


def _words(column: Column, level: Floats, decimal: str, request: Request) -> Outcomes:
    kinds = set(map(plain, column.distinct))
    paired = next(({yes: 1, no: 0} for yes, no in _PAIRS if kinds & {yes, no} - {"-"}), {})

    def value(cell: Any) -> Any:
        known = paired.get(plain(cell), answer(cell))
        return number(cell, decimal) if known is None else known

    values = column.mapped(value, float)
    if not (unknown := ~np.isfinite(values)).any():
        if (bad := ~np.isin(values, (0, 1))).any():
            raise InputError(
                f"{column.quoted(bad)}, but other rows hold one result each, in words."
            )
        said = [cell for cell in column.distinct if value(cell)]
        meaning = f"{' or '.join(map(repr, said))} in {column.name!r}" if said else "in no row"
        return Outcomes(values, None, meaning)
    are_words = not any(character.isdigit() for kind in kinds for character in kind)
    if are_words and (len(kinds) <= 2 or unknown.mean() > 0.5):
        raise _which_word(column, level, request)
    rule = "it must be a count, or 0/1, yes/no, true/false or go/no-go, and not a percentage"
    raise refusal(column, unknown, rule, request)


def _which_word(column: Column, level: Floats, request: Request) -> InputError:
    """Suggest the word that sounds like damage, or else the one found at higher levels."""
    codes, found = column.coded
    means = np.bincount(codes, level) / np.bincount(codes)
    likeliest = max(
        range(len(found)),
        key=lambda place: (bool(_LIKELY_RESPONSES.match(plain(found[place]))), means[place]),
    )
    return request.question(
        f"{column.name!r} holds {listed(found)}. Say which is the response.",
        {"if that is the one": {"responded": found[likeliest]}},
    )
