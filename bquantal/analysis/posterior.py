"""`bq.posterior` and `bq.numpyro_model`.

NumPyro and ArviZ are imported on first use: they take seconds to load.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bquantal.analysis import inference_data
from bquantal.analysis.summary import summary
from bquantal.core import checks
from bquantal.core.data import Data
from bquantal.core.devices import on_device
from bquantal.core.errors import SamplingWarning
from bquantal.core.links import LinkLike, as_link
from bquantal.inference.problem import require_data, require_one_group, subset, with_shared_controls
from bquantal.models.priors.forms import checked_prior

MAX_POINTWISE = 100_000_000


def posterior(
    data: Data,
    p: Any = 0.5,
    *,
    link: LinkLike = "logit",
    log: bool = False,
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
) -> Any:
    """Sample the posterior by NUTS, and return it in ArviZ's own type.

    `posterior["L_p"]` has the dimension "p". `bq.summary` gives its table and caveats.

    Args:
        data: The observations. They need no overlap.
        p: One share or several.
        link, log, floor, ceiling: As in `fit`.
        prior: `FakeData`, a `Belief`, a dict of NumPyro distributions or a NumPyro model. The
            default is weak, and takes its units from the tested levels.
        model: Your own curve, `function(level, **parameters)`, with a prior for its parameters.
        direction: "rising" or "falling". By default the data decide.
        absolute: Read p as a probability, not as a share of the way from floor to ceiling.
        dispersion: 1 keeps the model binomial even where Pearson's test finds extra scatter.
        pool: Let groups borrow strength from each other. By default each stands alone.
        robust: Mix the curve with a local fit, as `mrr1` does. L_p is then absolute.
        pointwise: Keep the log-likelihood and the predictive draws for each row.
        device: "cpu", "gpu" or a JAX device. By default small jobs stay on the CPU.

    Warns:
        SamplingWarning: Three attempts all left divergences, a high R-hat or a low ESS.
    """
    require_data(data)
    data = with_shared_controls(data, log)
    chains, draws = checks.whole("chains", chains, 1, 64), checks.whole("draws", draws, 10, 10**6)
    cells = chains * draws * len(data) * pointwise
    rule = f"the limit is {MAX_POINTWISE:,}; pass pointwise=False"
    checks.require(cells <= MAX_POINTWISE, "rows * chains * draws", cells, rule)
    checks.require(
        dispersion in (None, 1), "dispersion", dispersion, "here it can only be 1 or None"
    )
    alone = len(data.group_names) <= 1 and floor is None and ceiling is None
    checks.require(alone or not robust, "robust", robust, "it takes one group, and no asymptotes")
    absolute = absolute or robust
    p = checks.probabilities("p", p)
    random = np.random.default_rng(checks.whole("seed", seed, 0, 2**63 - 1))

    from bquantal.inference.bayes import grouped, nuts, problem, sampling

    options = _options(link, log, prior, model, direction, floor, ceiling, dispersion)
    warmup = 300 if options.function is None and not pool else 1000
    request = sampling.Request(p, bool(absolute), nuts.Settings(chains, draws, warmup), pointwise)
    coords: dict[str, Any] = {"p": p}
    with on_device(device):
        if len(data.group_names) > 1:
            coords["group"] = [str(name) for name in data.group_names]
            sample, kept, dims = grouped.sample(data, options, request, random, pool)
        else:
            task = problem.Problem.of(data, options)
            sample = sampling.sample(task, request, random)
            kept = task.assay.kept
            dims = {"L_p": ["p"]}
        if robust:
            from bquantal.inference.bayes.robust import DIMS, mixed

            sample, coords["curve_level"] = mixed(sample, task, request, random, model, dispersion)
            dims = DIMS
    attrs = _attributes(sample, options, request)
    result = inference_data.build(sample, subset(data, kept), coords, dims, attrs)
    result.attrs["summary"] = result.posterior.attrs["summary"] = repr(summary(result))
    if sample.trouble:
        warnings.warn(attrs["notes"].splitlines()[0], SamplingWarning, stacklevel=2)
    return result


def _options(
    link: LinkLike,
    log: bool,
    prior: Any,
    model: Any = None,
    direction: str | None = None,
    floor: Any = None,
    ceiling: Any = None,
    dispersion: float | None = None,
) -> Any:
    from bquantal.inference.bayes.problem import DIRECTIONS, Options

    sign = (
        None if direction is None else DIRECTIONS[checks.one_of("direction", direction, DIRECTIONS)]
    )
    function = getattr(model, "function", model)
    return Options(
        as_link(link),
        bool(log),
        checked_prior(prior, log),
        function,
        sign,
        floor,
        ceiling,
        dispersion == 1,
    )


def _attributes(sample: inference_data.Sample, options: Any, request: Any) -> dict[str, Any]:
    """Strings and numbers only, which netCDF can store."""
    notes = [f"do not trust these draws: NUTS left {sample.trouble}"] if sample.trouble else []
    attrs: dict[str, Any] = {"log": int(options.log), "link": "model"}
    curve = f"the curve {getattr(options.function, '__name__', 'given')}"
    if options.function is None:
        falls = sample.posterior["scale"][0] < 0
        attrs["direction"] = (
            "falling" if falls.all() else "rising or falling" if falls.any() else "rising"
        )
        attrs["link"] = options.link.name
        axis = "ln(level)" if options.log else "level"
        curve = f"a {attrs['direction']} {options.link.name} curve in {axis}"
        if {"floor", "ceiling"} & set(sample.posterior):
            notes.append(
                "L_p is absolute"
                if request.absolute
                else "L_p is relative to the floor and ceiling"
            )
    prior = "the default prior" if options.prior is None else "the given prior"
    chains, draws, _ = request.settings
    method = f"Posterior of {curve} under {prior}: NUTS, {chains} chains of {draws} draws"
    return attrs | {"method": method, "notes": "\n".join(notes + sample.notes)}


def numpyro_model(
    data: Data, *, link: LinkLike = "logit", log: bool = False, prior: Any = None, **options: Any
) -> Callable[[], dict[str, Any]]:
    """The NumPyro model that `posterior` samples, to run yourself or to call inside your own.

    It takes no arguments and returns its named values. Its site "scale" is the scale's size.
    Further options: model, direction, floor, ceiling and dispersion, as in `posterior`.
    """
    from bquantal.inference.bayes.problem import Problem

    require_one_group(data)
    problem = Problem.of(data, _options(link, log, prior, **options))
    return problem.model._replace(data=problem.assay.data).with_coefficients
