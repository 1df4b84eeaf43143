"""The parts of a page. They hold plain text, which only the template turns into HTML."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import jinja2

from bquantal import __version__
from bquantal.core.errors import BquantalError


@dataclass
class Text:
    """A paragraph. Its `tone` is "plain", "verdict", "caution", or "gap" for a missing part."""

    text: str
    tone: str = "plain"


@dataclass
class Facts:
    """Names with their values. Definitions have each value as a paragraph."""

    pairs: Sequence[tuple[str, str]]
    caption: str = ""
    are_definitions: bool = False


@dataclass
class Card:
    """One headline figure."""

    heading: str
    value: str
    unit: str
    lines: list[str]


@dataclass
class Cards:
    cards: list[Card]


@dataclass
class Row:
    """`marks` are the letters of its footnotes. Its `style` may be "chosen" or "amended"."""

    cells: Sequence[str]
    marks: str = ""
    style: str = ""


@dataclass
class Table:
    """`styles` has "number", "word" or "text" for each column. Only text is wrapped."""

    caption: str
    headings: list[str]
    styles: list[str]
    rows: list[Row]
    method: str = ""
    footnotes: list[tuple[str, str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


@dataclass
class Figure:
    """`image` is a data URL."""

    caption: str
    image: str


@dataclass
class Listing:
    code: str


type Block = Text | Facts | Cards | Table | Figure | Listing


@dataclass
class Section:
    heading: str
    blocks: list[Block]
    # For the glossary, those that no table's method names.
    terms: tuple[str, ...] = ()
    goes_last: bool = False


@dataclass
class Page:
    """`kind` says what is reported, and the user's `fields` and our `facts` go under the title."""

    kind: str
    title: str
    facts: list[tuple[str, str]]
    sections: list[Section]
    fields: list[tuple[str, str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def html(self, digest: str) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        environment.filters["around_symbol"] = re.compile(r"\bL_p\b").split
        written = datetime.now().astimezone().isoformat(" ", "minutes")
        return environment.get_template("report.html").render(
            page=self, version=__version__, written=written, digest=digest
        )


def gap(what: str, why: str) -> Text:
    return Text(f"{what}: not given. {why}", "gap")


def attempt(what: str, build: Callable[[], Iterable[Block]]) -> list[Block]:
    """The blocks of one part, as far as the data allow, and then why they allow no more."""
    blocks: list[Block] = []
    try:
        blocks.extend(build())
    except BquantalError as error:
        blocks.append(gap(what, error.cause))
    return blocks


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def level_name(p: float) -> str:
    return f"L{100 * p:.10g}"
