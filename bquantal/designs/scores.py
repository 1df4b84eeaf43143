"""Sellke's normalised scores, (2.7) to (2.9), by autodiff from the log-likelihood."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bquantal.core import checks
from bquantal.core.compiling import compiled
from bquantal.core.data import Counts
from bquantal.core.likelihood import log_terms
from bquantal.core.links import Link, LinkLike, as_link
from bquantal.core.newton import derivative
from bquantal.core.rows import Rows
from bquantal.models.curve import checked_scale


class _Scores(eqx.Module):
    p: eqx.AbstractVar[Any]

    def r(self, t: ArrayLike) -> Array:
        """The push of one response on an estimate of L_p that lies t above its level."""
        return self._of_rows(jnp.asarray(t, dtype=float), Rows.single(0.0, 1.0))

    def q(self, t: ArrayLike) -> Array:
        """The push of one non-response."""
        return self._of_rows(jnp.asarray(t, dtype=float), Rows.single(0.0, 0.0))

    def S(self, alpha: ArrayLike, data: Counts) -> Array:  # noqa: N802
        """The sum of the pushes on each candidate `alpha`. Its root is the next level."""
        alpha = jnp.asarray(alpha, dtype=float)
        return self._of_rows(alpha[..., None] - data.level, data).sum(axis=-1)

    def _of_rows(self, t: Array, rows: Counts | Rows) -> Array:
        raise NotImplementedError


class Scores(_Scores):
    """The scores of a link at a fixed scale, normalised so that r(0) = 1 - p and q(0) = -p."""

    link: Link
    p: Any
    scale: Any

    def __init__(self, link: LinkLike = "logit", p: Any = 0.5, scale: Any = 1.0) -> None:
        self.link = as_link(link)
        self.p = checks.probability("p", p)
        self.scale = checked_scale(scale)

    def _of_rows(self, t: Array, rows: Counts | Rows) -> Array:
        z_p = self.link.quantile(self.p)
        score = derivative(lambda z: log_terms(self.link.log_tails(z), rows), z_p - t / self.scale)
        return self.p * (1 - self.p) / self.link.density(z_p) * score


class LinearScores(_Scores):
    """The scores of the linear model behind Robbins-Monro, (2.12) and (2.13)."""

    slope: Any
    p: Any

    def __init__(self, slope: Any = 1.0, p: Any = 0.5) -> None:
        self.slope = checks.number("slope", slope)
        self.p = checks.probability("p", p)

    def _of_rows(self, t: Array, rows: Counts | Rows) -> Array:
        return rows.responses + rows.trials * (self.slope * t - self.p)


def matched_scale(link: LinkLike, slope: float, p: float = 0.5) -> float:
    """The scale at which a link's curve has this slope at L_p.

    Equal scales mean unequal slopes across links, so compare rules at matched slopes.
    """
    checks.require(checks.number("slope", slope) != 0, "slope", slope, "it cannot be zero")
    return float(_density_at(as_link(link).traced(), checks.probability("p", p))) / slope


@compiled
def _density_at(link: Link, p: ArrayLike) -> Array:
    return link.density(link.quantile(p))
