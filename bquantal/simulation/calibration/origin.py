"""What data know of the sequential test that they came from."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bquantal.designs.stopping import Watch
from bquantal.simulation.calibration.schedule import Schedule


class Origin(NamedTuple):
    """`curve` has the design's link, log, floor and ceiling, as far as they are known.

    `replay` gives the schedule, and the stopping rule if that has ended the test. It gives None
    if the design is code that is not at hand.
    """

    curve: dict[str, Any]
    replay: Callable[[], tuple[Schedule, Watch | None] | None]
