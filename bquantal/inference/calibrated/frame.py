"""The curves that a calibration allows for, and their standard units."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from bquantal.core.axis import Axis, limit_from_axis
from bquantal.core.links import Link
from bquantal.core.rows import Rows
from bquantal.inference.calibrated.bounds import bounds
from bquantal.inference.calibrated.cutoffs import Cutoffs
from bquantal.inference.calibrated.quantities import Quantity
from bquantal.inference.calibrated.signed_root import Best, Evidence
from bquantal.models.asymptotes import Asymptotes


class Frame(NamedTuple):
    """Any location and scale of one link. The `axis` is a guess, along which the curve rises."""

    link: Link
    asymptotes: Asymptotes
    axis: Axis

    def evidence(self, rows: Rows) -> Evidence:
        """Of rows that are in standard units already."""
        return Evidence(self.link, self.asymptotes, rows)

    def best(self, runs: Rows) -> Best:
        positions = jnp.where(runs.trials > 0, self.axis.standardize(runs.level), 0)
        return self.evidence(runs.at_levels(positions)).best()

    def level_bounds(self, best: Best, z_p: Any, cutoffs: Cutoffs) -> Array:
        """The lower and the upper bound of L_p, in the user's units."""
        x = self.axis.x_at(bounds(best, Quantity.level(z_p), cutoffs))
        return limit_from_axis(jnp.where(self.axis.unit > 0, x, x[::-1]), self.axis.log)
