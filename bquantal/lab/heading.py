"""What a test is, in its user's words. It heads the journal and the report."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from bquantal.core.answers import answer, plain
from bquantal.core.errors import InputError
from bquantal.core.source import LevelLabel
from bquantal.core.syntax import spelled
from bquantal.lab.journal import Event

OUTCOMES = ("response", "no response")
NO_TEST = ("skip", "notest")
# What an operator may type at the prompt, other than an outcome.
COMMANDS = (*NO_TEST, "undo", "u", "correct", "note", "history", "help", "quit", "q", "at")


class Heading(NamedTuple):
    """`outcomes` has the word for a response, and then that for none."""

    title: str = ""
    level_name: str = "level"
    unit: str = ""
    fields: Mapping[str, str] = {}
    outcomes: tuple[str, str] = OUTCOMES
    planned_runs: int | None = None

    @classmethod
    def checked(
        cls, title: Any, label: LevelLabel, fields: Any, outcomes: Any, planned_runs: int | None
    ) -> Heading:
        if not isinstance(fields := fields or {}, Mapping):
            raise InputError(f"fields is {fields!r}; give them as {spelled(fields={'lot': 'A7'})}.")
        for name, value in fields.items():
            if isinstance(value, list):
                raise InputError(f"The field {name!r} has {len(value)} values; give it one.")
        fields = {str(name): str(value) for name, value in fields.items()}
        words = OUTCOMES if outcomes is None else _checked_outcomes(outcomes)
        return cls(str(title or ""), label.name, label.unit, fields, words, planned_runs)

    @classmethod
    def of(cls, start: Event) -> Heading:
        """From a journal's first line. Format version 1 has none of it."""
        heading = cls(**{name: start[name] for name in cls._fields if name in start})
        first, second = heading.outcomes
        return heading._replace(fields=dict(heading.fields), outcomes=(first, second))

    @property
    def label(self) -> LevelLabel:
        return LevelLabel(self.level_name, self.unit)

    def word(self, response: int) -> str:
        return self.outcomes[1 - response]

    def response(self, word: str) -> int | None:
        """1 or 0 for one of the test's own two words, and else None."""
        return {plain(self.word(response)): response for response in (0, 1)}.get(plain(word))

    def amount(self, level: float) -> str:
        return f"{level:.10g} {self.unit}".rstrip()

    def has_ended(self, runs: int) -> bool:
        return self.planned_runs is not None and runs >= self.planned_runs

    def ending(self, runs: int) -> str:
        """For a test that has ended."""
        beyond = runs - (self.planned_runs or 0)
        text = f"the test has ended at its {self.planned_runs} planned runs"
        return text + f", and has {beyond} more" * (beyond > 0)

    def describe(self) -> list[str]:
        fields = "; ".join(f"{name}: {value}" for name, value in self.fields.items())
        return [line for line in (self.title, fields) if line]


def _checked_outcomes(outcomes: Any) -> tuple[str, str]:
    is_pair = (
        isinstance(outcomes, Sequence) and not isinstance(outcomes, str) and len(outcomes) == 2
    )
    if not is_pair or not all(isinstance(word, str) and word.strip() for word in outcomes):
        raise InputError(f"outcomes is {outcomes!r}; give two words, that for a response first.")
    first, second = (" ".join(word.split()) for word in outcomes)
    if plain(first) == plain(second):
        raise InputError(f"The outcomes {first!r} and {second!r} are the same word.")
    for word, response in ((first, 1), (second, 0)):
        parts = {plain(word), *map(plain, word.split())}
        if "#" in word or parts.intersection(COMMANDS):
            raise InputError(f"The outcome {word!r} has another meaning at the prompt.")
        if plain(word).isdecimal() and answer(word) == 1 - response:
            raise InputError(f"The outcome {word!r} is reversed: 1 is always a response.")
    return first, second
