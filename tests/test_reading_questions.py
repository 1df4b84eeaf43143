"""A column that could change the answer stops the read, with advice that works when typed."""

import re
import shlex

import click
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bquantal as bq
from bquantal.cli.settings import reading_options
from bquantal.core.syntax import command_line, spelled
from bquantal.reading.explains import NullModel, Terms

AIMED = [1450, 1500, 1550, 1500, 1550, 1600, 1550, 1500, 1450, 1500, 1550, 1500]
SHOTS = pd.DataFrame(
    {"Shot": range(1, 13), "Velocity (ft/s)": AIMED, "Result": [0, 0, 1, 0, 0, 1, 1, 1, 0, 0, 1, 0]}
)
ASSAY = pd.DataFrame({"dose": [1, 2, 4, 8] * 2, "dead": [2, 7, 14, 19, 3, 6, 13, 18], "n": 20})
TALLY = pd.DataFrame({"dose": [1, 1, 2, 2, 4, 4], "dead": [1, 0] * 3, "n": [3, 17, 9, 11, 18, 2]})
HALVES = np.repeat([0, 1], 4)


def shots(seed, count=60, shift=0.0):
    """Two operators in random order, whose thresholds may differ."""
    random = np.random.default_rng(seed)
    level, side = random.normal(100, 1.5, count), random.integers(2, size=count)
    result = random.binomial(1, special.ndtr(level - 100 + shift * (side - 0.5)))
    return pd.DataFrame(
        {"load": level, "result": result, "operator": np.array(["Ann", "Bo"])[side]}
    )


def marked(cells, blank=""):
    return [cells.get(row, blank) for row in range(12)]


QUESTIONS = {
    "Strike": SHOTS.assign(Strike=AIMED + np.tile([-29, -34, -27, -38], 3)),
    "Measured velocity": SHOTS.assign(**{"Measured velocity": np.add(AIMED, range(12))}),
    "Fair hit": SHOTS.assign(**{"Fair hit": marked({3: "N"}, "Y")}),
    "Excluded": SHOTS.assign(Excluded=marked({3: 1}, 0)),
    "Zählt's": SHOTS.assign(**{"Zählt's": marked({3: "no"}, "yes")}),
    "Notes": SHOTS.assign(Notes=marked({1: "windy", 3: "yawed, invalid", 5: "no test"})),
    "Penetration depth": SHOTS.rename(columns={"Velocity (ft/s)": "Penetration depth"}),
    "Velocity (ft/s)": SHOTS.assign(**{"Velocity (ft/s)": [*AIMED[1:], "lost"]}),
    "Result": SHOTS.assign(Result=np.where(SHOTS["Result"], "Failure", "RunOut")),
    "Menge": SHOTS.assign(Menge=AIMED, Temperature=[20, 25] * 6).drop(columns="Velocity (ft/s)"),
    "insecticide": ASSAY.assign(insecticide=HALVES + 1, strain="lab"),
    "sex": ASSAY.assign(strain=["a", "b"] * 4, sex=np.where(HALVES, "m", "f")),
    "Dead 48h": ASSAY.assign(**{"Dead 48h": [9, 9, 15, 20, 4, 12, 14, 18]}),
    "mortality": ASSAY.rename(columns={"dead": "mortality"}).assign(n=200),
    "share": ASSAY.assign(share="#DIV/0!"),
    "replicate": ASSAY.assign(replicate=HALVES, dead=[0, 1, 3, 9, 11, 17, 19, 20]),
    "operator": shots(0, shift=3),
    "Hit location": shots(0, shift=3).rename(columns={"operator": "Hit location"}),
    "kind": ASSAY.assign(kind=HALVES, dose=[1, 2, 4, 8, 10, 20, 40, 80]),
    "T": pd.DataFrame(
        {"T": np.repeat([85, 23, -40], 24), "load": np.repeat(np.arange(9), 8)}
    ).assign(result=np.tile([0] * 11 + [1, 0] + [1] * 11, 3)),
    "Status": SHOTS.assign(Status=marked({3: "Yaw"}, "OK")),
    "Mixture": ASSAY.assign(Mixture=list("AABBCCDD")),
    "Rep 2": ASSAY.rename(columns={"dead": "Rep 1"}).assign(**{"Rep 2": ASSAY["dead"] + 1}),
    "humidity": shots(1, shift=3).pipe(
        lambda table: table.assign(humidity=table.pop("operator").eq("Bo") * 20 + np.arange(60) % 7)
    ),
    "total": pd.DataFrame({"level": AIMED, "result": SHOTS["Result"], "total": 12}),
    "Cq": pd.DataFrame({"SQ": [1, 1, 3, 3, 9], "Cq": [40, 40, 37.5, None, 33.1]}),
    "Dead48": ASSAY.assign(Dead48=[9, 9, 15, 20, 4, 12, 14, 18]),
    "Unit": ASSAY.assign(Unit=["ug/L"] + ["mg/L"] * 7),
    "Missing": ASSAY.assign(Missing=[0, 1, 0, 0, 0, 0, 3, 0]),
    "Invalid": ASSAY.assign(Invalid=[0, 1, 0, 0, 0, 0, 2, 0]),
    "Valid replicates": ASSAY.assign(**{"Valid replicates": [20, 19, 20, 20, 18, 20, 20, 20]}),
    "Used in V50": SHOTS.assign(**{"Used in V50": list("YNYYNNYNNYYN")}),
    "Remarks": SHOTS.assign(Remarks=marked({3: "too close to edge", 5: "do not include"})),
    "Valid (1=yes)": SHOTS.assign(**{"Valid (1=yes)": marked({3: 0}, 1)}),
    "practice.thisN": SHOTS.assign(**{"practice.thisN": marked({0: 0, 1: 1, 2: 2})}),
    "subject": SHOTS.assign(subject=np.repeat([1, 2], 6)),
    "Target": SHOTS.assign(Target=["N1", "N2", "N2"] * 4),
    "Freq": TALLY.rename(columns={"n": "Freq"}),
    "n": TALLY,
    "Rep": ASSAY.assign(Rep=["A", "Total"] * 4),
    "key_resp.corr": SHOTS.assign(**{"key_resp.corr": [1, 0, 1] * 4}),
    "Females dead": ASSAY.rename(columns={"dead": "Males dead"}).assign(
        **{"Females dead": [9, 9, 15, 20, 4, 12, 14, 18]}
    ),
    "Day": pd.DataFrame({"dose": np.repeat([1, 2, 4], 3), "Day": [1, 2, 3] * 3, "n": 20}).assign(
        dead=[2, 3, 4, 8, 9, 10, 15, 16, 17]
    ),
    "Item": ASSAY.assign(Item=["X"] * 7 + ["Positive control"]),
    "go": pd.DataFrame({"level": AIMED, "go": 2 * SHOTS["Result"] - 1}),
    "speed": pd.DataFrame({"speed": ["1,432", "1,460"], "go": [0, 1]}),
}

_VALUE = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
_FLAG = rf"--(?:nondetects|[a-z-]+ {_VALUE})"
_KEYWORD = r"""[a-z_]+=(?:\{.*?\}|\[.*?\]|"[^"]*"|'[^']*'|\w+)"""


@click.command()
@reading_options
def typed(**options):
    return {name: value for name, value in options.items() if value not in (None, (), [], {})}


def in_python(advice, earlier):
    for text in re.findall(rf"{_KEYWORD}(?:, {_KEYWORD})*", advice):
        options = earlier | eval(f"dict({text})")
        yield options, options


def at_the_shell(advice, earlier):
    for text in re.findall(rf"{_FLAG}(?: {_FLAG})*", advice):
        words = [*earlier, *shlex.split(text)]
        yield typed.main(words, standalone_mode=False), words


def follow(path, choices, options, earlier, rounds=4):
    """The data that each chain of advice leads to, read from the messages alone."""
    try:
        return [bq.read(path, **options)]
    except bq.InputError as error:
        message = str(error)
    ways = list(choices(message, earlier))
    assert ways, message
    assert rounds, message
    return [data for way in ways for data in follow(path, choices, *way, rounds - 1)]


@pytest.mark.parametrize("column", QUESTIONS)
def test_advice_works_when_typed(tmp_path, column):
    path = tmp_path / "assay.csv"
    QUESTIONS[column].to_csv(path, index=False)
    with pytest.raises(bq.InputError, match=re.escape(repr(column))) as asked:
        bq.read(path)
    assert asked.value.code == "open-question"
    by_python = follow(path, in_python, {}, {})
    with command_line():
        by_shell = follow(path, at_the_shell, {}, [])
    assert list(map(repr, by_python)) == list(map(repr, by_shell))


@pytest.mark.parametrize(
    ("column", "rows"), [("Fair hit", 11), ("Excluded", 11), ("Notes", 10), ("practice.thisN", 9)]
)
def test_the_first_advice_leaves_out_the_marked_rows(column, rows):
    with pytest.raises(bq.InputError) as asked:
        bq.read(QUESTIONS[column])
    assert len(bq.read(QUESTIONS[column], **asked.value.choices[0])) == rows


@pytest.mark.parametrize("table", [TALLY, QUESTIONS["Freq"], TALLY.assign(dead=["yes", "no"] * 3)])
def test_a_tally_counts_each_row_as_often_as_it_says(table):
    with pytest.raises(bq.InputError) as asked:
        bq.read(table)
    sums = bq.read(table, **asked.value.choices[0]).to_frame().groupby("level").sum()
    assert sums[["responses", "trials"]].to_numpy().tolist() == [[3, 20], [9, 20], [18, 20]]


@pytest.mark.parametrize(
    ("header", "trials"),
    [
        ("Height,Go,No go", 14),
        ("Volts,Fire,No-fire", 14),
        ("Dose,Dead,Mice", 12),
        ("Copies/reaction,Positive,Tested", 12),
        ("intensity,nCorrect,nTrials", 12),
    ],
)
def test_usual_headings_need_no_option(header, trials):
    data = bq.read(
        pd.DataFrame([[1, 0, 3], [2, 0, 3], [3, 1, 3], [4, 1, 3]], columns=header.split(","))
    )
    assert (data.responses.sum(), data.trials.sum()) == (2, trials)


def test_a_plate_is_read_by_each_wells_own_cq():
    plate = pd.DataFrame({"Quantity": [1, 1, 10, 10], "Log Quantity": [0, 0, 1, 1]})
    plate = plate.assign(Cq=[None, 37.5, 33.1, 33.3], **{"Cq Mean": [37.5, 37.5, 33.2, 33.2]})
    assert bq.read(plate, nondetects=True).responses.tolist() == [0, 1, 1, 1]


def test_the_word_for_damage_is_suggested():
    with pytest.raises(bq.InputError) as asked:
        bq.read(QUESTIONS["Result"])
    assert asked.value.choices == ({"responded": "Failure"},)


@pytest.mark.parametrize(
    "table",
    [
        SHOTS.assign(target=AIMED, metric=np.round(np.multiply(AIMED, 0.3048), 1)),
        SHOTS.assign(Date=["2026-03-01"] * 6 + ["2026-03-02"] * 6, Valid="Y", Temperature=21),
        SHOTS.assign(Behind=SHOTS["Result"] * np.arange(300, 312), Code=SHOTS["Result"] == 1),
        SHOTS.assign(Notes=marked({1: "windy", 4: "new barrel"})),
        ASSAY.assign(rep=HALVES, log=np.log10(ASSAY["dose"]).round(3), left=20 - ASSAY["dead"]),
        ASSAY.assign(
            when=np.where(HALVES, "3/5/26", "3/6/26"), kill=[f"{5 * x}%" for x in ASSAY["dead"]]
        ),
        shots(2),
        SHOTS.assign(Unit=list("ABCDEFGHIJKL")),
        ASSAY.assign(Unit=["mg/L", "mg/l"] * 4, Day=HALVES + 1, Missing=0),
    ],
)
def test_a_harmless_column_is_only_listed(table, no_compile):
    with no_compile():
        source = bq.read(table).source
    assert len(source.columns_left_out) == table.shape[1] - len(source.columns)


def test_a_column_is_judged_after_the_covariates():
    table = shots(3, shift=3)
    table["shift"] = table["operator"].map({"Ann": "early", "Bo": "late"})
    assert bq.read(table, covariates="operator").source.columns_left_out == ["shift"]


def test_false_alarms_are_rare_and_a_real_effect_is_found():
    alarms = 0
    for seed in range(100):
        try:
            bq.read(shots(seed))
        except bq.InputError:
            alarms += 1
    assert alarms <= 4
    for seed in range(10):
        with pytest.raises(bq.InputError, match="'operator' explains"):
            bq.read(shots(seed, shift=3))


def test_in_a_large_sample_it_is_the_likelihood_ratio_test():
    random = np.random.default_rng(0)
    level, other = random.integers(1, 3, 3000).astype(float), random.normal(size=3000)
    result = random.binomial(1, special.expit(level - 1.5 + 0.1 * other))

    def deviance(*columns):
        design = np.column_stack([np.ones(3000), *columns])
        return optimize.minimize(
            lambda theta: -2 * stats.bernoulli.logpmf(result, special.expit(design @ theta)).sum(),
            np.zeros(design.shape[1]),
        ).fun

    model = NullModel(level, result, np.ones(3000), np.zeros(3000), [])
    expected = stats.chi2.sf(deviance(level) - deviance(level, other), 1)
    assert model.p_value(Terms.of_numbers(other)) == pytest.approx(expected, rel=0.01)


def test_options_are_spelled_for_the_interface():
    options = {"level": "Dose", "log": True, "group": False, "where": {"Fair hit": ["Y", 1]}}
    assert spelled(**options) == 'level="Dose", log=True, group=False, where={"Fair hit": ["Y", 1]}'
    with command_line():
        assert spelled(**options, hidden_rows="skip") == (
            "--level Dose --log --group none --where 'Fair hit=Y' --where 'Fair hit=1' "
            "--hidden-rows skip"
        )


@pytest.mark.parametrize(
    ("name", "options", "link", "log", "p", "expected"),
    [
        (
            "two_group_columns.csv",
            {"group": ["insecticide", "strain"]},
            "probit",
            True,
            0.5,
            [2.621, 12.21, 0.02735, 0.03037],
        ),
        ("aimed_and_measured.csv", {"level": "Strike"}, "logit", False, 0.5, [1496.6]),
        (
            "armour.xlsx",
            {"level": "Measured velocity", "where": {"Fair hit": "Y"}},
            "logit",
            False,
            0.05,
            [1489.6],
        ),
        (
            "armour_filtered.xlsx",
            {"level": "Measured velocity", "hidden_rows": "skip"},
            "logit",
            False,
            0.5,
            [1532.4],
        ),
        ("trial_index_as_trials.csv", {}, "logit", False, 0.5, [4.0284]),
        ("psychopy_instruction_row.csv", {}, "logit", False, 0.5, [-0.2611]),
        ("summary_block_below.csv", {}, "probit", False, 0.5, [3.6265]),
        ("positive_heading.csv", {}, "logit", True, 0.5, [6.105]),
        ("qpcr_cq_nondetects.csv", {"nondetects": True}, "probit", True, 0.95, [18.26]),
        ("constant_trials.csv", {"trials": 8}, "logit", True, 0.5, [2.828]),
        ("fraction_cells.csv", {}, "probit", False, 0.5, [-3.5315]),
        ("wide_titration.tsv", {"trials": 8}, "logit", True, 0.5, [1793, 174.9]),
        ("dose_group_labels.csv", {}, "probit", True, 0.5, [0.4868]),
        ("runout_suggestion.csv", {"responded": "Failure"}, "logit", False, 0.1, [302.39]),
    ],
)
def test_users_files_give_statsmodels_values(shared, name, options, link, log, p, expected):
    """Fitted by SciPy, which needs no compile."""
    table = bq.read(shared / "cases/files" / name, **options).to_frame()
    curve, found = {"logit": stats.logistic, "probit": stats.norm}[link], []
    for _, part in table.groupby(table.get("group", np.zeros(len(table))), sort=False):
        part = part[part["level"] > 0] if log else part
        x = np.log(part["level"].to_numpy()) if log else part["level"].to_numpy()
        z, (_, hits, n) = stats.zscore(x), part.to_numpy()[:, :3].T.astype(float)
        a, b = optimize.minimize(
            lambda t, z=z, hits=hits, n=n: (
                -hits @ curve.logcdf(t[0] + t[1] * z) - (n - hits) @ curve.logsf(t[0] + t[1] * z)
            ),
            [0, 0],
        ).x
        found.append(x.mean() + x.std() * (curve.ppf(p) - a) / b)
    assert (np.exp(found) if log else found) == pytest.approx(expected, rel=4e-4)
