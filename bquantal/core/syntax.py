"""Options written as the user must type them, in Python or at the command line."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_AT_COMMAND_LINE = ContextVar("at_command_line", default=False)


@contextmanager
def command_line() -> Iterator[None]:
    """Within this, advice is written for the command."""
    token = _AT_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _AT_COMMAND_LINE.reset(token)


def at_command_line() -> bool:
    return _AT_COMMAND_LINE.get()


def spelled(**options: Any) -> str:
    """`level="Dose", log=True` in Python, and `--level Dose --log` within `command_line`."""
    options = {name: _builtin(value) for name, value in options.items()}
    if not at_command_line():
        return ", ".join(f"{name}={_python(value)}" for name, value in options.items())
    return shlex.join(word for name, value in options.items() for word in _words(name, value))


def option(name: str) -> str:
    """An option without a value: `level=` or `--level`."""
    return f"--{name.replace('_', '-')}" if at_command_line() else f"{name}="


def _builtin(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_builtin(key): _builtin(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_builtin(each) for each in value]
    # NumPy's scalars, known without importing it, as the command must start quickly.
    return value.item() if getattr(value, "shape", None) == () else value


def _python(value: Any) -> str:
    """As `repr`, with the double quotes that the manual uses."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_python(k)}: {_python(each)}' for k, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_python, value))}]"
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and '"' not in value else text


def _words(name: str, value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [
            f"{key}={each}"
            for key, wanted in value.items()
            for each in (wanted if isinstance(wanted, list) else [wanted])
        ]
    if isinstance(value, list):
        return [word for each in value for word in _words(name, each)]
    return [option(name)] + ([] if value is True else ["none" if value is False else str(value)])
