"""Estimates of L_p from a test's runs, traceable, for both drivers."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bquantal.core import checks
from bquantal.core.curves import from_axis, to_axis
from bquantal.core.links import Link, as_link
from bquantal.core.rows import Rows
from bquantal.fitting.dispersion import Dispersion
from bquantal.fitting.line import Line, fit_line
from bquantal.fitting.profile import profile_limits
from bquantal.fitting.result import METHODS

ESTIMATORS = {"design": "the design's own estimate", **METHODS}


class Estimate(NamedTuple):
    """In the user's units. `level` is NaN where no estimate exists."""

    level: Array
    lower: Array | None = None
    upper: Array | None = None
    other_ray: Array | None = None


class Estimator(eqx.Module):
    """How to estimate L_p from one design's runs. `cutoff` is None if no interval is wanted."""

    name: str = eqx.field(static=True)
    p: Any
    link: Link
    log: bool = eqx.field(static=True)
    cutoff: Any

    @classmethod
    def of(cls, design: Any, name: str | None, confidence: float | None) -> "Estimator":
        name = getattr(design, "default_estimator", "design") if name is None else name
        cutoff = None
        if confidence is not None:
            cutoff = Dispersion().cutoff(checks.probability("confidence", confidence))
        return cls(
            checks.one_of("estimator", name, ESTIMATORS),
            checks.probability("p", getattr(design, "p", 0.5)),
            as_link(getattr(design, "link", "logit")),
            bool(getattr(design, "log", False)),
            cutoff,
        )

    @property
    def needs_runs(self) -> bool:
        return self.name != "design" or self.cutoff is not None

    def __call__(self, own: Array, runs: Rows) -> Estimate:
        """`own` is the design's estimate. Intervals come from the real runs, with the scale free."""
        if not self.needs_runs:
            return Estimate(own)
        rows, firth = runs.at_levels(to_axis(runs.level, self.log)), self.name == "firth"
        fit, z_p = fit_line(self.link, rows, firth), self.link.quantile(self.p)
        fitted = jnp.where(fit.found, from_axis(fit.position(z_p), self.log), jnp.nan)
        level = own if self.name == "design" else fitted
        if self.cutoff is None:
            return Estimate(level)
        line = Line(self.link, rows, fit.centre, fit.spread, firth)
        limits = profile_limits(line, fit, z_p, self.cutoff).holding(to_axis(level, self.log))
        return Estimate(level, *(from_axis(limit, self.log) for limit in limits))
