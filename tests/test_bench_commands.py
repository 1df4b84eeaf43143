"""The live commands, called in this process."""

import json
import os
import shlex
import subprocess
import sys
from functools import partialmethod

import click
import pytest
from click.testing import CliRunner

import bquantal as bq
from bquantal.cli import cli

NEW = "new t.jsonl --design robbins-monro --location 10 --scale 1 --limits 0 none --resolution 0.1"
# With credible limits, which need no calibration, all these tests share one compiled estimate.
NEW += " --estimator posterior"
ARMOUR = f"{NEW} --title 'Plate 7' --unit m/s --field lot=A7 --outcomes CP PP"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(command, typed=None):
    result = CliRunner().invoke(
        cli, shlex.split(command), typed, catch_exceptions=False, standalone_mode=False
    )
    return result.output


def table(command):
    return json.loads(run(f"{command} --json"))["table"]


def test_an_operator_runs_a_test_to_its_planned_end(monkeypatch):
    credible = partialmethod(bq.Experiment.estimate, interval="credible")
    monkeypatch.setattr(bq.Experiment, "estimate", credible)
    run(f"{ARMOUR} --planned-runs 3")
    typed = ["pp at 9,5 # yaw", "skip", "undo", "CP at 1,250", "CP", "correct 1 CP", "history"]
    printed = run("run t.jsonl", "\n".join([*typed, "PP at 9", "CP", "CP"]))
    for expected in (
        "Plate 7\nlot: A7",
        "Run 1 of 3: test at 10 m/s",
        "Recorded run 1: PP at 9.5 m/s.",
        "Undo takes back the no-test",
        "Not recorded: 1,250 could be 1250 or 1.250",
        "Corrected run 1: CP at 9.5 m/s. It was PP at 9.5 m/s.",
        "3 of 3 runs, 2 CP; the test has ended",
        "L_p of level (m/s) by",
    ):
        assert expected in printed
    assert bq.read("t.jsonl").responses.tolist() == [1, 1, 0]
    assert "run 4 is beyond the 3" in run("ask t.jsonl")
    assert "Go on?" in run("run t.jsonl", "y\nundo\nPP at 8\nCP\n")
    assert bq.read("t.jsonl").level[2:].tolist() == [8]


def test_each_entry_has_a_command_and_the_history_shows_it():
    run(ARMOUR)
    for command in ("tell {} CP", "tell {} skip --level 511", "correct {} 1 --level 9,9"):
        run(command.format("t.jsonl"))
    run("note t.jsonl =barrel")
    assert run("ask t.jsonl -n 2").split() == ["7.9", "7.9"]
    run("undo t.jsonl")
    rows = table("status t.jsonl --history --interval credible")
    assert [(row["event"], row["level"], row["status"]) for row in rows] == [
        ("start", None, ""),
        ("run", 10, ""),
        ("no-test", 511, ""),
        ("correction", 9.9, "undone"),
        ("note", None, ""),
        ("batch", None, ""),
        ("undo", None, ""),
    ]
    assert [row["estimate"] is not None for row in rows] == [row["event"] == "run" for row in rows]
    assert "'=barrel" in run("status t.jsonl --events --csv")
    assert "takes back the correction of run 1" in run("status t.jsonl --events")


def test_a_switch_keeps_the_aim_and_the_apparatus():
    run(f"{NEW} -p 0.7")
    run("switch t.jsonl --design robbins-monro --location 12 --scale 2 --resolution 0.5")
    design = bq.Experiment.open("t.jsonl").design
    assert (design.p, design.limits[0], design.resolution, design.scale) == (0.7, 0, 0.5, 2)
    run("new u.jsonl --design staircase --location 1 --step 0.2 --rule 3-in-a-row --floor 0.5")
    with pytest.raises(click.UsageError, match="has a floor"):
        run("switch u.jsonl --design robbins-monro --location 1 --scale 1")


def test_status_gives_pythons_bounds_from_earlier_data(folder):
    (folder / "pilot.csv").write_text("x,k,n\n8,1,10\n9,3,10\n11,8,10\n12,9,10\n")
    run(f"{NEW} --from pilot.csv --level x --responses k --trials n")
    asked = "--upper 0.9 --upper 0.99 --lower 0.1 --confidence 0.9 --interval credible"
    rows, test = table(f"status t.jsonl {asked}"), bq.Experiment.open("t.jsonl")
    upper = test.estimate(0.9, p=[0.9, 0.99], side="upper", interval="credible").upper
    lower = test.estimate(0.9, p=0.1, side="lower", interval="credible").lower
    assert (len(test), [row[row["side"]] for row in rows]) == (40, [*lower, *upper])
    both = json.loads(run(f"status t.jsonl -p 0.2 -p 0.5 {asked} --json"))
    assert ([row["p"] for row in both["table"]], both["tables"]["bounds"]["table"]) == (
        [0.2, 0.5],
        rows,
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("status t.jsonl --history -p 0.9", "--p cannot be combined with --history"),
        ("status t.jsonl --history --events", "--events cannot be combined"),
        ("status t.jsonl --upper 0.9 --side lower", "--side needs --p"),
        ("status t.jsonl --plot a.png --estimator mle", "takes no --estimator"),
        ("correct t.jsonl 1 CP", "no run to correct"),
        ("tell t.jsonl partial", "1 or CP, 0 or PP"),
        ("new u.jsonl --location 1 --scale 1 --level x", "--level needs --from"),
        (f"{NEW} --field a=1 --field a=2", "has 2 values"),
        (f"{NEW} --requirement 9 --max-runs 9 --planned-runs 8", "--planned-runs 8 and --max-runs"),
    ],
)
def test_what_cannot_take_effect_is_refused(command, message):
    run(ARMOUR)
    with pytest.raises((click.UsageError, bq.InputError), match=message):
        run(command)


def test_telling_needs_no_estimate_and_suits_a_western_console():
    run(f"{NEW} --outcomes 发火 瞎火")
    script = (
        "import sys; from bquantal.cli import main; main(); "
        "print([name for name in sys.modules if name.endswith(('.estimates', '.tables'))])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "tell", "t.jsonl", "发火"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert printed.splitlines() == [rb"Recorded run 1: \u53d1\u706b at 10. Next level: 8", b"[]"]
