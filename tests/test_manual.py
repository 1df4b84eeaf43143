"""Every snippet of the README and the manual, and every example, runs."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from matplotlib import pyplot

from bquantal.cli import cli

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

pytestmark = [pytest.mark.manual, pytest.mark.filterwarnings("ignore::FutureWarning")]


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p, "python")], ids=lambda p: p.stem)
def test_python_snippets(page):
    exec(compile("\n".join(snippets(page, "python")), str(page), "exec"), {"__name__": "__main__"})


def test_command_line_snippets():
    script = "\n".join(snippets(ROOT / "docs/command-line.md", "sh"))
    printed = ""
    for line in filter(None, script.splitlines()):
        program, *arguments = shlex.split(line, comments=True)
        if program != "bquantal":
            subprocess.run(["bash", "-ec", line], check=True)
            continue
        # In this process, so that each command need not import and trace everything again.
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed += result.output
    for expected in (
        "Logit fit in ln(level)",
        "takes back run 1",
        "langlie",
        "runs: a 95% interval",
    ):
        assert expected in printed
    assert Path("assay.png").stat().st_size > 10_000


# test_paper.py checks the same results.
EXAMPLES = [
    pytest.param(path, marks=[pytest.mark.slow] * (path.stem == "sellke"), id=path.stem)
    for path in sorted(ROOT.glob("examples/*.py"))
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_examples(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(example), "--quick"])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
