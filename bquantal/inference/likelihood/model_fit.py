"""`bq.fit(data, model=...)`: the fit of a model, and its result."""

from functools import cached_property

import jax
import numpy as np

from bquantal.core import checks
from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.crossings import Crossing
from bquantal.core.data import Data
from bquantal.core.errors import FitError, InputError
from bquantal.core.knots import Knots, curve_rows
from bquantal.inference.likelihood.maximiser import (
    MAX_KNOTS,
    Coordinates,
    Peak,
    ascend,
    log_odds_and_gradient,
    pack,
)
from bquantal.inference.likelihood.profile import Profile
from bquantal.inference.pointwise import Mixture, Pointwise, information, linearized
from bquantal.inference.protocol import FlexibleFit
from bquantal.models.function import Model, ModelCurve, ModelLike, as_model

# Many starts are climbed on coarse bins, and the few best maxima on fine ones.
_COARSE_KNOTS, _MAXIMA_KEPT = 96, 3


def fit_model(
    data: Data, model: ModelLike, *, log: bool = False, dispersion: float | None = None
) -> "ModelFit":
    """Fit a `Model` by maximum likelihood. With `log=True` its function is given ln(level).

    Raises:
        FitError: The likelihood has no maximum within the model's bounds, or none was found.
    """
    model, data = as_model(model), curve_rows(data, log)
    if not 0 < data.responses.sum() < data.trials.sum():
        raise FitError(
            f"No maximum-likelihood estimate exists: all {data.trials.sum():g} trials had the same "
            "outcome. Test until both outcomes appear."
        )
    pooled = Knots.pool(data, log)
    knots, family = pooled.binned(MAX_KNOTS), model.family
    rule = f"the {model.name} model has {len(family.names)} parameters, and needs as many"
    checks.require(
        pooled.size >= len(family.names), "The number of distinct levels", pooled.size, rule
    )
    starts, lower, upper = model.search_space(knots)
    coordinates = Coordinates(starts[0], _units(model, knots, starts[0]), lower, upper)

    def maxima(counts: Knots, starts: list[Floats]) -> list[Peak]:
        rows = pack(counts.span.axis(counts.level), counts.responses, counts.trials)
        found = [ascend(family, coordinates, rows, start) for start in starts]
        found.sort(key=lambda peak: -peak.value - 1e-6 * peak.converged)
        drops = -np.diff([np.nan_to_num(peak.value) for peak in found], prepend=np.inf)
        return [peak for peak, drop in zip(found, drops, strict=True) if drop > 1e-3][:_MAXIMA_KEPT]

    peaks = maxima(knots.binned(_COARSE_KNOTS), list(coordinates.free(starts)))
    if knots.size > _COARSE_KNOTS:
        peaks = maxima(knots, [peak.free for peak in peaks])
    best = peaks[0]
    if pooled is not knots:
        rows = pack(to_axis(data.level, log), data.responses, data.trials)
        best = ascend(family, coordinates, rows, best.free)
    # Within finite bounds a maximum exists, even if it is a ridge on which a search cannot settle.
    if not np.isfinite(best.value) or not (best.converged or np.isfinite(upper - lower).all()):
        raise FitError(
            f"The {model.name} fit found no maximum; it stopped at "
            f"{_listed(family.names, coordinates.values(best.free))}. The data may not determine "
            "every parameter. Give bounds, or better start values."
        )
    return ModelFit(data, model, Profile(family, coordinates, knots, peaks), best, dispersion)


def _units(model: Model, knots: Knots, start: Floats) -> Floats:
    """For each parameter, the change that one trial would just notice."""
    try:
        log_odds, gradient = log_odds_and_gradient(
            model.family, start, knots.span.axis(knots.level)
        )
    except jax.errors.JAXTypeError as error:
        raise InputError(
            f"JAX cannot differentiate the {model.name} model. Write it with jax.numpy, not numpy "
            "or math, and with jax.numpy.where in place of `if`."
        ) from error
    if np.isnan(log_odds).any():
        level = knots.span.level(knots.level[np.isnan(log_odds)][0])
        raise InputError(
            f"At its start values the {model.name} model gives no probability from 0 to 1 at level "
            f"{level:.10g}. Check the function and its start values."
        )
    sensitivity = np.sqrt(np.mean(gradient**2, axis=1))
    return np.divide(1, sensitivity, out=np.ones_like(start), where=sensitivity > 0)


def _listed(names: tuple[str, ...], values: Floats) -> str:
    return ", ".join(f"{name} {value:.6g}" for name, value in zip(names, values, strict=True))


class ModelFit(FlexibleFit):
    """The result of `bq.fit(data, model=...)`.

    Attributes:
        model: The `Model`.
        parameters: The estimates, by name.
        at_bound: The names of the parameters that ended at a bound.
    """

    _interval = "profile"

    def __init__(
        self, data: Data, model: Model, profile: Profile, peak: Peak, dispersion: float | None
    ) -> None:
        super().__init__(data, profile.knots, dispersion)
        self.model, self.method = model, f"{model.name} model by maximum likelihood"
        self.coordinates, self._profile, self._peak = profile.coordinates, profile, peak
        self._values = self.coordinates.values(peak.free)
        self.parameters = dict(zip(model.family.names, self._values.tolist(), strict=True))
        _, unit, lower, upper = self.coordinates
        self._room = np.where(np.isfinite(upper - lower), upper - lower, 1e4 * unit)
        slack = np.minimum(self._values - lower, upper - self._values)
        self._held = slack < 1e-7 * np.where(np.isfinite(upper - lower), upper - lower, unit)
        self.at_bound = tuple(np.array(model.family.names)[self._held].tolist())

    @cached_property
    def curve(self) -> ModelCurve:
        return ModelCurve(self.model.family, tuple(self.parameters.values()), self.log)

    @property
    def df(self) -> int:
        return len(self.parameters)

    @property
    def covariance(self) -> Floats:
        """Of `parameters`: the inverse expected information, times the dispersion."""
        return self.dispersion * self._covariance

    @cached_property
    def _covariance(self) -> Floats:
        scale = np.outer(self._room, self._room)
        known = information(self.knots, *self._expand(self.knots.level)) * scale
        # A parameter that the data leave open still varies no more than its bounds allow.
        strengths, axes = np.linalg.eigh(known)
        return np.asarray((axes / np.maximum(strengths, 12)) @ axes.T * scale)

    def _expand(self, position: Floats) -> tuple[Floats, Floats]:
        level = self.knots.span.axis(position)
        return log_odds_and_gradient(self.model.family, self._values, level)

    def at(self, position: Floats) -> Pointwise:
        return linearized(*self._expand(position), self._covariance)

    def mixture(self, position: Floats) -> Mixture:
        return self.at(position).alone()

    @cached_property
    def _scan(self) -> tuple[Floats, Floats]:
        """Beyond the tested levels the curve is followed only until it turns or ends."""
        outward = np.geomspace(1e-3, 1e3, 200)
        wings = []
        for wing in (-outward, 1 + outward):
            steps = np.diff(self._probability(wing))
            moves = np.sign(steps[np.abs(steps) > 1e-14][:1]).sum()
            wings.append(wing[1:][np.logical_and.accumulate(steps * moves >= -1e-14)])
        grid = np.concatenate([wings[0][::-1], self.grid, wings[1]])
        return grid, self._probability(grid)

    def _limit(self, crossing: Crossing, side: int, p: float, cutoff: float) -> float:
        if np.isnan(crossing.position):
            return side * np.inf
        return self._profile.limit(crossing.position, side, p, cutoff)

    @property
    def caveats(self) -> list[str]:
        caveats = []
        if self.at_bound:
            caveats.append(
                f"At a bound: {', '.join(self.at_bound)}. The bound sets that value, not the data."
            )
        if not self._peak.converged:
            caveats.append("The likelihood is flat here: other parameters fit equally well.")
        return caveats

    def _description(self) -> list[str]:
        listed = _listed(self.model.family.names, self._values)
        return [listed, f"log-likelihood {self.loglik:.6g}", *self.caveats]
