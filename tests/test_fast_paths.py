"""Each fast special case gives what the general path gives.

The batch is compared with single fits in test_assays.py, the grid with NUTS's reference in
test_bayesian_design.py, and the simulator with the live test in test_design_contract.py.
"""

import numpy as np
import pytest
from scipy import special

import bquantal as bq
from bquantal.core.axis import Axis
from bquantal.inference.likelihood.model_fit import BoundedLinkFit
from bquantal.inference.likelihood.parametric import Parametric
from bquantal.inference.problem import Options, prepare


@pytest.mark.parametrize("link", ["logit", "cauchit"])
def test_the_line_and_its_tangents_are_the_general_fit_and_profile(link):
    random = np.random.default_rng(0)
    for _ in range(12):
        level = np.sort(random.normal(3, 2, 7))
        chance = special.expit(random.choice([-1, 0.3, 1]) * (level - 3))
        data = bq.Data(level, random.binomial(15, chance), 15)
        fast, general = (
            bq.fit(data, link),
            bq.Fit(BoundedLinkFit(prepare(data, Options.checked(link)))),
        )
        np.testing.assert_allclose(fast.coefficient_vector, general.coefficient_vector, rtol=1e-5)
        np.testing.assert_allclose(fast.covariance, general.covariance, rtol=1e-4)
        for ask in (lambda fit: fit.quantile([0.5, 0.9]), lambda fit: fit.probability([0, 3])):
            np.testing.assert_allclose(ask(fast).iloc[:, :4], ask(general).iloc[:, :4], rtol=1e-4)


def test_the_logits_closed_form_is_its_derivatives():
    inference = bq.fit(bq.Data([1, 2, 3, 4], [2, 7, 13, 18], 20)).inference
    x = Axis(1, 3).x_at(np.linspace(-2, 3, 9))
    for fast, general in zip(inference.expand(x), Parametric.expand(inference, x), strict=True):
        np.testing.assert_allclose(fast, general, atol=1e-10)
