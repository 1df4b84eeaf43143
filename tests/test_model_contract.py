"""Every model, by every method, with every option: the right answer, or a refusal by name.

The counts lie on a known curve, so each right answer is known. A new model or method gets a line
in MODELS or METHODS.
"""

from functools import cache, partial
from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy.special import expit, logit

import bquantal as bq

LEVELS = np.repeat(2.0 ** np.arange(-2, 9), 2)
LOCATION, SCALE, TRIALS = 6.0, 0.55, 200


def logistic(level, middle=1.0, width=1.0):
    return jax.nn.sigmoid((level - middle) / width)


def own_model(**bounds):
    return bq.Model(logistic, bounds={"width": (0.01, 10)} | bounds)


MODELS = {"link": {}, "own model": {"model": own_model()}}
OWN_PRIOR = {"middle": dist.Normal(1, 2), "width": dist.LogNormal(0, 1)}


class Answer(NamedTuple):
    table: object
    """Of both limits; `bound` gives a one-sided table."""
    bound: object
    says: set
    floor: float
    ceiling: float


def fitted(call, **fixed):
    def answer(data, p, absolute=False, **options):
        fit = call(data, log=True, **fixed, **options)
        first = fit[fit.groups[0]] if isinstance(fit, bq.GroupedFit) else fit
        table, says = partial(fit.quantile, p, absolute=absolute), {n.code for n in first.notes}
        return Answer(table(), lambda side: table(side=side), says, first.floor, first.ceiling)

    return answer


def sampled(**fixed):
    def answer(data, p, **options):
        prior = OWN_PRIOR if "model" in options else None
        result = bq.posterior(data, p, log=True, prior=prior, pointwise=False, **fixed, **options)
        draws, summary = result.posterior, bq.summary(result)
        floor, ceiling = (
            float(draws[name].median()) if name in draws else draws.attrs.get(name, plain)
            for name, plain in (("floor", 0), ("ceiling", 1))
        )
        says = {note.code for note in summary.notes}
        return Answer(
            summary.table, lambda side: bq.summary(result, side=side).table, says, floor, ceiling
        )

    return answer


METHODS = {
    "mle": fitted(bq.fit),
    "firth": fitted(bq.fit, method="firth"),
    "mrr1": fitted(bq.mrr1),
    "posterior": sampled(),
    "robust posterior": sampled(robust=True),
    "pooled posterior": sampled(pool=True),
}
# The word that each refusal must name.
REFUSED = {
    ("firth", "own model", None): "firth",
    ("pooled posterior", "own model", None): "pool",
    **{("firth", "link", option): "firth" for option in ("controls", "asymptotes", "absolute")},
}


def assay(floor=0.0, ceiling=1.0, controls=False, shifts=(1,), scatter=0.0):
    """One group for each shift of the location. Replicates differ by `scatter` in log odds."""
    level = np.append(0, LEVELS) if controls else LEVELS
    rows = []
    for shift in shifts:
        share = expit(
            np.log(LEVELS / (shift * LOCATION)) / SCALE + scatter * (-1) ** np.arange(len(LEVELS))
        )
        share = np.append(0, share) if controls else share
        rows.append(np.rint(TRIALS * (floor + (ceiling - floor) * share)))
    group = np.repeat([f"times {shift}" for shift in shifts], len(level))
    return bq.Data(np.tile(level, len(shifts)), np.ravel(rows), TRIALS, group)


def true_level(share, shifts=(1,)):
    return LOCATION * np.exp(SCALE * logit(share)) * np.array(shifts)


CELLS = [(model, method) for model in MODELS for method in METHODS]
# Each option compiles a sampler of its own for these, so they take the options all at once.
COSTLY = [
    ("link", "pooled posterior"),
    ("own model", "posterior"),
    ("own model", "robust posterior"),
]
every_cell = pytest.mark.parametrize(("model", "method"), CELLS)
cheap_cells = pytest.mark.parametrize(
    ("model", "method"), [cell for cell in CELLS if cell not in COSTLY]
)


def run(model, method, option, p=0.7, shifts=(1,), counts=None, **options):
    """Runs one cell. Where it should be refused, that is checked, and the answer is None."""
    arguments, options = (assay(shifts=shifts, **(counts or {})), p), MODELS[model] | options
    if word := REFUSED.get((method, model, None)) or REFUSED.get((method, model, option)):
        with pytest.raises(bq.InputError, match=word):
            METHODS[method](*arguments, **options)
        return None
    return METHODS[method](*arguments, **options)


@cache
def two_groups(model, method):
    return run(model, method, "groups", shifts=(1, 2), counts={"controls": True})


def require_near(table, expected):
    expected = np.resize(expected, len(table))
    assert table.estimate.to_numpy() == pytest.approx(expected, rel=0.05)
    assert ((table.lower < expected) & (expected < table.upper)).all()


def half_widths(table):
    return np.log(table.upper / table.lower).to_numpy() / 2


@every_cell
def test_groups_each_get_their_own_answer(model, method):
    if answer := two_groups(model, method):
        assert len(answer.table) == 2
        require_near(answer.table, true_level(0.7, (1, 2)))
        z = np.log(LEVELS / LOCATION) / SCALE
        rows = np.array([np.ones_like(z), z - logit(0.7)])
        variance = np.linalg.inv(rows * TRIALS * expit(z) * expit(-z) @ rows.T)[0, 0]
        ratios = half_widths(answer.table) / (1.96 * SCALE * np.sqrt(variance))
        assert 0.9 < ratios.min() <= ratios.max() < (1.8 if "robust" in method else 1.1)


@every_cell
def test_silent_controls_change_nothing(model, method):
    if answer := two_groups(model, method):
        assert (answer.floor, "controls-left-out" in answer.says) == (0, True)


@every_cell
def test_a_one_sided_bound_is_nearer_than_a_limit_of_the_interval(model, method):
    if answer := two_groups(model, method):
        for side, other, end in ("lower", "upper", np.inf), ("upper", "lower", 0):
            bound, both = answer.bound(side).iloc[0], answer.table.iloc[0]
            share = np.log(bound[side] / bound.estimate) / np.log(both[side] / both.estimate)
            assert (share, bound[other]) == (pytest.approx(1.645 / 1.96, abs=0.05), end)


@cheap_cells
def test_responding_controls_set_the_floor(model, method):
    if answer := run(model, method, "controls", counts={"floor": 0.2, "controls": True}):
        require_near(answer.table, true_level(0.7))
        assert answer.floor == pytest.approx(0.2, abs=0.01)


@cheap_cells
def test_an_absolute_p_is_a_probability(model, method):
    counts = {"floor": 0.2, "controls": True}
    if answer := run(model, method, "absolute", 0.6, counts=counts, absolute=True):
        require_near(answer.table, true_level(0.5))


@cheap_cells
def test_a_given_floor_and_an_estimated_ceiling(model, method):
    counts = {"floor": 0.25, "ceiling": 0.85}
    if answer := run(model, method, "asymptotes", counts=counts, floor=0.25, ceiling="estimate"):
        require_near(answer.table, true_level(0.7))
        assert [answer.floor, answer.ceiling] == pytest.approx([0.25, 0.85], abs=0.01)


@cheap_cells
def test_extra_scatter_widens_the_interval_unless_that_is_turned_off(model, method):
    wide, narrow = (
        run(model, method, "scatter", counts={"scatter": 0.5, "controls": True}, dispersion=given)
        for given in (None, 1)
    )
    if wide:
        assert wide.says & {"widened", "beta-binomial"}
        assert not narrow.says & {"widened", "beta-binomial"}
        assert half_widths(wide.table)[0] > 1.2 * half_widths(narrow.table)[0]


@pytest.mark.parametrize(("model", "method"), COSTLY)
def test_controls_a_ceiling_scatter_and_an_absolute_p_together(model, method):
    # Pooled groups with scatter are slow to sample. test_assays.py sees that they get its model.
    shifts, scatter = ((1, 2), 0) if "pooled" in method else ((1,), 0.8)
    counts = {"floor": 0.2, "ceiling": 0.9, "controls": True, "scatter": scatter}
    answer = run(model, method, "all", 0.55, shifts, counts, ceiling=0.9, absolute=True)
    require_near(answer.table, true_level(0.5, shifts))
    assert [answer.floor, answer.ceiling] == pytest.approx([0.2, 0.9], abs=0.02)
    is_wide = half_widths(answer.table).min() > 0.15
    assert is_wide == bool(answer.says & {"widened", "beta-binomial"}) == bool(scatter)


@pytest.mark.parametrize("method", ["mle", "mrr1", "posterior", "robust posterior"])
def test_a_models_bounds_hold(method):
    model, data = own_model(width=(0.7, 10)), assay(controls=True)
    if "posterior" in method:
        options = {"prior": OWN_PRIOR, "robust": method != "posterior", "dispersion": 1}
        result = bq.posterior(data, model=model, log=True, pointwise=False, **options)
        assert result.prior["width"].min() >= 0.7
        widths = result.posterior["width"].values
    else:
        fit = bq.fit if method == "mle" else lambda *a, **k: bq.mrr1(*a, **k).parametric
        widths = fit(data, model=model, log=True).parameters["width"]
    assert np.min(widths) >= 0.7
    assert np.median(widths) == pytest.approx(0.7, abs=0.01)


@pytest.mark.parametrize("call", [bq.fit, bq.mrr1, bq.posterior])
def test_a_link_beside_a_model_is_refused(call):
    prior = {"prior": OWN_PRIOR} if call is bq.posterior else {}
    with pytest.raises(bq.InputError, match="link is 'probit'"):
        call(assay(), link="probit", model=own_model(), **prior)


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: bq.posterior(assay(), pool=True), "pool is True; the data have only one"),
        (lambda: bq.posterior(assay(shifts=(1, 2)), pool=True, robust=True), "pool is True"),
        (lambda: bq.posterior(assay(), dispersion=2), "dispersion is 2"),
        (
            lambda: bq.posterior(assay(), model=logistic, prior=OWN_PRIOR, direction="rising"),
            "direction is 'rising'",
        ),
        (lambda: bq.posterior(assay(), model=logistic, prior=OWN_PRIOR | {"top": 1}), "'top'"),
        (lambda: bq.mrr1(assay()).quantile(interval="profile"), "interval is 'profile'"),
        (
            lambda: bq.fit(assay(controls=True), model=logistic, log=True).quantile(
                interval="fieller"
            ),
            "fieller",
        ),
        (lambda: bq.mrr1(assay(shifts=(1, 2))).potency(), "Potency"),
        (
            lambda: bq.fit(assay(shifts=(1, 2), controls=True), log=True).quantile(
                interval="exact"
            ),
            "interval is 'exact'",
        ),
        (lambda: bq.fit(assay(), model=lambda x, floor=0.1: floor + 0 * x, floor=0.1), "floor is"),
    ],
)
def test_what_cannot_take_effect_is_refused_by_name(call, word):
    with pytest.raises(bq.InputError, match=word):
        call()


@pytest.mark.parametrize("call", [bq.fit, bq.mrr1, bq.local_fit])
def test_every_fit_is_the_one_result(call):
    fit = call(assay(floor=0.2, controls=True), log=True)
    assert type(fit) is bq.Fit
    assert fit.predict([0, LOCATION]) == pytest.approx([0.2, 0.6], abs=0.02)
    row = fit.probability(LOCATION, side="lower").iloc[0]
    assert 0.52 < row.lower < row.estimate < row.upper == 1
    assert fit.aic == 2 * (fit.df - fit.loglik)
    assert fit.quantile().note[0].codes == ("relative",)


def test_a_model_with_a_background_of_its_own_gets_no_second_floor():
    def with_background(level, background=0.0, middle=1.0, width=1.0):
        return background + (1 - background) * logistic(level, middle, width)

    model = bq.Model(with_background, bounds={"background": (0, 1)})
    data = assay(floor=0.2, controls=True)
    own, link = bq.fit(data, model=model, log=True), bq.fit(data, log=True)
    assert (own.floor, own.df) == (0, 3)
    assert (own.parameters["background"], own.loglik) == pytest.approx((link.floor, link.loglik))
