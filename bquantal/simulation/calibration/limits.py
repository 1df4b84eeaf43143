"""The calibrated limits of one test's runs, for a live test and for a fit."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core.axis import limit_from_axis
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.evaluation import host_chances
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.core.table import Confidence
from bquantal.inference.calibrated.bounds import bounds
from bquantal.inference.calibrated.cutoffs import Cutoffs
from bquantal.inference.calibrated.frame import Frame
from bquantal.inference.calibrated.quantities import Quantity
from bquantal.simulation.calibration.calibration import Calibration, Test

# As a share of a bound's distance from the estimate.
_SILENT_ERROR = 0.05


class Limits(NamedTuple):
    lower: float
    upper: float
    notes: list[Note]


@compiled
def _bounds(frame: Frame, runs: Rows, quantity: Quantity, stretch: Any, cutoffs: Cutoffs) -> Any:
    """Whether the runs rise; the estimate; the bounds, then with a Monte Carlo error more."""
    best = frame.best(runs)

    def with_errors(count: Array) -> Array:
        table = stretch * (cutoffs.table + count * cutoffs.error)
        return bounds(best, quantity, cutoffs._replace(table=table))

    return best.trend > 0, quantity.of(best.line), lax.map(with_errors, jnp.array([0.0, 1.0]))


class CalibratedRuns(NamedTuple):
    """`stretch` widens every cutoff, for scatter that a user says is more than binomial."""

    calibration: Calibration
    runs: Rows
    test: Test
    stretch: float = 1.0

    @property
    def notes(self) -> list[Note]:
        turns = self.calibration.schedule.turns
        if not turns[0].stands_in:
            return []
        if len(turns) > 1:
            text = "the earlier data were sequential, and a cautious design stands in for theirs"
        else:
            text = (
                "the levels followed the responses and no design is named, so a cautious one "
                "stands in; name it for closer bounds"
            )
        return [Note("stand-in", text)]

    def level(
        self, shares: Sequence[float], asked: Confidence, cutoffs: Cutoffs | None = None
    ) -> Limits:
        """Limits that hold L_p for each of these shares of the way from floor to ceiling."""
        found = [self._level(float(share), asked, cutoffs) for share in dict.fromkeys(shares)]
        lower, upper, notes = zip(*found, strict=True)
        return Limits(min(lower), max(upper), notes[0])

    def _level(self, share: float, asked: Confidence, cutoffs: Cutoffs | None) -> Limits:
        axis = self.calibration.frame.axis
        found, notes = np.full(2, np.copysign(np.inf, share - 0.5)), list[Note]()
        if 0 < share < 1:
            quantity = Quantity.level(self.calibration.z_at(share)[0])
            found, notes = self._standard(quantity, asked, axis.unit < 0, cutoffs)
        return _limits(limit_from_axis(axis.x_at(found), axis.log), notes)

    def share(self, level: float, asked: Confidence) -> Limits:
        """Of the chance of a response at a level, as a share of the way from floor to ceiling."""
        frame = self.calibration.frame
        z, notes = self._standard(Quantity.height(float(frame.axis.standardize(level))), asked)
        chances = host_chances(frame.link, np.nan_to_num(z))
        return _limits(np.where(np.isinf(z), z > 0, chances), notes)

    def scale(self, asked: Confidence) -> Limits:
        unit = self.calibration.frame.axis.unit
        log_scale, notes = self._standard(Quantity.log_scale(), asked, unit < 0)
        return _limits(unit * np.exp(log_scale), notes)

    def _standard(
        self, quantity: Quantity, asked: Confidence, falls: bool = False, cutoffs: Any = None
    ) -> tuple[Floats, list[Note]]:
        """In standard units, and in the order of the user's."""
        search = partial(_bounds, self.calibration.frame, self.runs, quantity, self.stretch)
        rises, estimate, both = search(cutoffs or Cutoffs.bounding_nothing())
        # Runs that show no rise have no bounds, so nothing need be simulated for them.
        if rises and cutoffs is None:
            both = search(self.calibration.cutoffs(quantity, asked.miss, self.test))[2]
        found, shifted = both[:, ::-1] if falls else both
        shown = np.isfinite(found) & [asked.side != "upper", asked.side != "lower"]
        with np.errstate(all="ignore"):
            error = np.nanmax(
                np.abs((shifted - found) / (found - estimate)), where=shown, initial=0
            )
        if error <= _SILENT_ERROR:
            return found, []
        size = "could leave a bound open"
        if np.isfinite(error):
            size = f"is {error:.0%} of a bound's distance from the estimate"
        return found, [Note("monte-carlo-error", f"Monte Carlo error {size}")]


def _limits(pair: Floats, notes: list[Note]) -> Limits:
    return Limits(float(pair[0]), float(pair[1]), notes)
