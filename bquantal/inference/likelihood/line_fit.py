"""The fast case: a link from 0 to 1, by maximum likelihood or Firth's method."""

from functools import cached_property

import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.advice import call
from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.errors import InputError
from bquantal.core.links import LINKS
from bquantal.core.syntax import spelled
from bquantal.inference.likelihood import failures
from bquantal.inference.likelihood.line import Line, LineMaximum, fit_line
from bquantal.inference.likelihood.maximiser import Peak, Point
from bquantal.inference.likelihood.model_fit import BoundedLinkFit, FunctionFit, search
from bquantal.inference.likelihood.modified_root import ModifiedRoot
from bquantal.inference.likelihood.parametric import LinkCurve, Parametric
from bquantal.inference.likelihood.profile import Profile
from bquantal.inference.likelihood.tangents import modified_limits, profile_limits
from bquantal.inference.problem import Options, Problem
from bquantal.inference.protocol import R_STAR, Crossing, Target
from bquantal.inference.scatter import Dispersion
from bquantal.models.asymptotes import Asymptotes
from bquantal.models.model import log_odds_and_gradient

_fit_line = compiled(fit_line)


@compiled
def _level(line: Line, found: LineMaximum, p: float, cutoff: Array, has_overlap: bool) -> Array:
    """The estimate, both limits and the end of any second ray, as x."""
    z_p = line.link.quantile(p)
    limits = profile_limits(line, found, z_p, cutoff, has_overlap=has_overlap)
    return jnp.stack([found.x_at(z_p), *limits])


@compiled
def _modified_level(root: ModifiedRoot, p: float, cutoff: Array) -> Array:
    z_p = root.line.link.quantile(p)
    return jnp.stack([root.fit.x_at(z_p), *modified_limits(root, z_p, cutoff)])


@compiled
def _modified_root(root: ModifiedRoot, theta: Array, height: float, x: float) -> Array:
    """For the best line through a point at x, which is free only to turn about that point."""
    return root.at(theta, jnp.stack([-root.line.axis.position_of(x), 1]), jnp.asarray(height))


def line_intervals(firth: bool) -> tuple[str, ...]:
    """r* corrects the likelihood itself, and so is not for a penalised one."""
    return LinkCurve.intervals if firth else (*LinkCurve.intervals, R_STAR)


class LineFit(LinkCurve):
    def __init__(self, problem: Problem, firth: bool = False) -> None:
        link, log, rows = problem.options.link, problem.axis.log, problem.rows()
        found = self._found = _fit_line(link, rows, firth)
        self._line, self.method = Line(link, rows, found.axis, firth), "firth" if firth else "mle"
        if not found.exists:
            limits = np.full(2, np.inf)
            if found.overlap.both_outcomes and not (found.overlap.exists or firth):
                cutoff = Dispersion().widening(0.95)[0]
                limits = problem.axis.position_of(
                    _level(self._line, found, 0.5, cutoff, False)[1:3]
                )
            raise failures.of_line(problem, found, firth, *limits)
        if problem.set_aside and (found.theta[1] < 0) != problem.falls:
            raise failures.against_controls(problem)
        super().__init__(problem, problem.model(found.axis._replace(log=log)), found.theta)
        self.intervals = line_intervals(firth)

    def crossings(self, target: Target, cutoff: float, interval: str) -> list[Crossing]:
        if interval == R_STAR:
            x = _modified_level(self._root, target.p, cutoff)
        elif interval == "profile":
            has_overlap = not self._line.firth or bool(self._found.overlap.exists)
            x = _level(self._line, self._found, target.p, cutoff, has_overlap)
        else:
            return super().crossings(target, cutoff, interval)
        estimate, lower, upper, other_ray = self.axis.position_of(x).tolist()
        return [Crossing(estimate, lower, upper, self.theta[1] > 0, other_ray)]

    def expand(self, x: Floats, absolute: bool = True) -> tuple[Floats, Floats, Floats]:
        if self.link is not LINKS["logit"]:
            return super().expand(x)
        (intercept, slope), axis = self.theta, self._found.axis
        position, ones = axis.position_of(x), np.ones_like(x)
        return intercept + slope * position, np.array([ones, position]), slope / axis.unit * ones

    @cached_property
    def profile(self) -> Profile:
        unbounded = np.full(2, np.inf)
        peak = Peak(self.theta, float(self._found.peak), True, -unbounded, unbounded)
        return Profile(self._line, self.curve_model, self.problem.knots, [peak])

    @cached_property
    def _root(self) -> ModifiedRoot:
        return ModifiedRoot(self._line, self._found, float(self.dispersion.in_cutoff))

    def profile_for(self, interval: str) -> Profile:
        def root(peak: Peak, point: Point) -> float:
            return float(_modified_root(self._root, peak.theta, peak.value, float(point.x)))

        return self.profile._replace(root=root) if interval == R_STAR else self.profile

    def probability_limits(self, position: Floats, cutoff: float, interval: str) -> Floats:
        limits = super().probability_limits(position, cutoff, interval)
        if self._found.overlap.exists or interval == "delta":
            return limits
        # As for L_p, Firth's limits must also hold what the likelihood alone allows.
        plain = search(self.problem)[1]
        for column, x in zip(limits.T, self.axis.x_at(position), strict=True):
            log_odds = log_odds_and_gradient(plain.model, plain.peaks[0].theta, np.array(x))[0]
            lower, upper = plain.probability_limits(x, float(log_odds), cutoff, 1.0)
            column[:] = min(column[0], lower), max(column[1], upper)
        return limits


def fitted_curve(problem: Problem, firth: bool = False) -> Parametric:
    if problem.options.function:
        return FunctionFit(problem)
    return LineFit(problem, firth) if problem.asymptotes.are_plain else BoundedLinkFit(problem)


def require_plain_link(options: Options, asymptotes: Asymptotes) -> None:
    if options.function or not asymptotes.are_plain:
        raise InputError(
            f"{spelled(method='firth')} is for links from 0 to 1, but this curve is a model, or "
            f"has a floor or a ceiling. Use {spelled(method='mle')} or {call('posterior')}."
        )
