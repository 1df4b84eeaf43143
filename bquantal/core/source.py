"""Where data came from, and what their levels are called."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

_MOST_NAMES = 12


class LevelLabel(NamedTuple):
    """The user's name and unit for the level, for tables and plots."""

    name: str = "level"
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass(frozen=True)
class Source:
    """What `bq.read` used of a file, and what it left out.

    Attributes:
        path, sheet, sha256: The file, its sheet, and the hash of its bytes. None for a DataFrame.
        options: The keyword arguments with which `bq.read` gives these data again.
        rows: How many rows were used.
        columns: The headings that were used, for each role.
        response: What counts as a response, in words.
        rows_left_out: The numbers of the lines or rows that were passed over, for each reason.
            Each is a run, [first, last].
        columns_left_out: The headings that were not used.
        remarks: Sentences on anything else that was left out, such as other sheets.
    """

    path: str | None = None
    sheet: str | None = None
    sha256: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    rows: int = 0
    columns: dict[str, list[str]] = field(default_factory=dict)
    response: str = ""
    rows_left_out: dict[str, list[list[int]]] = field(default_factory=dict)
    columns_left_out: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def describe(self) -> list[str]:
        """A few sentences, for the summary of a result."""
        place = (self.path or "a DataFrame") + (f", sheet {self.sheet!r}" if self.sheet else "")
        roles = "; ".join(f"{role} {listed(names)}" for role, names in self.columns.items())
        lines = [f"Read {_rows(self.rows)} of {place}{roles and ': '}{roles}."]
        lines += [f"A response is {self.response}."] * bool(self.response)
        noun = "line" if self.path and not self.sheet else "row"
        for reason, runs in self.rows_left_out.items():
            count = sum(last - first + 1 for first, last in runs)
            shown = [str(a) if a == b else f"{a}-{b}" for a, b in runs[:_MOST_NAMES]]
            where = ", ".join(shown + ["..."] * (len(runs) > _MOST_NAMES))
            lines.append(f"Left out {_rows(count)} ({noun}{'s' * (count > 1)} {where}): {reason}.")
        if self.columns_left_out:
            lines.append(f"Columns not used: {listed(self.columns_left_out)}.")
        return lines + self.remarks

    def __str__(self) -> str:
        return "\n".join(self.describe())

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text: str) -> Source:
        return cls(**json.loads(text))


def listed(names: list[Any]) -> str:
    """Headings or cells in quotes, and only the first few of many."""
    more = len(names) - _MOST_NAMES
    return ", ".join(map(repr, names[:_MOST_NAMES])) + f" and {more:,} more" * (more > 0)


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"
