"""Groups fitted together with one slope: the test for that, and relative potency."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from bquantal.core import notes
from bquantal.core.axis import Axis, limit_from_axis, to_axis
from bquantal.core.checks import Floats
from bquantal.core.errors import FitError, InputError
from bquantal.core.knots import Knots
from bquantal.core.newton import Quadratic
from bquantal.core.notes import Note
from bquantal.inference.groups import Groups
from bquantal.inference.likelihood.maximiser import Likelihood, Peak, derivatives, maximise
from bquantal.inference.likelihood.model_fit import CAPACITY
from bquantal.inference.likelihood.wald import fieller_limits
from bquantal.inference.problem import Options, Problem, prepare
from bquantal.inference.protocol import Row
from bquantal.inference.scatter import SIGNIFICANCE, Dispersion, stretched
from bquantal.models.asymptotes import ESTIMATE
from bquantal.models.model import SearchSpace

# Less information than this leaves a coefficient undetermined.
_NO_INFORMATION = 1e-6


class ParallelTest(NamedTuple):
    """With extra scatter, P comes from F = statistic / (df * dispersion).

    `note` names any groups that have no slope to compare.
    """

    statistic: float
    df: int
    p_value: float
    dispersion: float
    note: str = ""


class _Member:
    """One group's part in a joint fit. All groups' coefficients are for one axis."""

    def __init__(self, problem: Problem, axis: Axis) -> None:
        self.problem, self.model = problem, problem.model(axis)
        level = problem.dosed.level
        # A single level spans nothing, and borrows the unit of all groups.
        single = axis._replace(origin=float(to_axis(level[0], axis.log)) - axis.unit / 2)
        knots = problem.knots if np.ptp(level) else Knots.pool(problem.dosed, single)
        self.likelihood = Likelihood(self.model, problem.rows_of(knots, CAPACITY))
        self.has_slope = knots.size > 1 and problem.dosed.has_both_outcomes
        self.space = self.model.search_space(knots, problem.controls)

    def best(self, shared: dict[str, float]) -> tuple[Peak, Quadratic]:
        """With the shared coefficients held at these values."""
        starts, lower, upper, unit = (np.array(values) for values in self.space)
        if "slope" in shared:
            starts[:, 0] *= shared["slope"] / starts[:, 1]
        for name, value in shared.items():
            column = self.model.names.index(name)
            starts[:, column] = lower[:, column] = upper[:, column] = value
        peak = maximise(self.likelihood, self.model, SearchSpace(starts, lower, upper, unit))[0]
        return peak, derivatives(self.likelihood, peak.theta)


class _JointFit(NamedTuple):
    value: float
    shared: dict[str, float]
    members: list[tuple[Peak, Quadratic]]


class CommonSlope:
    """A group without a fit of its own still counts. A shared control group counts once."""

    def __init__(self, groups: Groups, options: Options, dispersion: Dispersion) -> None:
        self._names, self._dispersion = groups.names, dispersion
        whole = prepare(groups.joint, options)
        self._axis = axis = whole.model().family.axis  # type: ignore[attr-defined]
        self._controls, background = np.zeros(2), {}
        name = "ceiling" if whole.falls else "floor"
        if groups.share_controls and name in whole.asymptotes.estimated:
            shared: dict[str, Any] = {name: ESTIMATE, "falls": whole.falls}
            options = options._replace(**shared)
            self._controls = np.array([groups.joint.responses[-1], groups.joint.trials[-1]])
            background = {name: (self._controls[0] + 0.5) / (self._controls[1] + 1)}
        elif groups.share_controls:
            options = options._replace(falls=whole.falls)
        problems = [prepare(groups.part(index, False), options) for index in range(len(groups))]
        self._members = {
            i: _Member(each, axis) for i, each in enumerate(problems) if len(each.dosed)
        }
        sloped = [index for index, member in self._members.items() if member.has_slope]
        if not sloped:
            raise FitError(
                "No group has both outcomes and two levels, so none has a slope.", "flat"
            )
        separate = self._maximum(background)
        slopes = [
            peak.theta[1]
            for i, (peak, _) in zip(self._members, separate.members, strict=True)
            if i in sloped
        ]
        # The slope of a group without overlap is infinite, so the start is the shallowest.
        self._fit = self._maximum({"slope": min(slopes, key=abs) + 1e-3} | separate.shared)
        self._statistic, self._df = max(2 * (separate.value - self._fit.value), 0), len(sloped) - 1
        self._slopeless = [self._names[i] for i in sorted({*range(len(groups))} - {*sloped})]

    def _maximum(self, start: dict[str, Any]) -> _JointFit:
        """Over the few shared coefficients, with each group's own at their best."""
        from scipy.optimize import minimize

        def fit_at(values: Floats) -> tuple[_JointFit, Floats]:
            shared = dict(zip(start, values.tolist(), strict=True))
            members = [member.best(shared) for member in self._members.values()]
            value, gradient, _ = self._of_controls(shared)
            for member, (peak, local) in zip(self._members.values(), members, strict=True):
                value += peak.value
                gradient += local.gradient[self._columns(member, shared)]
            return _JointFit(float(value), shared, members), gradient

        def loss(values: Floats) -> tuple[float, Floats]:
            fit, gradient = fit_at(values)
            return -fit.value, -gradient

        best = np.array(list(start.values()))
        if start:
            low, high = next(iter(self._members.values())).problem.asymptotes.ends
            bounds = [(None, None) if n == "slope" else (low + 1e-9, high - 1e-9) for n in start]
            settings = {"ftol": 1e-14, "gtol": 1e-8}
            best = minimize(
                loss, best, jac=True, bounds=bounds, method="L-BFGS-B", options=settings
            ).x
        return fit_at(best)[0]

    def _of_controls(self, shared: dict[str, float]) -> tuple[float, Floats, Floats]:
        """The shared controls' log-likelihood and its derivatives. Their asymptote comes last."""
        gradient, hessian = np.zeros(len(shared)), np.zeros((len(shared),) * 2)
        if not self._controls[1]:
            return 0.0, gradient, hessian
        counts, share = np.diff(self._controls, prepend=0), list(shared.values())[-1]
        chances = np.array([share, 1 - share])
        gradient[-1], hessian[-1, -1] = counts @ ([1, -1] / chances), -counts @ chances**-2
        return counts @ np.log(chances), gradient, hessian

    @staticmethod
    def _columns(member: _Member, shared: dict[str, float]) -> list[int]:
        return [member.model.names.index(name) for name in shared]

    @property
    def test(self) -> ParallelTest:
        statistic, df, (factor, scatter_df) = self._statistic, self._df, self._dispersion
        if not df:
            raise InputError("Only one group has a slope; two are needed to compare them.")
        ratio = statistic / factor
        p_value = fdtrc(df, scatter_df, ratio / df) if scatter_df else chdtrc(df, ratio)
        note = f"no slope to compare in {self._slopeless}: a single level, or a single outcome"
        return ParallelTest(
            statistic, df, float(p_value), float(factor), note * bool(self._slopeless)
        )

    def potency(self, reference: int, confidence: float) -> list[Row]:
        """The shift from each group's curve to the reference's, with Fieller's limits."""
        slope, (intercepts, covariance) = self._fit.shared["slope"], self._intercepts()
        if abs(slope) < 1e-6:
            message = "The groups' slopes cancel: the common slope is zero, so no potency exists."
            raise FitError(message, "flat")
        if reference not in intercepts:
            raise InputError(
                f"The reference, {self._names[reference]!r}, has no curve within its tested "
                "levels. Choose another with reference=."
            )
        general = [notes.WIDENED] if self._dispersion.df else []
        if self._df and (p_value := self.test.p_value) < SIGNIFICANCE:
            text = f"the slopes differ (P = {p_value:.2g}), so potency depends on p"
            general.append(Note("not-parallel", text))
        cutoff, stretch = self._dispersion.widening(confidence)
        rows = [Row(np.full(3, np.nan), True, [notes.NOT_REACHED])] * len(self._names)
        for index, (intercept, variance, leverage) in intercepts.items():
            theirs, their_variance, their_leverage = intercepts[reference]
            jacobian = np.array([their_leverage - leverage, np.eye(len(leverage))[0]])
            joint = jacobian @ covariance @ jacobian.T + np.diag([variance + their_variance, 0])
            limits = fieller_limits(np.array([theirs - intercept, slope]), joint, cutoff)[:2]
            shift = self._axis.unit * np.array([(intercept - theirs) / slope, *limits])
            levels = limit_from_axis(stretched(shift, stretch), self._axis.log)
            rows[index] = Row(levels, True, general)
        return rows

    def _intercepts(self) -> tuple[dict[int, tuple[float, float, Floats]], Floats]:
        """Each group's intercept, its variance given the shared coefficients, and how it moves
        with them; and the covariance of those. All by the observed information."""
        shared, intercepts = self._fit.shared, {}
        information = -self._of_controls(shared)[2]
        for (index, member), (peak, local) in zip(
            self._members.items(), self._fit.members, strict=True
        ):
            columns, curvature = self._columns(member, shared), -local.hessian
            own = np.flatnonzero(
                np.minimum(peak.theta - peak.lower, peak.upper - peak.theta) > 1e-8
            )
            information += curvature[np.ix_(columns, columns)]
            if curvature[0, 0] > _NO_INFORMATION:
                inverse = np.linalg.pinv(curvature[np.ix_(own, own)])
                leverage = -inverse @ curvature[np.ix_(own, columns)]
                information += curvature[np.ix_(columns, own)] @ leverage
                intercepts[index] = peak.theta[0], inverse[0, 0], leverage[0]
        # A shared asymptote on its boundary is taken as fixed.
        free = np.array(
            [name == "slope" or 1e-8 < value < 1 - 1e-8 for name, value in shared.items()]
        )
        if information[0, 0] * max(shared["slope"] ** 2, 1) < _NO_INFORMATION:
            message = "No group's outcomes overlap, so the common slope has no estimate."
            raise FitError(message, "no-overlap")
        return intercepts, np.linalg.pinv(information * np.outer(free, free))
