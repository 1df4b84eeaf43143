"""The curves of one link: G(intercept + slope * position)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from bquantal.core.axis import LOG_ZERO, Axis
from bquantal.core.checks import Floats
from bquantal.core.knots import Knots
from bquantal.core.links import Link, Pair
from bquantal.models.asymptotes import Asymptotes
from bquantal.models.model import SearchSpace, Values
from bquantal.models.steps import Steps

_LEAST_SLOPE = 1e-13
_PLACES, _STEPS_TRIED = 4, 3


class LinkFamily(NamedTuple):
    """A `Family`. `direction` is 1 if the curve must rise, -1 if it must fall, and otherwise 0."""

    link: Link
    axis: Axis
    direction: Any = 0.0

    @property
    def names(self) -> tuple[str, ...]:
        return "intercept", "slope"

    def log_tails(self, values: Values, x: Any) -> Pair:
        z = values["intercept"] + values["slope"] * self.axis.position_of(x)
        # Controls lie at the curve's very end, however shallow it is.
        end = jnp.sign(values["slope"] * self.axis.unit) * LOG_ZERO
        return self.link.log_tails(jnp.where(self.axis.log & (x == LOG_ZERO), end, z))

    def from_parameters(self, parameters: Values) -> Values:
        slope = self.axis.unit / parameters["scale"]
        intercept = -slope * self.axis.standardize(parameters["location"])
        return {**parameters, "intercept": intercept, "slope": slope}

    def parameters(self, values: Values) -> dict[str, float]:
        location = float(self.axis.level_at(-values["intercept"] / values["slope"]))
        return {"location": location, "scale": float(self.axis.unit / values["slope"])}

    def x_at(self, values: Values, z: Any) -> Any:
        """Where the link's argument is z."""
        return self.axis.x_at((z - values["intercept"]) / values["slope"])

    @property
    def directions(self) -> list[float]:
        return [float(self.direction)] if self.direction else [1.0, -1.0]

    def search_space(self, knots: Knots, controls: Floats, asymptotes: Asymptotes) -> SearchSpace:
        """A shallow line; and where there may be several maxima, steeper ones and near steps."""
        lines = []
        for sign in self.directions:
            places, slopes = [0.5], [2.0]
            if knots.size > 1 and not (asymptotes.are_plain and self.link.log_concave):
                edges = knots.spaced(_PLACES + 1)
                steps = Steps.of(knots, controls, asymptotes, sign)
                best = np.argsort(-steps.value[1:-1])[:_STEPS_TRIED] + 1
                places += [*(edges[1:] + edges[:-1]) / 2, *np.tile(steps.position[best], 2)]
                slopes += [*(2 / np.diff(edges)), *np.ravel([[1], [4]] / steps.clearance[best])]
            slope = sign * np.array(slopes) * self.axis.unit / knots.axis.unit
            centre = self.axis.position_of(knots.axis.x_at(np.array(places)))
            lines.append(np.column_stack([-slope * centre, slope]))
        # The likelihood jumps where a curve with controls turns over, so no search may do that.
        starts = np.vstack(lines)
        lower, upper = np.full(starts.shape, -np.inf), np.full(starts.shape, np.inf)
        rises = starts[:, 1] > 0
        lower[rises, 1], upper[~rises, 1] = _LEAST_SLOPE, -_LEAST_SLOPE
        return SearchSpace(starts, lower, upper)

    def curve(self, values: Values, asymptotes: Asymptotes) -> Any:
        # Equinox takes a tenth of a short command's time to import.
        from bquantal.models.curve import Curve

        settings = self.parameters(values) | asymptotes._asdict()
        return Curve(self.link, log=self.axis.log, **settings)
