"""From the text of an option to the value that Python takes."""

import re
from pathlib import Path
from typing import Any

import click

# A heading may have a sign of its own in brackets, as "Valid (1=yes)" does.
_PAIR = re.compile(r"((?:\([^()]*\)|\[[^][]*\]|[^=])++)=(.*)", re.DOTALL)


class NumberOr(click.ParamType):
    """A number, or one of some words. Without words, any other text is passed on as it is."""

    def __init__(self, *words: str, number: Any = click.FLOAT) -> None:
        self.words, self.number = words, number
        self.name = "|".join([number.name, *words]) if words else "text"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "|".join([self.number.name.upper(), *self.words]) if self.words else "TEXT"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        try:
            return self.number.convert(value, param, ctx)
        except click.BadParameter:
            if self.words and value not in self.words:
                self.fail(
                    f"{value!r} is not a valid {self.number.name}, or {' or '.join(self.words)}."
                )
            return value


class Limit(NumberOr):
    """One side of a range, which `none` leaves open."""

    def __init__(self) -> None:
        super().__init__("none")

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return None if value == "none" else super().convert(value, param, ctx)


class Column(click.ParamType):
    """A column's name, or `none` for False."""

    name = "column"

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return False if value == "none" else value


class NewFile(click.Path):
    """A file to write. Its ending is checked, so that a slip cannot overwrite the data."""

    def __init__(self, *endings: str) -> None:
        super().__init__(dir_okay=False, path_type=Path)
        self.endings = endings

    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        path: Any = super().convert(value, param, ctx)
        if path.suffix.lower() not in self.endings:
            self.fail(f"the name must end in {', '.join(self.endings)}.")
        if not path.parent.is_dir():
            self.fail(f"there is no folder {path.parent}.")
        return path


def as_list(_: Any, __: Any, values: Any) -> list[Any] | None:
    return list(values) or None


def one_or_list(_: Any, __: Any, values: Any) -> Any:
    return values[0] if len(values) == 1 else list(values) or None


def as_dict(_: Any, __: Any, pairs: Any) -> dict[str, Any] | None:
    """From NAME=VALUE. A name that is repeated has a list of values."""
    found: dict[str, list[str]] = {}
    for pair in pairs:
        if not (parts := _PAIR.fullmatch(pair)):
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE.")
        found.setdefault(parts[1], []).append(parts[2])
    return {name: one_or_list(None, None, values) for name, values in found.items()} or None


def as_allocation(_: Any, __: Any, rows: Any) -> dict[str, Any] | None:
    return dict(zip(("level", "trials"), zip(*rows, strict=True), strict=True)) if rows else None


def as_ranges(_: Any, __: Any, rows: Any) -> dict[float, Any] | None:
    ranges = {p: tuple(limits) for p, *limits in rows}
    if len(ranges) < len(rows):
        raise click.BadParameter("give one range for each P.")
    return ranges or None
