"""Data at a single level: exact binomial limits, and no curve."""

import numpy as np
import pytest
from scipy import stats

import bquantal as bq

ALL_RESPOND = bq.Data([13], [29], trials=29)


@pytest.mark.parametrize("responses", [[10, 10, 10], [0, 0, 0], [7, 9, 8]])
@pytest.mark.parametrize(
    ("side", "alternative"), [("both", "two-sided"), ("lower", "greater"), ("upper", "less")]
)
def test_limits_are_clopper_and_pearsons(responses, side, alternative):
    fit = bq.fit(bq.Data([13] * 3, responses, 10))
    table = fit.probability(13, 0.9, side=side)
    expected = stats.binomtest(sum(responses), 30, alternative=alternative).proportion_ci(0.9)
    assert table.iloc[0, 1:4].tolist() == pytest.approx([sum(responses) / 30, *expected])
    assert "90% exact" in table.attrs["method"]
    assert fit.loglik == pytest.approx(stats.binom.logpmf(responses, 10, table.estimate[0]).sum())


def test_the_summary_shows_the_share_and_its_interval():
    fit = bq.fit(ALL_RESPOND)
    for text in repr(fit), fit._repr_html_():
        assert f"is 1 (95% exact interval {0.025 ** (1 / 29):.6g} to 1)" in text


def test_rows_that_disagree_are_noted():
    table = bq.fit(bq.Data([1, 1, 1], [2, 10, 18], 20)).probability(1)
    assert table.note[0].codes == ("rows-disagree",)


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.quantile(),
        lambda fit: fit.probability([13, 14]),
        lambda fit: fit.predict(12),
        lambda fit: fit.location,
        lambda fit: fit.parameters,
        lambda fit: fit.curve,
        lambda fit: fit.band(),
        lambda fit: fit.coefficients(),
        lambda fit: bq.plot(fit, ax=object()),
        lambda fit: bq.mrr1(fit.data),
        lambda fit: bq.fit(fit.data, floor=0.1),
        lambda fit: bq.fit(fit.data, dispersion=2),
        lambda fit: bq.fit(fit.data, method="firth"),
    ],
)
def test_what_needs_a_curve_is_refused(ask):
    fit = bq.fit(ALL_RESPOND)
    with pytest.raises(bq.InputError, match="single level 13") as caught:
        ask(fit)
    assert caught.value.code == "single-level"


def test_a_group_at_a_single_level_has_a_probability_there():
    # The last group has too many rows for the batch.
    level, responses = [1, 2, 3, 2, *[3] * 60], [2, 5, 9, 10, *[10] * 60]
    fits = bq.fit(bq.Data(level, responses, 10, ["curve"] * 3 + ["one"] + ["many"] * 60))
    table = fits.probability([2, 3], side="lower")
    assert table.lower[2:].tolist() == pytest.approx(
        [0.05 ** (1 / 10), np.nan, np.nan, 0.05 ** (1 / 600)], nan_ok=True
    )
    assert [note.codes for note in table.note[2:4]] == [("other-method",), ("single-level",)]
    assert fits["one"].probability(2, side="lower").lower[0] == table.lower[2]
    assert fits.location.isna().tolist() == [False, True, True]
