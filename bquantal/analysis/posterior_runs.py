"""The ways in which `bq.posterior` samples: each group alone, groups pooled, or with formulas."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from bquantal.analysis import inference_data
from bquantal.analysis.formula_layout import FormulaLabels, FormulaPosterior
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.errors import BquantalError, InputError
from bquantal.core.syntax import spelled
from bquantal.inference.bayes import pooled, robust, sampling
from bquantal.inference.bayes.averaging import mixed
from bquantal.inference.bayes.grouped import side_by_side
from bquantal.inference.bayes.model import Assumptions, BayesModel
from bquantal.inference.bayes.regression.curves import CurveDraws
from bquantal.inference.bayes.regression.sampling import FormulaModel
from bquantal.inference.bayes.sampling import Request, Sample
from bquantal.inference.groups import Groups
from bquantal.inference.problem import prepare
from bquantal.inference.protocol import GRID_POINTS
from bquantal.models.formulas.effects import Structure


def coordinates(groups: Groups, assumed: Assumptions, p: Floats, is_robust: bool) -> dict[str, Any]:
    coords: dict[str, Any] = {"p": p}
    if len(groups) > 1:
        coords["group"] = [str(name) for name in groups.names]
    if is_robust:
        knots = prepare(groups.joint, assumed.options).knots
        coords["curve_level"] = knots.axis.level_at(knots.spaced(GRID_POINTS)[:: robust.STRIDE])
    return coords


def _over_links(
    assumed: Assumptions, sampled: Callable[[Assumptions], Sample], random: np.random.Generator
) -> Sample:
    samples = [sampled(each) for each in assumed.by_link()]
    return mixed(samples, assumed.options.averaged, random) if samples[1:] else samples[0]


def pooled_groups(
    groups: Groups, assumed: Assumptions, request: Request, random: np.random.Generator
) -> tuple[Sample, Data]:
    sample = _over_links(assumed, lambda each: pooled.sample(groups, each, request, random), random)
    return sample, prepare(groups.joint, assumed.options).data


def with_formulas(
    data: Data,
    assumed: Assumptions,
    request: Request,
    at: Any,
    random: np.random.Generator,
) -> tuple[Sample, Data, inference_data.Labels]:
    options, signs = assumed.options, list[float]()
    assert options.formulas is not None
    if "group" not in options.formulas.names and len(groups := Groups(data, options.log)) > 1:
        raise InputError(
            f"The data have {len(groups)} groups, which are never pooled unasked.",
            advice=f"Name them in a formula, such as {spelled(location='group')} or "
            f"{spelled(location='(1 | group)')}.",
        )
    problem = prepare(data, options)
    structure = Structure(options.formulas, problem.observed)
    links = options.averaged or [options.link]
    labels = FormulaLabels(problem, structure, links, request.p)
    labels.check_size(at, request.settings.chains * request.settings.draws)

    def sampled(each: Assumptions) -> Sample:
        # The first link settles the direction for all.
        falls = signs[0] < 0 if signs else problem.falls
        model = FormulaModel(replace(problem, options=each.options, falls=falls), structure, each)
        signs.append(np.sign(model.frame.scale))
        return model.sample(request, random)

    sample = _over_links(assumed, sampled, random)
    for draws in (sample.posterior, sample.prior):
        curves = CurveDraws(structure, dict(draws), links, options.log, signs[0])
        whole = FormulaPosterior(curves, problem.asymptotes.filled(draws), request.absolute)
        draws.update(labels.levels(whole, at, has_units=draws is sample.posterior))
    attrs = {"direction": inference_data.direction(signs[0]), "absolute": int(request.absolute)}
    labels.labels.attrs.update(attrs)
    return sample, problem.data, labels.labels


def separately(
    groups: Groups,
    assumed: Assumptions,
    request: Request,
    coords: dict[str, Any],
    random: np.random.Generator,
    progress: bool,
) -> tuple[Sample, Data]:
    """The sample of each group alone, and the rows that were used."""

    def sampled(data: Data) -> tuple[Sample, np.ndarray]:
        problem = prepare(data, assumed.options)

        def of_link(each: Assumptions) -> Sample:
            model = BayesModel.of(replace(problem, options=each.options), each)
            sample = sampling.sample(model, request, random)
            if "curve_level" not in coords:
                return sample
            return robust.mixed(sample, model, request, coords["curve_level"], random)

        return _over_links(assumed, of_link, random), problem.kept

    if len(groups) < 2:
        sample, kept = sampled(groups.data)
        return sample, groups.data.subset(kept)
    samples, used = {}, []
    for index, name in enumerate(
        tqdm(groups.names, unit=" groups", delay=2, leave=False, disable=not progress)
    ):
        try:
            samples[name], kept = sampled(groups.part(index))
        except BquantalError as error:
            raise type(error)(f"Group {name!r}: {error}", error.code) from None
        used.append(groups.rows[index][kept])
    rows = np.concatenate(used)
    return side_by_side(samples, np.argsort(rows)), groups.data.subset(np.sort(rows))
