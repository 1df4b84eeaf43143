"""The staircase of psychophysics and anaesthesia: shrinking steps, any rule, and a floor."""

from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from bquantal.core import checks
from bquantal.core.axis import to_axis
from bquantal.core.compiling import compiled, is_traced
from bquantal.core.syntax import spelled
from bquantal.designs.base import BetweenAsymptotes
from bquantal.designs.block_rules import Block, BlockDesign, BlockRule, as_rule
from bquantal.designs.stairs import Stairs
from bquantal.designs.up_and_down import Walk
from bquantal.models.asymptotes import Asymptotes

# In guessed scales.
_DEFAULT_STEPS = (2.0, 1.0, 0.5)

_balance_on_host = compiled(BlockRule.balance_point)


def _optional(check: Any, value: Any) -> Any:
    return None if value is None else check(value)


def _as_rule(rule: Any) -> Any:
    is_weighted = rule is None or (isinstance(rule, str) and rule == "weighted")
    return None if is_weighted else as_rule(rule)


def _as_steps(steps: Any) -> Any:
    if is_traced(steps):
        return jnp.atleast_1d(jnp.asarray(steps))
    sizes = checks.column("steps", steps)
    checks.require(sizes.size > 0, "steps", steps, "give at least one step size")
    rule = "a step must be positive; for a falling curve, give a negative scale"
    checks.require_rows(sizes > 0, "steps", sizes, rule)
    return np.atleast_1d(sizes)


class Staircase(BlockDesign, BetweenAsymptotes):
    """Start at `location`, move by an up-and-down rule, and take the next step size at each turn.

    Its estimate is the posterior median, which needs no overlap.

    Attributes:
        steps: One size, or one for the start and one after each reversal; the last then stays. In
            ln units if `log`. By default 2, 1 and 0.5 times `scale`. Along listed `levels` it
            moves one at a time instead.
        scale: By default the geometric mean of the first and last step, or the median gap between
            listed levels. Negative for a falling curve.
        rule: "weighted", the default, moves after every run, with steps up and down in the ratio
            that settles at `p` (Kaernbach's rule). Or any rule of `Bruceton`, such as "3-in-a-row".
        ratio: The step after responses, over the step after non-responses. `steps` has the larger.
        p: By default where the rule settles. With a floor or a ceiling, it is the share of the way
            between them.
        floor, ceiling: The chances of a response far below and far above the threshold.
        quick_start: Move after every run until the first reversal.
    """

    p: Any = eqx.field(default=None, kw_only=True)
    rule: Any = eqx.field(default="weighted", kw_only=True)
    steps: Any = eqx.field(default=None, kw_only=True)
    ratio: Any = eqx.field(default=None, kw_only=True)
    floor: Any = eqx.field(default=None, kw_only=True)
    ceiling: Any = eqx.field(default=None, kw_only=True)
    quick_start: bool = eqx.field(default=False, static=True, kw_only=True)

    default_estimator: ClassVar[str] = "posterior"

    def __post_init__(self) -> None:
        self.floor, self.ceiling = Asymptotes.checked(self.floor, self.ceiling, may_estimate=False)
        self.ratio = _optional(partial(checks.positive, "ratio"), self.ratio)
        self._adopt_rule()
        self._adopt_steps()
        super().__post_init__()

    def _adopt_rule(self) -> None:
        self.rule = _as_rule(self.rule)
        self.p = _optional(partial(checks.probability, "p"), self.p)
        if self.rule is None:
            text = f"the weighted rule moves after every run; try {spelled(rule='3-in-a-row')}"
            checks.require(self.tail is None, "tail", self.tail, text)
            checks.require(not self.quick_start, "quick_start", self.quick_start, text)
        elif self.p is None:
            self.tail = self.tail or "upper"
        given, self.p = self.p, 0.5 if self.p is None else self.p
        if self._is_weighted_by_p:
            return
        chance = self.balance_point
        share = self.asymptotes.relative(chance)
        text = "that must lie between the floor and the ceiling: choose another rule or ratio"
        checks.require((share > 1e-9) & (share < 1 - 1e-9), "The rule's balance", chance, text)
        self.p = share if given is None else given

    def _adopt_steps(self) -> None:
        steps = self.steps = _optional(_as_steps, self.steps)
        if steps is not None and self.levels is not None:
            text = (
                "along listed levels it moves one at a time. Leave steps out, or give a resolution"
            )
            is_the_scale = len(steps) == 1 and self.scale is None and self.prior is None
            checks.require(is_the_scale, "steps", steps.tolist(), text)
            self.steps = None
        if self.scale is not None or self.prior is not None:
            return
        if steps is not None:
            self.scale = steps[0] * (steps[-1] / steps[0]) ** 0.5
        elif self.levels is not None:
            listed = np.unique(checks.column("levels", self.levels))
            gaps = np.diff(to_axis(listed[(listed > 0) | (not self.log)], self.log))
            self.scale = np.median(gaps) if gaps.size else None
        checks.require(self.scale is not None, "steps", None, "give step sizes, or a guessed scale")

    @property
    def _is_weighted_by_p(self) -> bool:
        return self.rule is None and self.ratio is None

    @property
    def _ratio(self) -> Any:
        if self._is_weighted_by_p:
            return 1 / self.asymptotes.absolute(self.p) - 1
        return 1.0 if self.ratio is None else self.ratio

    @property
    def block_rule(self) -> BlockRule:
        is_upper = self._is_upper(self.asymptotes.absolute(self.p))
        return BlockRule(1.0 if self.rule is None else self.rule, is_upper)

    def _rule_at(self, state: Walk) -> BlockRule:
        rule, is_quick = self.block_rule, self.quick_start & (self.reversals(state) == 0)
        return rule._replace(number=jnp.where(is_quick, 1, rule.number))

    @property
    def balance_point(self) -> Any:
        """The chance of a response at which the moves up and down cancel."""
        rule, ratio = self.block_rule, self._ratio
        if is_traced(rule, ratio):
            return rule.balance_point(ratio)
        return float(_balance_on_host(rule._replace(is_upper=np.bool_(rule.is_upper)), ratio))

    @property
    def _balanced_share(self) -> Array:
        return self.asymptotes.relative(self.balance_point)

    def start(self, capacity: int) -> Walk:
        return Walk(Stairs(self).nearest(jnp.zeros(())), Block.empty())

    def learn(self, state: Walk, u: Array, response: Array) -> Walk:
        origin, block, move = self.extend(state, u, response)
        stairs, ratio = Stairs(self), self._ratio
        # Shorter steps add up between listed levels, so only a level of the user's own is rounded.
        origin = jnp.where(self.followed(state.target, u), origin, stairs.nearest(origin))
        weight = jnp.minimum(jnp.where(move > 0, 1 / ratio, ratio), 1)
        return Walk(stairs.moved(origin, move * weight * self._step(block.course.reversals)), block)

    def _step(self, reversals: Array) -> Any:
        if self.levels is not None:
            return 1.0
        steps = jnp.array(_DEFAULT_STEPS) if self.steps is None else self.steps / abs(self.scale)
        return jnp.asarray(steps)[jnp.minimum(reversals, len(steps) - 1).astype(int)]
