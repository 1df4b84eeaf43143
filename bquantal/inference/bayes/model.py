"""A `Problem` with its prior: what NUTS samples, and the same as a NumPyro model."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array

from bquantal.core import checks
from bquantal.core.advice import either
from bquantal.core.axis import to_axis
from bquantal.core.data import FakeData
from bquantal.core.errors import BquantalError, InputError
from bquantal.core.likelihood import log_coefficients, log_terms, scattered_terms
from bquantal.core.links import LINKS, LinkLike
from bquantal.core.rows import Rows
from bquantal.inference import scatter
from bquantal.inference.likelihood.line_fit import fitted_curve
from bquantal.inference.problem import Options, Problem
from bquantal.models.asymptotes import ASYMPTOTE_PRIOR, ESTIMATE
from bquantal.models.curve import Curve
from bquantal.models.function import Model, ModelLike
from bquantal.models.link import LinkFamily
from bquantal.models.model import CurveModel, Values
from bquantal.models.priors.density import level_frame
from bquantal.models.priors.forms import NumPyroForm, PriorForm, as_form
from bquantal.models.priors.sites import Sites
from bquantal.models.priors.student import DATA_DEFAULT

# Beta priors for the parameters that a user's prior need not mention.
NUISANCE_PRIORS = {
    "floor": ASYMPTOTE_PRIOR,
    "ceiling": ASYMPTOTE_PRIOR[::-1],
    "correlation": (1.0, 5.0),
}


class RowModel(NamedTuple):
    """How rows arise from parameters. A link's "scale" is a size, and `sign` its direction."""

    model: CurveModel
    sign: Any
    is_beta_binomial: bool

    def signed(self, values: Values) -> dict[str, Any]:
        is_link = isinstance(self.model.family, LinkFamily)
        return {**values, **({"scale": self.sign * values["scale"]} if is_link else {})}

    def coefficients(self, values: Values) -> Values:
        return self.model.family.from_parameters(self.signed(values))

    def pointwise(self, values: Values, rows: Rows) -> tuple[Array, Array]:
        """Each row's log-likelihood, less its coefficient, and its probability of a response."""
        return self.terms(self.coefficients(values), rows)

    def terms(self, values: Values, rows: Rows) -> tuple[Array, Array]:
        """The same from the family's coefficients."""
        tails = self.model.log_tails(values, rows.level)
        if self.is_beta_binomial:
            return scattered_terms(tails, rows, values["correlation"]), jnp.exp(tails[0])
        return log_terms(tails, rows), jnp.exp(tails[0])


class Assumptions(NamedTuple):
    """A user's options and prior. `sites` are those of a curve of their own."""

    options: Options
    prior: PriorForm
    sites: Sites | None

    @classmethod
    def checked(
        cls,
        link: LinkLike | Sequence[LinkLike] = "logit",
        log: bool = False,
        prior: Any = None,
        model: ModelLike | None = None,
        direction: str | None = None,
        floor: Any = None,
        ceiling: Any = None,
        dispersion: float | None = None,
        location: Any = None,
        scale: Any = None,
    ) -> Assumptions:
        rule = "in a posterior it can only be 1, or left out"
        checks.require(dispersion in (None, 1), "dispersion", dispersion, rule)
        form, sites, own = as_form(prior, bool(log)), None, ("location", "scale")
        if model is not None:
            model, sites = _with_prior(model, form)
            own = model.names  # type: ignore[assignment]
        ends = {"floor": floor, "ceiling": ceiling}
        if isinstance(form, NumPyroForm) and location is None and scale is None:
            form.require_only([*own, *ends])
        for name in {*ends} & {*form.names} - {*own}:
            is_open = ends[name] in (None, True, ESTIMATE)
            checks.require(is_open, name, ends[name], "the prior already gives it")
            ends[name] = ESTIMATE
        options = Options.checked(
            link,
            model,
            log,
            **ends,
            dispersion=dispersion,
            direction=direction,
            location=location,
            scale=scale,
        )
        return cls(options, form, sites)

    def by_link(self) -> list[Assumptions]:
        """One for each link of an average."""
        links = self.options.averaged or [self.options.link]
        return [self._replace(options=self.options.with_link(link)) for link in links]


def _with_prior(model: ModelLike, prior: PriorForm) -> tuple[Model, Sites]:
    """The user's curve as a `Model` of the parameters that the prior gives, and those sites."""
    if not isinstance(prior, NumPyroForm):
        raise InputError(
            "A curve of your own needs a prior for its parameters: "
            + either(
                "a dict of NumPyro distributions, or a NumPyro model.",
                "give --prior NAME=DISTRIBUTION for each.",
            )
        )
    checks.require(callable(model), "model", model, "give a bq.Model or a JAX function")
    given, shapes = model if isinstance(model, Model) else None, prior.own_sites.shapes
    if given and set(given.names) <= set(shapes):
        return given, Sites(prior.stated, given.bounds)
    function = given.function if given else model
    parameters = list(inspect.signature(function).parameters.values())[1:]
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
    names = list(shapes) if takes_all else [p.name for p in parameters if p.name in shapes]
    needed = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    if missing := [
        name for name in (given.names if given and takes_all else needed) if name not in shapes
    ]:
        raise InputError(f"The curve needs {missing[0]!r}, but the prior has {list(shapes)}.")
    bounds = {name: given.bounds[name] for name in names if given and name in given.bounds}
    sites = Sites(prior.stated, bounds)
    start: dict[str, Any] = {name: np.ones(shapes[name])[()] for name in names}
    if not prior.depends_on_traced_values:
        draws = sites.draw(np.random.default_rng(0), 4000).values
        start = {name: np.median(draws[name], axis=0) for name in names}
    start |= {name: np.clip(start[name], *ends) for name, ends in bounds.items()}
    return Model(function, start, bounds, name=given.name if given else None), sites


class BayesModel(NamedTuple):
    """`frame` gives a link's standard units. `nuisances` are the parameters with default priors."""

    problem: Problem
    assumptions: Assumptions
    rows: RowModel
    frame: Curve | None
    nuisances: tuple[str, ...]
    dispersion: float

    @classmethod
    def of(cls, problem: Problem, assumptions: Assumptions) -> BayesModel:
        frame = None if problem.options.function else _frame(problem, assumptions.prior)
        dispersion = problem.options.dispersion or scatter.joint_dispersion(
            [_pearson_test(problem)]
        )
        return cls.with_frame(problem, assumptions, frame, dispersion.factor)

    @classmethod
    def with_frame(
        cls, problem: Problem, assumptions: Assumptions, frame: Curve | None, dispersion: float
    ) -> BayesModel:
        model, sign = (
            problem.model(frame.axis if frame else None),
            np.sign(frame.scale if frame else 1.0),
        )
        nuisances = [
            name for name in model.asymptotes.estimated if name not in assumptions.prior.names
        ]
        nuisances += ["correlation"] * bool(dispersion > 1)
        rows = RowModel(model, sign, bool(dispersion > 1))
        return cls(problem, assumptions, rows, frame, tuple(nuisances), float(dispersion))

    def sites(self) -> Sites | None:
        """The prior's NumPyro sites, if it was written as such."""
        prior = self.assumptions.prior
        return prior.sites(self.frame, DATA_DEFAULT) if self.frame else self.assumptions.sites

    def draw_nuisances(self, random: np.random.Generator, shape: Any) -> dict[str, Any]:
        return {name: random.beta(*NUISANCE_PRIORS[name], shape) for name in self.nuisances}

    def numpyro_model(self) -> Any:
        data, frame = self.problem.data, self.frame
        prior = self.assumptions.prior.numpyro_model(frame, DATA_DEFAULT) if frame else self.sites()
        x = to_axis(data.level, self.problem.options.log)
        rows = Rows(x, data.responses, data.trials, len(data), 1)

        def model() -> dict[str, Array]:
            values = prior()  # type: ignore[misc]
            for name in self.nuisances:
                values[name] = numpyro.sample(name, dist.Beta(*NUISANCE_PRIORS[name]))
            numpyro.factor("binomial_coefficients", log_coefficients(rows).sum())
            numpyro.factor("responses", self.rows.pointwise(values, rows)[0].sum())
            return values

        return model


def _frame(problem: Problem, prior: PriorForm) -> Curve:
    """Standard units read off the levels, with the curve's direction in the sign of the scale."""
    link, log, dosed = problem.options.link, problem.options.log, problem.dosed
    if prior.fake is not None:
        columns = (np.append(getattr(dosed, n), getattr(prior.fake, n)) for n in dosed.COLUMNS)
        dosed = FakeData(*columns)  # type: ignore[assignment]
    if len(dosed) and np.ptp(dosed.level) > 0:
        location, scale = level_frame(dosed, log)
    elif prior.depends_on_traced_values and {"location", "scale"} <= set(prior.names):
        location, scale = 1.0, 1.0
    else:
        location, scale = prior.implied_guess(link, log)
        if location is None or scale is None:
            raise InputError(
                "Data at a single level do not set the units of a default prior. Give a prior for "
                "both the location and the scale."
            )
    if problem.falls is not None:
        sign = -1.0 if problem.falls else 1.0
    else:
        sign = scale if problem.data.has_both_outcomes else prior.direction(link, log) or 1.0
    return Curve(link, location, np.copysign(scale, sign), log)


def _pearson_test(problem: Problem) -> scatter.PearsonTest | None:
    """Of the maximum-likelihood fit; for a user's curve that has none, of the logit's."""
    if not scatter.is_testable(problem.data):
        return None
    candidates = [problem]
    if function := problem.options.function:
        logit = replace(
            problem, options=problem.options._replace(link=LINKS["logit"], function=None)
        )
        candidates = [problem, logit] if function.can_be_fitted else [logit]
    for candidate in candidates:
        try:
            return fitted_curve(candidate).pearson_test
        except BquantalError:
            continue
    return None
