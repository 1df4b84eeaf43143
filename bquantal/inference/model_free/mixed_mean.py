"""The mixed mean, or arithmetic V50: of the lowest responses and the highest non-responses."""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import Axis
from bquantal.core.errors import FitError
from bquantal.core.syntax import spelled
from bquantal.inference.model_free.factors import normal_limits, tolerance_table
from bquantal.inference.model_free.method import Account, Ask, Method, Sample
from bquantal.inference.model_free.tally import Tally


def _checked_shots(shots: Any) -> np.int32:
    shots = checks.whole("shots", shots, 2, 100_000)
    checks.require(shots % 2 == 0, "shots", shots, "half are of each outcome, so it must be even")
    return np.int32(shots)


class Working(NamedTuple):
    """`taken` has the responses, and the non-responses, that are averaged at each level."""

    estimate: Any
    tally: Tally
    taken: Any


class MixedMean(Method):
    """`shots` is the number averaged, half of each outcome."""

    shots: Any = eqx.field(default=6, converter=_checked_shots)

    name: ClassVar[str] = "mixed-mean"
    title: ClassVar[str] = "the mixed mean"
    interval: ClassVar[str] = "Student's t"
    median_only: ClassVar[bool] = True

    def work(self, sample: Sample, p: Any) -> Working:
        def first(counts: Array) -> Array:
            return jnp.diff(jnp.minimum(jnp.cumsum(counts), self.shots // 2), prepend=0)

        tally = Tally.of(sample.rows)
        misses = tally.trials - tally.responses
        taken = jnp.stack([first(tally.responses), first(misses[::-1])[::-1]])
        mean = taken.sum(axis=0) @ tally.position / self.shots
        return Working(jnp.where(taken.sum() == self.shots, mean, jnp.nan), tally, taken)

    def ask(self, p: float, miss: float) -> Ask:
        return Ask(p, miss, tolerance_table(p, miss))

    def limits(self, working: Working, ask: Ask) -> tuple[Array, Array]:
        counts = working.taken.sum(axis=0)
        squares = counts @ (working.tally.position - working.estimate) ** 2
        deviation = jnp.where(
            jnp.count_nonzero(counts) > 1, jnp.sqrt(squares / (self.shots - 1)), 0
        )
        return normal_limits(working.estimate, deviation, 1.0 * self.shots, ask.factors)

    def account(self, working: Working, axis: Axis) -> Account:
        tally, half = working.tally, self.shots // 2
        if np.isnan(working.estimate):
            hits, misses = tally.responses.sum(), (tally.trials - tally.responses).sum()
            raise FitError(
                f"The mixed mean of {self.shots} shots needs {half} of each outcome, and there are "
                f"{hits:.0f} responses and {misses:.0f} non-responses.",
                "too-few-shots",
                f"Test more, or use {spelled(shots=2 * round(min(hits, misses)))}.",
            )
        level = axis.level_at(tally.position)
        hits, misses = (np.repeat(level, counts.astype(int)) for counts in working.taken)
        shots, (start, end) = np.append(hits, misses), sorted([hits[0], misses[-1]])
        is_mixed = axis.unit * (misses[-1] - hits[0]) >= 0
        values = {"shots": self.shots, "mean": axis.level_at(working.estimate)}
        values["spread"] = np.ptp(shots)
        values |= {"zone_lower": start if is_mixed else np.nan}
        values |= {"zone_upper": end if is_mixed else np.nan}
        near, far = ("lowest", "highest")[:: int(axis.unit)]
        zone = "Zone of mixed results" if is_mixed else "No zone of mixed results, but a gap"
        lines = [
            f"{'Geometric mean' if axis.log else 'Mean'} of the {half} {near} responses and the "
            f"{half} {far} non-responses {values['mean']:.6g}, spread {values['spread']:.6g}",
            f"{zone} from {start:.10g} to {end:.10g}",
        ]
        order = np.argsort(shots, kind="stable")
        return Account(
            values, lines, {"level": shots[order], "response": np.repeat([1, 0], half)[order]}
        )
