"""Many groups, against a loop over statsmodels."""

import numpy as np
from fits import peer
from timing import heading, report, seconds, side_by_side

import bquantal as bq


def many_groups(groups=10_000, trials=20):
    random = np.random.default_rng(0)
    level = np.tile(np.linspace(7, 13, 8), (groups, 1))
    z = (level - random.normal(10, 0.7, (groups, 1))) / random.lognormal(0, 0.25, (groups, 1))
    responses = random.binomial(trials, 1 / (1 + np.exp(-z)))
    group = np.repeat(np.arange(groups), 8)

    def ours():
        return bq.fit(bq.Data(level.ravel(), responses.ravel(), trials, group)).quantile(0.5)

    def loop():
        return [peer("logit", x, y, trials)().params for x, y in zip(level, responses, strict=True)]

    heading("Groups of 8 levels, with profile intervals; the loop has none. Wall time", "loop")
    a, b = side_by_side(ours, loop, rounds=1)
    report(f"{groups:,} groups", a.wall, b.wall, 1 / 50)


def groups_with_a_floor(groups=200, trials=25):
    random = np.random.default_rng(1)
    level, middle = np.tile([0, 1, 2, 4, 8, 16.0], groups), random.lognormal(1.3, 0.3, groups)
    responses = random.binomial(trials, 1 - 0.9 / (1 + (level / middle.repeat(6)) ** 2))
    data = bq.Data(level, responses, trials, np.arange(groups).repeat(6))
    (ours,) = side_by_side(lambda: bq.fit(data, log=True).quantile(0.5), rounds=1)
    print(f"{groups} groups with responding controls: {seconds(ours.wall / groups)} each")


if __name__ == "__main__":
    many_groups()
    groups_with_a_floor()
