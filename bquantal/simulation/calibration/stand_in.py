"""The design that stands in for one that is not named."""

import numpy as np

from bquantal.core.axis import from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.evaluation import host_quantiles
from bquantal.core.links import Link
from bquantal.designs.protocol import Driven
from bquantal.designs.repeated_mle import RepeatedMLE
from bquantal.designs.up_and_down import Bruceton


def stand_in(data: Data, link: Link, log: bool) -> Driven:
    """The rule that crowds its levels the most, with the list's own start, steps and share. A list
    that is exactly a staircase needs no such caution."""
    x: Floats = to_axis(data.level, log)
    stairs = np.diff(x) * (1 - 2 * data.responses[:-1])
    if np.allclose(stairs, stairs[0], rtol=0.01, atol=0):
        return Driven.of(Bruceton(location=data.level[0], scale=stairs[0], link=link, log=log))
    moves = np.abs(np.diff(x))
    scale = np.copysign(moves[moves > 0][:3].min(), data.trend())
    p = float(np.clip(data.responses.mean().round(1), 0.1, 0.9))
    location = from_axis(x[0] - scale * host_quantiles(link, np.array([p]))[0], log)
    return Driven.of(RepeatedMLE(p=p, location=float(location), scale=scale, link=link, log=log))
