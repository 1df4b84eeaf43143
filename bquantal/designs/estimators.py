"""Estimates of L_p from a test's runs, traceable, for both drivers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from bquantal.core import checks
from bquantal.core.advice import call
from bquantal.core.axis import from_axis, limit_from_axis, to_axis
from bquantal.core.compiling import compiled
from bquantal.core.links import Link, as_link
from bquantal.core.rows import Rows
from bquantal.core.syntax import option, spelled
from bquantal.core.table import Confidence
from bquantal.designs.protocol import Driven
from bquantal.inference.bayes.grid import Grid, layered, settled
from bquantal.inference.crossing.report import FirstCrossing
from bquantal.inference.likelihood.line import Line, fit_line
from bquantal.inference.likelihood.parametric import METHODS
from bquantal.inference.likelihood.tangents import profile_limits
from bquantal.inference.model_free.catalogue import MODEL_FREE, method_named
from bquantal.inference.model_free.inference import OWN, require_balance
from bquantal.inference.model_free.method import Ask, Method, Sample
from bquantal.inference.model_free.preparation import direction_in
from bquantal.inference.scatter import Dispersion
from bquantal.models.curve import Curve
from bquantal.models.priors.density import level_frame
from bquantal.models.priors.student import DATA_DEFAULT

ESTIMATORS = {
    "design": "the design's own estimate",
    **METHODS,
    "posterior": "the posterior median",
    **{name: kind.title for name, kind in MODEL_FREE.items()},
}
# Each kind of interval, with its label.
INTERVALS = {
    "calibrated": "calibrated",
    "profile": "uncalibrated profile",
    "credible": "uncalibrated credible",
    OWN: "uncalibrated model-free",
}
_OWN_ONLY = (
    "it assumes a monotone curve, and this design does not. Leave it out for the design's own {}, "
    "or use {} on the data"
)


class Estimate(NamedTuple):
    """In the user's units. `level` is NaN where no estimate exists; None was not asked for."""

    level: Any
    lower: Any = None
    upper: Any = None
    other_ray: Any = None
    chance_below: Any = None


class Estimator(eqx.Module):
    """How to estimate L_p from one design's runs, and what to report beside it.

    For a calibrated interval, a calibration supplies the `frame`, and `cutoffs` for each of
    several tests. A model-free estimator has its `method`, and an `ask` for that method's limits.
    """

    name: str = eqx.field(static=True)
    interval: str | None = eqx.field(static=True)
    p: Any
    link: Link
    log: bool = eqx.field(static=True)
    confidence: Any
    cutoff: Any
    requirement: Any
    density: Any
    method: Method | None = None
    ask: Ask | None = None
    frame: Any = None
    cutoffs: Any = None

    @classmethod
    def of(
        cls,
        design: Driven,
        name: str | None,
        confidence: float | None = None,
        requirement: float | None = None,
        p: float | None = None,
        interval: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Estimator:
        name = design.default_estimator if name is None else name
        name, own_p = checks.one_of("estimator", name, ESTIMATORS), design.targets[0]
        if design.first_crossing:
            checks.require(
                name == "design", "estimator", name, _OWN_ONLY.format("estimate", call("fit"))
            )
        p = own_p if p is None else checks.probability("p", p)
        checks.require(
            name != "design" or p == own_p,
            "p",
            p,
            f"the design's own estimate is for p = {own_p:g}",
        )
        if confidence is None:
            checks.require(
                interval is None,
                "interval",
                interval,
                f"it needs a confidence too, as {option('confidence')}",
            )
        else:
            confidence = checks.probability("confidence", confidence)
            interval = interval_for(design, name, interval)
        method, ask = method_named(name, settings), None
        if method:
            method.require_p(p)
            if method.finds_balance:
                require_balance(p, balance_of(design))
            if confidence and interval == OWN:
                ask = method.ask(p, Confidence(confidence, "both").miss)
        if not design.asymptotes.are_plain:
            rule = (
                "it would ignore the floor or ceiling. Use {}, or " + f"{call('fit')} on the data"
            )
            is_aware = name in ("posterior", "design") or bool(
                method
                and method.takes_asymptotes
                and (method.finds_balance or not design.asymptotes.estimated)
            )
            checks.require(is_aware, "estimator", name, rule.format(spelled(estimator="posterior")))
            checks.require(
                interval != "profile",
                "interval",
                interval,
                rule.format(spelled(interval="credible")),
            )
        if requirement is not None:
            requirement = checks.number("requirement", requirement)
        needs_prior = name == "posterior" or interval == "credible" or requirement is not None
        needs_prior &= not design.first_crossing
        return cls(
            name,
            interval,
            p,
            as_link(design.link).traced(),
            bool(design.log),
            confidence,
            Dispersion().widening(confidence)[0] if confidence and interval == "profile" else None,
            requirement,
            design.prior_density() if needs_prior and design.prior_density else None,
            method,
            ask,
        )

    @property
    def miss(self) -> float:
        return Confidence(self.confidence, "both").miss

    def __call__(self, design: Driven, state: Any, runs: Rows, test: Any = 0) -> Estimate:
        """Intervals come from the real runs, with the scale free. `test` picks the cutoffs."""
        if design.first_crossing:
            return self.of_crossing(design.first_crossing(state))
        rows, found, fit = (
            runs.at_levels(to_axis(runs.level, self.log)),
            Estimate(jnp.zeros(())),
            None,
        )
        if self.name in METHODS or self.interval == "profile":
            fit = fit_line(self.link, rows, self.name == "firth")
        if self.method:
            found = self._model_free(self.method, design, runs)
        elif self.name != "posterior":
            found = self._without_posterior(design, state, fit)
        if self.name == "posterior" or self.interval == "credible" or self.requirement is not None:
            found = self._with_posterior(found, *self._posterior(design, state, runs))
        if self.interval == "profile":
            return self._with_profile(found, rows, fit)
        if self.interval == "calibrated":
            cutoffs = jax.tree.map(lambda values: values[test], self.cutoffs)
            z_p = self.link.quantile(self.p)
            lower, upper = self.frame.level_bounds(self.frame.best(runs), z_p, cutoffs)
            return found._replace(lower=lower, upper=upper)
        return found

    def of_crossing(self, found: FirstCrossing) -> Estimate:
        lower, upper = found.limits(self.confidence) if self.interval else (None, None)
        below = None if self.requirement is None else found.chance_below(self.requirement)
        return Estimate(found.level, lower, upper, chance_below=below)

    def _posterior(self, design: Driven, state: Any, runs: Rows) -> tuple[Curve, Grid]:
        if design.posterior:
            return design.guess, design.posterior(state)
        if self.density is None:
            frame, density = Curve(self.link, *level_frame(runs, self.log), self.log), DATA_DEFAULT
        else:
            frame, density = design.guess, self.density
        model = self.link if design.asymptotes.are_plain else layered(self.link, design.asymptotes)
        return frame, settled(density, model, runs.at_levels(frame.standardize(runs.level)))

    def _with_posterior(self, found: Estimate, frame: Curve, grid: Grid) -> Estimate:
        z_p, chances = self.link.quantile(self.p), jnp.array([0.5])
        if self.interval == "credible":
            chances += jnp.array([0, -0.5, 0.5]) * self.confidence * jnp.sign(frame.scale)
        median, *limits = frame.level_at(grid.quantiles(z_p, chances))
        found = Estimate(median if self.name == "posterior" else found.level, *limits or found[1:3])
        if self.requirement is None:
            return found
        below = jnp.clip(grid.chance_below(z_p, frame.standardize(self.requirement)), 0, 1)
        return found._replace(chance_below=jnp.where(frame.scale > 0, below, 1 - below))

    def _without_posterior(self, design: Driven, state: Any, fit: Any) -> Estimate:
        if self.name == "design":
            return Estimate(jnp.asarray(design.estimate(state), float))
        x = jnp.where(fit.exists, fit.x_at(self.link.quantile(self.p)), jnp.nan)
        return Estimate(from_axis(x, self.log))

    def _model_free(self, method: Method, design: Driven, runs: Rows) -> Estimate:
        direction = direction_in(runs, self.log) if design.scale is None else jnp.sign(design.scale)
        found = method(Sample.of(runs, self.log, direction, design.asymptotes), self.p, self.ask)
        limits = [limit_from_axis(x, self.log) for x in found[1:3] if x is not None]
        return Estimate(from_axis(found.estimate, self.log), *limits)

    def _with_profile(self, found: Estimate, rows: Rows, fit: Any) -> Estimate:
        firth, z_p = self.name == "firth", self.link.quantile(self.p)
        limits = profile_limits(Line(self.link, rows, fit.axis, firth), fit, z_p, self.cutoff)
        limits = limits.holding(to_axis(found.level, self.log))
        lower, upper, other_ray = (limit_from_axis(limit, self.log) for limit in limits)
        return found._replace(lower=lower, upper=upper, other_ray=other_ray)


def balance_of(design: Driven) -> float:
    """The p around whose L_p the design's levels turn."""
    chance = _balance_point(design)
    return design.targets[0] if chance is None else float(design.asymptotes.relative(chance))


@compiled
def _balance_point(design: Driven) -> Any:
    return design.balance_point


def interval_for(design: Driven, estimator: str, asked: str | None) -> str:
    """Calibrated, unless the user has stated a prior and estimates by its posterior."""
    if design.first_crossing:
        rule = _OWN_ONLY.format("interval", call("fit"))
        checks.require(asked in (None, "credible"), "interval", asked, rule)
        return "credible"
    if asked is not None:
        rule = f"only a model-free estimator has one, and this is {estimator!r}"
        checks.require(asked != OWN or estimator in MODEL_FREE, "interval", asked, rule)
        return checks.one_of("interval", asked, INTERVALS)
    return "credible" if estimator == "posterior" and design.prior is not None else "calibrated"
