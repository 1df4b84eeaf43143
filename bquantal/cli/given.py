"""The options that were typed, so that each takes effect or is refused by name."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable
from typing import Any

import click
from click.core import ParameterSource

from bquantal.cli.options import flag_of


class Given(dict[str, Any]):
    """Those of a command's options that were typed. It remembers which have been taken."""

    def __init__(self, options: dict[str, Any]) -> None:
        source = click.get_current_context().get_parameter_source
        super().__init__(
            (name, value)
            for name, value in options.items()
            if source(name) is not ParameterSource.DEFAULT
        )
        self.taken: set[str] = set()

    def take(self, *names: str) -> dict[str, Any]:
        self.taken.update(names)
        return {name: self[name] for name in names if name in self}

    def value(self, name: str, default: Any = None) -> Any:
        return self.take(name).get(name, default)

    def take_for(self, function: Callable[..., Any], but: Iterable[str] = ()) -> dict[str, Any]:
        """Those that the function has as arguments."""
        return self.take(*(name for name in arguments_of(function) if name not in but))

    def left(self, besides: Iterable[str] = ()) -> list[str]:
        return [name for name in self if name not in {*self.taken, *besides}]

    def refuse_rest(self, reason: str, besides: Iterable[str] = ()) -> None:
        """`reason` goes on from the option's name, as "does not apply to ..." does."""
        for name in self.left(besides):
            raise click.UsageError(f"{flag_of(name)} {reason}.")

    def needs(self, name: str, *others: str) -> None:
        """Refuse an option that means nothing without one of the others."""
        if name in self and not any(other in self for other in others):
            raise click.UsageError(f"{flag_of(name)} needs {' or '.join(map(flag_of, others))}.")

    def excludes(self, name: str, *others: str) -> None:
        for other in others:
            if name in self and other in self:
                raise click.UsageError(f"{flag_of(name)} cannot be combined with {flag_of(other)}.")


def arguments_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Those that have names. Annotations may name modules that are not imported yet."""
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return {
        name: each
        for name, each in parameters.items()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }
