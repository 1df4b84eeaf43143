import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import bquantal as bq
from bquantal.core.table import format_table


@pytest.mark.parametrize("kind", [list, np.array, jnp.array, lambda v: pd.Series(v, [7, 3, 5])])
def test_any_array_type(kind):
    data = bq.Data(kind([1, 2, 3]), kind([False, True, True]))
    assert data.to_frame().to_numpy().tolist() == [[1, 0, 1], [2, 1, 1], [3, 1, 1]]


def test_data_do_not_change_with_their_source():
    level = np.array([1.0, 2.0])
    data = bq.Data(level, [0, 1])
    level[0] = 9
    assert data.level[0] == 1


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([1, np.nan, 3], [0, 1, 1]), "level in row 2 is nan"),
        (([1, 2, np.inf], [0, 1, 1]), "level in row 3 is inf"),
        (([1, 2, 3], [0, None, 1]), "responses in row 2 is nan"),
        (([1, "two", 3], [0, 1, 1]), "level in row 2 is 'two'"),
        (([1, 2, 3], [0, 1, -4]), "responses in row 3 is -4"),
        (([1, 2, 3], [0, 1, 1], [5, -5, 5]), "trials in row 2 is -5"),
        (([1, 2, 3], [0, 7, 1], 5), "row 2 is 7, more than its 5 trials"),
        (([1, 2, 3], [0, 1]), "3 values but responses has 2.*row 3"),
        (([1, 2, 3], [0, 1, 1], [5]), "3 values but trials has 1"),
        (([1, 2, 3, 4], [0.1, 0.35, 0.65, 0.9]), "row 1 is 0.1.*counts.*trials"),
        (([[1, 2]], [[0, 1]]), r"shape \(1, 2\)"),
        (([1, 2], [0, 1], 1, ["a", None]), "group in row 2"),
        ((np.broadcast_to(1.0, 30_000_000), 0), "limit is 20,000,000"),
    ],
)
def test_bad_data_are_named(columns, message):
    with pytest.raises(bq.InputError, match=message):
        bq.Data(*columns)


def test_fake_data_take_fractions_but_need_both_outcomes():
    assert bq.FakeData([1, 2], [0.1, 0.4], 0.5).responses.tolist() == [0.1, 0.4]
    with pytest.raises(bq.InputError, match="both outcomes"):
        bq.FakeData([1, 2], [1, 1])


def test_a_bound_beside_an_open_side_keeps_its_digits():
    table = pd.DataFrame({"estimate": 100_001.2, "lower": [0, -np.inf], "upper": 100_003.7})
    assert format_table(table).split()[3:] == [
        *("100001.2", "0", "100003.7"),
        *("100001.2", "-inf", "100003.7"),
    ]
    assert "23456" in format_table(pd.DataFrame({"estimate": [23456.1], "lower": 1, "upper": 9e4}))
