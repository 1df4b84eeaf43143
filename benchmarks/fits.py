"""A fit with its profile interval, and one live step, against statsmodels' GLM fit alone."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from timing import heading, report, side_by_side

import bquantal as bq

FAMILIES = {
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
    "cauchit": sm.families.links.Cauchy,
}


def sample(link, points, trials=1):
    random = np.random.default_rng(points)
    level = random.normal(10, 1.5, points)
    return level, random.binomial(trials, bq.Curve(link, 10, 1).predict(level))


def ours(link, level, responses, trials):
    return bq.fit(bq.Data(level, responses, trials), link).quantile(0.5)


def peer(link, level, responses, trials):
    outcome = responses if trials == 1 else np.column_stack([responses, trials - responses])
    family = sm.families.Binomial(FAMILIES[link]())
    return partial(lambda x: sm.GLM(outcome, x, family=family).fit(), sm.add_constant(level))


def main():
    heading("fit(Data(...)).quantile(0.5), wall time", "GLM.fit")
    cases = [(link, points, 1) for link in FAMILIES for points in (100, 10_000, 1_000_000)]
    for link, points, trials in [*cases, ("logit", 8, 50), ("probit", 30, 20)]:
        data = (link, *sample(link, points, trials), trials)
        repeats = max(1, min(50, 50_000 // points))
        rounds = 3 if points > 100_000 else 9
        a, b = side_by_side(partial(ours, *data), peer(*data), rounds=rounds, repeats=repeats)
        target = 1 if points <= 100 else 1 / 5 if points <= 10_000 else 1 / 15
        report(f"{link}, {points:,} rows of {trials}", a.wall, b.wall, target)

    heading("ask + tell, against one fit of 100 points", "GLM.fit")
    fit_100 = peer("logit", *sample("logit", 100), 1)
    for rule in (bq.designs.RobbinsMonro, bq.designs.RepeatedMLE, bq.designs.AdaptiveMLE):
        design = rule(location=9, scale=1)

        def test_of_40(design=design):
            test = bq.Experiment(design)
            for threshold in np.random.default_rng(0).logistic(10, 1, 40):
                test.tell(test.ask() > threshold)

        a, b = side_by_side(test_of_40, fit_100, repeats=10)
        report(rule.__name__, a.wall / 40, b.wall, 0.5)


if __name__ == "__main__":
    main()
