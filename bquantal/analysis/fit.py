"""`bq.fit`."""

from typing import TYPE_CHECKING, Any

from bquantal.analysis.grouped import GroupedFit, Method
from bquantal.analysis.result import METHODS
from bquantal.core import checks
from bquantal.core.data import Data
from bquantal.core.devices import on_device
from bquantal.core.links import LinkLike, as_link
from bquantal.inference.likelihood.line_fit import fit_assay
from bquantal.inference.problem import Assay, require_data, with_shared_controls
from bquantal.inference.scatter import Dispersion

if TYPE_CHECKING:
    from bquantal.models.function import ModelLike


def fit(
    data: Data,
    link: LinkLike = "logit",
    *,
    model: "ModelLike | None" = None,
    log: bool = False,
    method: str = "mle",
    dispersion: float | None = None,
    floor: Any = None,
    ceiling: Any = None,
    device: Any = None,
) -> Any:
    """Fit P(response) = floor + (ceiling - floor) * G((level - location) / scale).

    Returns a `Fit` or, for data in several groups, a `GroupedFit` with one fit for each.

    Args:
        data: The observations.
        link: "logit", "probit", "cloglog", "cauchit", or a `Link` of your own.
        model: A `Model`, such as `ShatterGap()`, in place of the link. Returns a `ModelFit`.
        log: Fit in ln(level). Rows at level 0 are then controls, and if any responded the floor is
            estimated. A group that holds only controls serves all the others.
        method: "mle", or "firth" for the Jeffreys penalty, which needs no overlap.
        dispersion: The factor on the binomial variance. By default it is estimated where Pearson's
            test finds extra scatter, and is 1 otherwise.
        floor, ceiling: A number, or "estimate".
        device: "cpu", "gpu" or a JAX device. By default small jobs stay on the CPU.

    Raises:
        FitError: No maximum exists. The message says why, and what to do instead.
    """
    require_data(data)
    data = with_shared_controls(data, log)
    plain = (link, method, floor, ceiling) == ("logit", "mle", None, None)
    checks.require(
        model is None or plain, "model", model, "it takes no link, method, floor or ceiling"
    )
    link, firth = as_link(link), checks.one_of("method", method, METHODS) == "firth"
    fixed = Dispersion.stated(dispersion)
    with on_device(device):
        if model is not None:
            from bquantal.inference.likelihood.model_fit import fit_model

            return fit_model(data, model, log=log, dispersion=dispersion)
        if len(data.group_names) > 1:
            return GroupedFit(data, Method(link, bool(log), firth, fixed, floor, ceiling))
        return fit_assay(Assay.of(data, log, floor, ceiling), link, bool(log), firth, fixed)
