"""What data know of the sequential test that they came from."""

from collections.abc import Callable
from typing import Any, NamedTuple

CURVE_SETTINGS = ("link", "log", "floor", "ceiling")


class Origin(NamedTuple):
    """`curve` has the design's settings of the curve, as far as they are known.

    `replay` gives the test's `Schedule`, and its `Watch` if a stopping rule has ended it. It gives
    None if the design is code that is not at hand.
    """

    curve: dict[str, Any]
    replay: Callable[[], Any]

    @classmethod
    def of(cls, design: Any, replay: Callable[[], Any]) -> Origin:
        return cls({name: getattr(design, name) for name in CURVE_SETTINGS}, replay)
