"""Groups as one regression: the test of a common slope, and relative potency."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bquantal.core import checks, notes
from bquantal.core.axis import Axis, limit_from_axis
from bquantal.core.checks import Floats
from bquantal.core.errors import FitError, InputError
from bquantal.core.evaluation import host_quantiles
from bquantal.core.notes import Note
from bquantal.core.syntax import option
from bquantal.inference.groups import Groups
from bquantal.inference.likelihood.wald import fieller_limits
from bquantal.inference.problem import Options, prepare
from bquantal.inference.protocol import Row
from bquantal.inference.regression.layout import control_offset
from bquantal.inference.regression.likelihood import Design, Likelihood, RowCurve
from bquantal.inference.regression.maximum import Maximum, free_inverse, highest, off_their_bounds
from bquantal.inference.regression.quantities import Expression, Ratio
from bquantal.inference.scatter import SIGNIFICANCE, Dispersion, stretched
from bquantal.models.model import guess_asymptotes

MAX_GROUPS = 2000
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


class GroupModels:
    """Likelihoods in which each group has its own intercept, and any asymptote that it would have
    alone. A shared control group counts once."""

    def __init__(self, groups: Groups, options: Options) -> None:
        self.problem = whole = prepare(groups.joint, options)
        self.axis = Axis(whole.axis.x_at(0.5), whole.axis.unit / 2, options.log)
        self.count, self.code = len(groups), whole.data.group_codes
        self.u = np.where(whole.is_dosed, self.axis.standardize(whole.data.level), 0)
        options = options._replace(falls=whole.falls) if groups.share_controls else options
        self.parts = [prepare(groups.part(index, False), options) for index in range(self.count)]
        if len({part.falls for part in self.parts if len(part.dosed)} - {None}) > 1:
            raise FitError("Some groups rise from their controls, and others fall.", "flat")
        self._shared = whole.control_end * groups.share_controls

    def by_group(self, values: Any, chosen: Any) -> Any:
        """A sparse matrix with a coefficient for each chosen group."""
        from scipy.sparse import csr_array

        places = self.code, np.arange(len(self.code))
        return csr_array((values * np.ones_like(self.u), places), (self.count, len(self.u)))[chosen]

    def likelihood(self, slopes: Any, scale: Any = None) -> tuple[Likelihood, Floats]:
        """With a guess. The coefficients are the intercepts, the slopes, and then the rest."""
        from scipy.sparse import csr_array, vstack

        whole = self.problem
        curve = RowCurve(whole.options.link, whole.asymptotes, scale is not None)
        line = vstack([self.by_group(whole.is_dosed, slice(None)), csr_array(slopes)], "csr")
        curved = [line] if scale is None else [line, scale]
        guess = [np.zeros(matrix.shape[0]) for matrix in curved]
        angles = curve.angles(guess_asymptotes(whole.data, whole.asymptotes))
        for name, angle in zip(whole.asymptotes.estimated, angles, strict=True):
            own = np.flatnonzero([name in part.asymptotes.estimated for part in self.parts])
            curved.append(
                np.ones((1, len(self.u))) if name == self._shared else self.by_group(1, own)
            )
            guess.append(np.full(curved[-1].shape[0], angle))
        design = Design(tuple(curved), control_offset(whole)).in_best_form()
        counts = whole.data.responses, whole.data.trials
        return Likelihood(curve, design, *counts), np.concatenate(guess)


class CommonSlope:
    """A group without a fit of its own still counts."""

    def __init__(self, groups: Groups, options: Options, dispersion: Dispersion) -> None:
        rule = f"a common slope is fitted to at most {MAX_GROUPS:,}"
        checks.require(len(groups) <= MAX_GROUPS, "The number of groups", len(groups), rule)
        self._names, self._dispersion = groups.names, dispersion
        self._models = models = GroupModels(groups, options)
        dosed = (part.dosed for part in models.parts)
        self._has_slope = np.array([d.has_both_outcomes and np.ptp(d.level) > 0 for d in dosed])
        if not self._has_slope.any():
            raise FitError(
                "No group has both outcomes and two levels, so none has a slope.", "flat"
            )
        self._summit = highest(*models.likelihood(models.u[None]))

    @cached_property
    def test(self) -> ParallelTest:
        models, df = self._models, int(self._has_slope.sum()) - 1
        if not df:
            raise InputError("Only one group has a slope; two are needed to compare them.")
        separate = highest(*models.likelihood(models.by_group(models.u, self._has_slope)))
        statistic = max(2 * (separate.value - self._summit.value), 0)
        slopeless = [self._names[index] for index in np.flatnonzero(~self._has_slope)]
        note = f"no slope to compare in {slopeless}: a single level, or a single outcome"
        p_value, factor = self._dispersion.p_value(statistic, df), float(self._dispersion.factor)
        return ParallelTest(statistic, df, p_value, factor, note * bool(slopeless))

    def potency(self, reference: int, confidence: float) -> list[Row]:
        """The shift from each group's curve to the reference's, with Fieller's limits."""
        count, theta, information = (
            len(self._names),
            self._summit.theta,
            -self._summit.local.hessian,
        )
        slope, is_located = theta[count], information.diagonal()[:count] > _NO_INFORMATION
        if abs(slope) < 1e-6:
            message = "The groups' slopes cancel: the common slope is zero, so no potency exists."
            raise FitError(message, "flat")
        explained = information[count, :count][is_located] ** 2 @ (
            1 / information.diagonal()[:count][is_located]
        )
        if (information[count, count] - explained) * max(slope**2, 1) < _NO_INFORMATION:
            message = "No group's outcomes overlap, so the common slope has no estimate."
            raise FitError(message, "no-overlap")
        if not is_located[reference]:
            raise no_reference(self._names[reference])
        is_free = off_their_bounds(theta, count + 1) & (information.diagonal() > 1e-12)
        is_free[:count] = is_located
        covariance = free_inverse(information, is_free)
        general = [notes.WIDENED] if self._dispersion.df else []
        if self._has_slope.sum() > 1 and (p_value := self.test.p_value) < SIGNIFICANCE:
            text = f"the slopes differ (P = {p_value:.2g}), so potency depends on p"
            general.append(Note("not-parallel", text))
        cutoff, stretch = self._dispersion.widening(confidence)
        rows, axis = [Row(np.full(3, np.nan), True, [notes.NOT_REACHED])] * count, self._models.axis
        jacobian = np.array([[1.0, -1, 0], [0, 0, 1]])
        for index in np.flatnonzero(is_located):
            used = np.array([reference, index, count])
            ratio, joint = (
                jacobian @ theta[used],
                jacobian @ covariance[np.ix_(used, used)] @ jacobian.T,
            )
            shift = axis.unit * np.array(
                [-ratio[0] / slope, *fieller_limits(ratio, joint, cutoff)[:2]]
            )
            rows[index] = Row(limit_from_axis(stretched(shift, stretch), axis.log), True, general)
        return rows


def own_slope_potency(
    pair: Groups, options: Options, dispersion: Dispersion, p: Floats, confidence: float
) -> list[Row]:
    """For each p, the first group's L_p less the second's, or over it, with profile limits."""
    models = GroupModels(pair, options)
    of_second = (models.code == 1) & models.problem.is_dosed
    likelihood, guess = models.likelihood(models.u[None], of_second[None] * 1.0)
    summit = highest(likelihood, guess)
    if not summit.converged:
        note = Note("no-convergence", "no joint fit: the two curves may run opposite ways")
        return [Row(np.full(3, np.nan), True, [note]) for _ in p]
    maximum, (cutoff, stretch) = Maximum(likelihood, summit), dispersion.widening(confidence)
    first, second, slope, log_scale = np.eye(4, len(guess))
    rows = []
    for z in host_quantiles(options.link, p):
        gap = Expression(second - first, z).plus(Expression.exponential(z, log_scale), -1)
        shift = Ratio(gap, Expression(slope))
        u = shift.value(summit.theta)
        x = models.axis.unit * np.array([u, *maximum.limits(shift, u, cutoff, "profile")])
        remarks = [notes.OPEN_SIDE] * bool(np.isinf(x).any()) + [notes.WIDENED] * bool(
            dispersion.df
        )
        rows.append(Row(limit_from_axis(stretched(x, stretch), options.log), True, remarks))
    return rows


def no_reference(name: Any) -> InputError:
    return InputError(
        f"The reference, {name!r}, has no curve within its tested levels. Choose another with "
        f"{option('reference')}."
    )
