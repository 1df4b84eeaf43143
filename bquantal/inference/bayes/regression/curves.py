"""From named draws to the curve at any setting, for a unit or for the population."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bquantal.core import checks
from bquantal.core.axis import to_axis
from bquantal.core.checks import Floats
from bquantal.core.errors import InputError
from bquantal.core.evaluation import host_quantiles
from bquantal.core.links import Link
from bquantal.core.syntax import option
from bquantal.inference.bayes.regression.population import population_quantiles
from bquantal.models.formulas.effects import Effect, Part, Structure, Units
from bquantal.models.formulas.settings import Settings

MAX_VALUES = 100_000_000


def unit_variable(prefix: str, units: Units) -> str:
    # A slash would make a group of a netCDF name.
    return f"{prefix}_by_{units.name}".replace("/", "_")


class Asked(NamedTuple):
    """Settings, with each one's unit in the groupings whose effects count."""

    settings: Settings
    codes: dict[str, np.ndarray]

    @classmethod
    def of(cls, structure: Structure, at: Any, by: str | None = None) -> Asked:
        """For the typical unit; or for each of grouping `by`, or of one that `at` names.

        A unit has its own value of any covariate that never varies within it, and the effects of
        the units that it is nested in.
        """
        observed, every = structure.observed, structure.units
        choices = observed.choices(at)
        named = {*choices} - {*observed.names}
        if by is None and not named:
            return cls(observed.grid(choices), {})
        suited = [name for name, units in every.items() if named <= {*units.grouping}]
        if not suited and named:
            raise InputError(f"at names {sorted(named)}, but no grouping has just those.")
        by = min(suited, key=lambda name: len(every[name])) if by is None else by
        checks.require(bool(every), "by", by, "the model has no random effect")
        units = every[checks.one_of("by", by, suited)]
        rows = units.rows
        for name in named:
            rows = rows[np.isin(observed.columns[name].values[rows], choices[name].values)]
        checks.require(len(rows) > 0, "at", at, f"no unit of {by} has those values")
        own = {
            name: column.take(rows)
            for name, column in observed.columns.items()
            if units.determine(column.values) and (name in named or name not in choices)
        }
        settings = observed.grid(choices, Settings(own, rows.shape))
        rows = rows.repeat(settings.size // len(rows))
        return cls(
            settings, {n: u.codes[rows] for n, u in every.items() if units.determine(u.codes)}
        )


def require_few_values(asked: Asked, draws: int) -> None:
    count, rule = (
        draws * asked.settings.size,
        f"the limit is {MAX_VALUES:,}; choose values with {option('at')}",
    )
    checks.require(count <= MAX_VALUES, "The number of draws of L_p", count, rule)


class CurveDraws(NamedTuple):
    """`draws` are by name, with draws on the first axis. Several `links` go with "link_index"."""

    structure: Structure
    draws: dict[str, Floats]
    links: Sequence[Link]
    log: bool
    sign: float

    def location_and_scale(self, asked: Asked) -> tuple[Floats, Floats]:
        """As x and as a size, (draw, setting)."""
        require_few_values(asked, len(next(iter(self.draws.values()))))
        location, log_scale = (self._predictor(part, asked) for part in self.structure.parts)
        return tuple(np.broadcast_arrays(location, np.exp(log_scale.clip(-300, 300))))  # type: ignore[return-value]

    def _predictor(self, part: Part, asked: Asked) -> Floats:
        settings, formula = asked.settings, part.formula
        if formula.is_constant:
            is_location = part.name == "location"
            value: Any = self.draws.get("location" if is_location else "scale", formula.fixed)
            x = to_axis(value, self.log) if is_location else np.log(np.abs(value))
            return np.reshape(x, (-1, 1)) * np.ones(settings.size)
        assert part.basis is not None
        total = self.draws[part.name] @ part.basis.terms(settings)
        for effect, own, _ in self._effects(part):
            if (codes := asked.codes.get(effect.units.name)) is not None:
                total += (own[:, codes] * effect(settings).T).sum(axis=2)
        return total

    def _effects(self, part: Part) -> Iterator[tuple[Effect, Floats, Floats]]:
        """Each with its units' effects, and its covariance matrix."""
        column, pair, used = 0, 0, dict.fromkeys(self.structure.units, 0)
        for effect in part.effects:
            size, name = len(effect.names), effect.units.name
            own = self.draws[unit_variable(part.name, effect.units)][
                ..., used[name] : used[name] + size
            ]
            used[name] += size
            spreads = self.draws[f"{part.name}_sd"][:, column : (column := column + size)]
            matrix, (first, second) = (
                np.tile(np.eye(size), (len(own), 1, 1)),
                np.triu_indices(size, 1),
            )
            if len(first):
                correlations = self.draws[f"{part.name}_correlation"][
                    :, pair : (pair := pair + len(first))
                ]
                matrix[:, first, second] = matrix[:, second, first] = correlations
            yield effect, own, matrix * spreads[:, None] * spreads[:, :, None]

    def _between_units(self, part: Part, settings: Settings) -> Any:
        """The standard deviation of the part, (draw, setting)."""
        variance: Any = 0.0
        for effect, _, covariance in self._effects(part):
            columns = effect(settings)
            variance += ((covariance @ columns) * columns).sum(axis=1)
        return np.sqrt(np.maximum(variance, 0))

    def by_link(self) -> Iterator[tuple[Link, Any]]:
        """Each link with its draws."""
        if "link_index" not in self.draws:
            return iter([(self.links[0], slice(None))])
        chosen = ((link, self.draws["link_index"] == i) for i, link in enumerate(self.links))
        return ((link, rows) for link, rows in chosen if rows.any())

    def levels(self, asked: Asked, shares: list[Any], population: bool = False) -> Floats:
        """L_p as x, (draw, setting, p). Each share is a number, or has a value for each draw."""
        location, scale = self.location_and_scale(asked)
        if population:
            of_location, of_scale = (
                self._between_units(p, asked.settings) for p in self.structure.parts
            )
            spreads = np.array(np.broadcast_arrays(of_location / scale, of_scale))
        z = np.empty((*location.shape, len(shares)))
        for place, share in enumerate(shares):
            for link, rows in self.by_link():
                own = np.reshape(share[rows] if np.ndim(share) else share, (-1, 1))
                z[rows, :, place] = (
                    population_quantiles(link, own, *spreads[:, rows])
                    if population
                    else host_quantiles(link, own)
                )
        return location[..., None] + self.sign * scale[..., None] * z
