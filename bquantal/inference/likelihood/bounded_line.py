"""The traceable fit of a curve with a floor or a ceiling."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.axis import LOG_ZERO
from bquantal.core.compiling import array_module
from bquantal.core.links import Link
from bquantal.core.newton import MAX_ITERATIONS, Quadratic, best_climb, quadratic
from bquantal.core.overlap import Overlap
from bquantal.core.rows import Rows
from bquantal.inference.likelihood.line import Line, LineFit
from bquantal.models.asymptotes import ESTIMATE, BoundedLink

_START_PLACES = np.linspace(-0.9, 0.9, 5)
_START_SLOPES = np.array([2.0, 8.0, -2.0, -8.0])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BoundedLine(Line):
    """theta goes on with an angle for each free asymptote, whose squared sine is its share.

    A maximum on the boundary, such as a floor of 0, is then an ordinary interior one.
    """

    floor: Any = None
    ceiling: Any = None
    free: tuple[str, ...] = field(default=(), metadata={"static": True})

    @classmethod
    def of(
        cls, link: Link, rows: Rows, centre: Any, spread: Any, floor: Any, ceiling: Any
    ) -> "BoundedLine":
        ends = {"floor": floor, "ceiling": ceiling}
        free = tuple(
            name for name, value in ends.items() if isinstance(value, str) and value == ESTIMATE
        )
        fixed = {name: None if name in free else value for name, value in ends.items()}
        return cls(
            link, rows, centre, spread, floor=fixed["floor"], ceiling=fixed["ceiling"], free=free
        )

    @property
    def has_one_maximum(self) -> bool:
        return False

    @property
    def runs_from_0_to_1(self) -> bool:
        return False

    def bounded(self, theta: Any) -> BoundedLink:
        xp = array_module(theta)
        shares = dict(zip(self.free, xp.sin(theta[2:]) ** 2, strict=True))
        fixed = BoundedLink(self.link, self.floor, self.ceiling)
        low, high = fixed.ends
        if "floor" in shares:
            fixed = fixed._replace(floor=(low := high * shares["floor"]))
        if "ceiling" in shares:
            fixed = fixed._replace(ceiling=1 - (1 - low) * shares["ceiling"])
        return fixed

    def allowing(self, theta: Array, p: Array) -> Array:
        room = jnp.array([p if name == "floor" else 1 - p for name in self.free])
        most = jnp.arcsin(jnp.sqrt(0.9 * room))
        return theta.at[2:].set(jnp.minimum(jnp.maximum(jnp.abs(theta[2:]), 0.01), most))

    def _expand(self, theta: Array) -> Quadratic:
        return self.rows.total(
            lambda block: quadratic(lambda theta: self._log_likelihood(theta, block), theta),
            Quadratic(jnp.zeros(()), jnp.zeros_like(theta), jnp.zeros(theta.shape * 2)),
        )

    def information(self, theta: Array) -> Array:
        def of_block(block: Rows) -> Array:
            u = jnp.where(block.trials > 0, self.standardize(block.level), 0)
            rising, falling = jax.jacfwd(lambda x: self.bounded(x).log_tails(x[0] + x[1] * u))(
                theta
            )
            return -(rising.T * block.trials) @ falling

        return self.rows.total(of_block, jnp.zeros(theta.shape * 2))


def fit_bounded_line(link: Link, rows: Rows, floor: Any, ceiling: Any) -> LineFit:
    """The best of many starts: with an asymptote, the likelihood often has several maxima."""
    dosed = rows.level != LOG_ZERO
    overlap = Overlap.of(
        Rows(rows.level, dosed * rows.responses, dosed * rows.trials, rows.count, rows.block)
    )
    lowest, highest = overlap.tested
    line = BoundedLine.of(
        link, rows, (lowest + highest) / 2, (highest - lowest) / 2, floor, ceiling
    )
    slopes, places = (grid.ravel() for grid in np.meshgrid(_START_SLOPES, _START_PLACES))
    angles = np.full((len(slopes), len(line.free)), 0.3)
    starts = np.column_stack([-slopes * places, slopes, angles])
    search = best_climb(line.expand, jnp.asarray(starts), max_iterations=MAX_ITERATIONS // 2)
    peak = search.local.extrapolate(search.x - search.at)
    return LineFit(
        search.x, peak, -search.local.hessian, line.centre, line.spread, overlap, search.converged
    )
