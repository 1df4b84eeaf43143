"""What is to be drawn, in the same terms for every kind of result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bquantal.core import checks
from bquantal.core.checks import Floats
from bquantal.core.data import Counts
from bquantal.core.links import LINKS, Link
from bquantal.core.source import LevelLabel
from bquantal.core.syntax import option
from bquantal.core.table import Confidence
from bquantal.models.asymptotes import Asymptotes

type TableOf = Callable[[Any, str], pd.DataFrame]
"""The table of L_p for some p, or None for the result's own, and a side."""
type Trace = Callable[[Floats], Floats]
"""At some levels: the curve; then, if it has a band, the lower and upper limits."""

MOST_SERIES = 200


class Drawing(NamedTuple):
    """A plot that only lacks its axes. `caption` heads the legend; many `rows` need more height."""

    draw: Callable[[Any], None]
    caption: str = ""
    rows: int = 0


class Estimate(NamedTuple):
    """One L_p with its interval, or with its bound on one `side`."""

    p: float
    estimate: float
    lower: float
    upper: float
    side: str = "both"

    @property
    def name(self) -> str:
        return level_name(self.p)

    @property
    def ends(self) -> tuple[float, float]:
        """Of its bar. That of a bound starts at the estimate."""
        return (
            self.estimate if self.side == "upper" else self.lower,
            self.estimate if self.side == "lower" else self.upper,
        )


class Asked(NamedTuple):
    """The L_p to mark: for each side, its shares."""

    shares: dict[str, Any]
    confidence: Confidence

    @classmethod
    def checked(
        cls, p: Any = None, confidence: float = 0.95, side: str = "both", **bounds: Any
    ) -> Asked:
        shares = {
            name: bounds[name] for name in ("lower", "upper") if np.size(bounds.get(name, ()))
        }
        shares = {name: checks.probabilities(name, each) for name, each in shares.items()}
        if not shares:
            return cls({side: p}, Confidence.of(confidence, side))
        rule = "upper and lower name both the shares and their sides, so leave it out"
        checks.require(p is None, "p", p, rule)
        checks.require(side == "both", "side", side, rule)
        return cls(shares, Confidence.of(confidence, next(iter(shares))))

    def estimates(self, table_of: TableOf) -> list[Estimate]:
        """A p that the curve never reaches has NaN."""
        found = []
        for side, p in self.shares.items():
            table = table_of(p, side)
            rows = table[["p", "estimate", "lower", "upper"]].to_numpy().tolist()
            rows += [[each, *[np.nan] * 3] for each in table.attrs.get("unreached", ())]
            found += [Estimate._make([*row, side]) for row in rows]
        return found

    @property
    def limits(self) -> str:
        """Such as "95% interval"."""
        sides = list(self.shares)
        kind = "one-sided" if len(sides) > 1 else sides[0]
        return f"{100 * self.confidence.level:.10g}% " + (
            "interval" if kind == "both" else f"{kind} bound"
        )

    @property
    def band(self) -> str:
        """Each edge of a band is a one-sided bound, so two 95% bounds make a 90% band."""
        return f"{100 * self.confidence.two_sided:.10g}% band"


@dataclass
class Series:
    """One curve, with its rows and its L_p.

    Attributes:
        setting: Its group, and its values of the covariates.
        domain: The levels at which it is known.
        title: What the curve is, or why there is none.
        parts: Other curves to go with it, by name.
        along: The values of the numeric covariate at which `table_of` gives L_p.
    """

    data: Counts | None = None
    table_of: TableOf | None = None
    trace: Trace | None = None
    title: str = ""
    setting: dict[str, Any] = field(default_factory=dict)
    asymptotes: Asymptotes = field(default_factory=Asymptotes)
    domain: tuple[float, float] = (-np.inf, np.inf)
    parts: dict[str, Trace] = field(default_factory=dict)
    along: Floats | None = None


@dataclass
class Scene:
    """Curves on one axis of levels.

    Attributes:
        rest: Rows that belong to none of the curves.
        levels: Any that must be in view, beside those of the rows.
        absolute: Whether p is a probability, and not a share of the way from floor to ceiling.
        against: The covariate against which L_p is wanted, in place of the curves.
        outcomes: The words for a response and for none.
    """

    series: list[Series]
    label: LevelLabel
    log: bool
    asked: Asked | None = None
    link: Link = LINKS["logit"]
    rest: list[Series] = field(default_factory=list)
    levels: Sequence[float] = ()
    absolute: bool = False
    against: str | None = None
    outcomes: tuple[str, str] = ("response", "no response")

    def estimates(self) -> list[list[Estimate]]:
        """Those of each series."""
        asked = self.asked
        return [asked.estimates(s.table_of) if asked and s.table_of else [] for s in self.series]

    @property
    def rows(self) -> list[Counts]:
        return [each.data for each in self.series + self.rest if each.data is not None]

    @property
    def varying(self) -> list[str]:
        """The covariates in which the series differ."""
        settings = [each.setting for each in self.series]
        names = dict.fromkeys(name for each in settings for name in each)
        return [n for n in names if len({each[n] for each in settings if n in each}) > 1]

    @property
    def held(self) -> str:
        """What all series share, such as "at temp = 20"."""
        varying = self.varying
        shared = {n: x for each in self.series for n, x in each.setting.items() if n not in varying}
        return f"at {setting_text(shared, shared)}" if shared else ""


def level_name(p: float) -> str:
    """Such as "L99.9", with four digits of the nearer tail."""
    decimals = 3 - math.floor(math.log10(100 * min(p, 1 - p)))
    return f"L{round(100 * p, decimals):.12g}"


def setting_text(setting: Mapping[str, Any], names: Any) -> str:
    """Such as "lot = A, temp = 20". A group has its name alone."""
    cells = {name: setting[name] for name in names if name in setting}
    shown = {name: f"{x:.6g}" if isinstance(x, float) else str(x) for name, x in cells.items()}
    return ", ".join(
        text if name == "group" else f"{name} = {text}" for name, text in shown.items()
    )


def require_few(count: int, most: int = MOST_SERIES) -> None:
    rule = f"this plot shows at most {most}, so choose some groups, or settings with {option('at')}"
    checks.require(count <= most, "The number of curves", count, rule)
