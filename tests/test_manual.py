"""Every snippet of the README and the manual runs."""

import re
from pathlib import Path

import pytest
from pages import ROOT, blocks, run_command, run_python

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]

pytestmark = [
    pytest.mark.manual,
    pytest.mark.usefixtures("scratch_folder"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.stem)
def test_python_snippets(page):
    run_python(page)


@pytest.mark.parametrize(
    ("page", "place", "expected"),
    [
        ("command-line", 0, "Logit fit in ln(level)"),
        ("command-line", 1, "takes back run 1"),
        ("command-line", 2, "runs: a 95% interval"),
        ("run-a-test", 0, "Plate 7"),
    ],
)
def test_commands(page, place, expected):
    page = DOCS / f"{page}.md"
    for table in blocks(page, "csv"):
        Path("assay.csv").write_text(table)
    lines = blocks(page, "sh")[place].replace("\\\n", "").splitlines()
    printed = "".join(run_command(line, typed="CP\nPP\nquit\n") for line in lines)
    assert expected in printed
    assert "Error" not in printed


def test_every_page_is_in_the_contents():
    pages = {page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")}
    assert set(re.findall(r"\S+\.md", (ROOT / "mkdocs.yml").read_text("utf-8"))) == pages
    listed = re.findall(r"\(docs/(\S+?\.md)", (ROOT / "README.md").read_text("utf-8"))
    # The API page is empty until mkdocs fills it.
    assert set(listed) == pages - {"api.md"}
