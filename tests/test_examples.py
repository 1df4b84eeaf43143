"""Every example runs. test_paper.py checks the claims that sellke.py prints."""

import runpy
import sys

import pytest
from pages import ROOT

# test_walkthroughs.py runs that one.
EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if path.stem != "walkthrough_files"]

pytestmark = [
    pytest.mark.manual,
    pytest.mark.usefixtures("scratch_folder"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(example), "--quick"])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
