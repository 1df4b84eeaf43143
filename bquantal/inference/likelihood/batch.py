"""Many small groups, fitted side by side."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.devices import DeviceName, on_device, placement
from bquantal.core.links import Link
from bquantal.core.rows import Rows
from bquantal.inference.likelihood.line import Line, LineFit, fit_line
from bquantal.inference.likelihood.tangents import eliminated, profile_limits

_FEW_ROWS, MAX_ROWS = 16, 48
_BLOCK = 4
_BY_GROUP = Rows(0, 0, 0, None, _BLOCK)


@compiled
def _fit(link: Link, rows: Rows, firth: bool) -> LineFit:
    return jax.vmap(lambda rows: fit_line(link, rows, firth), (_BY_GROUP,))(rows)


@compiled
def _profile(link: Link, rows: Rows, firth: bool, p: Any, found: LineFit, cutoff: Array) -> Array:
    def one(rows: Rows, found: LineFit, cutoff: Array) -> Array:
        line, z_p = Line(link, rows, found.centre, found.spread, firth), link.quantile(p)
        # A group without an estimate would keep the whole chunk searching.
        wanted = found._replace(converged=found.found)
        limits = profile_limits(line, wanted, z_p, cutoff, has_maximum=True)
        return jnp.stack([found.position(z_p), *limits])

    return jax.vmap(one, (_BY_GROUP, 0, 0))(rows, found, cutoff)


class Batch:
    """Rows numbered by `group`, from 0 to `groups` - 1, with levels on the link's axis."""

    def __init__(
        self, link: Link, firth: bool, columns: Floats, group: np.ndarray, groups: int
    ) -> None:
        self._link, self._firth, self._place = (
            link,
            firth,
            DeviceName.of(placement(columns.size).device),
        )
        self._sizes = np.bincount(group, minlength=groups)
        order = np.argsort(group, kind="stable")
        place = np.arange(len(group)) - (self._sizes.cumsum() - self._sizes)[group[order]]
        self._padded = np.zeros(
            (3, groups, _FEW_ROWS if self._sizes.max() <= _FEW_ROWS else MAX_ROWS)
        )
        self._padded[:, group[order], place] = columns[:, order]
        self.found: LineFit = self._by_chunks(
            lambda rows, _: _fit(link, rows, firth), np.argsort(self._sizes, kind="stable")
        )

    def profile(self, p: float, cutoff: Floats) -> Floats:
        """For each group: the estimate, both limits and the end of any second ray."""

        def of_chunk(rows: Rows, chosen: np.ndarray) -> Floats:
            found = jax.tree.map(lambda values: values[chosen], self.found)
            return _profile(self._link, rows, self._firth, float(p), found, cutoff[chosen])

        # A chunk waits for its slowest member, so the groups with the weakest slopes go together.
        with np.errstate(all="ignore"):
            precision = eliminated(self.found.curvature.T[::-1, ::-1], 1)[0, 0]
            weakness = cutoff / (precision * self.found.theta[:, 1] ** 2)
        return self._by_chunks(of_chunk, np.argsort(weakness))

    def _by_chunks(self, function: Callable[[Rows, np.ndarray], Any], order: np.ndarray) -> Any:
        size = 256 if self._place.platform == "cpu" else 32_768

        def part(chosen: np.ndarray) -> Any:
            level, responses, trials = self._padded[:, chosen]
            rows = Rows(level, responses, trials, np.int32(self._sizes[chosen].max()), _BLOCK)
            with on_device(self._place.device()):
                return function(rows, chosen)

        chunks = np.pad(order, (0, -len(order) % size), "edge").reshape(-1, size)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = list(pool.map(part, chunks))
        return jax.tree.map(lambda *values: np.concatenate(values)[np.argsort(order)], *parts)
