"""The one model: a family of curves, between a floor and a ceiling."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core.checks import Floats
from bquantal.core.compiling import compiled
from bquantal.core.knots import Knots
from bquantal.core.links import Pair
from bquantal.core.padding import in_pieces
from bquantal.models.asymptotes import Asymptotes

type Values = Mapping[str, Any]

# So many trials at one end of the levels give a first guess of its asymptote.
_TRIALS_AT_AN_END = 20


class SearchSpace(NamedTuple):
    """Where a fit looks: a row of coefficients for each start, and bounds that broadcast to them.

    Equal bounds hold a coefficient fixed. `unit` is a change that one trial would just notice.
    """

    starts: Floats
    lower: Floats
    upper: Floats
    unit: Any = 1.0


class Family(Protocol):
    """Curves G from 0 to 1 with named coefficients. A JAX pytree; x is the level or its log."""

    @property
    def names(self) -> tuple[str, ...]:
        """Of the coefficients that a fit searches over."""

    def log_tails(self, values: Values, x: Any) -> Pair:
        """log G and log(1 - G); NaN where G is no probability. Traceable."""

    def from_parameters(self, parameters: Values) -> Values:
        """The coefficients, given the parameters that priors and summaries speak of. Traceable."""

    def parameters(self, values: Values) -> dict[str, float]:
        """The inverse of `from_parameters`."""

    def search_space(self, knots: Knots, controls: Floats, asymptotes: Asymptotes) -> SearchSpace:
        """`controls` holds their responses and their trials."""

    def curve(self, values: Values, asymptotes: Asymptotes) -> Any:
        """One member, as a JAX function of the level."""


class CurveModel(NamedTuple):
    """A JAX pytree. Its coefficients are the family's, and then any asymptotes to be estimated."""

    family: Family
    asymptotes: Asymptotes = Asymptotes()

    @property
    def names(self) -> tuple[str, ...]:
        return self.family.names + self.asymptotes.estimated

    def named(self, theta: Any) -> dict[str, Any]:
        return dict(zip(self.names, theta, strict=True))

    def log_tails(self, values: Values, x: Any) -> Pair:
        """The log probabilities of a response and of none."""
        return self.asymptotes.filled(values).log_tails(self.family.log_tails(values, x))

    def log_odds(self, values: Values, x: Any, absolute: Any = True) -> Array:
        """Of a response; unless `absolute`, of the share of the way from floor to ceiling."""
        tails = self.family.log_tails(values, x)
        lifted = self.asymptotes.filled(values).log_tails(tails)
        return jnp.where(absolute, jnp.subtract(*lifted), jnp.subtract(*tails))

    def search_space(self, knots: Knots, controls: Floats) -> SearchSpace:
        own = self.family.search_space(knots, controls, self.asymptotes)
        guess, (floor, ceiling) = guess_asymptotes(knots, self.asymptotes), self.asymptotes.ends
        extra = np.array([getattr(guess, name) for name in self.asymptotes.estimated])

        def extended(values: Any, more: Any) -> Floats:
            more = np.broadcast_to(more, (len(own.starts), len(extra)))
            return np.hstack([np.broadcast_to(values, own.starts.shape), more])

        return SearchSpace(*map(extended, own, (extra, floor, ceiling, 1.0), strict=True))


def guess_asymptotes(counts: Any, asymptotes: Asymptotes) -> Asymptotes:
    """Rough values for those to be estimated: the shares responding at the two ends."""
    if not asymptotes.estimated:
        return asymptotes
    order, shares = np.argsort(counts.level), []
    for rows in order, order[::-1]:
        end = rows[: 1 + np.searchsorted(np.cumsum(counts.trials[rows]), _TRIALS_AT_AN_END)]
        shares.append((counts.responses[end].sum() + 0.5) / (counts.trials[end].sum() + 1))
    low, high = np.sort(asymptotes.relative(np.array(shares)))
    ends = asymptotes.absolute(np.clip([low, high], [0.01, 0.55], [0.45, 0.99]))
    return asymptotes.filled({"floor": ends[0], "ceiling": ends[1]})


def log_odds_and_gradient(
    model: CurveModel, theta: Floats, x: Floats, absolute: bool = True
) -> tuple[Floats, Floats, Floats]:
    """On the host: the log odds, their gradient as a row for each coefficient, and their slope."""
    stacked = in_pieces(_log_odds_and_gradient, (model, theta, np.bool_(absolute)), x)
    derivatives = np.nan_to_num(stacked[1:], posinf=0, neginf=0)
    return stacked[0], derivatives[:-1], derivatives[-1]


@compiled
def _log_odds_and_gradient(curve: tuple[CurveModel, Array, Array], x: Array) -> Array:
    model, theta, absolute = curve

    def log_odds(theta: Array, shift: Array) -> tuple[Array, Array]:
        return (model.log_odds(model.named(theta), x + shift, absolute),) * 2

    (gradient, slope), value = jax.jacfwd(log_odds, (0, 1), has_aux=True)(theta, 0.0)
    return jnp.vstack([value, gradient.T, slope])
