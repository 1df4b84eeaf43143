"""The robust design: find the lowest crossing of p, by a curve that may rise and fall."""

import math
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import entr

from bquantal.core import checks
from bquantal.core.advice import either
from bquantal.core.axis import Axis, to_axis
from bquantal.core.compiling import array_module, is_traced
from bquantal.core.errors import InputError
from bquantal.core.links import as_link
from bquantal.core.rows import Rows
from bquantal.designs.base import Design
from bquantal.designs.classical import HALF_RANGE, middle_and_half_width
from bquantal.inference.crossing.free_curve import cell_of
from bquantal.inference.crossing.model import Bins, Likelihood, Model, Posterior
from bquantal.inference.crossing.report import FirstCrossing
from bquantal.models.curve import Curve

# The grid's bins and widths while choosing levels, and for a report.
_BINS, _WIDTHS = 36, 6
_REPORT_BINS, _REPORT_WIDTHS = 44, 12
_CANDIDATES, _BATCH_CANDIDATES = 12, 64
# A crossing before the estimate is the costly one to miss. One that lies the whole range before
# it counts this many times more.
_EARLINESS_WEIGHT = 8.0
# What it is worth to learn whether the link holds past the crossing, beside the crossing itself.
# That costs about four runs, without which the chance of other crossings would be the prior's.
_LINK_WORTH = 0.2
_GOLDEN = (math.sqrt(5) - 1) / 2
# So that rounding noise cannot decide between equals.
_TIE = 1e-7


class _State(NamedTuple):
    runs: Rows
    likelihood: Likelihood
    posterior: Posterior


class Robust(Design):
    """Test where the response tells most about the lowest level at which the curve crosses p.

    It needs only `limits`. It trusts the link only near the crossing, and takes no guess: the
    curve may rise or fall, and have gaps, bumps and plateaus.

    Attributes:
        crossing: "lowest" or "highest", within the limits.
    """

    crossing: str = eqx.field(default="lowest", static=True, kw_only=True)

    calibration_tests: ClassVar[int] = 4096

    def __post_init__(self) -> None:
        self.link = as_link(self.link)
        checks.one_of("crossing", self.crossing, ["lowest", "highest"])
        for name in ("location", "scale", "prior"):
            if getattr(self, name) is not None:
                raise InputError(
                    f"Robust takes no {name}: it searches the whole range between its limits, "
                    "for a curve of either direction."
                )

    def __check_init__(self) -> None:
        if is_traced(self.apparatus):
            return
        self.apparatus.check()
        lower, upper = self.apparatus.span(np)
        if not ((0 if self.log else -math.inf) < lower and upper < math.inf):
            raise InputError(
                f"Robust needs two finite limits{' above 0' if self.log else ''}: give "
                f"{either('limits=(lowest, highest)', '--limits LOW HIGH')}, between which it is "
                "to search."
            )
        checks.require(lower < upper, "levels", self.levels, "Robust needs two within its limits")

    @property
    def guess(self) -> Curve:
        """Only a unit for fits of its runs, and a default truth: a curve that fills the range."""
        span = self.apparatus.span(array_module(self.apparatus))
        middle, half_width = middle_and_half_width("limits", span, self.log)
        return Curve(self.link, middle, half_width / HALF_RANGE, self.log)

    @property
    def _axis(self) -> Axis:
        """From 0 to 1 across the range, starting at the end whose crossing is wanted."""
        ends = to_axis(self.apparatus.span(), self.log)
        first, last = ends if self.crossing == "lowest" else ends[::-1]
        return Axis(first, last - first, self.log)

    @property
    def _model(self) -> Model:
        return Model(self.link, self.p)

    def init(self, capacity: int) -> _State:
        likelihood = self._model.empty(Bins.within(np.linspace(0, 1, _BINS + 1)), _WIDTHS)
        return _State(Rows.history(capacity), likelihood, self._model.posterior(likelihood))

    def update(self, state: _State, level: Array, response: Array) -> _State:
        model, runs = self._model, state.runs.append(self._axis.standardize(level), response)
        # The bins follow the posterior twice while the number of runs doubles, and then every run
        # is counted afresh.
        period = 1 << jnp.maximum(30 - lax.clz(runs.count), 2)
        so_far, counted = lax.cond(
            runs.count % period == 0,
            lambda: (model.empty(state.posterior.finer_bins(_BINS), _WIDTHS), jnp.int32(0)),
            lambda: (state.likelihood, state.runs.count),
        )
        likelihood = model.observe(so_far, runs, counted)
        return _State(runs, likelihood, model.posterior(likelihood))

    def first_crossing(self, state: _State) -> FirstCrossing:
        model = self._model
        empty = model.empty(state.posterior.finer_bins(_REPORT_BINS), _REPORT_WIDTHS)
        return FirstCrossing.of(self._axis, model, model.observe(empty, state.runs, jnp.int32(0)))

    def estimate(self, state: _State) -> Array:
        return self.first_crossing(state).level

    def propose(self, state: _State, key: Array) -> Array:
        # Few candidates will do if they shift from run to run. The ends often rest at the limits.
        shift = (state.runs.count * _GOLDEN) % 1
        shares = (np.arange(_CANDIDATES) + shift - 0.7) / (_CANDIDATES - 1.4)
        levels, gain = self._gains(state, shares)
        return levels[jnp.argmax(gain >= gain.max() - _TIE * jnp.abs(gain.max()))]

    def propose_batch(self, state: _State, key: Array, size: int) -> Array:
        """Levels to be tested together, as dense as the information that each would give alone."""
        levels, gain = self._gains(state, np.linspace(0, 1, _BATCH_CANDIDATES))
        gain = jnp.maximum(gain, 1e-12)
        middles = (jnp.cumsum(gain) - gain / 2) / gain.sum()
        wanted = jnp.interp((np.arange(size) + 0.5) / size, middles, levels)
        return jax.vmap(self.apparatus.nearest)(wanted)

    def _gains(self, state: _State, shares: Any) -> tuple[Array, Array]:
        """Levels that the apparatus can give, and what a run at each is expected to teach."""
        posterior = state.posterior
        levels = jax.vmap(self.apparatus.nearest)(self._axis.level_at(posterior.spread(shares)))
        by_bin, with_link = jax.vmap(self._forecast, (None, 0))(posterior, levels)
        mass, link_mass = posterior.mass, posterior.after[-1].sum()
        early = jnp.maximum(posterior.quantiles(0.5) - posterior.bins.middles, 0)
        of_crossing = _information(by_bin, mass, 1 + _EARLINESS_WEIGHT * early)
        of_link = _information(
            jnp.column_stack([with_link, by_bin.sum(axis=1) - with_link]),
            jnp.array([link_mass, 1 - link_mass]),
        )
        return levels, of_crossing + _LINK_WORTH * of_link

    def _forecast(self, posterior: Posterior, level: Array) -> tuple[Array, Array]:
        """The chance of a response together with each bin, and with a link that never ends."""
        position, after, mass = self._axis.standardize(level), posterior.after, posterior.mass
        is_past = posterior.bins.precede(position)
        link, in_force = self._model.link_at(posterior, position)
        # The free curve's mean is taken from all the runs, wherever the link may end.
        means = posterior.free.mean[:, cell_of(position)]
        free = jnp.where(is_past, means[2], means[:2, None])
        joint = _by_bin(in_force * (link - free[:, None])) + _by_bin(free * after.sum(axis=(0, 2)))
        endless = _by_bin(after[-1]) / (mass + 1e-300)
        return joint, jnp.where(is_past, _by_bin(after[-1] * link), endless * joint).sum()


def _by_bin(values: Array) -> Array:
    """Written out, since XLA does not vectorise a reduction of this shape."""
    return sum(values.reshape(-1, values.shape[-1]), jnp.zeros(()))


def _information(joint: Array, mass: Array, importance: Any = 1.0) -> Array:
    """The mutual information of a response and a hypothesis, from their joint chances."""
    chance, weights = jnp.clip(joint / (mass + 1e-300), 0, 1), mass * importance
    weights /= weights.sum()
    return _entropy(jnp.minimum(chance @ weights, 1)) - _entropy(chance) @ weights


def _entropy(chance: Array) -> Array:
    return entr(chance) + entr(1 - chance)
