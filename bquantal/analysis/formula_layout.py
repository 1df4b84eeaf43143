"""How a posterior with formulas is laid out for ArviZ, and read back from there."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import expit

from bquantal.analysis.inference_data import Labels, StoredPosterior
from bquantal.core.axis import Axis, from_axis, is_dosed
from bquantal.core.checks import Floats
from bquantal.core.covariates import Covariate
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.evaluation import host_chances, host_quantiles
from bquantal.core.links import LINKS, Link
from bquantal.inference.bayes.regression.curves import (
    Asked,
    CurveDraws,
    require_few_values,
    unit_variable,
)
from bquantal.inference.problem import Problem
from bquantal.models.asymptotes import Asymptotes
from bquantal.models.formulas.effects import Structure
from bquantal.models.formulas.parsing import Formulas
from bquantal.models.formulas.settings import Observed

# A user's link is code, so its quantiles at these log odds are stored in its place.
_TABLED_LOG_ODDS = np.linspace(-30, 30, 6001)
_TAKEN = {"chain", "draw", "row", "p", "link", "covariate", "level", "trials", "responses"}


class FormulaPosterior(NamedTuple):
    """Draws of the curves, with what turns them into L_p."""

    curves: CurveDraws
    asymptotes: Asymptotes
    absolute: bool

    @classmethod
    def of(cls, stored: StoredPosterior) -> FormulaPosterior:
        attrs, log = stored.attrs, bool(stored.attrs["log"])
        location, scale = json.loads(attrs["formulas"])
        formulas = Formulas.checked(location, scale, log)
        assert formulas is not None
        data = stored_data(stored)
        dosed = np.flatnonzero(is_dosed(data.level, log))
        structure = Structure(formulas, Observed(data.subset(dosed), formulas, dosed))
        variables = stored.result.posterior.data_vars.items()
        draws = {name: x.values.reshape(-1, *x.shape[2:]) for name, x in variables}
        sign = -1.0 if attrs["direction"] == "falling" else 1.0
        curves = CurveDraws(structure, draws, _stored_links(stored), log, sign)
        ends = Asymptotes(*(draws.get(name, attrs.get(name)) for name in Asymptotes._fields))
        return cls(curves, ends, bool(attrs["absolute"]))

    def x(self, asked: Asked, p: Floats, population: bool = False) -> Floats:
        """L_p, or its logarithm, as (draw, setting, p)."""
        shares = [self.asymptotes.relative(each) if self.absolute else each for each in p]
        return self.curves.levels(asked, shares, population)

    def chances(self, asked: Asked, levels: Floats) -> Floats:
        """The probability of a response at one setting, as (draw, level)."""
        curves = self.curves
        location, scale = curves.location_and_scale(asked)
        z = Axis(location, curves.sign * scale, curves.log).standardize(levels)
        for link, rows in curves.by_link():
            z[rows] = host_chances(link, z[rows])
        return self.asymptotes.absolute(z.T).T

    def levels(self, asked: Asked, p: Floats, population: bool = False) -> Floats:
        return from_axis(self.x(asked, p, population), self.curves.log)


def stored_data(stored: StoredPosterior) -> Data:
    data, constants = stored.data(0), stored.result.constant_data
    levels = json.loads(stored.attrs["covariates"])
    data.covariate_columns = tuple(
        Covariate(values, name) if own is None else Covariate(values.astype(int), name, tuple(own))
        for (name, own), values in zip(
            levels.items(), constants["covariates"].values.T if levels else [], strict=True
        )
    )
    return data


def _stored_links(stored: StoredPosterior) -> list[Link]:
    constants = stored.result.constant_data
    if "link_quantiles" not in constants:
        return [LINKS[name] for name in stored.link_names]
    return list(
        map(_tabled_link, constants["link_quantiles"].values, stored.link_names, strict=True)
    )


def _tabled_link(z: Floats, name: str) -> Link:
    def log_tail(sign: float) -> Any:
        return lambda at: -jnp.logaddexp(0, -sign * jnp.interp(at, z, _TABLED_LOG_ODDS))

    def inverse(p: Any) -> Any:
        return jnp.interp(jnp.log(p) - jnp.log1p(-p), _TABLED_LOG_ODDS, z)

    return Link(log_tail(1), log_tail(-1), name, inverse=inverse)


class FormulaLabels:
    """Gathers the dimensions, constants and attributes of one result."""

    def __init__(
        self, problem: Problem, structure: Structure, links: Sequence[Link], p: Floats
    ) -> None:
        self.labels = Labels({"p": p}, {}, {}, {})
        self._structure, self._p, data = structure, p, problem.data
        used = {each.name: each for each in data.covariate_columns}
        if data.group_names:
            used["group"] = Covariate(data.group_codes, "group", data.group_names)
        used = {name: used[name] for name in structure.observed.columns if name in used}
        formulas = [f.text if f.fixed is None else f.fixed for f in problem.options.formulas or ()]
        levels = json.dumps({name: each.levels for name, each in used.items()}, default=str)
        self.labels.attrs.update(formulas=json.dumps(formulas), covariates=levels)
        if used:
            self.labels.constants["covariates"] = np.column_stack([e.values for e in used.values()])
            self.labels.dims["covariates"] = ["row", "covariate"]
            self.labels.coords["covariate"] = list(used)
        if any(LINKS.get(link.name) is not link for link in links):
            tables = [host_quantiles(link, expit(_TABLED_LOG_ODDS)) for link in links]
            self.labels.constants["link_quantiles"] = np.array(tables)
            self.labels.dims["link_quantiles"] = ["link", "tabled_share"]
        for part in structure.parts:
            self._label_part(part)

    def _label_part(self, part: Any) -> None:
        name, dims = part.name, self.labels.dims
        if not part.formula.is_constant:
            dims[name] = [self._dimension(f"{name}_term", part.basis.names)]
        for kind, labels in {"sd": part.labels, "correlation": part.pairs}.items():
            if labels:
                dims[f"{name}_{kind}"] = [self._dimension(f"{name}_{kind}_term", labels)]
        for units in self._structure.units.values():
            variable = unit_variable(name, units)
            if own := [n for effect in part.effects if effect.units is units for n in effect.names]:
                of_units = self._dimension(units.name, units.labels)
                dims[variable] = [of_units, self._dimension(f"{variable}_term", own)]

    def _dimension(self, name: str, labels: list[Any]) -> str:
        """Its name, changed if netCDF cannot hold it or something else has it."""
        name, coords = name.replace("/", "_"), self.labels.coords
        taken = _TAKEN | {"location", "scale", "log_scale", "floor", "ceiling", "correlation"}
        while name in taken or coords.setdefault(name, labels) != labels:
            name += "_"
        return name

    def check_size(self, at: Any, draws: int) -> None:
        """Before sampling, so that a mistake in `at` costs nothing either."""
        for name in {*self._structure.observed.choices(at)} - {*self._structure.observed.names}:
            raise InputError(f"at names {name!r}; L_p is kept for every unit, so leave it out.")
        for by in (None, *self._structure.units):
            require_few_values(Asked.of(self._structure, at, by), draws * len(self._p))

    def levels(self, posterior: FormulaPosterior, at: Any, has_units: bool) -> dict[str, Floats]:
        """L_p of the typical unit; and with `has_units`, of each unit and of the population."""
        structure, found = self._structure, {}

        def add(name: str, by: str | None = None, population: bool = False) -> None:
            asked = Asked.of(structure, at, by)
            dims = [self._dimension(by, structure.units[by].labels)] if by else []
            axes = [a for a in asked.settings.axes if a.levels or a.name in (at or ())]
            for axis in axes:
                labels = axis.values.tolist()
                labels = [str(axis.levels[code]) for code in labels] if axis.levels else labels
                dims.append(self._dimension(axis.name, labels))
            shape = [len(self.labels.coords[dimension]) for dimension in dims]
            found[name] = posterior.levels(asked, self._p, population).reshape(
                -1, *shape, len(self._p)
            )
            self.labels.dims[name] = [*dims, "p"]

        add("L_p")
        if has_units and structure.units:
            add("L_p_population", population=True)
            for by, units in structure.units.items():
                add(unit_variable("L_p", units), by)
        return found
