import csv
import functools
import io
import json
import re
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest
from scipy import special, stats

import bquantal as bq
from bquantal.cli import cli, main

ASSAY = "dose,dead,n\n1,2,20\n2,7,20\n3,13,20\n4,18,20\n"
GROUPS = "dose,dead,n,group\n" + "".join(
    f"{dose},{dead},20,{group}\n"
    for group, counts in {"雌性": (2, 7, 13, 18), "b": (1, 3, 8, 15)}.items()
    for dose, dead in enumerate(counts, 1)
)
SEPARATED = "velocity,result\n800,no\n820,no\n840,yes\n860,yes\n"
NEW = "new test.jsonl --design robbins-monro --location 10 --scale 1 --resolution 0.5"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)

    def run(command, file=ASSAY, typed=""):
        (tmp_path / "assay.csv").write_text(file, "utf-8")
        monkeypatch.setattr(sys, "argv", ["bquantal", *shlex.split(command)])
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
    printed = run("fit assay.csv", SEPARATED)
    for expected in ("no overlap", "820 to 840", "Bayesian", "credible interval"):
        assert expected in printed


def test_groups_without_a_fit_get_or_are_pointed_to_a_bayesian_answer(run):
    file = "dose,dead,n,group\n1,0,9,a\n2,9,9,a\n1,{},9,b\n3,{},9,b\n"
    assert "credible interval" in run("fit assay.csv", file.format(0, 9))
    assert "no fit: no overlap" in run("fit assay.csv --interval delta", file.format(0, 9))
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
        ("fit assay.csv --link probit --local", "--link does not apply to --local"),
        ("fit assay.csv --mixing 0.5", "--mixing does not apply"),
        ("fit assay.csv --belief 0.5 1 2", "--belief needs --bayes"),
        ("fit assay.csv --bayes --interval profile", "--interval does not apply to --bayes"),
        ("fit assay.csv --bayes --prior location=exit(1)", "give a NumPyro distribution"),
        ("fit assay.csv --bayes --prior location=Normal(0,-1)", "with valid numbers"),
        ("fit assay.csv --upper 0.9 --side lower", "--side does not apply to any table"),
        ("fit assay.csv --upper 99", "between 0 and 1"),
        ("fit assay.csv --location lot --group lot", "leave it out of --group"),
        ("fit assay.csv --potency", "several groups"),
        ("fit assay.csv --at temp", "not NAME=VALUE"),
        ("fit assay.csv --at temp=3", "--at needs --location"),
        ("fit assay.csv --json --csv", "only one of"),
        ("fit assay.csv --legend none", "--legend needs --plot"),
        ("allocate --location 1 --scale 1 --trials 9 --sheet a", "--sheet needs --pilot"),
        ("simulate --design neyer --location 1 --scale 1 --measured", "needs --noise"),
        ("compare --design neyer --location 1 --scale 1 --spread 2", "does not apply to neyer"),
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


def tables_of(printed):
    return {name: each["table"] for name, each in json.loads(printed)["tables"].items()}


def assert_same(rows, table):
    """JSON has null for what is infinite."""
    table = table.replace([np.inf, -np.inf, np.nan], None)
    assert [{name: row[name] for name in table} for row in rows] == table.to_dict("records")


def test_bounds_chances_and_coefficients_come_in_one_call(run):
    asked = "--upper 0.99 --lower 0.01 --lower 0.1 --probability-at 2.5 --coefficients"
    found = tables_of(run(f"fit assay.csv {asked} --confidence 0.9 --json"))
    fit = bq.fit(bq.read("assay.csv"))
    assert list(found) == ["bounds", "probability", "coefficients"]
    assert_same(found["bounds"][:2], fit.quantile([0.01, 0.1], 0.9, side="lower"))
    assert_same(found["bounds"][2:], fit.quantile(0.99, 0.9, side="upper"))
    assert [row["side"] for row in found["bounds"]] == ["lower", "lower", "upper"]
    assert_same(found["probability"], fit.probability(2.5, 0.9))
    assert_same(found["coefficients"], fit.coefficients(0.9).reset_index())
    rows = csv.DictReader(io.StringIO(run(f"fit assay.csv {asked} -p 0.5 --csv")))
    assert {row["table"] for row in rows} == {"quantile", *found}


def test_output_says_what_was_read(run):
    printed, source = run("fit assay.csv"), bq.read("assay.csv").source
    assert [printed.count(line) for line in source.describe()] == [1] * len(source.describe())
    found = json.loads(run("fit assay.csv --json"))
    assert (found["source"]["sha256"], found["level"]["name"]) == (source.sha256, "dose")


def test_groups_have_their_scale_and_are_compared(run):
    asked = "-p 0.5 --upper 0.9 --parallel-test"
    found = tables_of(run(f"fit assay.csv {asked} --json", GROUPS))
    fits = bq.fit(bq.read("assay.csv"))
    for name in "quantile", "bounds":
        assert [row["scale"] for row in found[name]] == fits.scale.tolist()
    assert list(found["quantile"][0])[:6] == list(fits.quantile())
    assert found["parallel_test"] == [fits.parallel_test()._asdict()]
    assert " scale " in run("fit assay.csv", GROUPS)
    rows = json.loads(run("fit assay.csv --reference b --json", GROUPS))["table"]
    assert_same(rows, fits.potency("b"))


def test_a_formula_brings_in_its_columns(run):
    file = GROUPS.replace("group", "batch")
    asked = "--location batch --at batch=b --versus batch=雌性 --tests --coefficients -p 0.9"
    found = tables_of(run(f"fit assay.csv {asked} --json", file))
    fit = bq.fit(bq.read("assay.csv", covariates=["batch"]), location="batch")
    assert_same(found["contrast"], fit.contrast(0.9, at={"batch": "b"}, versus={"batch": "雌性"}))
    assert_same(found["tests"], fit.tests().reset_index())
    assert_same(found["coefficients"], fit.coefficients().reset_index())


def test_a_formula_that_names_the_level_is_told_so(tmp_path):
    (file := tmp_path / "assay.csv").write_text("dose,dead,n\n1,2,20\n2,7,20\n3,13,20\n")
    with pytest.raises(bq.InputError, match=r"'dose' is named as a covariate.*leave it out"):
        cli(["fit", str(file), "--location", "dose"], standalone_mode=False)


def test_a_posteriors_tables_come_from_the_draws_that_it_saves(run):
    import arviz as az

    asked = "--upper 0.9 --lower 0.1 --probability-at 825 --coefficients --save draws.nc"
    found = tables_of(run(f"fit assay.csv --bayes {asked} --json", SEPARATED))
    draws = az.from_netcdf("draws.nc").posterior
    location, scale = (draws[name].values.ravel() for name in ("location", "scale"))
    lower, upper = found["bounds"]
    assert lower["lower"] == pytest.approx(np.quantile(location + scale * special.logit(0.1), 0.05))
    assert upper["upper"] == pytest.approx(np.quantile(location + scale * special.logit(0.9), 0.95))
    for row, values in (
        (found["probability"][0], stats.logistic.cdf(825, location, scale)),
        *zip(found["coefficients"], (location, scale), strict=True),
    ):
        expected = np.quantile(values, [0.5, 0.025, 0.975])
        assert [row["estimate"], row["lower"], row["upper"]] == pytest.approx(expected)


def test_a_console_that_lacks_a_names_characters_loses_no_data(run, monkeypatch):
    for asked, written in ("", b"\\u96cc\\u6027"), ("--csv", "雌性".encode()):
        console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
        monkeypatch.setattr(sys, "stdout", console)
        run(f"fit assay.csv {asked}", GROUPS)
        assert written in console.buffer.getvalue()


@pytest.fixture
def arguments(run, monkeypatch):
    """What a command passes to a function of the library, without the cost of running it."""

    def arguments(function, command):
        @functools.wraps(getattr(bq, function))
        def stop(*given, **named):
            raise InterruptedError(given, named)

        with monkeypatch.context() as patch:
            patch.setattr(bq, function, stop)
            with pytest.raises(SystemExit) as ended:
                run(command)
        return ended.value.__context__.args

    return arguments


def test_priors_are_stated_in_three_ways(arguments):
    def prior(words):
        return arguments("posterior", f"fit assay.csv --bayes {words}")[1]["prior"]

    belief = prior("--belief 0.5 2 3 --belief 0.9 none 6 --belief-confidence 0.8")
    assert repr(belief) == repr(bq.Belief({0.5: (2, 3), 0.9: (None, 6)}, 0.8))
    fake = prior("--fake 1 0.5 2 --fake 4 1.5 2")
    assert (fake.level.tolist(), fake.responses.tolist()) == ([1, 4], [0.5, 1.5])
    stated = prior("--prior 'location=Normal(-2, scale=3)' --prior scale=1.5")
    assert (stated["location"].mean, stated["location"].variance, stated["scale"]) == (-2, 9, 1.5)


def test_a_fits_model_reaches_the_library(arguments):
    _, named = arguments("fit", "fit assay.csv --link logit --link probit --scale 1 --firth")
    assert named == {"link": ["logit", "probit"], "scale": 1, "method": "firth"}
    _, named = arguments("mrr1", "fit assay.csv --robust --model shatter-gap --monotone rising")
    assert (type(named["model"]), named["monotone"]) == (bq.ShatterGap, "rising")
    for function, method in ("posterior", "--bayes"), ("mrr1", "--robust"):
        _, named = arguments(function, f"fit assay.csv {method} --floor estimate")
        assert named["floor"] == "estimate"
    words = "--design 3pod --location 10 --scale 2 --design-p 0.9 --phase3-start 12 --upper 0.99"
    design = arguments("fit", f"fit assay.csv {words}")[1]["design"]
    assert repr(design) == repr(bq.designs.ThreePod(p=0.9, location=10, scale=2, phase3_start=12))


def test_a_studys_settings_reach_the_library(arguments):
    guess = "--design neyer --location 10 --scale 1"
    words = "--runs 9 --runs 20 --guess 8 2 --true-link logit --true-link cauchit --true-scale 3"
    (designs, truths), named = arguments("compare", f"compare {guess} {words} --estimate-p 0.9")
    assert (list(designs), list(truths)) == (["neyer"], ["logit(10, 3)", "cauchit(10, 3)"])
    assert (named["runs"], named["guesses"], named["p"]) == ([9, 20], {"(8, 2)": (8, 2)}, 0.9)
    words = "--true-part 9 1 0.3 --true-part 12 2 0.7 --true-power 2 --noise 0.5 --requirement 13"
    (_, truth), named = arguments("simulate", f"simulate {guess} {words}")
    chance = np.dot([0.3, 0.7], stats.norm.cdf(11, [9, 12], [1, 2])) ** 2
    assert (float(truth.truth(11.0)), truth.spread) == pytest.approx((chance, 0.5), rel=1e-5)
    assert named["stop"].requirement == 13


def advice_in(text):
    """Each option that a message offers, with its value."""
    return re.findall(r"--(?:method|trim|shots) \S*\w|--bayes", text)


@pytest.mark.parametrize(
    ("words", "file", "count"),
    [
        ("--method mle", SEPARATED, 3),
        ("--method spearman-karber --trim 0.01", ASSAY, 1),
        ("--method mixed-mean --shots 6", SEPARATED, 1),
    ],
)
def test_advice_works_when_typed(run, words, file, count):
    with pytest.raises(SystemExit) as stop:
        run(f"fit assay.csv {words}", file)
    assert not re.search(r"bq\.|\w=", stop.value.code)
    offers = [offer for offer in advice_in(stop.value.code) if offer not in words]
    assert len(offers) == count
    for offer in offers:
        # It takes the place of the option that it changes.
        changed = "--method" if offer == "--bayes" else offer.split()[0]
        kept = re.sub(rf"{changed} \S+", "", words)
        assert " by " in run(f"fit assay.csv {kept} {offer}", file)


def test_advice_in_python_is_python():
    data = bq.Data([800, 820, 840, 860], [0, 0, 1, 1])
    with pytest.raises(bq.FitError) as error:
        bq.fit(data)
    assert "--" not in str(error.value)
    offers = re.findall(r'method="[\w-]+"', str(error.value))
    estimates = [eval(f"bq.fit(data, {offer})").quantile().estimate[0] for offer in offers]
    assert estimates == pytest.approx([830, 830])
