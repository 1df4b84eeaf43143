"""Plots are checked by where their artists lie. Many draw only data, and compile nothing."""

import io
from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.figure import Figure
from scipy import stats

import bquantal as bq
from bquantal.core.source import LevelLabel
from bquantal.plots import curves, history, marks, styles
from bquantal.plots.scene import Asked, Estimate, Scene, Series

DATA = bq.Data([1, 2, 3, 4], [2, 7, 13, 18], 20, name="Dose", unit="mg/L")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def regression():
    random = np.random.default_rng(0)
    temp, lot = np.repeat([-40, 20, 85], 24), np.tile(np.repeat(["A", "B"], 6), 6)
    level = np.tile(np.arange(7.0, 13), 12)
    responses = random.binomial(10, stats.logistic.cdf(level, 10 - temp / 80 + (lot == "B"), 0.6))
    return bq.Data(level, responses, 10, ["x", "y"] * 36, covariates={"temp": temp, "lot": lot})


def axes(width=6, height=4):
    return Figure((width, height)).add_subplot()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def line(ax, name):
    (found,) = (each for each in ax.lines if each.get_label() == name)
    return found


def bands(ax):
    return [each.get_paths()[0] for each in ax.collections if isinstance(each, PolyCollection)]


def dots(ax):
    found = (each.get_offsets() for each in ax.collections if isinstance(each, PathCollection))
    return np.concatenate(list(found))


def bars(ax):
    return [each.get_xydata() for each in ax.lines if each.get_marker() in ("|", "_")]


def arrows(ax):
    return [text.xy for text in ax.texts if getattr(text, "arrow_patch", None)]


def on_axes(ax, points):
    """From 0 to 1 across the axes."""
    return (ax.transData - ax.transAxes).transform(points)


def tick_boxes(axis):
    axis.figure.draw_without_rendering()
    labels = (each for each in axis.get_ticklabels(which="both") if each.get_text())
    return [each.get_window_extent() for each in labels]


def drawn(found, log=False, side="both"):
    """One L_p with these limits, on the levels of DATA."""
    table = pd.DataFrame([[0.9, *found]], columns=["p", "estimate", "lower", "upper"])
    scene = Scene([Series(DATA, lambda *_: table)], DATA.label, log, Asked.checked(side=side))
    curves.drawing(scene, False).draw(ax := axes())
    return ax


def test_a_fit_shows_its_data_curve_band_and_quantile():
    fit, before, figures = bq.fit(DATA), dict(matplotlib.rcParams), pyplot.get_fignums()
    ax = bq.plot(fit, own := axes(), p=0.7)
    assert ax is own
    assert pyplot.get_fignums() == figures
    assert dict(matplotlib.rcParams) == before
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Dose (mg/L)", "probability of a response")
    np.testing.assert_allclose(dots(ax), np.column_stack([DATA.level, DATA.responses / 20]))
    levels, curve = line(ax, "logit fit").get_data()
    np.testing.assert_allclose(curve, stats.logistic.cdf(levels, fit.location, fit.scale))
    row = fit.quantile(0.7).iloc[0]
    np.testing.assert_allclose(bars(ax), [[[row.lower, 0.7], [row.upper, 0.7]]])
    # The band and the bar have one kind of limits, so the bar ends on the band's edge.
    for limit, inward in (row.lower, 0.005), (row.upper, -0.005):
        assert bands(ax)[0].contains_point((limit + inward, 0.7))
        assert not bands(ax)[0].contains_point((limit - inward, 0.7))


def test_a_fit_is_drawn_with_the_options_of_its_table():
    fit, asked = bq.fit(DATA, floor=0.08), {"absolute": True, "side": "upper", "interval": "delta"}
    row = fit.quantile(0.5, **asked).iloc[0]
    ax = bq.plot(fit, p=[0.05, 0.5], **asked)
    assert legend(ax)[-2:] == [
        "L5 is not reached",
        f"L50 = {row.estimate:.2f} mg/L (95% upper bound: {row.upper:.2f})",
    ]
    np.testing.assert_allclose(bars(ax), [[[row.estimate, 0.5], [row.upper, 0.5]]])
    assert not arrows(ax)


def test_upper_and_lower_bounds_share_a_plot():
    fit, asked = bq.fit(DATA), {"lower": 0.001, "upper": 0.999, "interval": "profile"}
    low, high = bq.bounds(fit, **asked).itertuples()
    ax = bq.plot(fit, scale="probability", **asked)
    expected = [[low.lower, low.estimate], [high.estimate, high.upper]]
    np.testing.assert_allclose(np.array(bars(ax))[..., 0], expected)
    assert (abs(on_axes(ax, np.concatenate(bars(ax))) - 0.5) < 0.5).all()
    assert "90% band" in legend(ax)


@settings(max_examples=10)
@given(st.floats(-9, 9), st.floats(0.02, 12), st.floats(2, 9), st.booleans(), st.booleans())
def test_tick_labels_never_overprint(lowest, decades, inches, log, has_controls):
    levels = [0] * has_controls + [10**lowest, 10 ** (lowest + decades)]
    ax = bq.plot(bq.Data(levels, [1] * len(levels), 2), axes(inches), log=log, legend="none")
    boxes = tick_boxes(ax.xaxis)
    assert len(boxes) >= 1 + (inches > 3)
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_ticks_follow_the_size_of_the_figure():
    ax = bq.plot(bq.Data([0.0013, 0.07], [0, 1]), axes(8), log=True)
    assert [x.get_text() for x in ax.get_xticklabels()] == [
        "0.002",
        "0.005",
        "0.01",
        "0.02",
        "0.05",
    ]
    ax.figure.set_figwidth(1.8)
    assert all(left.x1 < right.x0 for left, right in pairwise(tick_boxes(ax.xaxis)))


def test_controls_have_a_place_left_of_a_break():
    data = bq.Data([0, 1, 2, 4, 8], [0, 5, 9, 14, 19], 20)
    ax = bq.plot(bq.fit(data, log=True))
    assert [0, 0] in dots(ax).tolist()
    (gap,) = (text.xy[0] for text in ax.texts if text.get_text() == "//")
    curve = line(ax, "logit fit").get_xdata()
    places = on_axes(ax, [(x, 0) for x in (0, gap, curve[0], 1, 2, 4, 8)])[:, 0]
    assert (np.diff([0, *places[:3]]) > 0.02).all()
    np.testing.assert_allclose(np.diff(places[3:], 2), 0, atol=1e-9)
    assert ax.get_xticklabels()[0].get_text() == "0"
    assert min(*ax.get_xticks()[1:], *ax.get_xticks(minor=True)) >= curve[0]


@pytest.mark.parametrize("log", [False, True])
def test_an_interval_in_a_tail_is_whole_and_an_open_one_has_an_arrow(log):
    ax = drawn([9, 5, 30], log)
    assert bars(ax)[0][:, 0].tolist() == [5, 30]
    assert ax.get_xlim()[1] > 30
    assert not arrows(ax)

    ax = drawn([9, 0 if log else -np.inf, np.inf], log)
    assert arrows(ax) == [(end, 0.9) for end in ax.get_xlim()]
    assert not any(text.get_text() for text in ax.texts)

    ax = drawn([9, 5, 1e30], log)
    assert on_axes(ax, [(4, 0)])[0, 0] > 0.3
    assert arrows(ax) == [(ax.get_xlim()[1], 0.9)]
    assert "1e+30" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ((0.5, 1532.71, 1510.2, 1556.4), "L50 = 1533 V (95%: 1510 to 1556)"),
        ((0.999, 1000.0021, 1000.001, np.inf), "L99.9 = 1000.0021 V (95%: 1000.0010 to ∞)"),
        ((0.5**0.5, 2e-3, 1e-3, 5000.12), "L70.71 = 0.00200 V (95%: 0.00100 to 5000)"),
        ((0.1, np.nan, 3, np.inf), "L10 has no estimate (95%: 3.00 to ∞)"),
    ],
)
def test_numbers_have_the_digits_that_their_interval_needs(found, words):
    assert marks.in_words(Estimate(*found), "V", False, 0.95) == words


@pytest.mark.parametrize(
    ("link", "law"), [("logit", stats.logistic), ("probit", stats.norm)], ids=["logit", "probit"]
)
def test_a_curve_is_straight_on_its_links_scale(link, law):
    ax = bq.plot(bq.Curve(link, 3, 2, floor=0.5), axes(4, 2), scale="probability")
    levels, shares = ax.lines[0].get_data()
    np.testing.assert_allclose(shares, law.cdf(levels, 3, 2))
    x, y = on_axes(ax, ax.lines[0].get_xydata()[10:-10]).T
    np.testing.assert_allclose(y, np.interp(x, x[[0, -1]], y[[0, -1]]), atol=1e-4)
    assert f"{link} scale" in ax.get_ylabel()
    assert all(low.y1 < high.y0 for low, high in pairwise(tick_boxes(ax.yaxis)))


def test_rows_of_one_outcome_lie_beyond_a_break_on_a_probability_scale():
    data = bq.Data([1, 2, 3, 4, 5], [0, 1, 5000, 9999, 10_000], 10_000)
    ax = bq.plot(data, scale="probability")
    assert dots(ax)[:, 1].tolist() == [0, 1e-4, 0.5, 0.9999, 1]
    gaps = [(1, text.xy[1]) for text in ax.texts if text.get_text() == "//"]
    order = np.insert(dots(ax), [1, 4], sorted(gaps), axis=0)
    assert (np.diff([0, *on_axes(ax, order)[:, 1], 1]) > 0.02).all()
    labels = [text.get_text() for text in ax.get_yticklabels()]
    assert (labels[0], labels[-1]) == ("0", "100")


def test_very_many_levels_are_binned_and_the_legend_says_so():
    levels = np.arange(1000.0)
    ax = bq.plot(bq.Data(levels, levels > 0), log=True)
    assert len(dots(ax)) == 51
    assert [0, 0] in dots(ax).tolist()
    assert "50 bins" in ax.get_legend().get_title().get_text()


def test_groups_have_bands_and_a_failed_one_keeps_its_rows():
    responses = [*DATA.responses, *DATA.responses[::-1], 0, 0, 0, 0]
    fits = bq.fit(bq.Data(np.tile(DATA.level, 3), responses, 20, np.repeat(["a", "b", "c"], 4)))
    ax = bq.plot(fits, p=0.8)
    assert legend(ax) == ["a", "b", "c (no fit)"]
    assert len(dots(ax)) == 12
    for name, band in zip("ab", bands(ax), strict=True):
        assert band.contains_point((fits[name].quantile(0.8).estimate[0], 0.8))
    first, second = line(ax, "a"), line(ax, "b")
    assert first.get_marker() != second.get_marker()
    assert first.get_linestyle() != second.get_linestyle()


def test_no_two_groups_look_alike_in_grey():
    every = list(map(styles.style, range(styles.MOST_STYLES)))
    assert len({each.dashes for each in every}) == len(every)
    assert len({(each.marker, each.is_filled) for each in every}) == len(every)


def test_too_many_groups_for_curves_have_a_row_each():
    shift, names = np.repeat(np.arange(25), 4), [f"${i}$" for i in range(25)]
    levels, responses = np.tile(DATA.level, 25) + shift, np.tile(DATA.responses, 25)
    fits = bq.fit(bq.Data(levels, responses, 20, np.repeat(names, 4)))
    ax = bq.plot(fits)
    expected = fits.quantile()[["lower", "upper"]]
    np.testing.assert_allclose(np.array(bars(ax))[..., 0], expected, rtol=1e-5)
    assert [(x.get_text(), x.get_parse_math()) for x in ax.get_yticklabels()] == [
        (name, False) for name in names
    ]
    assert all(high.y0 > low.y1 for high, low in pairwise(tick_boxes(ax.yaxis)))


def test_groups_with_a_factor_need_no_setting(regression):
    fits = bq.fit(regression, location="lot")
    ax = bq.plot(fits)
    assert legend(ax) == [f"{group}, lot = {lot}" for group in "xy" for lot in "AB"]
    levels, curve = line(ax, "y, lot = B").get_data()
    np.testing.assert_allclose(curve, fits["y"].predict(levels, at={"lot": "B"}))
    assert len(bands(ax)) == 4


def test_a_level_is_drawn_against_a_covariate(regression):
    fit = bq.fit(regression.regrouped(), location="temp + lot")
    ax = bq.plot(fit, against="temp", p=0.99)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("temp", "level")
    temps, levels = line(ax, "L99, lot = B").get_data()
    table = fit.quantile(0.99, at={"temp": temps[[0, -1]], "lot": "B"})
    assert table.temp.tolist() == [-40, 85]
    np.testing.assert_allclose(levels[[0, -1]], table.estimate)
    heights = bands(ax)[1].vertices[:, 1]
    np.testing.assert_allclose([heights.min(), heights.max()], [table.lower[1], table.upper[0]])
    assert ax.get_ylim()[1] > table.upper[0]

    ax = bq.plot(fit, against="lot", at={"temp": 0})
    expected = fit.quantile(at={"temp": 0})[["lower", "upper"]]
    np.testing.assert_allclose(np.array(bars(ax))[..., 0], expected)
    assert "at temp = 0" in ax.get_legend().get_title().get_text()


def test_users_text_stays_text():
    names = ["$5 or $\\bad", "_hidden"]
    data = bq.Data([1, 2, 1, 2], [2, 7, 3, 8], 10, np.repeat(names, 2), name="$\\bad$", unit="$")
    ax = bq.plot(data)
    ax.figure.savefig(io.BytesIO())
    assert (legend(ax), ax.get_xlabel()) == (names, "$\\bad$ ($)")
    assert (
        "&lt;b&gt;"
        in bq.fit(bq.Data(data.level, data.responses, 10, ["<b>", "<b>", "c", "c"]))._repr_html_()
    )


def test_a_second_plot_keeps_the_first_in_view_and_the_users_own_line_in_the_legend():
    ax = axes()
    ax.plot([1, 2], [0, 1], label="mine")
    bq.plot(bq.Data([0, 1, 2], [0, 1, 1]), ax, log=True)
    bq.plot(bq.Data([100, 200], [0, 1]), ax, log=True)
    assert (abs(on_axes(ax, dots(ax)) - 0.5) < 0.5).all()
    assert "mine" in legend(ax)
    assert (ax.collections[0].get_facecolor() != ax.collections[-1].get_facecolor()).any()
    assert [text.get_text() for text in ax.texts] == ["//"]
    ax.figure.draw_without_rendering()
    assert ax.figure.bbox.containsx(ax.get_legend().get_window_extent().x1)


@pytest.mark.parametrize("place", ["right", "below"])
def test_a_legend_outside_covers_nothing(place):
    ax = bq.plot(bq.fit(DATA), legend=place)
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent()
    assert not box.overlaps(ax.bbox)
    assert not box.overlaps(ax.xaxis.label.get_window_extent())
    assert all(ax.figure.bbox.contains(*corner) for corner in box.corners())


def test_a_robust_fit_shows_both_parts_and_the_mix():
    fit = bq.mrr1(DATA)
    ax = bq.plot(fit)
    for name, part in {"model": fit.parametric, "local fit": fit.local}.items():
        levels, curve = line(ax, name).get_data()
        assert levels[[0, -1]].tolist() == [1, 4]
        np.testing.assert_allclose(curve, part.predict(levels))


def test_a_test_shows_every_run_and_its_curve_in_its_own_words():
    design = bq.designs.RobbinsMonro(location=2, scale=1)
    test = bq.Experiment(design, unit="m/s", outcomes=("CP", "PP"))
    test.tell(0)
    ax = bq.plot(test, show="curve", interval="profile")
    assert ax.get_legend().get_title().get_text() == "no fitted curve yet"
    for response, level in zip((1, 1, 0, 1, 1, 0, 1), (4, 3, 2.5, 3, 2, 1, 3), strict=True):
        test.tell(response, level)
    ax = bq.plot(test, interval="profile")
    assert line(ax, "CP").get_xdata().tolist() == [2, 3, 5, 6, 8]
    assert line(ax, "PP").get_ydata().tolist() == test.data.level[[0, 3, 6]].tolist()
    assert line(ax, "estimate of L50").get_ydata()[-1] == test.ask()
    assert ax.get_ylabel() == "level (m/s)"

    ax = bq.plot(test, show="curve", interval="profile")
    levels, curve = line(ax, "logit fit").get_data()
    np.testing.assert_allclose(curve, bq.fit(test.data).predict(levels))
    assert ax.get_ylabel() == "probability of CP"


def test_a_wild_early_estimate_does_not_flatten_a_history():
    table = pd.DataFrame({"level": [8, 12, 9, 11], "response": [0, 1, 0, 1]}, range(1, 5))
    table = table.assign(estimate=[9, 1e6, 10, 10], lower=[-1e9, 0, 5, 2], upper=np.inf)
    words = LevelLabel(), ("go", "no go")
    ax = axes()
    history.drawing(table, 0.5, 0.95, False, None, *words).draw(ax)
    low, high = ax.get_ylim()
    assert 0 < low < 2
    assert 12 < high < 15
    assert line(ax, "estimate above the axis").get_xydata().tolist() == [[2, high]]
    assert [y for _, y in arrows(ax)] == [high]


def test_a_study_shows_each_designs_error():
    rules = {f"scale {s}": bq.designs.RobbinsMonro(location=0, scale=s) for s in (1, 2)}
    study = bq.compare(rules, bq.Curve(), 16, 200, progress=False)
    ax = bq.plot(study)
    assert legend(ax) == list(rules)
    assert [each.get_ydata()[-1] for each in ax.lines] == study.table.rmse.tolist()
    with pytest.raises(bq.InputError, match="'scale'"):
        bq.plot(study, scale="probability")

    simulation = study.simulations["scale 1", "truth"]
    simulation.estimate = np.append(simulation.estimate[3:], [1e9, np.nan, np.nan])
    ax = bq.plot(simulation)
    assert sum(bar.get_height() for bar in ax.patches) == 197
    assert legend(ax) == ["200 tests of 16 runs\n1 beyond the axis\n2 without an estimate"]


def test_a_plan_is_drawn_against_the_runs():
    table = pd.DataFrame({"runs": [8, 40, 200], "assurance": [0, 0.3, 0.9]})
    ax = bq.plot(bq.Plan(200, 0.9, 0.95, table, "a decision", None, 0.95, "mle", None, 100))
    assert ax.lines[0].get_xydata().tolist() == table.to_numpy().tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colour": "red"}, "no option 'colour'"),
        ({"show": "curve"}, "no option 'show'"),
        ({"scale": "log"}, "scale is 'log'"),
        ({"legend": "top"}, "legend is 'top'"),
        ({"at": {"temp": 1}}, "at is"),
        ({"against": "temp"}, "against is 'temp'"),
        ({"p": 0.5, "upper": 0.9}, "p is 0.5"),
        ({"ax": [1, 2]}, "ax is"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused_by_name(options, message):
    with pytest.raises(bq.InputError, match=message):
        bq.plot(bq.fit(DATA), **options)
    assert not pyplot.get_fignums()


def test_other_things_are_refused():
    with pytest.raises(bq.InputError, match="Cannot plot a list"):
        bq.plot([1, 2])
    with pytest.raises(bq.InputError, match="Cannot plot a Bayesian"):
        bq.plot(bq.designs.Bayesian(location=1, scale=1))
