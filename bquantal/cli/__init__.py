"""The `bquantal` command. Each subcommand imports only what it needs, to start quickly."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Any

import click

from bquantal import __version__
from bquantal.cli import allocate, fit, live, report, studies
from bquantal.cli.commands import Group
from bquantal.core.errors import BquantalError
from bquantal.core.syntax import command_line


@click.group(
    cls=Group,
    commands=[fit.fit, report.report, *live.COMMANDS, *studies.COMMANDS, allocate.allocate],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, prog_name="bquantal")
@click.pass_context
def cli(context: click.Context) -> None:
    """Quantal (go/no-go) experiments: which level to try next, and where L_p lies."""
    context.with_resource(command_line())


def main() -> None:
    # Global settings, which a library may not touch but a program may.
    os.environ.setdefault("MPLBACKEND", "agg")
    # Collecting garbage among JAX's and pandas' modules would be a fifth of a short command.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    warnings.showwarning = _show_warning
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console may lack the characters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="bquantal", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.Abort:
        sys.exit(130)
    except click.ClickException as error:
        sys.exit(f"Error: {' '.join(error.format_message().split())}")
    except (BquantalError, OSError) as error:
        sys.exit(f"Error: {error}")


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    click.echo(f"Warning: {message}", err=True)
