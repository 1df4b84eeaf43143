"""`bq.posterior` and `bq.numpyro_model`.

NumPyro and ArviZ are imported on first use: they take seconds to load.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bquantal.analysis import inference_data
from bquantal.analysis.origin import curve_settings, origin_of
from bquantal.analysis.summary import summary
from bquantal.core import checks, notes
from bquantal.core.calls import remembered
from bquantal.core.data import Data
from bquantal.core.devices import on_device
from bquantal.core.errors import InputError, SamplingWarning
from bquantal.core.links import LinkLike
from bquantal.core.notes import Note
from bquantal.core.syntax import spelled
from bquantal.inference.groups import Groups
from bquantal.inference.problem import prepare, require_one_group

if TYPE_CHECKING:
    from bquantal.inference.bayes.model import Assumptions
    from bquantal.inference.bayes.sampling import Request, Sample

MAX_GROUPS, MAX_POOLED_GROUPS = 5000, 500
MAX_DRAWS, MAX_GROUP_DRAWS, MAX_POINTWISE = 1_000_000, 20_000_000, 100_000_000
# Each draw of these holds a whole curve for a while.
MAX_CURVE_DRAWS = 200_000


@remembered
def posterior(
    data: Data,
    p: Any = 0.5,
    *,
    link: LinkLike | Sequence[LinkLike] | None = None,
    log: bool | None = None,
    location: str | float | None = None,
    scale: str | float | None = None,
    at: Any = None,
    prior: Any = None,
    model: Callable[..., Any] | None = None,
    direction: str | None = None,
    floor: Any = None,
    ceiling: Any = None,
    absolute: bool = False,
    dispersion: float | None = None,
    pool: bool = False,
    robust: bool = False,
    chains: int = 4,
    draws: int = 1000,
    pointwise: bool = True,
    seed: int = 0,
    device: Any = None,
    progress: bool = True,
) -> Any:
    """Sample the posterior by NUTS, and return it in ArviZ's own type.

    `posterior["L_p"]` has the dimension "p". `bq.summary` gives its table and notes.

    Args:
        data: The observations. They need no overlap.
        p: One share or several.
        link, log, floor, ceiling: As in `fit`. A list of links gives their average.
        location, scale: As in `fit`, and a formula may have random effects: `(1 | participant)`.
        at: The covariate values at which to keep L_p. `bq.summary` can give it at any others.
        prior: `FakeData`, a `Belief`, a dict of NumPyro distributions or a NumPyro model. The
            default is weak, and takes its units from the tested levels. With formulas, a dict may
            name any coefficient or spread, as "location[temp]" or "location_sd[1|participant]".
        model: Your own curve, a `Model` or `function(level, **parameters)`, with a prior for its
            parameters. A `Model`'s bounds truncate that prior.
        direction: "rising" or "falling". By default the data decide.
        absolute: Read p as a probability, not as a share of the way from floor to ceiling.
        dispersion: 1 keeps the model binomial even where Pearson's test finds extra scatter.
        pool: Let groups borrow strength from each other. By default each stands alone.
        robust: Mix the curve with a local fit, as `mrr1` does.
        pointwise: Keep the log-likelihood and the predictive draws for each row.
        device: "cpu", "gpu" or a JAX device. By default small jobs stay on the CPU.
        progress: Show a bar once sampling has taken a while.

    Warns:
        SamplingWarning: Three attempts all left divergences, a high R-hat or a low ESS.
    """
    given = {"link": link, "log": log, "floor": floor, "ceiling": ceiling}
    curve = curve_settings(origin_of(data), model is not None, **given)
    has_formulas = location is not None or scale is not None
    # A formula's one model has every control anyway.
    groups, p = Groups(data, bool(curve["log"]) and not has_formulas), checks.probabilities("p", p)
    chains, draws = checks.whole("chains", chains, 1, 64), checks.whole("draws", draws, 10, 10**6)
    curves = 1 if has_formulas else len(groups)
    _check_size(
        curves, len(groups.data), chains * draws, pool, robust or model is not None, pointwise
    )
    if pool:
        checks.require(not has_formulas, "pool", pool, "with formulas, write (1 | group) in them")
        checks.require(len(groups) > 1, "pool", pool, "the data have only one group")
        checks.require(model is None, "pool", pool, "pooling needs a link, and takes no model")
        checks.require(not robust, "pool", pool, "robust curves are not pooled, so give only one")
    checks.require(not (robust and has_formulas), "robust", robust, "it takes no location or scale")
    checks.require(has_formulas or at is None, "at", at, "it needs a location or scale formula")
    random = np.random.default_rng(checks.whole("seed", seed, 0, 2**63 - 1))

    from bquantal.analysis import posterior_runs
    from bquantal.inference.bayes import nuts
    from bquantal.inference.bayes.model import Assumptions
    from bquantal.inference.bayes.sampling import Request

    assumed = Assumptions.checked(
        prior=prior,
        model=model,
        direction=direction,
        dispersion=dispersion,
        location=location,
        scale=scale,
        **curve,
    )
    warmup = nuts.SHORT_WARMUP if model is None else nuts.LONG_WARMUP
    is_one_run = pool or curves < 2
    settings = nuts.Settings(chains, draws, warmup, progress and is_one_run)
    request = Request(p, bool(absolute), settings, pointwise)
    with on_device(device):
        if has_formulas:
            sample, used, labels = posterior_runs.with_formulas(data, assumed, request, at, random)
        else:
            labels = inference_data.Labels(
                posterior_runs.coordinates(groups, assumed, p, robust), {}, {}, {}
            )
            if pool:
                sample, used = posterior_runs.pooled_groups(groups, assumed, request, random)
            else:
                sample, used = posterior_runs.separately(
                    groups, assumed, request, labels.coords, random, progress
                )
            if model is None:
                labels.attrs["direction"] = inference_data.direction(sample.posterior["scale"][0])
    method, found = _description(sample, assumed, request, labels.attrs.get("direction"))
    result = inference_data.build(sample, used, labels, assumed.options, method, found)
    result.attrs["summary"] = result.posterior.attrs["summary"] = repr(summary(result, at=at))
    if sample.trouble:
        warnings.warn(found[0], SamplingWarning, stacklevel=3)
    return result


def _check_size(
    groups: int, rows: int, draws: int, pool: bool, has_curves: bool, pointwise: bool
) -> None:
    most_groups = MAX_POOLED_GROUPS if pool else MAX_GROUPS
    most_draws = MAX_CURVE_DRAWS if has_curves else MAX_DRAWS
    limits = {
        "The number of groups": (
            groups,
            most_groups,
            "; a maximum-likelihood fit takes any number",
        ),
        "chains * draws": (draws, most_draws, ""),
        "groups * chains * draws": (groups * draws, MAX_GROUP_DRAWS, ""),
        "rows * chains * draws": (
            rows * draws * pointwise,
            MAX_POINTWISE,
            f"; give {spelled(pointwise=False)}",
        ),
    }
    for name, (size, most, advice) in limits.items():
        checks.require(size <= most, name, size, f"the limit is {most:,}{advice}")


def _description(
    sample: Sample, assumed: Assumptions, request: Request, direction: str | None
) -> tuple[str, list[Note]]:
    options, (chains, draws, *_) = assumed.options, request.settings
    found = [Note("bad-sampling", f"do not trust these draws: NUTS left {sample.trouble}")]
    found = found if sample.trouble else []
    curve = f"the curve {options.name}"
    if options.function is None:
        curve = f"a {direction} {options.name} curve"
    estimated = {"floor", "ceiling"} & set(sample.posterior) - set(
        getattr(options.function, "names", ())
    )
    if estimated or options.floor or options.ceiling:
        note = notes.ABSOLUTE if request.absolute else notes.RELATIVE
        found.append(Note(note.code, f"L_p is {note}"))
    terms = options.formulas and options.formulas.description
    prior = "the default prior" if assumed.prior.stated is None else "the given prior"
    axis = ("ln(level)" if options.log else "level") + f", with {terms}," * bool(terms)
    method = f"Posterior of {curve} in {axis} under {prior}: NUTS, {chains} chains of {draws} draws"
    return method, found + sample.notes


def numpyro_model(
    data: Data,
    *,
    link: LinkLike | None = None,
    log: bool | None = None,
    prior: Any = None,
    **options: Any,
) -> Callable[[], dict[str, Any]]:
    """The model that `posterior` samples, to run with NumPyro yourself or to call inside your own.

    It takes no arguments and returns its named values. Its site "scale" is the scale's size.
    Further options: model, direction, floor, ceiling and dispersion, as in `posterior`.
    """
    from bquantal.inference.bayes.model import Assumptions, BayesModel

    require_one_group(data)
    ends = {name: options.pop(name, None) for name in ("floor", "ceiling")}
    has_model = options.get("model") is not None
    curve = curve_settings(origin_of(data), has_model, link=link, log=log, **ends)
    assumed = Assumptions.checked(prior=prior, **curve, **options)
    if assumed.options.formulas or assumed.options.averaged:
        raise InputError("numpyro_model takes one link, and no location or scale; posterior does.")
    return BayesModel.of(prepare(data, assumed.options), assumed).numpyro_model()
