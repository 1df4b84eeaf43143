"""Wetherill's transformed up-and-down rules: runs form blocks, and each block ends in a move."""

import re
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from bquantal.core import checks
from bquantal.core.compiling import is_traced
from bquantal.core.errors import InputError
from bquantal.core.newton import find_root
from bquantal.designs.classical import Classical

_HIGHEST_RULE = 199


def as_rule(rule: Any) -> Any:
    """The rule's number, as a float so that another rule costs no compile."""
    if is_traced(rule):
        return rule
    if isinstance(rule, str):
        in_a_row = re.fullmatch(r"([1-9]\d?)-in-a-row", rule)
        if not in_a_row and rule != "classical":
            raise InputError(
                f"rule is {rule!r}; use 'classical', one such as '3-in-a-row', or a rule's number."
            )
        rule = 2 * int(in_a_row[1]) - 1 if in_a_row else 1
    return float(checks.whole("rule", rule, 1, _HIGHEST_RULE))


class Block(NamedTuple):
    """The runs since the last move, and the mean of their levels."""

    runs: Array
    level: Array


class BlockDesign(Classical):
    """A design that moves up or down at the end of each block of runs.

    Attributes:
        rule: "classical" moves after every run, and settles at p = 0.5. In the upper tail,
            "k-in-a-row" moves down after k responses in a row and up after any non-response, and
            settles at 0.5 ** (1 / k). By number these are rules 1, 3, 5, ... for k = 1, 2, 3, ...
            Rule 2k - 2 lies between: a non-response on run k earns one more run, which decides.
        tail: "upper", or "lower" for the mirror image. By default, the one in which `p` lies.
    """

    rule: Any = eqx.field(default="classical", converter=as_rule, kw_only=True)
    tail: str | None = eqx.field(default=None, static=True, kw_only=True)

    def __check_init__(self) -> None:
        if self.tail is not None:
            checks.one_of("tail", self.tail, ["upper", "lower"])

    @property
    def _is_upper(self) -> Any:
        return self.p >= 0.5 if self.tail is None else self.tail == "upper"

    @property
    def _in_a_row(self) -> Any:
        return self.rule // 2 + 1

    @property
    def _has_second_chance(self) -> Any:
        return self.rule % 2 == 0

    @property
    def balance_point(self) -> Array:
        """The share of responses at which a move up is as likely as a move down."""

        def excess_of_moves_up(p: Array) -> Array:
            return 0.5 - p**self._in_a_row * jnp.where(self._has_second_chance, 2 - p, 1)

        upper = find_root(excess_of_moves_up, 0.5 ** (1 / self._in_a_row)).x
        return jnp.where(self._is_upper, upper, 1 - upper)

    def aim(self, state: Any) -> Array:
        """The next level, carried from the rule's balance point to p by the guessed scale."""
        return state.target + self.z_p - self.link.quantile(self.balance_point)

    def target(self, state: Any, key: Array) -> Array:
        return state.target

    def extend(self, block: Block, u: Array, response: Array) -> tuple[Block, Array]:
        """The block with one more run, and its move: 1 up, -1 down, or 0 if it goes on."""
        runs = block.runs + 1
        level = jnp.where(runs == 1, u, block.level + (u - block.level) / runs)
        usual = (response > 0) == self._is_upper
        goes_on = jnp.where(
            usual, runs < self._in_a_row, self._has_second_chance & (runs == self._in_a_row)
        )
        move = jnp.where(goes_on, 0, 1 - 2 * response)
        return Block(jnp.where(goes_on, runs, 0), level), move
