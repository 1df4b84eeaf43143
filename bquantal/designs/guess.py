"""The units in which a design works, whether or not it declares a guess."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bquantal.core.axis import Axis, to_axis
from bquantal.core.compiling import compiled
from bquantal.core.links import as_link
from bquantal.designs.protocol import Driven
from bquantal.designs.seeds import CALIBRATION_SEED, proposal_key
from bquantal.inference.calibrated.frame import Frame

_OPENING_RUNS = 12


def frame_of(design: Driven) -> Frame:
    link, log = as_link(design.link).traced(), bool(design.log)
    if design.guess is not None:
        origin, unit, _ = design.guess.axis
        return Frame(link, design.asymptotes, Axis(float(origin), float(unit), log))
    # Its first step shows its unit, and the way in which it takes the curve to rise.
    after_misses, after_responses = to_axis(_openings(design), log)
    steps = (after_misses - after_responses)[after_misses != after_responses] / 2
    if steps.size:
        origin, unit = after_misses[0], steps[0]
    else:
        origin, unit = after_misses.mean(), np.copysign(after_misses.std() or 1, design.scale or 1)
    return Frame(link, design.asymptotes, Axis(float(origin), float(unit), log))


@compiled
def _openings(design: Driven) -> Array:
    """The first levels if no specimen responds, and if all do."""

    def opening(response: Array) -> Array:
        def run(state: object, index: Array) -> tuple[object, Array]:
            level = design.propose(state, proposal_key(CALIBRATION_SEED, 0, index))
            level = jnp.asarray(level, float)
            return design.update(state, level, response), level

        return lax.scan(run, design.init(48), jnp.arange(_OPENING_RUNS))[1]

    return jax.vmap(opening)(jnp.array([0.0, 1.0]))
