"""Fake data as a prior, and any prior as fake data."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.data import FakeData
from bquantal.core.evaluation import host_log_tails, host_quantiles
from bquantal.core.likelihood import log_terms
from bquantal.core.links import Link
from bquantal.core.newton import find_root
from bquantal.core.rows import Rows
from bquantal.models.curve import Curve
from bquantal.models.priors.density import Density
from bquantal.models.priors.student import StudentPrior

_LOG_SCALES = np.linspace(-12, 12, 193)
# A heavy-tailed link can leave the fake likelihood with no finite integral. A soft wall, this many
# times the spread of the fake data and the curve away, cuts it off without moving its mode.
_WALL = 100.0
_FAKE_SHARES = np.array([0.25, 0.75])


class FakePrior(NamedTuple):
    """prior(scale) * fake likelihood / Z(scale), with Z the likelihood's integral over location.

    Z is kept as a table of the likelihood's mode and width, which are smooth where Z itself is not.
    """

    link: Link
    rows: Rows
    base: StudentPrior
    modes: Any
    log_widths: Any

    @classmethod
    def of(cls, fake: FakeData, frame: Curve, base: StudentPrior) -> FakePrior:
        rows = Rows(frame.standardize(fake.level), fake.responses, fake.trials, 0.0, 1)
        prior = cls(frame.link, rows, base, None, None)
        modes, log_widths = _tabulate(prior)
        return prior._replace(modes=modes, log_widths=log_widths)

    def log_likelihood(self, location: Array, log_scale: Array) -> Array:
        z = (self.rows.level - location[..., None]) * jnp.exp(-log_scale)[..., None]
        wall = ((location - self.rows.level.mean()) / (_WALL * self._reach(log_scale))) ** 4
        return log_terms(self.link.log_tails(z), self.rows).sum(axis=-1) - wall

    def log_density(self, location: Array, log_scale: Array) -> Array:
        mode = jnp.interp(log_scale, _LOG_SCALES, self.modes) * self._reach(log_scale)
        log_z = (
            self.log_likelihood(self.rows.level.mean() + mode, log_scale)
            + jnp.interp(log_scale, _LOG_SCALES, self.log_widths)
            + jnp.log(self._reach(log_scale))
        )
        return self.base.of_scale(log_scale) + self.log_likelihood(location, log_scale) - log_z

    def _reach(self, log_scale: Array) -> Array:
        return jnp.ptp(self.rows.level) + jnp.exp(log_scale)

    @property
    def extent(self) -> tuple[Any, Any, Any, Any]:
        level = self.rows.level
        return level.mean(), level.std() + 1, self.base.scale_centre, self.base.scale_spread

    def draw(self, random: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        log_scale = self.base.draw(random, count)[1]
        return _invert(self, log_scale, random.random(count)), log_scale

    def conditional(self, log_scale: Array) -> tuple[Array, Array, Array]:
        """At one scale: the mode, sorted locations, and the integral up to each, over the peak."""
        scale, level = jnp.exp(log_scale), self.rows.level

        def score(t: Array) -> Array:
            return jax.grad(self.log_likelihood)(level.mean() + scale * t, log_scale)

        mode = level.mean() + scale * find_root(score, 0.0).x
        # Nodes crowd where the likelihood bends: at the mode, and at the ends of any plateau.
        bends = jnp.concatenate([mode[None], jnp.quantile(level, jnp.linspace(0, 1, 4))])
        fine = 0.1 * scale / jnp.sqrt(1 + self.rows.trials.sum())
        steps = jnp.arcsinh(3 * _WALL * self._reach(log_scale) / fine) * jnp.linspace(-1, 1, 101)
        nodes = jnp.sort((bends[:, None] + fine * jnp.sinh(steps)).ravel())
        heights = self.log_likelihood(nodes, log_scale)
        mode = jnp.where(
            heights.max() > self.log_likelihood(mode, log_scale) + 1, nodes[heights.argmax()], mode
        )
        heights = jnp.exp(heights - self.log_likelihood(mode, log_scale))
        areas = 0.5 * (heights[1:] + heights[:-1]) * jnp.diff(nodes)
        return mode, nodes, jnp.cumulative_sum(areas, include_initial=True)


@compiled
def _tabulate(prior: FakePrior) -> tuple[Array, Array]:
    def entry(log_scale: Array) -> tuple[Array, Array]:
        mode, _, integral = prior.conditional(log_scale)
        reach = prior._reach(log_scale)
        return (mode - prior.rows.level.mean()) / reach, jnp.log(integral[-1] / reach)

    return jax.lax.map(entry, _LOG_SCALES)


@compiled
def _invert(prior: FakePrior, log_scales: Array, chances: Array) -> Array:
    def location(pair: tuple[Array, Array]) -> Array:
        _, nodes, integral = prior.conditional(pair[0])
        return jnp.interp(pair[1] * integral[-1], integral, nodes)

    return jax.lax.map(location, (log_scales, chances))


def matching_fake_data(prior: Density, frame: Curve, p: float) -> FakeData:
    """Two fake rows on the frame's scale, whose likelihood has the prior's L_p and its spread.

    The MLE from them is the prior's median L_p, and their interquartile ranges agree.
    """
    from scipy.optimize import brentq

    z_p, *z_fake = host_quantiles(frame.link, np.array([p, *_FAKE_SHARES]))
    location, log_scale = prior.draw(np.random.default_rng(0), 20_000)
    low, median, high = np.percentile(location + z_p * np.exp(log_scale), [25, 50, 75])

    spread = high - low + 1e-9
    shifts = spread * 0.2 * np.sinh(np.linspace(-7, 7, 501))
    unit = Rows(None, _FAKE_SHARES[:, None], 1.0, 2, 1)
    tails = host_log_tails(frame.link, np.subtract.outer(z_fake, shifts))
    log_likelihood = log_terms(tails, unit, np).sum(axis=0)

    def excess_range(log_trials: float) -> float:
        mass = np.exp(np.exp(log_trials) * (log_likelihood - log_likelihood.max()))
        integral = np.cumsum(mass * np.gradient(shifts))
        return np.ptp(np.interp(_FAKE_SHARES * integral[-1], integral, shifts)) - spread

    trials = np.exp(brentq(excess_range, -400, 80))
    return FakeData(frame.level_at(median - z_p + np.array(z_fake)), trials * _FAKE_SHARES, trials)
