"""A test's heading and plan, the undoing of mistakes, and what an operator may type."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bquantal as bq
from bquantal.lab.heading import Heading
from bquantal.lab.journal import Journal
from bquantal.lab.typed import Entry, entry_of, level_of

DESIGN = bq.designs.RobbinsMonro(location=10, scale=1, limits=(0, None), resolution=0.1)
ARMOUR = Heading(unit="m/s", outcomes=("CP", "PP"))


def opened(name, folder):
    return bq.Experiment.open(shutil.copy(Path(__file__).parent / "fixtures" / name, folder))


def runs(test):
    return [*zip(test.data.level.tolist(), test.data.responses.tolist(), strict=True)]


def test_the_heading_is_kept_and_labels_the_data(tmp_path):
    heading = {
        "title": "Plate 7",
        "level_name": "Velocity",
        "unit": "m/s",
        "fields": {"lot": "Ä-12", "operator": "第二班"},
        "outcomes": ("CP", "PP"),
        "planned_runs": 2,
    }
    path = bq.Experiment(DESIGN, tmp_path / "test.jsonl", **heading).path
    test = bq.Experiment.open(path)
    assert {name: getattr(test, name) for name in heading} == heading
    test.tell("cp")
    test.no_test()
    assert not test.done
    test.tell("PP")
    assert test.done
    assert test.describe()[-1] == "2 of 2 runs, 1 CP; the test has ended at its 2 planned runs"
    assert bq.read(path).responses.tolist() == [1, 0]
    assert str(bq.read(path).label) == str(test.data.label) == "Velocity (m/s)"
    assert {event["software"] for event in Journal(path).read()} == {bq.__version__}
    # A specimen that was tested all the same is not lost.
    test.tell(1)
    assert "and has 1 more" in test.remarks()[0]


def test_a_stopping_rule_ends_with_the_plan():
    assert bq.Experiment(DESIGN, stop=bq.Stop(requirement=13), planned_runs=30).stop.max_runs == 30


PILOT = bq.Data([9, 11], [1, 2], 3, name="Height", unit="cm")


def test_earlier_data_bring_their_label():
    assert str(bq.Experiment(DESIGN, data=PILOT).data.label) == "Height (cm)"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcomes": "CP"}, "two words"),
        ({"outcomes": ("no-fire", "No fire")}, "the same word"),
        ({"outcomes": ("hit", "skip")}, "another meaning"),
        ({"outcomes": ("0", "1")}, "reversed"),
        ({"fields": ["lot"]}, "fields="),
        ({"planned_runs": 0}, "whole number"),
        ({"planned_runs": 5, "data": PILOT}, "planned_runs=11"),
        ({"planned_runs": 5, "stop": bq.Stop(requirement=1, max_runs=9)}, "one of them"),
        ({"planned_runs": 5, "stop": bq.Stop(requirement=1, min_runs=9)}, "before min_runs=9"),
        ({"unit": "in", "data": PILOT}, "are in cm"),
        ({"data": bq.Data([9, 11], [0, 1], covariates={"lot": ["a", "b"]})}, "have 'lot'"),
    ],
)
def test_a_bad_heading_leaves_no_journal(options, message, tmp_path):
    with pytest.raises(bq.InputError, match=message):
        bq.Experiment(DESIGN, tmp_path / "test.jsonl", **options)
    assert not any(tmp_path.iterdir())


def test_undo_takes_back_a_no_test_and_leaves_the_runs(tmp_path):
    test = bq.Experiment(DESIGN, tmp_path / "test.jsonl")
    test.tell(1)
    test.no_test(9.4)
    test.undo()
    test = bq.Experiment.open(test.path)
    assert runs(test) == [(10, 1)]
    skip = test.events().iloc[2]
    assert (skip.event, skip.level, skip.asked, skip.status) == ("no-test", 9.4, 8, "undone")


def test_a_no_test_in_a_batch_uses_up_its_own_level_until_undone():
    test = bq.Experiment(DESIGN)
    test.ask(2)
    test.tell(1)
    first, second = test.ask(2)
    test.no_test(first + 0.01)
    assert test.ask() == second != first
    test.undo()
    test.no_test(second + 0.01)
    assert test.ask() == first


@given(st.lists(st.sampled_from(["0", "1", "skip", "correct", "undo"]), max_size=10))
def test_undo_restores_the_state_before_the_last_entry(entries):
    test, earlier = bq.Experiment(DESIGN), []
    for entry in entries:
        state = runs(test), test.ask()
        if entry == "undo" and earlier:
            test.undo()
            assert (runs(test), test.ask()) == earlier.pop()
            continue
        if entry == "correct" and len(test):
            test.correct(1, response=1 - test.data.responses[0])
        elif entry in "01":
            test.tell(int(entry))
        else:
            test.no_test()
        earlier.append(state)
    events = test.events()
    assert len(events) == 1 + len(entries)
    assert (events.status == "undone").sum() == (events.event == "undo").sum()


def test_a_released_journal_keeps_its_meaning_and_goes_on(tmp_path):
    # Written by release 0.1.0, in which an undo after a no-test or a correction took back a run.
    test = opened("version-1-mistakes.jsonl", tmp_path)
    before, standing = test.path.read_bytes(), [(9.9, 0), (12, 1), (10.8, 0), (10.8, 0)]
    assert (runs(test), test.ask(), test.title, test.planned_runs) == (standing, 12.8, "", None)
    assert test.events().query("event == 'undo'").detail.tolist() == [
        "takes back run 3, response at 11",
        "takes back run 3, no response at 9.6",
    ]
    test.undo()
    assert runs(test) == standing
    test.undo()
    test.tell(1)
    assert runs(bq.Experiment.open(test.path)) == [
        *standing[:2],
        (10.8, 1),
        (10.8, 0),
        *runs(test)[4:],
    ]
    assert (len(test), test.path.read_bytes()[: len(before)]) == (5, before)


def test_a_version_2_journal_shows_every_event(tmp_path):
    test = opened("version-2.jsonl", tmp_path)
    assert runs(test) == [(480, 0), (520, 1), (502, 0), (510, 1), (504, 1)]
    assert (test.title, test.fields["operator"], test.ask()) == (
        "Plate 7, 20 mm FSP",
        "第二班",
        504,
    )
    events = test.events()
    assert (events.event + " " + events.outcome + " " + events.status).str.split().str.join(
        " "
    ).tolist() == [
        "start", "earlier run PP", "earlier run CP", "run PP corrected", "no-test undone", "undo",
        "run CP", "correction CP undone", "undo", "correction PP", "run PP undone", "undo", "note",
        "switch", "batch", "no-test", "run CP",
    ]  # fmt: skip
    assert events.detail[9] == "was PP at 503 m/s"


@pytest.mark.parametrize(
    ("line", "entry"),
    [
        ("cp", Entry("tell", 1)),
        ("no go", Entry("tell", 0)),
        ("PP AT 511,5 m/s # yaw at 3, see #2", Entry("tell", 0, 511.5, "yaw at 3, see #2")),
        ("1 at 0,125 note: cracked", Entry("tell", 1, 0.125, "cracked")),
        ("no test at -2e1", Entry("skip", level=-20)),
        ("u # typo", Entry("undo", note="typo")),
        ("correct 3 CP at 9,7 # misread", Entry("correct", 1, 9.7, "misread", 3)),
        ("correct 1 0", Entry("correct", 0, run=1)),
        ("correct 12 at 500", Entry("correct", level=500, run=12)),
        ("note new barrel", Entry("note", note="new barrel")),
    ],
)
def test_what_an_operator_may_type(line, entry):
    assert entry_of(line, ARMOUR) == entry


@pytest.mark.parametrize(
    "line",
    [
        "1 0", "1 at", "at 5", "1 at 1,250", "1 at 1.250,5", "1 at 500 ft/s", "1 at nan", "note",
        "correct", "correct 3", "correct CP", "correct 3 skip", "undo 3", "quit # done",
    ],
)  # fmt: skip
def test_what_could_be_misread_is_refused(line):
    with pytest.raises(bq.InputError):
        entry_of(line, ARMOUR)


def test_a_tests_own_words_outrank_the_usual_ones():
    heading = Heading(outcomes=("no fire", "fire"))
    assert [entry_of(word, heading).response for word in ("No-fire", "fire", "1")] == [1, 0, 1]
    with pytest.raises(bq.InputError, match="1 or no fire, 0 or fire"):
        entry_of("no", heading)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_decimal_comma_reads_as_a_point(level):
    assert level_of(f"{level:.17e}".replace(".", ",")) == level_of(repr(level)) == level
