import csv
import io
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import bquantal as bq
from bquantal.cli import main

ASSAY = "dose,dead,n\n1,2,20\n2,7,20\n3,13,20\n4,18,20\n"
NEW = "new test.jsonl --design robbins-monro --location 10 --scale 1 --resolution 0.5"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)

    def run(command, file=ASSAY, typed=""):
        (tmp_path / "assay.csv").write_text(file)
        monkeypatch.setattr(sys, "argv", ["bquantal", *command.split()])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        main()
        return capsys.readouterr().out

    return run


def test_fit_gives_the_librarys_numbers(run):
    rows = json.loads(run("fit assay.csv -p 0.5 -p 0.9 --log --json"))["table"]
    assert rows == bq.fit(bq.read("assay.csv"), log=True).quantile([0.5, 0.9]).to_dict("records")
    assert json.loads(run("fit assay.csv --side lower --json"))["table"][0]["upper"] is None
    assert "MRR1" in run("fit assay.csv --robust")


def test_no_overlap_gives_a_labelled_bayesian_answer(run):
    printed = run("fit assay.csv", "velocity,result\n800,no\n820,no\n840,yes\n860,yes\n")
    for expected in ("no overlap", "820 to 840", "Bayesian", "credible interval"):
        assert expected in printed


def test_groups_without_a_fit_get_or_are_pointed_to_a_bayesian_answer(run):
    file = "dose,dead,n,group\n1,0,9,a\n2,9,9,a\n1,{},9,b\n3,{},9,b\n"
    assert "credible interval" in run("fit assay.csv", file.format(0, 9))
    assert "--bayes gives an answer" in run("fit assay.csv", file.format(2, 7))


def test_a_single_level_gives_exact_limits(run):
    file = "dose,dead,n\n13,29,29\n"
    printed = run("fit assay.csv --side lower", file)
    assert "95% exact lower bound" in printed
    assert f"{0.05 ** (1 / 29):.5f}" in printed
    rows = json.loads(run("fit assay.csv --json", "dose,dead,n,lot\n1,0,9,a\n2,9,9,b\n"))["table"]
    assert [row["lower"] for row in rows] == pytest.approx([0, 0.025 ** (1 / 9)])
    with pytest.raises(SystemExit, match="--p needs a curve"):
        run("fit assay.csv -p 0.9", file)


def test_group_names_stay_text_in_csv(run):
    file = "dose,dead,n,group\n1,2,9,=1+1\n2,7,9,=1+1\n-2,2,9,b\n-1,7,9,b\n"
    first, second = csv.DictReader(io.StringIO(run("fit assay.csv --csv", file)))
    assert (first["group"], float(second["estimate"])) == ("'=1+1", pytest.approx(-1.5))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv", "does not exist"),
        ("fit assay.csv -p 90", "between 0 and 1"),
        ("fit assay.csv --level amount", "no column 'amount'"),
        ("fit assay.csv --floor lots", "not a valid float"),
        ("fit assay.csv --plot assay.csv", "must end in"),
        ("new assay.csv --design robbins-monro --location 1 --scale 1", "never overwritten"),
        ("new test.jsonl --location 1", "scale"),
        ("ask assay.csv", "not a bquantal journal"),
        ("tell missing.jsonl 1", "No such file"),
        ("fit assay.csv --resolution 3", "give --design too"),
        ("new test.jsonl --location 1 --scale 1 --max-runs 9", "needs a half_width"),
        ("frobnicate", "No such command"),
    ],
)
def test_errors_are_one_line(run, command, message):
    with pytest.raises(SystemExit, match=message) as stop:
        run(command)
    assert "\n" not in stop.value.code


def test_a_scripted_test(run):
    run(NEW)
    assert float(run("ask test.jsonl")) == 10
    run("tell test.jsonl no-go")
    assert float(run("ask test.jsonl")) == 12
    run("tell test.jsonl 1 --level 11.8 --note cracked")
    run("tell test.jsonl 1")
    run("undo test.jsonl")
    status = json.loads(run("status test.jsonl --json"))
    assert (status["runs"], status["next"]) == (2, 11)
    assert "cracked" in run("status test.jsonl --history --csv")


def test_an_operators_typo_asks_again(run):
    run(NEW)
    printed = run("run test.jsonl", typed="undo\n0\nl\n11\n1 0\nyes at 11.9\nno go\nundo\nskip\n")
    assert printed.count("Not recorded") == 4
    assert bq.read("test.jsonl").to_frame().to_numpy().tolist() == [[10, 0, 1], [11.9, 1, 1]]


def test_a_level_outside_the_limits_is_recorded_only_if_confirmed(run):
    run(f"{NEW} --limits 5 15")
    printed = run("run test.jsonl", typed="1 at 97\nn\n1 at 9.7\n0 at 4\ny\nquit\n")
    assert printed.count("outside the limits, 5 to 15") == 2
    assert bq.read("test.jsonl").level.tolist() == [9.7, 4]


def test_ctrl_c_loses_nothing(run):
    run(NEW)
    command = [sys.executable, "-m", "bquantal", "run", "test.jsonl"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True) as process:
        process.stdin.write("1\n")
        process.stdin.flush()
        assert any("Recorded run 1" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert len(bq.read("test.jsonl")) == 1


def test_an_inert_compound_gets_no_lc50(run):
    file = "dose,dead,n\n1,1,10\n2,0,10\n4,0,10\n8,0,10\n16,0,10\n"
    (row,) = json.loads(run("fit assay.csv --log --json", file))["table"]
    assert row["estimate"] is None
    assert "not reached within the tested levels" in row["note"]


def test_an_open_limit_on_a_log_axis_is_null(run):
    file = "dose,dead,n\n0,2,20\n0.009,14,20\n0.019,13,20\n0.039,19,20\n"
    (row,) = json.loads(run("fit assay.csv --log --link probit --json", file))["table"]
    assert row["lower"] is None
    assert row["upper"] > row["estimate"] > 0


@pytest.mark.parametrize("method", ["--bayes", "--robust"])
def test_an_estimated_floor_works_with_every_method(run, method):
    file = "dose,dead,n\n1,5,20\n2,5,20\n3,9,20\n4,16,20\n5,19,20\n"
    assert "relative to the floor" in run(f"fit assay.csv {method} --floor estimate", file)


def test_a_journal_and_its_shot_list_give_one_answer(run):
    run("new test.jsonl --design neyer -p 0.9 --location 10 --scale 1")
    test = bq.Experiment.open("test.jsonl")
    for draw in np.random.default_rng(1).normal(10, 1, 30):
        test.tell(test.ask() > draw)
    expected = bq.fit(bq.read("test.jsonl")).quantile(0.9, side="upper").iloc[0]
    shots = test.data.to_frame().to_csv(index=False)
    for command in (
        "status test.jsonl",
        "fit test.jsonl -p 0.9",
        "fit assay.csv -p 0.9 --design neyer --location 10 --scale 1",
    ):
        (row,) = json.loads(run(f"{command} --side upper --json", shots))["table"]
        assert [row["estimate"], row["upper"]] == pytest.approx([expected.estimate, expected.upper])
    (row,) = json.loads(run("status test.jsonl --side upper --interval profile --json"))["table"]
    assert row["upper"] < expected.upper
