"""The one module that knows ArviZ, and our layout in it."""

import warnings
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.links import LINKS
from bquantal.core.notes import Note
from bquantal.core.source import LevelLabel, Source
from bquantal.inference.problem import Options
from bquantal.models.asymptotes import Asymptotes

if TYPE_CHECKING:
    from bquantal.inference.bayes.sampling import Sample

_DIMS = {"L_p": ["p"], "L_p_highest": ["p"], "crossings": ["p"], "curve": ["curve_level"]}
# Warning filters belong to the whole process.
_FILTERS = Lock()


class Labels(NamedTuple):
    """A result's coordinates, and any dimensions, constants and attributes beyond the usual."""

    coords: dict[str, Any]
    dims: dict[str, list[str]]
    constants: dict[str, Any]
    attrs: dict[str, Any]


def direction(scale: Any) -> str:
    falls = np.asarray(scale) < 0
    return "falling" if falls.all() else "rising or falling" if falls.any() else "rising"


def build(
    sample: Sample,
    data: Data,
    labels: Labels,
    options: Options,
    method: str,
    notes: list[Note],
) -> Any:
    import arviz as az

    chains, draws = sample.stats["diverging"].shape

    def by_chain(arrays: dict[str, Any], chains: int) -> dict[str, Any]:
        return {
            name: a.reshape(chains, len(a) // chains, *a.shape[1:]) for name, a in arrays.items()
        }

    constants = {"level": np.array(data.level), "trials": data.trials.astype(int)}
    coords = {"row": np.arange(1, len(data) + 1), **labels.coords}
    has_groups = "group" in coords and "formulas" not in labels.attrs
    if has_groups:
        constants["group_index"] = np.array(data.group_codes)
    dims = {name: ["row"] for name in ("responses", *constants)}
    if options.averaged:
        constants["weights"], coords["link"] = (
            sample.weights,
            [link.name for link in options.averaged],
        )
        dims["weights"] = ["group"] * (sample.weights.ndim > 1) + ["link"]
    groups = {
        "posterior": by_chain(sample.posterior, chains),
        "prior": by_chain(sample.prior, 1),
        "sample_stats": {name: np.array(values) for name, values in sample.stats.items()},
        "observed_data": {"responses": data.responses.astype(int)},
        "constant_data": constants | labels.constants,
    }
    for name, values in sample.rows.items():
        groups[name] = by_chain({"responses": values}, 1 if name.startswith("prior") else chains)
    for name, values in sample.posterior.items():
        own = _DIMS.get(name, [])
        dims[name] = ["group"] * (has_groups and values.ndim > 1 + len(own)) + own
    # A group's log prior is a part of the whole, and power-scaling wants the whole.
    log_prior = {name: x.reshape(chains, draws, -1).sum(-1) for name, x in sample.log_prior.items()}
    result = az.from_dict(
        groups, sample_dims=["chain", "draw"], coords=coords, dims=dims | labels.dims
    )
    result["log_prior"] = az.dict_to_dataset(log_prior, sample_dims=["chain", "draw"])
    attrs = _attributes(options, method, notes) | labels.attrs
    attrs |= {"level_name": data.label.name, "level_unit": data.label.unit}
    if data.source:
        attrs["source"] = data.source.to_json()
    result.attrs.update(attrs)
    result.posterior.attrs.update(attrs)
    return result


def _attributes(options: Options, method: str, notes: list[Note]) -> Any:
    """Strings and numbers only, which netCDF can store."""
    attrs: dict[str, Any] = {"log": int(options.log), "link": "model", "method": method}
    if options.function is None:
        attrs["link"] = "average" if options.averaged else options.link.name
    fixed = Asymptotes.checked(options.floor, options.ceiling)._asdict()
    attrs |= {name: end for name, end in fixed.items() if isinstance(end, float)}
    attrs["notes"] = "\n".join(note.replace("\n", " ") for note in notes)
    return attrs | {"note_codes": " ".join(note.code for note in notes)}


def is_posterior(result: Any) -> bool:
    """Whether `bq.posterior` made it."""
    return "method" in getattr(getattr(result, "posterior", None), "attrs", ())


class StoredPosterior(NamedTuple):
    """A result of `bq.posterior`, or the same loaded from a file, read back as plain values."""

    result: Any

    @classmethod
    def of(cls, result: Any) -> StoredPosterior:
        if not is_posterior(result):
            raise InputError("Give a result of bq.posterior.")
        return cls(result)

    @property
    def attrs(self) -> dict[str, Any]:
        return self.result.posterior.attrs

    @property
    def notes(self) -> list[Note]:
        texts = self.attrs["notes"].split("\n") if self.attrs["notes"] else []
        codes = self.attrs.get("note_codes", "").split() or ["note"] * len(texts)
        return list(map(Note, codes, texts, strict=True))

    @property
    def label(self) -> LevelLabel:
        return LevelLabel(self.attrs.get("level_name", "level"), self.attrs.get("level_unit", ""))

    @property
    def source(self) -> Source | None:
        return Source.from_json(self.attrs["source"]) if "source" in self.attrs else None

    @property
    def p(self) -> Floats:
        return self.result.posterior["p"].values

    @property
    def groups(self) -> list[Any]:
        """None stands for the only group."""
        draws = self.result.posterior
        return draws["group"].values.tolist() if "group" in draws.dims else [None]

    def data(self, index: int) -> Data:
        """The rows of the group with this number."""
        constants = self.result.constant_data
        rows = (
            constants["group_index"].values == index if "group_index" in constants else slice(None)
        )
        columns = constants["level"], self.result.observed_data["responses"], constants["trials"]
        data = Data(*(column.values[rows] for column in columns))
        data.label, data.source = self.label, self.source
        return data

    def draws(self, name: str, index: int) -> Any:
        """One group's, with the chains run together. None if there is no such variable."""
        if name not in self.result.posterior:
            return None
        variable = self.result.posterior[name]
        values = variable.values[:, :, index] if "group" in variable.dims else variable.values
        return values.reshape(-1, *values.shape[2:])

    @property
    def curve_levels(self) -> Floats | None:
        """The levels at which a robust posterior keeps its curves."""
        draws = self.result.posterior
        return draws["curve_level"].values if "curve" in draws else None

    @property
    def has_formulas(self) -> bool:
        return "formulas" in self.attrs

    @property
    def weights(self) -> Any:
        """Of the links in an average, as a pandas Series, or a DataFrame by group; else None."""
        constants = self.result.constant_data
        return constants["weights"].to_pandas() if "weights" in constants else None

    @property
    def link_names(self) -> list[str]:
        constants = self.result.constant_data
        return constants["link"].values.tolist() if "weights" in constants else [self.attrs["link"]]

    @property
    def links(self) -> list[Any]:
        """None stands for a curve that is the user's own code."""
        return [LINKS.get(name) for name in self.link_names]

    def asymptotes(self, index: int) -> Asymptotes:
        drawn = ((name, self.draws(name, index)) for name in ("floor", "ceiling"))
        return Asymptotes(*(self.attrs.get(n) if x is None else x[:, None] for n, x in drawn))


def elpd_loo(result: Any) -> tuple[float, float, float]:
    """The expected log predictive density, its standard error and the largest Pareto k."""
    import arviz as az

    with _FILTERS, warnings.catch_warnings():
        # The caller reports the Pareto k that ArviZ warns about.
        warnings.simplefilter("ignore")
        loo = az.loo(result, pointwise=True)
    return float(loo.elpd), float(loo.se), float(loo.pareto_k.max())


def convergence(draws: Floats) -> tuple[float, float, float]:
    """R-hat, and the bulk and the tail ESS, of one quantity's draws as (chain, draw)."""
    import arviz as az

    with _FILTERS, warnings.catch_warnings():
        # A quantity that is fixed or infinite has NaN.
        warnings.simplefilter("ignore")
        r_hat = az.rhat(draws) if len(draws) > 1 else np.nan
        bulk, tail = az.ess(draws, method="bulk"), az.ess(draws, method="tail", prob=(0.05, 0.95))
    return float(r_hat), float(bulk), float(tail)
