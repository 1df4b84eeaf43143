"""Why a fit has no maximum, in a sentence that names the way on."""

from functools import cache

import numpy as np

from bquantal.core.advice import call, either
from bquantal.core.axis import from_axis, limit_from_axis
from bquantal.core.data import Data
from bquantal.core.errors import FitError, InputError
from bquantal.core.syntax import at_command_line, spelled
from bquantal.inference.likelihood.line import LineMaximum
from bquantal.inference.model_free.catalogue import suited_to
from bquantal.inference.problem import Problem

_NONE = "No maximum-likelihood estimate exists"


@cache
def _in_brief(at_command_line: bool) -> dict[str, str]:
    return {
        "single-level": "a single level",
        "one-outcome": "all responses are alike",
        "no-overlap": f"no overlap; use {spelled(method='firth')}, {call('posterior')} or, if the "
        f"shares pass one half, {spelled(method='spearman-karber')}",
        "flat": "the slope is zero",
        "no-convergence": "no convergence",
    }


def in_brief(code: str) -> str:
    """For the rows of groups, of which there may be very many."""
    return _in_brief(at_command_line())[code]


def of_line(
    problem: Problem, found: LineMaximum, firth: bool, lower: float, upper: float
) -> FitError:
    """`lower` and `upper` are the positions of the profile limits of L50."""
    overlap = found.overlap
    if not overlap.both_outcomes:
        return one_outcome(problem.data)
    if found.converged:
        return flat(problem)
    if overlap.exists or firth:
        return _with_model_free(
            problem,
            f"The {problem.options.name} fit did not converge.",
            "no-convergence",
            "Check that the link's log_cdf and log_sf are finite and smooth, and that no level is "
            "mistyped.",
        )
    end, start = (f"{from_axis(edge, problem.options.log):.10g}" for edge in overlap.edges)
    gap = (
        f"both outcomes occur only at level {start}"
        if start == end
        else f"the outcome changes in the gap from {start} to {end}"
    )
    advice = _limits(problem, lower, upper)
    advice += f"For an estimate, use {spelled(method='firth')} or {call('posterior')}."
    cause = f"{_NONE}: the data have no overlap ({gap})."
    return _with_model_free(problem, cause, "no-overlap", advice)


def one_outcome(data: Data) -> FitError:
    outcome = "responded" if data.responses.any() else "failed to respond"
    return FitError(
        f"{_NONE}: all {data.trials.sum():g} trials {outcome}, from level "
        f"{data.level.min():.10g} to {data.level.max():.10g}.",
        "one-outcome",
        f"Test until the trials no longer have the same outcome; {spelled(method='firth')} needs "
        f"that too. {call('posterior')} answers from a prior.",
    )


def flat(problem: Problem) -> FitError:
    direction = "" if problem.falls is None else " that agrees with the controls"
    return FitError(
        f"{_NONE}: the best slope is zero, as the share responding has no trend with "
        f"level{direction}.",
        "flat",
        "Test a wider range of levels.",
    )


def step(problem: Problem, lower: float, upper: float) -> FitError:
    return _with_model_free(
        problem,
        f"{_NONE}: the best curve between the floor and the ceiling is a step.",
        "step",
        f"{_limits(problem, lower, upper)}Test more levels where the share changes, or use "
        f"{call('posterior')}.",
    )


def against_controls(problem: Problem) -> InputError:
    return InputError(
        f"The {problem.set_aside or problem.controls[1]:g} controls at level 0 go against the "
        "trend of the other rows.",
        "against-controls",
        f"Fit the rows above level 0 alone, or use {call('posterior')} or {call('mrr1')}.",
    )


def _with_model_free(problem: Problem, cause: str, code: str, advice: str) -> FitError:
    """The whole call is given, since the user's own may have a link or a model."""
    method, options = suited_to(problem), problem.options
    if method:
        given = {"log": options.log or None, "floor": options.floor, "ceiling": options.ceiling}
        whole = spelled(method=method, **{name: x for name, x in given.items() if x is not None})
        whole = either(f"bq.fit(data, {whole})", f"{whole}, with no other option for the curve")
        advice += f" For L50 without a curve, use {whole}."
    error = FitError(cause, code, advice)
    error.model_free = method
    return error


def _limits(problem: Problem, lower: float, upper: float) -> str:
    if np.isinf(lower) and np.isinf(upper):
        return ""
    origin, unit, log = problem.axis
    digits = 5 + int(np.log10(max(1, abs(origin) / unit / 20)))
    shown = limit_from_axis(problem.axis.x_at(np.array([lower, upper])), log)
    return f"The 95% profile limits of L50 are {shown[0]:.{digits}g} and {shown[1]:.{digits}g}. "
