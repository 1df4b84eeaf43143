"""Fits with a floor or a ceiling, against a search of every curve on a dense grid."""

import re

import numpy as np
import pytest
from oracles import LINKS
from scipy import optimize, special, stats

import bquantal as bq

CUTOFF = stats.chi2.ppf(0.95, 1)
SLOPES = np.geomspace(1e-5, 1e7, 160)
CASES = {
    "controls": {},
    "floor": {"floor": "estimate"},
    "guessing": {"floor": 0.5},
    "lapses": {"floor": 0.25, "ceiling": "estimate"},
    "both": {"floor": "estimate", "ceiling": "estimate"},
}


def awkward_assay(case, seed):
    """Few rows and few trials, from curves that are nearly flat to those that are nearly steps."""
    random = np.random.default_rng([seed, list(CASES).index(case)])
    level = np.cumprod(random.choice([1.3, 2, 4], random.integers(4, 8)))
    level = np.append(0, level) if case == "controls" else level
    floor = {"guessing": 0.5, "lapses": 0.25}.get(case, random.uniform(0.05, 0.3))
    ceiling = random.uniform(0.8, 1) if "ceiling" in CASES[case] else 1
    location = random.uniform(level[1], level[-2])
    truth = bq.Curve("logit", location, random.lognormal(-1, 1), True, floor=floor, ceiling=ceiling)
    trials = random.choice([10, 20, 50])
    responses = random.binomial(trials, truth.predict(level))
    responses[0] = max(responses[0], case == "controls")
    return bq.Data(level, responses, trials)


class BruteForce:
    """Of rising curves in ln(level)."""

    def __init__(self, data, link, case):
        self.data, self.link = data, LINKS[link]
        ends = {"floor": "estimate", "ceiling": 1.0} | CASES[case]
        self.free = [isinstance(end, str) for end in ends.values()]
        shares = np.sin(np.linspace(0, np.pi / 2, 30 if all(self.free) else 120)) ** 2
        grids = [shares if isinstance(end, str) else [end] for end in ends.values()]
        ends = np.reshape(np.meshgrid(*grids), (2, -1))
        self.ends = ends[:, ends[0] < ends[1]]

    def loglik(self, level, p, absolute, slope, floor, ceiling):
        data = self.data
        with np.errstate(all="ignore"):
            z_p = self.link.ppf((p - floor) / (ceiling - floor) if absolute else p)
            chance = self.link.cdf(z_p + slope * np.log(data.level / level))
            chance = floor + (ceiling - floor) * chance
            misses = data.trials - data.responses
            terms = special.xlogy(data.responses, chance) + special.xlogy(misses, 1 - chance)
        return np.nan_to_num(terms.sum(axis=-1), nan=-1e9, neginf=-1e9)

    def through(self, level, p, absolute=False, polish=True):
        """The highest log-likelihood of a curve with L_p at this level."""
        values = self.loglik(level, p, absolute, SLOPES[:, None, None], *self.ends[..., None])
        slope, ends = np.unravel_index(values.argmax(), values.shape)
        if not polish:
            return values.max()

        def loss(x):
            floor, ceiling = np.where(self.free, np.sin(x[1:]) ** 2, self.ends[:, ends])
            value = self.loglik(level, p, absolute, np.exp(min(x[0], 30)), floor, ceiling)
            return -value if floor < ceiling else 1e9

        start = [np.log(SLOPES[slope]), *np.arcsin(np.sqrt(self.ends[:, ends])).clip(0.1, 1.5)]
        return max(values.max(), -optimize.minimize(loss, start, method="Powell", tol=1e-7).fun)

    @property
    def candidates(self):
        """Levels on both sides of each tested one, between them, and beyond."""
        x = np.log(self.data.level[self.data.level > 0])
        beyond = [x[0] - 6, x[0] - 1, x[-1] + 1, x[-1] + 6]
        return np.exp(np.sort([*(x - 1e-4), *(x + 1e-4), *(x[1:] + x[:-1]) / 2, *beyond]))


def check(case, link, seed):
    """Whether the assay had a rising fit, which was then checked."""
    data = awkward_assay(case, seed)
    brute = BruteForce(data, link, case)
    p, absolute = [(0.5, False), (0.1, False), (0.9, False), (0.7, True)][seed % 4]
    try:
        fit = bq.fit(data, link, log=True, dispersion=1, **CASES[case])
    except bq.FitError as error:
        if error.code == "step" and data.shows_direction(1):
            steep = SLOPES[-20], *brute.ends[..., None]
            levels = np.outer(data.level[data.level > 0], [1 - 1e-3, 1, 1 + 1e-3]).ravel()
            shares = np.linspace(0.01, 0.99, 50)
            step = max(brute.loglik(x, q, False, *steep).max() for x in levels for q in shares)
            assert max(brute.through(x, 0.5, polish=False) for x in brute.candidates) < step + 0.3
        return False
    estimate, lower, upper = fit.quantile(p, absolute=absolute).iloc[0, 1:4]
    if fit.scale < 0 or np.isnan(estimate):
        return False
    peak = fit.loglik - np.log(special.comb(data.trials, data.responses)).sum()
    assert brute.through(estimate, p, absolute) == pytest.approx(peak, abs=1e-3)
    for level in brute.candidates:
        ratio = 2 * (peak - brute.through(level, p, absolute, polish=False))
        assert ratio > (-1e-6 if lower <= level <= upper else CUTOFF - 1e-3), level
    for limit, outward in (lower, 1 - 1e-4), (upper, 1 + 1e-4):
        if 1e-30 < limit < 1e30 and data.shows_direction(1):
            assert 2 * (peak - brute.through(limit * outward, p, absolute)) > CUTOFF - 0.01
            assert 2 * (peak - brute.through(limit / outward, p, absolute)) < CUTOFF + 0.05
    return True


@pytest.mark.parametrize(
    ("case", "link"), [*((case, "logit") for case in CASES), ("controls", "probit")]
)
def test_estimates_and_limits_agree_with_brute_force(case, link):
    assert sum(check(case, link, seed) for seed in range(8)) >= 3


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_step_is_found_to_be_one_and_its_limits_are_given(link):
    data = bq.Data([0, 1, 4, 16, 64], [4, 3, 3, 5, 20], 20)
    with pytest.raises(bq.FitError) as caught:
        bq.fit(data, link, log=True)
    assert caught.value.code == "step"
    lower, upper = re.search(r"L50 are ([\d.]+) and ([\d.]+)\. ", str(caught.value)).groups()
    assert (float(lower), float(upper)) == pytest.approx((16, 64), rel=0.01)


def test_a_limit_that_the_data_leave_open_is_zero():
    data = bq.Data([0, 0.009, 0.019, 0.039], [2, 14, 13, 19], 20)
    assert bq.fit(data, "probit", log=True).quantile().lower[0] == 0


def test_a_curve_that_may_be_flat_has_no_limits(shared):
    row = bq.fit(bq.read(shared / "data/selenium.csv"), log=True)["type2"].quantile().iloc[0]
    assert (row.lower, row.upper) == (0, np.inf)
    assert "second-ray" not in row.note.codes


@pytest.mark.parametrize("level", [0.01, 1, 4])
def test_far_below_the_curve_the_probability_has_the_limits_of_the_floor(level):
    data = bq.Data([0, 8, 10, 12, 14], [8, 9, 20, 35, 39], 40)
    fit = bq.fit(data, "probit", log=True)
    row = fit.probability(level).iloc[0]
    for floor in row.lower, row.upper:
        fixed = bq.fit(data, "probit", log=True, floor=floor)
        assert 2 * (fit.loglik - fixed.loglik) == pytest.approx(CUTOFF, abs=1e-3)
