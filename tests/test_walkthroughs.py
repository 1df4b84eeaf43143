"""Each walk-through prints what its page shows, and the figures in bold are among those printed."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from pages import ROOT, blocks, run_command, run_python

FOLDER = ROOT / "docs/walkthroughs"
NUMBER = r"\d+(?:\.\d+)?"

pytestmark = [pytest.mark.manual, pytest.mark.usefixtures("scratch_folder")]


def rounds_to(text, figure):
    """Whether some number in the text is the figure, to the digits that it has."""
    half = 0.5001 * 10 ** -len(figure.partition(".")[2])
    return any(abs(float(x) - float(figure)) <= half for x in re.findall(NUMBER, text))


def is_alike(word, shown):
    """A last digit may differ between processors."""
    if re.fullmatch(NUMBER, word) and re.fullmatch(NUMBER, shown):
        return float(word) == pytest.approx(float(shown), rel=1e-3)
    return word == shown


def is_shown_as(printed, shown):
    """`...` stands for the rest of a line."""
    words, expected = (re.findall(rf"{NUMBER}|\S", x.removesuffix("...")) for x in (printed, shown))
    if shown.endswith("..."):
        words = words[: len(expected)]
    return len(words) == len(expected) and all(map(is_alike, words, expected, strict=True))


@pytest.mark.parametrize("page", sorted(FOLDER.glob("*.md")), ids=lambda page: page.stem)
def test_walkthrough(page, capsys):
    text = page.read_text("utf-8")
    file = Path(shutil.copy(FOLDER / re.search(r"\((\w+\.csv)\)", text)[1], "."))
    assert file.read_text("utf-8").startswith(blocks(page, "csv")[0])

    run_python(page)
    printed = capsys.readouterr().out
    for block in blocks(page, "console"):
        command, *shown = block.splitlines()
        output = run_command(command.removeprefix("$ "))
        printed += output
        lines = iter(output.splitlines())
        for line in (line for line in shown if line != "..."):
            assert any(is_shown_as(each, line) for each in lines), f"{line}\nis not in\n{output}"

    figures = re.findall(rf"\*\*({NUMBER})\*\*", text)
    assert [figure for figure in figures if not rounds_to(printed, figure)] == []
    report = file.with_suffix(".html").read_text("utf-8")
    result = re.search(r"Result</h2>.*?<h2>", report, re.S)[0]
    assert rounds_to(result, figures[0])


def test_the_files_are_simulated_as_stated():
    runpy.run_path(str(ROOT / "examples/walkthrough_files.py"))
    made, kept = ({f.name: f.read_text("utf-8") for f in x.glob("*.csv")} for x in (Path(), FOLDER))
    assert made == kept
