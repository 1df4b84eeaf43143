"""An estimator applied to a live test's runs, by a program that most designs can share."""

from dataclasses import replace
from typing import Any, NamedTuple

from bquantal.core.compiling import compiled
from bquantal.core.rows import Rows
from bquantal.designs.estimators import Estimate, Estimator
from bquantal.designs.protocol import Driven

_estimate = compiled(Estimator.__call__)


class _Outline(NamedTuple):
    """All that an estimator reads of a design without a posterior. Its state is its estimate."""

    guess: Any
    scale: Any
    floor: Any
    ceiling: Any

    def estimate(self, state: Any) -> Any:
        return state


@compiled
def _own_estimate(design: Driven, state: Any) -> Any:
    return design.estimate(state)


def estimate_by(estimator: Estimator, design: Driven, state: Any, runs: Rows) -> Estimate:
    if design.posterior or design.first_crossing:
        return _estimate(estimator, design, state, runs)
    own = float(_own_estimate(design, state)) if estimator.name == "design" else None
    # What this estimator does not read is left out, or it would tell programs apart.
    guess = None if estimator.density is None else design.guess
    scale = design.scale if estimator.method else None
    outline = _Outline(guess, scale, design.floor, design.ceiling)
    return _estimate(estimator, replace(design, rule=outline), own, runs)
