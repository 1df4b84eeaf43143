"""Maximum likelihood for any model: a link between asymptotes, or a user's function."""

from functools import cached_property
from typing import Any

import numpy as np

from bquantal.core.advice import either
from bquantal.core.checks import Floats
from bquantal.core.errors import FitError
from bquantal.core.knots import Knots
from bquantal.core.notes import Note
from bquantal.inference.likelihood import failures
from bquantal.inference.likelihood.maximiser import Likelihood, Peak, maximise
from bquantal.inference.likelihood.parametric import LinkCurve, Parametric
from bquantal.inference.likelihood.profile import Profile
from bquantal.inference.problem import OUTWARD, Problem
from bquantal.inference.protocol import Target
from bquantal.inference.scatter import Dispersion
from bquantal.models.function import listed
from bquantal.models.model import SearchSpace
from bquantal.models.steps import Steps

# Many starts are climbed on coarse bins, and the best maxima on fine ones, which profiles use too.
_COARSE_KNOTS, _FINE_KNOTS = 96, 1024
# All data of up to so many rows share one compiled shape.
CAPACITY = 1056
_MAXIMA_KEPT = 6
# In log-likelihood.
_TIE = 1e-7


def search(problem: Problem) -> tuple[Peak, Profile]:
    """The highest point of the likelihood, and the profile around it."""
    knots, model = problem.knots.binned(_FINE_KNOTS), problem.model()
    if not problem.data.has_both_outcomes:
        raise failures.one_outcome(problem.data)
    coarse = knots.binned(_COARSE_KNOTS)
    space = model.search_space(coarse, problem.controls)
    unit = np.broadcast_to(space.unit, space.starts.shape)[0]

    def maxima(knots: Knots, space: SearchSpace) -> tuple[list[Peak], Likelihood]:
        likelihood = Likelihood(model, problem.rows_of(knots, CAPACITY))
        found = maximise(likelihood, model, space)
        drops = -np.diff([np.nan_to_num(peak.value) for peak in found], prepend=np.inf)
        distinct = [peak for peak, drop in zip(found, drops, strict=True) if drop > 1e-5]
        return distinct[:_MAXIMA_KEPT], likelihood

    peaks, likelihood = maxima(coarse, space)
    if coarse is not knots:
        peaks, likelihood = maxima(knots, Peak.as_starts(peaks, unit))
    best = (
        peaks
        if knots is problem.knots
        else maxima(problem.knots, Peak.as_starts(peaks[:1], unit))[0]
    )
    return best[0], Profile(likelihood, model, knots, peaks, unit)


class BoundedLinkFit(LinkCurve):
    """A link with a floor or a ceiling. It also fits a plain link, slower than `LineFit`."""

    def __init__(self, problem: Problem) -> None:
        peak, self._profile = search(problem)
        super().__init__(problem, self._profile.model, peak.theta)
        signs = self.curve_model.family.directions  # type: ignore[attr-defined]
        steps = np.max(
            [Steps.of(problem.knots, problem.controls, problem.asymptotes, s).value for s in signs],
            0,
        )
        if abs(peak.theta[1]) < 1e-6 or peak.value < steps[[0, -1]].max() + _TIE:
            raise failures.flat(problem)
        if peak.value < steps.max() + _TIE:
            (median,) = self.crossings(Target(0.5), Dispersion().widening(0.95)[0], "profile")
            raise failures.step(problem, median.lower, median.upper)

    @property
    def profile(self) -> Profile:
        return self._profile


class FunctionFit(Parametric):
    """A user's `Model`."""

    attributes = (*Parametric.attributes, "model", "at_bound")

    def __init__(self, problem: Problem) -> None:
        self._peak, self._profile = peak, profile = search(problem)
        super().__init__(problem, profile.model, peak.theta)
        self.model: Any = profile.model.family.host.model  # type: ignore[attr-defined]
        self.method = f"{self.model.name} model by maximum likelihood"
        width = peak.upper - peak.lower
        # Within finite bounds a maximum exists, even if it is a ridge on which no search settles.
        if not np.isfinite(peak.value) or not (peak.converged or np.isfinite(width).all()):
            raise FitError(
                f"The {self.model.name} fit found no maximum; it stopped at {listed(self.values)}.",
                "no-convergence",
                "The data may not determine every parameter. "
                + either("Give bounds, or better start values.", "Try --robust, without --model."),
            )
        self.bounds = self.curve_model.named(zip(peak.lower, peak.upper, strict=True))
        self._room = np.where(np.isfinite(width), width, 1e4 * profile.unit)
        slack = np.minimum(peak.theta - peak.lower, peak.upper - peak.theta)
        is_held = slack < 1e-7 * np.where(np.isfinite(width), width, profile.unit)
        self.at_bound = tuple(
            name for name, held in zip(self.parameters, is_held, strict=False) if held
        )

    @property
    def profile(self) -> Profile:
        return self._profile

    def _invert(self, information: Floats, free: np.ndarray) -> Floats:
        """A parameter that the data leave open still varies no more than its bounds allow."""
        scale = np.outer(self._room[free], self._room[free])
        strengths, axes = np.linalg.eigh(information * scale)
        return np.asarray((axes / np.maximum(strengths, 12)) @ axes.T * scale)

    @cached_property
    def lowest_level(self) -> float:  # type: ignore[override]
        return self.problem.lowest_level(self.probability(-OUTWARD))

    @cached_property
    def scan(self) -> tuple[Floats, Floats]:
        """Beyond the tested levels the curve is followed only until it turns or ends."""
        wings = []
        for wing in (-OUTWARD, 1 + OUTWARD):
            steps = np.diff(self.probability(wing))
            moves = np.sign(steps[np.abs(steps) > 1e-14][:1]).sum()
            wings.append(wing[1:][np.logical_and.accumulate(steps * moves >= -1e-14)])
        grid = np.concatenate([wings[0][::-1], self.grid, wings[1]])
        if self.lowest_level == 0:
            grid = np.unique(np.maximum(grid, self.axis.standardize(0.0)))
        return grid, self.probability(grid)

    @property
    def notes(self) -> list[Note]:
        found = []
        if self.at_bound:
            text = (
                f"at a bound: {', '.join(self.at_bound)}. The bound sets that value, not the data"
            )
            found.append(Note("at-bound", text))
        if not self._peak.converged:
            text = "the likelihood is flat here: other parameters fit equally well"
            found.append(Note("flat-likelihood", text))
        return found
