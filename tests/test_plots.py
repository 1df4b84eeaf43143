import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import bquantal as bq

DATA = bq.Data([1, 2, 3, 4], [2, 7, 13, 18], 20)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def legend(ax):
    ax.figure.savefig(io.BytesIO())
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_fit_shows_its_data_curve_band_and_quantile():
    fit = bq.fit(DATA)
    ax = bq.plot(fit, pyplot.subplots()[1], p=0.7)
    points, band = ax.collections
    np.testing.assert_allclose(
        points.get_offsets(), np.column_stack([DATA.level, DATA.responses / 20])
    )
    np.testing.assert_allclose(ax.lines[0].get_ydata(), fit.predict(ax.lines[0].get_xdata()))
    assert band.get_paths()[0].contains_point((fit.location, 0.5))
    assert (
        ax.lines[1].get_xdata().tolist() == fit.quantile(0.7).iloc[0][["lower", "upper"]].tolist()
    )


def test_group_names_stay_text():
    names = ["$5 or $\\bad", "_hidden"]
    data = bq.Data([1, 2, 1, 2], [2, 7, 3, 8], 10, np.repeat(names, 2))
    assert legend(bq.plot(bq.fit(data))) == names
    assert (
        "&lt;b&gt;"
        in bq.fit(bq.Data(data.level, data.responses, 10, ["<b>", "<b>", "c", "c"]))._repr_html_()
    )


def test_a_robust_fit_shows_both_parts_and_the_mix():
    assert {"model", "local fit"} < set(legend(bq.plot(bq.mrr1(DATA))))


def test_a_history_shows_every_run():
    test = bq.Experiment(bq.designs.RobbinsMonro(location=2, scale=1))
    for response in (0, 1, 1, 0, 1):
        test.tell(response)
    ax = bq.plot(test)
    assert [line.get_xdata().tolist() for line in ax.lines[:2]] == [[2, 3, 5], [1, 4]]
    assert ax.lines[2].get_ydata()[-1] == test.ask()


def test_a_study_shows_each_designs_error():
    rules = {f"scale {s}": bq.designs.RobbinsMonro(location=0, scale=s) for s in (1, 2)}
    study = bq.compare(rules, bq.Curve(), 16, 200, progress=False)
    ax = bq.plot(study)
    assert legend(ax) == list(rules)
    assert [line.get_ydata()[-1] for line in ax.lines] == study.table.rmse.tolist()


def test_other_things_are_refused():
    with pytest.raises(bq.InputError, match="Cannot plot a list"):
        bq.plot([1, 2])
    with pytest.raises(bq.InputError, match="Cannot plot a Bayesian"):
        bq.plot(bq.designs.Bayesian(location=1, scale=1))


def test_a_plan_is_drawn_against_the_runs():
    table = pd.DataFrame({"runs": [8, 40, 200], "assurance": [0, 0.3, 0.9]})
    ax = bq.plot(bq.Plan(200, 0.9, 0.95, table, "a decision", None, 0.95, "mle", None, 100))
    assert ax.lines[0].get_xydata().tolist() == table.to_numpy().tolist()


def test_a_fit_is_drawn_with_the_options_of_its_table():
    fit, asked = bq.fit(DATA, floor=0.08), {"absolute": True, "side": "upper"}
    row = fit.quantile(0.5, **asked).iloc[0]
    labels = legend(bq.plot(fit, p=[0.05, 0.5], **asked))
    assert [x for x in labels if x[0] == "L"] == [
        "L5 is not reached",
        f"L50 = {row.estimate:.2f} (95% upper bound: {row.upper:.2f})",
    ]
