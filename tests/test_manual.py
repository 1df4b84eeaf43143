"""Every snippet of the README and the manual, and every example, runs."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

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
    environment = os.environ | {"PYTHON": sys.executable}
    prelude = 'bquantal() { "$PYTHON" -m bquantal "$@"; }\n'
    printed = subprocess.check_output(["bash", "-ec", prelude + script], env=environment, text=True)
    for expected in ("Logit fit in ln(level)", "Run 1 undone", "langlie", "runs: a 95% interval"):
        assert expected in printed
    assert Path("assay.png").stat().st_size > 10_000


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_examples(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(example), "--quick"])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
