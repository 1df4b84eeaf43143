"""What the classical designs share: the probit link, and the MLE as their estimate."""

from typing import Any, ClassVar

import equinox as eqx

from bquantal.core import checks
from bquantal.core.axis import from_axis, to_axis
from bquantal.core.links import Link, as_link
from bquantal.designs.base import Design
from bquantal.models.curve import checked_location

# A guessed range is the guessed location -/+ this many scales.
HALF_RANGE = 4.0
# Lengths within this share of each other are equal, so that rounding noise decides no tie.
TIE = 1e-6


class Classical(Design):
    """A published rule. A `prior` serves as the guess and for the posterior estimate."""

    link: Link = eqx.field(default="probit", converter=as_link, kw_only=True)

    default_estimator: ClassVar[str] = "mle"


def middle_and_half_width(name: str, ends: Any, log: bool) -> tuple[Any, Any]:
    """Of a range of levels. The half-width is in ln units if `log`."""
    checks.require(len(ends) == 2, name, ends, "give one number, or a pair (lowest, highest)")
    lower, upper = (to_axis(checked_location(end, log), log) for end in ends)
    checks.require(lower < upper, name, ends, "the lowest must be below the highest")
    half_width = 0.5 * (upper - lower)
    return from_axis(lower + half_width, log), half_width
