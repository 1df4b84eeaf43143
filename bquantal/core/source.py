"""Where data came from, and what their levels are called."""

from typing import NamedTuple


class LevelLabel(NamedTuple):
    """The user's name and unit for the level, for tables and plots."""

    name: str = "level"
    unit: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name
