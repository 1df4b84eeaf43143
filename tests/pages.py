"""Running the code that a page of the manual shows."""

import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from bquantal import BquantalError
from bquantal.cli import cli

ROOT = Path(__file__).resolve().parents[1]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run_python(page):
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {"__name__": "__main__"})


def run_command(line, typed=None):
    """What it prints. It runs in this process, which has imported and traced much already."""
    program, *arguments = shlex.split(line, comments=True)
    assert program == "bquantal"
    try:
        result = CliRunner().invoke(cli, arguments, input=typed, catch_exceptions=False)
    except BquantalError as error:
        return f"Error: {error}"
    assert result.exit_code == 0, result.output
    return result.output
