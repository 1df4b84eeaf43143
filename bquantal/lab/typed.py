"""What an operator types: a result, a level and a note, or a command."""

import re
from typing import NamedTuple

from bquantal.core.answers import answer, plain
from bquantal.core.errors import InputError
from bquantal.lab.heading import NO_TEST, OUTCOMES, Heading

_SHORT = {"u": "undo", "q": "quit", "?": "help"}
_NOTE = re.compile(r"#|(?<!\S)note(?::|(?!\S))", re.IGNORECASE)
_AT = re.compile(r"(?<!\S)at(?!\S)", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Entry(NamedTuple):
    """`action` is "tell", "skip", "correct", "undo", "note", "history", "help" or "quit"."""

    action: str
    response: int | None = None
    level: float | None = None
    note: str = ""
    run: int | None = None


def entry_of(line: str, heading: Heading) -> Entry:
    """From `RESULT [at LEVEL] [# NOTE]`, where `correct RUN` may come first, or from a command."""
    text, note = _split(_NOTE, line)
    note = note or ""
    command = _SHORT.get(plain(text), plain(text))
    if command in ("undo", "history", "help", "quit"):
        if note and command != "undo":
            raise InputError(f"{command} takes no note.")
        return Entry(command, note=note)
    if note and not text:
        return Entry("note", note=note)
    text, at = _split(_AT, text)
    level = None if at is None else level_of(at, heading.unit)
    if not re.match(r"correct\b", text, re.IGNORECASE):
        return result_of(text, heading)._replace(level=level, note=note)
    run, *result = text.split()[1:] or [""]
    if not run.isdecimal() or (not result and level is None):
        raise InputError("After correct, give the run's number, and its right result or level.")
    response = response_of(" ".join(result), heading) if result else None
    return Entry("correct", response, level, note, int(run))


def result_of(word: str, heading: Heading) -> Entry:
    return Entry("skip") if plain(word) in NO_TEST else Entry("tell", response_of(word, heading))


def response_of(word: str, heading: Heading) -> int:
    """The test's own words come first. Where they reverse a usual one, such as "no fire" for a
    response, the other usual words could mean either, and are refused."""
    if (own := heading.response(word)) is not None:
        return own
    is_reversed = any(answer(heading.word(response)) == 1 - response for response in (0, 1))
    if (usual := answer(word)) is not None and (not is_reversed or plain(word).isdecimal()):
        return usual
    raise InputError(f"{word!r} is not a result such as {result_words(heading)}.")


def result_words(heading: Heading) -> str:
    first, second = ("yes", "no") if heading.outcomes == OUTCOMES else heading.outcomes
    return f"1 or {first}, 0 or {second}"


def level_of(text: str, unit: str = "") -> float:
    """A number with a decimal point or comma, which the test's unit may follow."""
    digits = text.strip().removesuffix(unit).strip().replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(digits):
        raise InputError(f"{text!r} is not a level{unit and ' in '}{unit}.")
    if _THOUSANDS.fullmatch(digits):
        whole, fraction = digits.replace(",", ""), digits.replace(",", ".")
        raise InputError(f"{digits} could be {whole} or {fraction}. Type one of those.")
    return float(digits.replace(",", "."))


def _split(mark: re.Pattern[str], text: str) -> tuple[str, str | None]:
    first, *rest = mark.split(text, maxsplit=1)
    return first.strip(), rest[0].strip() if rest else None
