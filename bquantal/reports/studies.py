"""The reports of simulated tests: a comparison of designs, one simulation, and a plan."""

import ast
from typing import Any

import pandas as pd

from bquantal.core.code import as_code
from bquantal.designs.estimators import ESTIMATORS, INTERVALS
from bquantal.reports import glossary
from bquantal.reports.designs import design_facts
from bquantal.reports.figures import plotted
from bquantal.reports.page import Block, Card, Cards, Facts, Page, Section, Text, gap
from bquantal.reports.request import Request
from bquantal.reports.tables import number, table_of

_MOST_FIGURES = 8
_LONGEST_SETTING = 2000
_LABELS = ("design", "truth", "guess", "runs", "estimator", "p")
# Each column, with its heading and its meaning.
_COLUMNS = {
    "bias": ("Bias", "The mean of the estimate less the true L_p, in the level's units."),
    "rmse": ("RMSE", "The root of the mean squared error."),
    "rmse_se": ("S.e. of RMSE", "Its Monte Carlo error, from the finite number of tests."),
    "median_abs_error": ("Median error", "The median distance from the true L_p."),
    "failure_share": (
        "Failures",
        "The share of tests with no estimate. Errors, coverage and width leave those out.",
    ),
    "response_share": ("Responded", "The share of specimens that responded."),
    "coverage": ("Coverage", "The share of intervals or bounds that held the true L_p."),
    "median_width": ("Median width", "Of the intervals."),
    "lower_miss": (
        "Lower miss",
        "The share of all tests whose lower limit was above the true L_p.",
    ),
    "upper_miss": (
        "Upper miss",
        "The share of all tests whose upper limit was below the true L_p.",
    ),
    "open_share": ("Open", "The share of all tests with an infinite limit."),
    "excess_rmse": ("Excess RMSE", "The RMSE less the best for the same truth, guess, runs and p."),
    "excess_rmse_se": (
        "S.e. of excess",
        "The Monte Carlo error of that difference, on paired specimens.",
    ),
    "runs_to_match": ("Runs to match", "The runs that this design needs to reach that best RMSE."),
    "bound": (
        "Least RMSE",
        "That of an unbiased estimate from the best levels, if the curve's shape were known. "
        "A good guess or a biased estimate can beat it.",
    ),
    "assurance": ("Assurance", "The share of tests that reached the goal."),
    "median_half_width": (
        "Median half-width",
        "Of the intervals; for a bound, its distance from the true L_p.",
    ),
    "mean_runs": ("Mean runs", "The mean length of a test, under the stopping rule."),
    "below_share": (
        "Declared below",
        "The share of tests that declared L_p below the requirement.",
    ),
    "above_share": (
        "Declared above",
        "The share of tests that declared L_p above the requirement.",
    ),
    "wrong_share": ("Wrong", "The share of tests that declared the wrong side."),
}
_HEADINGS = {name: heading for name, (heading, _) in _COLUMNS.items()}
_PARTS = {
    "The accuracy of L_p": [
        "bias",
        "rmse",
        "rmse_se",
        "median_abs_error",
        "failure_share",
        "response_share",
    ],
    "Its intervals": ["coverage", "median_width", "lower_miss", "upper_miss", "open_share"],
    "Each design beside the best": ["excess_rmse", "excess_rmse_se", "runs_to_match", "bound"],
    "The stopping rule": ["mean_runs", "below_share", "above_share"],
}
_SIMULATED = Text(
    "Each simulated test runs the design as a live test would, and its specimens respond at "
    "random as the true curve says. A seed fixes the specimens, so every design meets the same "
    "ones. L_p is the level at which a share p responds. The figures hold for the true curves "
    "that were tried, and say nothing of others."
)


def comparison_page(study: Any, request: Request) -> Page:
    request.allow_only([], "a study")
    table = study.table
    same = [name for name in _LABELS[1:] if name in table and table[name].nunique() == 1]
    facts = [
        (name if name == "p" else name.capitalize(), number(table[name].iloc[0], 10))
        for name in same
    ]
    facts.append(("Tests for each row", f"{study.replications:,}"))
    sections = [
        Section("Result", _tables(table.drop(columns=same), 3)),
        Section("The error along the way", _error_figures(study)),
        _settings(study),
    ]
    terms = [ESTIMATORS[name] for name in table["estimator"].unique()]
    if "coverage" in table:
        kept = (each.interval for each in study.simulations.values() if each.interval)
        terms += (kinds := [INTERVALS[interval] for interval in dict.fromkeys(kept)])
        facts += [("Intervals", " and ".join(kinds))] * bool(kinds)
    return Page(
        "Study report", "A comparison of designs", facts, [*sections, _method(table, *terms)]
    )


def simulation_page(simulation: Any, request: Request) -> Page:
    request.allow_only([], "a simulation")
    facts = [
        ("Design", type(simulation.design).__name__),
        ("p", number(simulation.p, 10)),
        ("Runs", f"{simulation.runs:,}"),
        ("Tests", f"{simulation.replications:,}"),
    ]
    table, caption = pd.DataFrame([simulation.summary()]), "The errors of the simulated tests."
    blocks = [Text(f"{repr(simulation).splitlines()[-1]}.", "verdict"), *_tables(table, 4)]
    if simulation.estimate is None:
        blocks.append(gap(caption.rstrip("."), "Each test's estimate was not kept."))
    else:
        blocks += plotted(caption, simulation)
    settings = _settings(simulation, but="design")
    settings.blocks.insert(0, design_facts(simulation.design))
    terms = [ESTIMATORS[simulation.estimator], INTERVALS.get(simulation.interval, "")]
    sections = [Section("Result", blocks), settings, _method(table, *terms)]
    return Page("Study report", "A simulation of one design", facts, sections)


def plan_page(plan: Any, request: Request) -> Page:
    request.allow_only([], "a plan")
    reached, remark = repr(plan).splitlines()
    card = Card("Runs needed", f"{plan.runs:,}", "", [f"They gave {reached.partition(': ')[2]}."])
    table = table_of(plan.table, "Each number of runs that was tried", _HEADINGS)
    for row, runs in zip(table.rows, plan.table["runs"], strict=False):
        row.style = "chosen" * int(runs == plan.runs)
    caption = "The share of tests that reach the goal, against their number of runs."
    blocks = [Cards([card]), Text(f"{remark}."), table, *plotted(caption, plan)]
    terms = [ESTIMATORS[plan.estimator], INTERVALS.get(plan.interval, "")]
    sections = [Section("Result", blocks), _settings(plan), _method(plan.table, *terms)]
    facts = [("Tests of each length", f"{plan.replications:,}")]
    return Page("Study report", "The number of runs that a test needs", facts, sections)


def _tables(table: pd.DataFrame, digits: int) -> list[Block]:
    labels = [name for name in _LABELS if name in table]
    parts = {
        caption: [name for name in names if name in table] for caption, names in _PARTS.items()
    }
    return [
        table_of(table[labels + names], caption, _HEADINGS, digits=digits)
        for caption, names in parts.items()
        if names
    ]


def _error_figures(study: Any) -> list[Block]:
    keys = [name for name in ("truth", "guess") if name in study.table]
    cases, blocks = study.table[keys].drop_duplicates(), []
    for case in cases.head(_MOST_FIGURES).to_dict("records"):
        named = " and ".join(f"the {key} {label}" for key, label in case.items() if label != key)
        blocks += plotted(
            f"The RMSE of L_p after each number of runs{named and ', for '}{named}.", study, **case
        )
    if len(cases) > _MOST_FIGURES:
        blocks.append(
            Text(f"Abridged: these are the first {_MOST_FIGURES} of {len(cases):,} cases.")
        )
    return blocks


def _settings(study: Any, but: str = "") -> Section:
    """As they were given. The rest had their defaults."""
    call = getattr(study, "call", None)
    given = call.arguments if call else {"truth": as_code(study.truth, "truth")}
    pairs = [
        (name if name == "p" else name.replace("_", " ").capitalize(), _in_words(code.text))
        for name, code in given.items()
        if name != but
    ]
    return Section("Settings", [Facts(pairs)])


def _in_words(code: str) -> str:
    """A dict has a line for each entry."""
    match ast.parse(code, mode="eval").body:
        case ast.Constant(value):
            return str(value)
        case ast.Dict(keys, values):
            lines = [
                f"{_in_words(ast.unparse(key))}: {ast.unparse(value)}"
                for key, value in zip(keys, values, strict=True)
                if key
            ]
            code = "\n".join(lines)
    if len(code) > _LONGEST_SETTING:
        return f"{code[:_LONGEST_SETTING]} ... (abridged)"
    return code


def _method(table: pd.DataFrame, *terms: str) -> Section:
    columns = Facts([_COLUMNS[name] for name in table if name in _COLUMNS], are_definitions=True)
    return glossary.method_section([_SIMULATED, columns], [], *terms)
