"""Reports: what they hold, that they can be made again, and that they harm no other file."""

import base64
import hashlib
import html
import json
import os
import pickle
import re
import shlex
import shutil
import subprocess
from functools import wraps
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bquantal as bq
from bquantal.cli import cli
from bquantal.core.calls import digest_of, remembered
from bquantal.core.code import as_code
from bquantal.core.notes import EXTRAPOLATION, RELATIVE
from bquantal.core.source import LevelLabel
from bquantal.core.table import estimate_table, format_table
from bquantal.reports import tables
from bquantal.reports.headline import headline

MARKUP = '<script>alert("x")</script> & $\\frac$ {{7*7}}'
ASSAY = "Dose (mg),dead,n\n1,2,20\n2,7,20\n3,13,20\n4,18,20\n"
NEYER = bq.designs.Neyer(location=10, scale=1, resolution=0.01)


class Page(HTMLParser):
    """A report as its reader sees it."""

    def __init__(self, path):
        super().__init__()
        self.html, self.tags, self.links, self.tables = Path(path).read_text("utf-8"), [], [], {}
        self.text = self.code = ""
        self._within = self._caption = None
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "caption":
            self._caption = ""
        elif tag == "tr":
            self.tables.setdefault(self._caption, []).append([])
        elif tag in ("td", "th"):
            self.tables[self._caption][-1].append("")
        if tag in ("caption", "td", "th", "code", "style", "time"):
            self._within = tag

    def handle_endtag(self, tag):
        self._within = None if tag == self._within else self._within

    def handle_data(self, data):
        self.text += "" if self._within in ("style", "time") else data
        if self._within == "caption":
            self._caption += data
        elif self._within in ("td", "th"):
            self.tables[self._caption][-1][-1] += data
        elif self._within == "code":
            self.code += data

    def table(self, words):
        headings, *rows = next(rows for caption, rows in self.tables.items() if words in caption)
        return pd.DataFrame(rows, columns=headings)

    @property
    def lettering(self):
        """Every text in the figures."""
        drawings = (base64.b64decode(link.partition(",")[2]) for link in self.links)
        return " ".join("".join(ElementTree.fromstring(svg).itertext()) for svg in drawings)


def written(result, **options):
    return Page(bq.report(result, "report.html", **options))


def without_times(page):
    return re.sub(r"\d{4}-\d\d-\d\d( [\d:+-]+)?", "", page.text), page.links


def assert_reproduced(page, **defined):
    Path("report.html").unlink()
    exec(page.code, defined)
    assert without_times(Page("report.html")) == without_times(page)


def printed(table, column):
    return format_table(table[["estimate", "lower", "upper"]]).split()[3 + column :: 3]


def command(line):
    return CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("assay.csv").write_text(ASSAY)


@pytest.fixture(scope="module")
def one_level():
    """A result that costs no compile."""
    return bq.fit(bq.Data([13] * 29, [1] * 29))


def shoot(test, runs=14):
    for threshold in np.random.default_rng(1).normal(10, 1, runs):
        test.tell(test.ask() > threshold)


def test_an_assay_has_the_numbers_that_the_library_prints():
    fit = bq.fit(data := bq.read("assay.csv"), "probit")
    asked = {"upper": 0.99, "lower": 0.01, "interval": "profile"}
    page = written(fit, p=[0.5, 0.9], confidence=0.9, links="logit", probability_at=3, **asked)
    levels, bounds = fit.quantile([0.5, 0.9], 0.9), bq.bounds(fit, 0.9, **asked)
    assert list(page.table("at which a share")["Upper limit"]) == printed(levels, 2)
    assert list(page.table("One-sided")["Bound"]) == [printed(bounds, 1)[0], printed(bounds, 2)[1]]
    assert (
        f"90% confidence, the level at which 99% respond is at most {printed(bounds, 2)[1]}"
        in page.text
    )
    assert list(page.table("chance of a")["Estimate"]) == printed(fit.probability(3, 0.9), 0)
    links = page.table("under each link").set_index("Link")
    logit = bq.bounds(bq.fit(data, "logit"), 0.9, **asked)
    assert links.loc["logit", "Upper bound on L99"] == printed(logit, 2)[1]
    assert links.loc["probit", "Upper bound on L99"] == printed(bounds, 2)[1]
    verdict = next(note for note in bq.mrr1(data, "probit").notes if note.code.startswith("model-"))
    assert verdict.sentence in page.text
    assert hashlib.sha256(ASSAY.encode()).hexdigest() in page.text
    assert f"bquantal {bq.__version__}" in page.text
    assert "Profile limits" in page.text
    assert "Calibrated limits" not in page.text
    assert "bq.read('assay.csv'" in page.code
    assert_reproduced(page)


def test_groups_are_compared_and_their_names_stay_text():
    names = np.repeat([MARKUP, "日本\x01", "flat"], 4)
    data = bq.Data(
        [1, 2, 3, 4] * 3, [2, 7, 13, 18, 1, 4, 9, 16, 0, 0, 0, 0], 20, names, name=MARKUP
    )
    fits = bq.fit(data)
    page = written(fits, check_link=False, title=MARKUP, fields={MARKUP: MARKUP}, remarks=MARKUP)
    assert not {"script", "link", "iframe"} & set(page.tags)
    assert all(link.startswith("data:image/") for link in page.links)
    assert page.lettering.count(MARKUP) >= 2
    assert "日本" in page.lettering
    assert list(page.table("at which a share")["Group"]) == list(fits)
    assert page.table("Relative potency")["Potency"][0] == printed(fits.potency(), 0)[0]
    assert "no fit for 1 of the 3 groups" in page.text
    assert "asked to leave them out" in page.text
    assert digest_of(data) in page.text
    assert_reproduced(page)
    assert_reproduced(written(fits[MARKUP], check_link=False))


def test_a_journal_shows_every_event_and_its_command_makes_it_again():
    heading = {
        "title": "Primer",
        "unit": "in",
        "outcomes": ("fire", "dud"),
        "fields": {"Lot": "A7"},
    }
    test = bq.Experiment(NEYER, "my test.jsonl", planned_runs=20, **heading)
    shoot(test)
    test.tell("fire", note=MARKUP)
    test.undo(note="wrong key")
    test.no_test(note="slipped")
    test.correct(2, level=11.5)
    options = "--upper 0.999 --lower 0.001 --interval profile --links logit --field 'By=R & D'"
    assert command(f"report 'my test.jsonl' {options}").output == "Wrote my test.html\n"
    page = Page("my test.html")
    events = page.table("Every event")
    assert list(events["Event"]) == list(test.events()["event"])
    assert list(events["Outcome"]) == list(test.events()["outcome"])
    assert events["Remarks"][15] == f"later undone\nNote: {MARKUP}"
    bounds = bq.bounds(test, upper=0.999, lower=0.001, interval="profile")
    assert list(page.table("One-sided")["Bound"]) == [printed(bounds, 1)[0], printed(bounds, 2)[1]]
    coefficients = bq.fit(test.data).coefficients(interval="profile")
    assert list(page.table("parameters")["Lower limit"]) == printed(coefficients, 1)
    assert list(page.table("under each link")["Link"]) == ["probit", "logit"]
    digest = hashlib.sha256(Path("my test.jsonl").read_bytes()).hexdigest()
    for words in (
        "Primer",
        "A7",
        "R & D",
        "interim",
        "Uncalibrated limits",
        "Robust check",
        digest,
    ):
        assert words in page.text
    assert "not given" not in page.text
    assert len(page.links) == 2
    Path("my test.html").unlink()
    command(page.code.removeprefix("bquantal "))
    assert without_times(Page("my test.html")) == without_times(page)

    assert "--seed does not apply" in command("report 'my test.jsonl' --seed 1").output
    bq.Experiment.open("my test.jsonl").note("by another")
    with pytest.raises(bq.JournalError, match="another writer"):
        bq.report(test, "stale.html")


def test_a_test_without_a_journal_or_a_response_says_what_is_missing():
    test = bq.Experiment(NEYER, seed=3, unit="mm")
    assert "no runs yet" in written(test).text
    test.tell(0)
    test.tell(0)
    test.no_test(note="slipped")
    test.undo()
    test.note("lunch")
    test.correct(1, level=9.5)
    page = written(test, interval="profile", links=["probit"])
    with pytest.raises(bq.FitError) as failure:
        bq.fit(test.data)
    assert f"Location and scale: not given. {failure.value.cause}" in page.text
    assert "other links: not given" in page.text
    assert "robust fit's verdict: not given" in page.text
    assert_reproduced(page)


@pytest.mark.parametrize(
    ("decision", "words"),
    [
        ("below", "Decision: L50 is below the requirement, 13 V, with 90% confidence."),
        ("undecided", "Undecided: the runs do not show whether L50 is below or above 13 V."),
        (None, "No decision yet on the requirement, 13 V"),
    ],
)
def test_the_decision_is_stated(decision, words, monkeypatch):
    from bquantal.reports.live_tests import _decision

    test = bq.Experiment(NEYER, unit="V", stop=bq.Stop(requirement=13, chance=0.9))
    # Calibrating a rule takes seconds, and test_stopping.py checks its decisions.
    monkeypatch.setattr(bq.Experiment, "decision", decision)
    assert words in next(_decision(test, [])).text


def test_a_saved_posterior_keeps_its_diagnostics_and_its_call():
    import arviz as az

    drawn = bq.posterior(bq.read("assay.csv"), [0.5, 0.9])
    drawn.to_netcdf("draws.nc", engine="h5netcdf")
    page = written(az.from_netcdf("draws.nc"), upper=0.9)
    assert list(page.table("at which a share")["Estimate"]) == printed(bq.summary(drawn).table, 0)
    chains = page.table("Convergence").set_index("Quantity").astype(float)
    assert chains.loc["scale", "Bulk ESS"] == round(float(az.ess(drawn)["scale"]))
    assert chains.loc["scale", "R-hat"] == round(float(az.rhat(drawn)["scale"]), 3)
    assert "In 0 of the 4 rows" in page.text
    assert_reproduced(page)


def test_a_study_and_its_command():
    line = "compare --design neyer --location 10 --scale 1 --runs 10 --replications 50"
    study = command(f"{line} --report report.html --json")
    page = Page("report.html")
    rmse = re.search(r'"rmse": ([\d.]+)', study.stdout)[1]
    assert page.table("accuracy")["RMSE"][0] == f"{float(rmse):.3g}"
    assert page.code == f"bquantal {line} --report report.html --json"
    design, truth = bq.designs.Neyer(location=10, scale=1), bq.Curve("probit", 10, 1)
    study = bq.compare({MARKUP: design}, truth, 10, 50, seed=4)
    assert_reproduced(written(pickle.loads(pickle.dumps(study))))


def test_a_plan_marks_its_answer():
    tried = pd.DataFrame({"runs": [20, 30], "assurance": [0.5, 0.83], "coverage": [0.95, 0.96]})
    plan = bq.Plan(30, 0.83, 0.96, tried, "a narrow interval", 1, 0.95, "mle", "calibrated", 100)
    plan_of = remembered(wraps(bq.plan)(lambda *_, **__: plan))
    page = written(plan_of(NEYER, bq.Curve("probit", 10, 1), 1.0, seed=5))
    assert "a narrow interval in 83.0% of 100 simulated tests" in page.text
    assert re.search(r'class="chosen"><td[^>]*>30<', page.html)
    assert "half_width=1.0, seed=5)" in page.code


def test_a_fit_with_formulas_has_its_contrast_and_its_tests():
    covariates = {"temp": np.repeat([20, 60], 4)}
    data = bq.Data([1, 2, 3, 4] * 2, [2, 7, 13, 18, 5, 11, 16, 19], 20, covariates=covariates)
    fit, pair = bq.fit(data, location="temp"), {"at": {"temp": 60}, "versus": {"temp": 20}}
    page = written(fit, links="logit", **pair)
    assert list(page.table("difference")["Estimate"]) == printed(fit.contrast(**pair), 0)
    assert list(page.table("Tests of the terms")["P"]) == [f"{fit.tests()['p_value'].item():.4g}"]
    assert "Lp against temp" in page.text
    assert "robust fit's verdict: not given" in page.text


def test_a_headline_claims_no_more_than_its_row():
    notes = [[RELATIVE], [EXTRAPOLATION]]
    table = estimate_table(np.array([0.1, 0.9]), [[2, 0, 3], [5, 4, 7]], notes, "profile")
    bounds = table.copy()
    bounds.insert(1, "side", ["lower", "upper"])
    low, high = headline(table, bounds, LevelLabel("Dose", "mg"), 0.95)[0].cards
    assert low.value == "No bound"
    assert "10% of the way from floor to ceiling" in low.lines[0]
    assert high.lines[0].endswith("90% respond is at most 7 mg.")
    assert high.lines[-1] == "It lies beyond the tested levels."


def test_a_distrusted_link_is_flagged_above_the_result():
    data = bq.Data(np.arange(1, 9), [2, 30, 55, 30, 10, 30, 55, 58], 60)
    text = written(bq.fit(data, "probit"), links="probit").text
    assert text.index("The robust fit distrusts") < text.index("Table 1")


def test_a_model_free_fit_shows_its_working():
    fit = bq.fit(bq.read("assay.csv"), method="spearman-karber")
    page = written(fit)
    assert len(page.table("working")) == len(fit.working_table)
    assert list(page.table("at which a share")["Estimate"]) == printed(fit.quantile(), 0)


def test_one_level_has_exact_bounds(one_level):
    page = written(one_level)
    exact = stats.binomtest(29, 29, alternative="greater").proportion_ci().low
    assert float(page.table("A lower bound")["Bound"][0]) == pytest.approx(exact, abs=1e-4)
    assert_reproduced(page)


def test_data_that_are_not_the_files_are_not_passed_off_as_it():
    Path("proof.csv").write_text("level,responses,trials\n13,9,10\n13,10,10\n")
    data = bq.read("proof.csv")
    page = written(bq.fit(data.subset([1])))
    assert "chosen from those of the file" in page.text
    exec(page.code, {})
    assert Page("report.html").tables == page.tables
    Path("proof.csv").write_text("level,responses,trials\n13,1,10\n")
    page = written(bq.fit(data))
    assert "The file has changed" in page.text
    exec(page.code, {})
    assert Page("report.html").tables == page.tables


def test_many_rows_are_abridged():
    data = bq.Data(np.full(100_000, 5.0), np.arange(100_000) % 2)
    page = written(bq.fit(data))
    assert "first 500 of 100,000 rows" in page.text
    assert "once you have defined your_data" in page.text
    assert len(page.html) < 200_000
    assert_reproduced(page, your_data=data)


def test_a_tests_figure_has_the_estimate_of_its_table():
    from bquantal.reports.live_tests import _curve, _facts
    from bquantal.reports.request import Request

    shoot(test := bq.Experiment(NEYER))
    asked = {"estimator": "mixed-mean", "interval": "own"}
    image = _curve(test, Request(settings={"shots": 2}, **asked)).blocks[-1].image
    shown = float(
        re.search(r"L50 = ([\d.]+)", base64.b64decode(image.partition(",")[2]).decode())[1]
    )
    own, usual = (test.estimate(settings=x, **asked)["estimate"][0] for x in ({"shots": 2}, None))
    assert shown == pytest.approx(own, abs=0.006) != usual

    test.note("signed off")
    times = ["2026-01-05", *["2026-02-01"] * 7, *["2026-02-02"] * 7, "2026-03-09"]
    events = test.events().assign(time=times)
    assert dict(_facts(test, events))["Tested"] == "2026-02-01 to 2026-02-02"


def test_a_long_journal_keeps_its_amendments(monkeypatch):
    from bquantal.reports import live_tests

    monkeypatch.setattr(live_tests, "_MOST_EVENTS", 8)
    shoot(test := bq.Experiment(NEYER))
    test.undo()
    table = live_tests._events_table(test, test.events())
    assert [row.cells[2] for row in table.rows] == ["start", *["run"] * 6, "undo"]
    assert table.rows[-2].cells[-1] == "later undone"
    assert "the last 8 runs" in table.remarks[0]


@pytest.mark.parametrize("name", ["assay.csv", "page.html", "link.html", "folder.html"])
def test_no_other_file_is_overwritten(name, one_level):
    Path("page.html").write_text("<html>mine</html>")
    Path("link.html").symlink_to("assay.csv")
    Path("folder.html").mkdir()
    with pytest.raises(bq.InputError, match="never overwritten"):
        bq.report(one_level, name)
    assert Path("assay.csv").read_text() == ASSAY
    assert Path("page.html").read_text() == "<html>mine</html>"


def test_a_failed_write_leaves_the_earlier_report(one_level, monkeypatch):
    written(one_level, title="first")
    before = written(one_level, title="second").html

    def half(path, content):
        path.write_text("part")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(bq.InputError, match="No space"):
        written(one_level, title="third")
    assert "second" in before
    assert Path("report.html").read_text("utf-8") == before
    assert sorted(os.listdir()) == ["assay.csv", "report.html"]


def test_mistakes_are_refused_by_name(one_level):
    fit = bq.fit(bq.read("assay.csv"))
    for result, path, options, words in [
        (one_level, "a.html", {"upper": 0.9}, "upper= does not apply"),
        (fit, "a.html", {"reference": "A"}, "reference= does not apply"),
        (fit, "a.html", {"interval": "wide"}, "interval"),
        (fit, "a.html", {"upper": 99.9}, "upper"),
        (fit, "a.html", {"links": "logit", "check_link": False}, "links="),
        (fit, "a.pdf", {}, "end in .html"),
        (fit, "no/a.html", {}, "no such folder"),
        (fit.data, "a.html", {}, "Cannot report a Data"),
    ]:
        with pytest.raises(bq.InputError, match=words):
            bq.report(result, path, **options)
    assert "--estimator is for a journal" in command("report assay.csv --estimator mle").output
    assert os.listdir() == ["assay.csv"]


@pytest.mark.parametrize(
    "value",
    [
        bq.designs.Neyer(location=(0.6, 1.4), scale=0.1, limits=(0, None)),
        bq.designs.Staircase(location=0.3, steps=[0.4, 0.2], p=0.6, floor=0.5),
        bq.designs.Fixed({1: 5, 2: 5}),
        bq.Stop(requirement=13, max_runs=60),
        bq.Belief({0.5: (8, 12), 0.9: (None, 15)}),
        bq.truths.Noisy(bq.Curve("probit", 10, 1), 0.5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_settings_are_written_as_code_that_gives_them_back(value):
    import equinox

    assert equinox.tree_equal(eval(as_code(value).text), value)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.text(max_size=5)), min_size=1, max_size=6))
def test_data_are_written_as_code_that_gives_them_back(rows):
    level, names = zip(*rows, strict=True)
    data = bq.Data(level, [0] * len(rows), group=names, covariates={"lot": list(names), "t": level})
    assert digest_of(eval(as_code(data).text, {"bq": bq, "pandas": pd})) == digest_of(data)


def test_a_bound_is_told_apart_from_its_estimate():
    table = pd.DataFrame({"estimate": [100_001.2], "lower": [-np.inf], "upper": [100_003.7]})
    assert list(tables.printed_limits(table).iloc[0]) == ["100001.2", "\N{MINUS SIGN}∞", "100003.7"]


def test_a_page_shows_and_prints_in_chromium(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        (pytest.fail if os.environ.get("BQUANTAL_REQUIRE_BROWSER") else pytest.skip)(
            "Chromium is not installed"
        )
    page = written(bq.fit(bq.read("assay.csv")), check_link=False, title=MARKUP, remarks="x" * 400)
    # The page allows no script, so a page around it measures it.
    Path("frame.html").write_text(
        """<iframe src="report.html" width="700" onload="
        const page = this.contentDocument, root = page.documentElement;
        document.body.textContent = JSON.stringify([
            page.querySelector('h1').textContent, [...page.images].map(i => i.naturalWidth > 0),
            root.scrollWidth <= root.clientWidth, getComputedStyle(page.body).maxWidth != 'none'
        ])"></iframe>"""
    )
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]

    def open_page(name, *more):
        words = [browser, *flags, *more, (tmp_path / name).as_uri()]
        return subprocess.run(words, capture_output=True, check=True, timeout=120).stdout.decode()

    shown = open_page("frame.html", "--allow-file-access-from-files", "--dump-dom")
    measured = json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.S)[1]))
    assert measured == [MARKUP, [True], True, True]
    assert len(page.links) == 1
    open_page("report.html", f"--print-to-pdf={tmp_path / 'report.pdf'}")
    assert 2 <= len(re.findall(rb"/Type /Page\b", Path("report.pdf").read_bytes())) <= 4
