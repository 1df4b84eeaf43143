"""Advice that names more than an option's value, in the interface that the user called."""

from bquantal.core.syntax import at_command_line, spelled

_CALLS = {"fit": "bquantal fit", "posterior": "--bayes", "mrr1": "--robust"}


def either(python: str, command: str) -> str:
    return command if at_command_line() else python


def call(function: str) -> str:
    """`bq.posterior`, or what stands for it at the command line."""
    return either(f"bq.{function}", _CALLS[function])


def on_a_log_axis(rule: str = "it must be positive") -> str:
    return f"with {spelled(log=True)} {rule}"
