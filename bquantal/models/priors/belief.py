"""A prior stated as users think of it: ranges for one or more L_p."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from bquantal.core import checks
from bquantal.core.axis import from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.evaluation import host_quantiles
from bquantal.core.links import Link
from bquantal.models.curve import Curve
from bquantal.models.priors.student import StudentPrior

_DF = 5.0
# How hard the statements have to push to move what they leave open.
_INERTIA = 0.05


class Belief(eqx.Module):
    """Ranges for L_p, each held with probability `confidence`. None leaves a side open.

    `Belief({0.5: (8, 12), 0.9: (None, 15)})` says that L50 is between 8 and 12, and L90 below 15.
    """

    p: Floats
    ranges: Floats
    confidence: float

    def __init__(self, ranges: Mapping[float, Any], confidence: float = 0.95) -> None:
        if not isinstance(ranges, Mapping):
            raise InputError(f"ranges is {ranges!r}; give {{p: (lowest, highest)}}.")
        self.p = checks.probabilities("p", list(ranges))
        self.ranges = np.array([checks.limits(f"The range of L_{p}", r) for p, r in ranges.items()])
        self.confidence = checks.probability("confidence", confidence)
        if not np.isfinite(self.ranges).any(axis=0).all():
            raise InputError("A belief needs at least one lower and one upper bound.")

    def rough_curve(self, link: Link, log: bool) -> Curve:
        """A curve of about the right place, width and direction."""
        stated = self._stated(log)
        z = np.broadcast_to(host_quantiles(link, self.p)[:, None], stated.shape)[stated]
        bounds = to_axis(self.ranges[stated], log)
        falls = np.ptp(z) > 0 and np.cov(z, bounds)[0, 1] < 0 and self._must_fall()
        scale = np.ptp(bounds) / (4 + np.ptp(z)) * (-1 if falls else 1)
        return Curve(link, from_axis(np.mean(bounds - scale * z), log), scale, log)

    def _must_fall(self) -> bool:
        ranges = self.ranges[np.argsort(self.p)]
        middles = ranges[np.isfinite(ranges).all(axis=1)].mean(axis=1)
        return bool(
            ranges[-1, 1] <= ranges[0, 0] or (middles.size > 1 and middles[-1] < middles[0])
        )

    def _stated(self, log: bool) -> np.ndarray:
        return np.isfinite(self.ranges) & ((self.ranges > 0) | (not log))

    def fitted(self, frame: Curve, base: StudentPrior) -> StudentPrior:
        """The prior nearest to `base` under which each statement has its probability.

        A one-sided statement may hold more surely than that.
        """
        from scipy.optimize import least_squares

        stated = self._stated(frame.log)
        two_sided = stated.all(axis=1, keepdims=True)
        bounds = frame.standardize(np.where(stated, self.ranges, frame.location))
        outward = np.array([1, -1]) * np.sign(frame.scale)
        allowed = ndtri((1 - self.confidence) / np.where(two_sided, 2, 1))
        z = host_quantiles(frame.link, self.p)[:, None]
        centre, spread = bounds[stated].mean(), np.ptp(bounds[stated]) / 4
        scale_nodes = stdtrit(base.scale_df, (np.arange(400) + 0.5) / 400)

        def prior(x: Floats) -> StudentPrior:
            return StudentPrior(
                centre + spread * x[0],
                spread * np.exp(x[1]),
                _DF,
                base.scale_centre + x[2],
                base.scale_spread * np.exp(x[3]),
                base.scale_df,
                z[stated.sum(axis=1).argmax(), 0] + x[4],
                # A single range leaves the scale open.
                chance_too_small=base.chance_too_small if len(self.p) == 1 else None,
            )

        def chances_outside(x: Floats) -> Floats:
            s = prior(x)
            shift = (z - s.anchor)[..., None] * np.exp(
                s.scale_centre + s.scale_spread * scale_nodes
            )
            t = (bounds[..., None] - s.centre - shift) / s.spread
            return stdtr(_DF, outward[:, None] * t).mean(axis=-1)

        def misfit(x: Floats) -> Floats:
            excess = ndtri(np.clip(chances_outside(x), 1e-15, 1 - 1e-15)) - allowed
            excess = np.where(two_sided, excess, np.maximum(excess, 0))
            return np.concatenate([excess[stated], _INERTIA * x * [0.1, 0.3, 1, 2, 2]])

        x = least_squares(misfit, np.zeros(5), bounds=(-20, 20)).x
        held = 1 - chances_outside(x).sum(axis=1, where=stated)
        if held.min() < self.confidence - 0.1:
            raise InputError(
                f"The stated ranges contradict each other for a "
                f"{'rising' if frame.scale > 0 else 'falling'} {frame.link.name} curve: the range "
                f"of L_{self.p[held.argmin()]:g} could get probability {held.min():.2f} only."
            )
        return prior(x)

    def __repr__(self) -> str:
        ranges = dict(zip(self.p.tolist(), map(tuple, self.ranges.tolist()), strict=True))
        return f"Belief({ranges}, confidence={self.confidence:g})"
