"""Ticks chosen when the figure is drawn, so that their labels fit the room that there is."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib.textpath import text_to_path
from matplotlib.ticker import Formatter, Locator, MaxNLocator, ScalarFormatter

from bquantal.core.checks import Floats

_MOST_TICKS = 9
# Levels outside this range are written as powers of ten.
_PLAIN = 1e-4, 1e6
_PERCENTS = (50, 10, 1, 0.1, 0.01, 1e-3, 1e-4, 30, 5, 1e-5, 1e-6, 1e-7)


class Spaced(Locator):
    """Round numbers, as many as fit. `apart` are ticks beyond a break, outside the `span`."""

    axis: Any

    def __init__(
        self, span: tuple[float, float] | None = None, apart: Any = (), whole: bool = False
    ) -> None:
        self.span, self.apart, self._whole = span, tuple(apart), whole

    def __call__(self) -> Any:
        return np.sort([*self.apart, *self.tick_values(*self.view())])

    def view(self) -> tuple[float, float]:
        low, high = sorted(self.axis.get_view_interval())
        if self.span and self.apart:
            low = max(low, self.span[0]) if min(self.apart) < self.span[0] else low
            high = min(high, self.span[1]) if max(self.apart) > self.span[1] else high
        return low, high

    def tick_values(self, vmin: float, vmax: float) -> Any:
        """The first choice with enough ticks that fits; else the fullest that does."""
        best = np.empty(0)
        for ticks, enough in self.choices(vmin, vmax) if vmin < vmax else ():
            ticks = ticks[(ticks >= vmin) & (ticks <= vmax)]
            if len(best) < len(ticks) <= _MOST_TICKS and self.fit(ticks):
                best = ticks
                if len(ticks) >= enough:
                    break
        return best

    def choices(self, low: float, high: float) -> Iterator[tuple[Floats, int]]:
        for bins in range(_MOST_TICKS, 0, -1):
            steps = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=self._whole, min_n_ticks=1)
            yield np.asarray(steps.tick_values(low, high)), 1

    def fit(self, ticks: Any) -> bool:
        axis, ticks = self.axis, np.sort([*self.apart, *ticks])
        font, is_x = axis.get_major_ticks(1)[0].label1.get_fontproperties(), axis.axis_name == "x"
        box, size = axis.axes.bbox, font.get_size_in_points()
        length = 72 * (box.width if is_x else box.height) / axis.get_figure(root=True).dpi
        scale = axis.get_transform().transform
        places = scale(ticks) * length / np.ptp(scale(axis.get_view_interval()))
        labels = axis.get_major_formatter().format_ticks(ticks)
        sizes = np.array([_width(text, font.copy()) if is_x else size for text in labels])
        return bool((np.abs(np.diff(places)) > (sizes[1:] + sizes[:-1]) / 2 + 0.7 * size).all())


class LogSpaced(Spaced):
    def choices(self, low: float, high: float) -> Iterator[tuple[Floats, int]]:
        low = max(low, np.finfo(float).tiny)
        yield _multiples(low, high, (1, 2, 5)), 4
        yield _multiples(low, high, (1,)), 3
        yield _multiples(low, high, (1, 3)), 3
        if high < 20 * low:
            yield from super().choices(low, high)
        for stride in (2, 3, 5, 10, 20, 50, 100):
            yield _multiples(low, high, (1,), stride), 2

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return (v0 / 2, 2 * v1) if v0 == v1 else (v0, v1)


class LogMinor(Locator):
    """Unlabelled, where the decades are few enough to show them."""

    def __init__(self, major: Spaced) -> None:
        self._major = major

    def __call__(self) -> Any:
        low, high = self._major.view()
        ticks = _multiples(low, high, range(1, 10)) if 0 < low < high < 1e8 * low else np.empty(0)
        return ticks[(ticks >= low) & (ticks <= high)]


class Percents(Spaced):
    """For a scale of probability: the most telling first, then those that fit between."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks: list[float] = []
        for percent in _PERCENTS:
            for share in {percent / 100, 1 - percent / 100}:
                if vmin <= share <= vmax and self.fit([*ticks, share]):
                    ticks.append(share)
        return np.array(ticks)


class LogLabels(Formatter):
    """Plain numbers; or, if any is very large or small, powers of ten for all."""

    def __call__(self, x: float, pos: Any = None) -> str:
        return f"{x:.12g}"

    def format_ticks(self, values: Any) -> list[str]:
        if all(x <= 0 or _PLAIN[0] <= x * (1 + 1e-9) < _PLAIN[1] for x in values):
            return [self(x) for x in values]
        return [_power(x) if x > 0 else self(x) for x in values]


class PercentLabels(Formatter):
    """`corrected` shares can lie beyond 0 and 1."""

    def __init__(self, corrected: bool) -> None:
        self._ends = {0.0: "≤ 0", 1.0: "≥ 100"} if corrected else {}

    def __call__(self, x: float, pos: Any = None) -> str:
        return self._ends.get(x, f"{100 * x:.10g}")


def linear(axis: Any, whole: bool = False) -> None:
    """Each label is the whole number: a reader never has to add an offset."""
    axis.set_major_locator(Spaced(whole=whole))
    axis.set_major_formatter(ScalarFormatter(useOffset=False, useMathText=False))


def logarithmic(axis: Any, apart: Any = (), span: tuple[float, float] | None = None) -> None:
    axis.set_major_locator(major := LogSpaced(span, apart))
    axis.set_major_formatter(LogLabels())
    axis.set_minor_locator(LogMinor(major))
    axis.set_minor_formatter("")


def _multiples(low: float, high: float, factors: Any, stride: int = 1) -> Floats:
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    return np.array([float(f"{k}e{n}") for n in powers if n % stride == 0 for k in factors])


def _power(x: float) -> str:
    digits, power = f"{x:.11e}".split("e")
    factor = "" if float(digits) == 1 else rf"{float(digits):.12g}\times"
    return rf"$\mathdefault{{{factor}10^{{{int(power)}}}}}$"


@lru_cache(maxsize=1024)
def _width(text: str, font: Any) -> float:
    return float(text_to_path.get_text_width_height_descent(text, font, text.startswith("$"))[0])


def named_rows(axis: Any, names: list[str]) -> None:
    """From the top down."""
    axis.axes.set_ylim(len(names) - 0.4, -0.6)

    axis.set_ticks(range(len(names)), names, parse_math=False, usetex=False)
