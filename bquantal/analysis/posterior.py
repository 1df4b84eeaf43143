"""`bq.posterior` and `bq.numpyro_model`.

NumPyro and ArviZ are imported on first use: they take seconds to load.
"""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from bquantal.analysis import inference_data
from bquantal.analysis.origin import curve_settings, origin_of
from bquantal.analysis.summary import summary
from bquantal.core import checks, notes
from bquantal.core.data import Data
from bquantal.core.devices import on_device
from bquantal.core.errors import BquantalError, SamplingWarning
from bquantal.core.links import LinkLike
from bquantal.core.notes import Note
from bquantal.inference.groups import Groups
from bquantal.inference.problem import prepare, require_one_group
from bquantal.inference.protocol import GRID_POINTS

if TYPE_CHECKING:
    from bquantal.inference.bayes.model import Assumptions
    from bquantal.inference.bayes.sampling import Request, Sample

MAX_GROUPS, MAX_POOLED_GROUPS = 5000, 500
MAX_DRAWS, MAX_GROUP_DRAWS, MAX_POINTWISE = 1_000_000, 20_000_000, 100_000_000
# Each draw of these holds a whole curve for a while.
MAX_CURVE_DRAWS = 200_000


def posterior(
    data: Data,
    p: Any = 0.5,
    *,
    link: LinkLike | None = None,
    log: bool | None = None,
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
        link, log, floor, ceiling: As in `fit`.
        prior: `FakeData`, a `Belief`, a dict of NumPyro distributions or a NumPyro model. The
            default is weak, and takes its units from the tested levels.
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
    groups, p = Groups(data, bool(curve["log"])), checks.probabilities("p", p)
    chains, draws = checks.whole("chains", chains, 1, 64), checks.whole("draws", draws, 10, 10**6)
    _check_size(groups, chains * draws, pool, robust or model is not None, pointwise)
    if pool:
        checks.require(len(groups) > 1, "pool", pool, "the data have only one group")
        checks.require(model is None, "pool", pool, "pooling needs a link, and takes no model")
        checks.require(not robust, "pool", pool, "robust curves are not pooled, so give only one")
    random = np.random.default_rng(checks.whole("seed", seed, 0, 2**63 - 1))

    from bquantal.inference.bayes import nuts, pooled
    from bquantal.inference.bayes.model import Assumptions
    from bquantal.inference.bayes.sampling import Request

    assumed = Assumptions.checked(
        prior=prior, model=model, direction=direction, dispersion=dispersion, **curve
    )
    warmup, is_one_run = 300 if model is None and not pool else 1000, pool or len(groups) < 2
    settings = nuts.Settings(chains, draws, warmup, progress and is_one_run)
    request = Request(p, bool(absolute), settings, pointwise)
    coords: dict[str, Any] = {"p": p}
    if len(groups) > 1:
        coords["group"] = [str(name) for name in groups.names]
    if robust:
        from bquantal.inference.bayes.robust import STRIDE

        knots = prepare(groups.joint, assumed.options).knots
        coords["curve_level"] = knots.axis.level_at(knots.spaced(GRID_POINTS)[::STRIDE])
    with on_device(device):
        if pool:
            sample, whole = pooled.sample(groups, assumed, request, random)
            used = whole.data
        else:
            sample, used = _separately(groups, assumed, request, coords, random, progress)
    method, found = _description(sample, assumed, request)
    result = inference_data.build(sample, used, coords, assumed.options, method, found)
    result.attrs["summary"] = result.posterior.attrs["summary"] = repr(summary(result))
    if sample.trouble:
        warnings.warn(found[0], SamplingWarning, stacklevel=2)
    return result


def _check_size(groups: Groups, draws: int, pool: bool, has_curves: bool, pointwise: bool) -> None:
    most_groups = MAX_POOLED_GROUPS if pool else MAX_GROUPS
    most_draws = MAX_CURVE_DRAWS if has_curves else MAX_DRAWS
    limits = {
        "The number of groups": (len(groups), most_groups, "; bq.fit takes any number"),
        "chains * draws": (draws, most_draws, ""),
        "groups * chains * draws": (len(groups) * draws, MAX_GROUP_DRAWS, ""),
        "rows * chains * draws": (
            len(groups.data) * draws * pointwise,
            MAX_POINTWISE,
            "; pass pointwise=False",
        ),
    }
    for name, (size, most, advice) in limits.items():
        checks.require(size <= most, name, size, f"the limit is {most:,}{advice}")


def _separately(
    groups: Groups,
    assumed: Assumptions,
    request: Request,
    coords: dict[str, Any],
    random: np.random.Generator,
    progress: bool,
) -> tuple[Sample, Data]:
    """The sample of each group alone, and the rows that were used."""
    from bquantal.inference.bayes import grouped, robust, sampling
    from bquantal.inference.bayes.model import BayesModel

    def sampled(data: Data) -> tuple[Sample, np.ndarray]:
        model = BayesModel.of(prepare(data, assumed.options), assumed)
        sample = sampling.sample(model, request, random)
        if "curve_level" in coords:
            sample = robust.mixed(sample, model, request, coords["curve_level"], random)
        return sample, model.problem.kept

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
    return grouped.side_by_side(samples, np.argsort(rows)), groups.data.subset(np.sort(rows))


def _description(sample: Sample, assumed: Assumptions, request: Request) -> tuple[str, list[Note]]:
    options, (chains, draws, *_) = assumed.options, request.settings
    found = [Note("bad-sampling", f"do not trust these draws: NUTS left {sample.trouble}")]
    found = found if sample.trouble else []
    curve = f"the curve {options.name}"
    if options.function is None:
        curve = f"a {inference_data.direction(sample)} {options.name} curve"
    estimated = {"floor", "ceiling"} & set(sample.posterior) - set(
        getattr(options.function, "names", ())
    )
    if estimated or options.floor or options.ceiling:
        note = notes.ABSOLUTE if request.absolute else notes.RELATIVE
        found.append(Note(note.code, f"L_p is {note}"))
    prior = "the default prior" if assumed.prior.stated is None else "the given prior"
    method = (
        f"Posterior of {curve} in {'ln(level)' if options.log else 'level'} under {prior}: NUTS, "
        f"{chains} chains of {draws} draws"
    )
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
    return BayesModel.of(prepare(data, assumed.options), assumed).numpyro_model()
