"""Dixon-Mood and centred isotonic estimates against their definitions, in NumPy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from bquantal.core.compiling import compiled
from bquantal.core.rows import Rows
from bquantal.inference import model_free

dixon_mood = compiled(model_free.dixon_mood)
centred_isotonic = compiled(model_free.centred_isotonic)


def rows(level, response):
    return Rows.pack(level, response, np.ones(len(level)))


def test_dixon_mood_by_hand():
    """The 29 non-responses give N = 29, A = 36 and B = 54."""
    level = np.repeat([0.8, 1.1, 1.4, 1.1, 1.4, 1.7, 2.0], [2, 18, 9, 2, 18, 10, 1])
    response = np.repeat([0, 1], [29, 31])
    mean, upper = (dixon_mood(rows(level, response), 0.3, p) for p in (0.5, stats.norm.cdf(1)))
    assert mean == pytest.approx(0.8 + 0.3 * (36 / 29 + 0.5))
    assert upper - mean == pytest.approx(1.62 * 0.3 * ((29 * 54 - 36**2) / 29**2 + 0.029))
    assert dixon_mood(rows(-level, response), -0.3, 0.5) == pytest.approx(-mean)
    assert dixon_mood(rows(level, 1 - response), -0.3, 0.5) == pytest.approx(mean)


def test_dixon_mood_gives_no_tail_from_too_narrow_a_staircase():
    narrow = rows([1, 2, 1, 2, 1], [0, 1, 0, 1, 0])
    assert dixon_mood(narrow, 1.0, 0.5) == 1.5
    assert np.isnan(dixon_mood(narrow, 1.0, 0.9))
    assert np.isnan(dixon_mood(rows([1, 2], [0, 0]), 1.0, 0.5))


def test_a_published_staircase(shared):
    """2 of 5 gears broke at 41 kN, and 4 of 4 at 42. The survivors' mean load is 40 1/3."""
    table = pd.read_csv(shared / "sequences/gorla_2017_751.csv")
    gears = rows(table.level, table.response)
    assert centred_isotonic(gears, 1.0, 0.5) == pytest.approx(41 + 0.1 / 0.6)
    assert dixon_mood(gears, 1.0, 0.5) == pytest.approx(40 + 1 / 3 + 0.5)


def centred_by_scipy(level, response, p):
    table = pd.DataFrame({"x": level, "y": response}).groupby("x").y.agg(["mean", "size"])
    share = optimize.isotonic_regression(table["mean"], weights=table["size"]).x.round(12)
    pool = np.cumsum(np.r_[True, (np.diff(share) > 0) | np.isin(share[1:], [0, 1])])
    points = [
        (share[mine][0], np.average(table.index[mine], weights=table["size"][mine]))
        for mine in (pool == each for each in np.unique(pool))
    ]
    return np.interp(p, *np.transpose(points), left=np.nan, right=np.nan)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.75])
def test_centred_isotonic_against_scipy(p):
    random, missing = np.random.default_rng(1), 0
    for size in range(1, 60):
        for level in random.integers(-3, 4, size) * 1.0, random.normal(0, 2, size):
            response = random.random(size) < stats.logistic.cdf(level)
            expected = pytest.approx(centred_by_scipy(level, response, p), abs=1e-9, nan_ok=True)
            found = centred_isotonic(rows(level, response), 1.0, p)
            assert found == expected
            assert -centred_isotonic(rows(-level, response), -1.0, p) == expected
            missing += np.isnan(found)
    assert 0 < missing < 40
