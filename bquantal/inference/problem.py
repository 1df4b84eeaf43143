"""The one preparation of the data: controls, asymptotes, direction and units, for every method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bquantal.core import checks
from bquantal.core.axis import LOG_ZERO, Axis, check_log_levels, to_axis
from bquantal.core.checks import Floats
from bquantal.core.data import Data
from bquantal.core.errors import InputError
from bquantal.core.knots import Knots
from bquantal.core.links import Link, LinkLike, as_links
from bquantal.core.notes import Note
from bquantal.core.rows import Rows
from bquantal.inference.scatter import Dispersion
from bquantal.models.asymptotes import ESTIMATE, Asymptotes
from bquantal.models.formulas.parsing import Formulas
from bquantal.models.formulas.settings import Observed
from bquantal.models.function import FunctionFamily, ModelLike, as_model
from bquantal.models.link import LinkFamily
from bquantal.models.model import CurveModel

# How far beyond the tested levels a user's curve is followed, in tested ranges.
OUTWARD = np.geomspace(1e-3, 1e3, 200)


class Options(NamedTuple):
    """What a user said about the curve. `function` is their own family, in place of the link.

    If several links are `averaged`, `link` is the first.
    """

    link: Link
    function: FunctionFamily | None = None
    log: bool = False
    floor: Any = None
    ceiling: Any = None
    dispersion: Dispersion | None = None
    falls: bool | None = None
    formulas: Formulas | None = None
    averaged: tuple[Link, ...] = ()

    @classmethod
    def checked(
        cls,
        link: LinkLike | Sequence[LinkLike] = "logit",
        model: ModelLike | None = None,
        log: bool = False,
        floor: Any = None,
        ceiling: Any = None,
        dispersion: float | None = None,
        direction: str | None = None,
        location: Any = None,
        scale: Any = None,
    ) -> Options:
        """A user's functions are traced here, once for each public call."""
        Asymptotes.checked(floor, ceiling)
        function = falls = None
        if direction is not None:
            falls = checks.one_of("direction", direction, ["rising", "falling"]) == "falling"
        if model is not None:
            rule = "a model takes the link's place, so give only one"
            checks.require(link == "logit", "link", link, rule)
            checks.require(falls is None, "direction", direction, "a model has its own direction")
            function = as_model(model).family(bool(log))
            for name, value in {"floor": floor, "ceiling": ceiling}.items():
                is_free = value is None or name not in function.names
                checks.require(is_free, name, value, "the model has a parameter of that name")
            for name, value in {"location": location, "scale": scale}.items():
                checks.require(value is None, name, value, "that is a link's, so give no model")
        formulas = Formulas.checked(location, scale, bool(log))
        if formulas and (scale := formulas.scale.fixed):
            rule = f"the sign of the scale, {scale:g}, says otherwise"
            checks.require(falls in (None, scale < 0), "direction", direction, rule)
            falls = scale < 0
        fixed, links = Dispersion.stated(dispersion), as_links(link)
        averaged = links if len(links) > 1 else ()
        return cls(links[0], function, bool(log), floor, ceiling, fixed, falls, formulas, averaged)

    def with_link(self, link: Link) -> Options:
        return self._replace(link=link, averaged=())

    @property
    def name(self) -> str:
        if self.averaged:
            return f"link average ({', '.join(link.name for link in self.averaged)})"
        return self.link.name if self.function is None else self.function.host.model.name


@dataclass(frozen=True)
class Problem:
    """Rows that are ready to be fitted.

    Attributes:
        data: The rows that are used; `kept` marks them among those that were given.
        falls: The direction, where it was stated or there are controls to show it.
        set_aside: The number of controls that agree with the curve's own limit, and are not used.
    """

    data: Data
    kept: np.ndarray
    options: Options
    asymptotes: Asymptotes
    falls: bool | None = None
    set_aside: int = 0

    @cached_property
    def dosed(self) -> Data:
        """The rows that are not controls."""
        return self.data.subset(self.data.level > 0) if self.controls[1] else self.data

    @cached_property
    def controls(self) -> Floats:
        """The responses and the trials of the controls that are used."""
        if not self.options.log or self.data.level.all():
            return np.zeros(2)
        return np.array([self.data.responses, self.data.trials]) @ (self.data.level == 0)

    @cached_property
    def tested(self) -> tuple[float, float]:
        """The lowest and highest level, controls aside. They must differ, unless a parameter
        is fixed."""
        level = self.dosed.level
        if not len(level):
            where = " above level 0" if self.options.log else ""
            raise InputError(f"The data have no trials to fit{where}.", "no-trials")
        lowest, highest = level.min(), level.max()
        if lowest == highest and all(each.fixed is None for each in self.options.formulas or ()):
            raise InputError(
                f"Every row, from row 1 to row {len(level)}, has the single level "
                f"{level[0]:.12g}. A curve needs at least two distinct levels.",
                "single-level",
            )
        return lowest, highest

    @cached_property
    def axis(self) -> Axis:
        """It puts the tested levels at positions from 0 to 1."""
        axis = Axis.spanning(*self.tested, self.options.log)
        if axis.unit or (formulas := self.options.formulas) is None:
            return axis
        location, scale = formulas.location.fixed, formulas.scale.fixed
        unit = abs(scale or to_axis(location, axis.log) - axis.origin)
        checks.require(unit > 0, "location", location, "trials there say nothing of the scale")
        return Axis(axis.origin - unit / 2, float(unit), axis.log)

    @property
    def control_end(self) -> str:
        """The asymptote that controls at level 0 show."""
        return "ceiling" if self.falls else "floor"

    @cached_property
    def is_dosed(self) -> np.ndarray:
        return self.data.level > 0 if self.controls[1] else np.ones(len(self.data), bool)

    @cached_property
    def observed(self) -> Observed:
        """The covariates of the rows that are not controls."""
        assert self.options.formulas is not None
        return Observed(self.dosed, self.options.formulas, np.flatnonzero(self.kept)[self.is_dosed])

    @cached_property
    def knots(self) -> Knots:
        return Knots.pool(self.dosed, self.axis)

    def rows(self) -> Rows:
        data = self.data
        return Rows.pack(to_axis(data.level, self.options.log), data.responses, data.trials)

    def rows_of(self, knots: Knots, smallest: int) -> Rows:
        """Pooled or binned counts, and the controls."""
        columns = np.array([knots.axis.x_at(knots.level), knots.responses, knots.trials])
        if self.controls[1]:
            columns = np.column_stack([columns, [LOG_ZERO, *self.controls]])
        return Rows.pack(columns[0], columns[1], columns[2], smallest)

    def model(self, axis: Axis | None = None) -> CurveModel:
        """A link's coefficients are for this axis: by default, the tested levels from -1 to 1."""
        link, function, log = self.options[:3]
        if function is None:
            axis = axis or Axis(self.axis.x_at(0.5), self.axis.unit / 2, log)
            # Between two asymptotes, controls may lie at either.
            is_open = self.falls is None or (self.controls[1] and None not in self.asymptotes)
            direction = 0.0 if is_open else -1.0 if self.falls else 1.0
            return CurveModel(LinkFamily(link, axis.with_traced_log(), direction), self.asymptotes)
        if log and self.falls is not None:
            tested = to_axis(self.data.level.max(initial=0), log)
            function = replace(function, controls=(float(self.falls), float(tested)))
        return CurveModel(function, self.asymptotes)

    def lowest_level(self, below: Floats) -> float:
        """Where the domain of a user's curve begins, given its values below the tested levels.

        A curve that stops being a probability below level 0 is one of a dose, which starts at 0.
        """
        is_of_dose = not self.options.log and (self.data.level >= 0).all() and np.isnan(below).any()
        return 0.0 if is_of_dose else -np.inf

    @property
    def notes(self) -> list[Note]:
        return self._on_controls() + unused_covariates(self.data, self.options)

    def _on_controls(self) -> list[Note]:
        if self.set_aside:
            text = f"{self.set_aside} controls at level 0 agree with the curve and are left out"
            return [Note("controls-left-out", text)]
        if self.controls[1] and self.asymptotes.estimated:
            name = self.control_end
            if name in self.asymptotes.estimated:
                return [
                    Note("controls", f"{self.controls[1]:g} controls at level 0 show the {name}")
                ]
        return []


def prepare(data: Data, options: Options) -> Problem:
    """With `log`, rows at level 0 are controls. If they differ from the curve's own limit there,
    that asymptote is estimated."""
    kept, set_aside, falls = data.trials > 0, 0, options.falls
    asymptotes, function = Asymptotes.checked(options.floor, options.ceiling), options.function
    if options.log:
        check_log_levels(data.level)
    has_controls = options.log and (is_control := kept & (data.level == 0)).any()
    if has_controls and not (function and function.has_own_background()):
        falls = _falls(data, is_control, asymptotes, options) if falls is None else falls
        name = "ceiling" if falls else "floor"
        stated = getattr(options, name)
        typical = ~is_control | (data.responses == (data.trials if falls else 0))
        if stated is None and not typical.all():
            asymptotes = asymptotes._replace(**{name: ESTIMATE})
        if getattr(asymptotes, name) is None:
            rule = f"a control cannot do that with {name}={stated}"
            checks.require_rows(typical, "responses", data.responses, rule)
            kept, set_aside = kept & ~is_control, int(data.trials[is_control].sum())
    used = data if kept.all() else data.subset(kept)
    return Problem(used, kept, options, asymptotes, falls, set_aside)


def _falls(data: Data, is_control: np.ndarray, asymptotes: Asymptotes, options: Options) -> bool:
    """A weak trend counts only if the controls leave it room: an inert compound does not fall."""
    if len(data.group_names) > 1 or (options.formulas and options.formulas.names):
        # Curves tested at different levels can pool to any trend. Controls still lie at one end.
        data = Data(~is_control, data.responses, data.trials)
    trend = data.trend()
    if data.shows_direction(np.sign(trend)):
        return trend < 0
    share = asymptotes.relative(data.responses[is_control].sum() / data.trials[is_control].sum())
    return bool(share >= 1 or (share > 0.5 and trend < 0))


def unused_covariates(data: Data, options: Options) -> list[Note]:
    used = options.formulas.names if options.formulas else ()
    unused = [each.name for each in data.covariate_columns if each.name not in used]
    text = f"rows are pooled over {', '.join(unused)}, which no formula names"
    return [Note("covariates-unused", text)] * bool(unused)


def require_data(data: Any) -> None:
    if not isinstance(data, Data):
        raise InputError(
            f"data is a {type(data).__name__}; build it with bq.Data(...) or bq.read(...)."
        )


def require_one_group(data: Any) -> None:
    require_data(data)
    count, rule = len(data.group_names), "groups are never pooled unasked, so give one at a time"
    checks.require(count <= 1, "The number of groups", count, rule)
