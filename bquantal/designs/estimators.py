"""Estimates of L_p from a test's runs, traceable, for both drivers."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import from_axis, limit_from_axis, to_axis
from bquantal.core.errors import InputError
from bquantal.core.links import Link, as_link
from bquantal.core.rows import Rows
from bquantal.designs.protocol import Driven
from bquantal.inference.bayes.grid import Grid, settled
from bquantal.inference.likelihood.line import Line, fit_line
from bquantal.inference.likelihood.parametric import METHODS
from bquantal.inference.likelihood.tangents import profile_limits
from bquantal.inference.model_free import centred_isotonic, dixon_mood
from bquantal.inference.scatter import Dispersion
from bquantal.models.curve import Curve
from bquantal.models.priors.density import level_frame
from bquantal.models.priors.student import DATA_DEFAULT

ESTIMATORS = {
    "design": "the design's own estimate",
    **METHODS,
    "posterior": "the posterior median",
    "isotonic": "centred isotonic regression",
    "dixon-mood": "Dixon and Mood's formulas (made for the classical Bruceton rule)",
}


class Estimate(NamedTuple):
    """In the user's units. `level` is NaN where no estimate exists; None was not asked for."""

    level: Array
    lower: Array | None = None
    upper: Array | None = None
    other_ray: Array | None = None
    chance_below: Array | None = None


class Estimator(eqx.Module):
    """How to estimate L_p from one design's runs, and what to report beside it."""

    name: str = eqx.field(static=True)
    p: Any
    link: Link
    log: bool = eqx.field(static=True)
    confidence: Any
    cutoff: Any
    requirement: Any
    density: Any

    @classmethod
    def of(
        cls,
        design: Driven,
        name: str | None,
        confidence: float | None,
        requirement: float | None = None,
        p: float | None = None,
    ) -> Estimator:
        name = design.default_estimator if name is None else name
        name, own_p = checks.one_of("estimator", name, ESTIMATORS), design.targets[0]
        p = own_p if p is None else checks.probability("p", p)
        checks.require(
            name != "design" or p == own_p,
            "p",
            p,
            f"the design's own estimate is for p = {own_p:g}",
        )
        checks.require(
            design.asymptotes.are_plain
            or name == "posterior"
            or (name == "design" and confidence is None),
            "estimator",
            name,
            'it would ignore the floor or ceiling. Use "posterior", or bq.fit on the data',
        )
        if name == "dixon-mood" and design.scale is None:
            raise InputError("Dixon and Mood's formulas need the design's step, as its `scale`.")
        if confidence is not None:
            confidence = checks.probability("confidence", confidence)
        if requirement is not None:
            requirement = checks.number("requirement", requirement)
        needs_prior = name == "posterior" or requirement is not None
        return cls(
            name,
            p,
            as_link(design.link).traced(),
            bool(design.log),
            confidence,
            None if confidence is None else Dispersion().widening(confidence)[0],
            requirement,
            design.prior_density() if needs_prior and design.prior_density else None,
        )

    def __call__(self, design: Driven, state: Any, runs: Rows) -> Estimate:
        """Intervals come from the real runs, with the scale free."""
        if self.name != "posterior" and self.requirement is None:
            return self._by_likelihood(design, state, runs)
        frame, grid = self._posterior(design, state, runs)
        z_p = self.link.quantile(self.p)
        if self.name == "posterior":
            chances = jnp.array([0.5])
            if self.confidence is not None:
                chances += jnp.array([0, -0.5, 0.5]) * self.confidence * jnp.sign(frame.scale)
            found = Estimate(*frame.level_at(grid.quantiles(z_p, chances)))
        else:
            found = self._by_likelihood(design, state, runs)
        if self.requirement is None:
            return found
        below = jnp.clip(grid.chance_below(z_p, frame.standardize(self.requirement)), 0, 1)
        return found._replace(chance_below=jnp.where(frame.scale > 0, below, 1 - below))

    def _posterior(self, design: Driven, state: Any, runs: Rows) -> tuple[Curve, Grid]:
        if design.posterior:
            return design.guess, design.posterior(state)
        if self.density is None:
            frame, density = Curve(self.link, *level_frame(runs, self.log), self.log), DATA_DEFAULT
        else:
            frame, density = design.guess, self.density
        return frame, settled(density, self.link, runs.at_levels(frame.standardize(runs.level)))

    def _without_fit(self, design: Driven, state: Any, rows: Rows) -> Array:
        if self.name == "design":
            return jnp.asarray(design.estimate(state), float)
        if self.name == "dixon-mood":
            return from_axis(dixon_mood(rows, design.scale, self.p), self.log)
        direction = jnp.sign(level_frame(rows, False)[1] if design.scale is None else design.scale)
        return from_axis(centred_isotonic(rows, direction, self.p), self.log)

    def _by_likelihood(self, design: Driven, state: Any, runs: Rows) -> Estimate:
        rows, firth = runs.at_levels(to_axis(runs.level, self.log)), self.name == "firth"
        level = None if self.name in METHODS else self._without_fit(design, state, rows)
        if level is not None and self.cutoff is None:
            return Estimate(level)
        fit, z_p = fit_line(self.link, rows, firth), self.link.quantile(self.p)
        if level is None:
            level = jnp.where(fit.exists, from_axis(fit.x_at(z_p), self.log), jnp.nan)
        if self.cutoff is None:
            return Estimate(level)
        line = Line(self.link, rows, fit.axis, firth)
        limits = profile_limits(line, fit, z_p, self.cutoff).holding(to_axis(level, self.log))
        return Estimate(level, *(limit_from_axis(limit, self.log) for limit in limits))
