"""Fits against R's glm, dose.p, Fieller's limits, profile limits and brglm2."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import LINKS

import bquantal as bq


def reference_curves(shared):
    for curve in json.loads((shared / "data/reference.json").read_text())["curves"]:
        table = pd.read_csv(shared / f"data/{curve['dataset']}.csv")
        if curve["group"]:
            table = table[table.group == curve["group"]]
        log = curve["transform"] != "none"
        per_unit = np.array([1, np.log(10) if curve["transform"] == "log10" else 1])
        yield curve, bq.read(table[table.level > 0] if log else table), log, per_unit


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


def check_coefficients(fit, entry, per_unit):
    close(fit.coefficient_vector * per_unit, [entry["intercept"], entry["slope"]])
    close(fit.covariance * np.outer(per_unit, per_unit), entry["cov"])


@pytest.mark.parametrize("link", LINKS)
def test_maximum_likelihood(link, shared):
    checked = 0
    for curve, data, log, per_unit in reference_curves(shared):
        (entry,) = (entry for entry in curve["mle"] if entry["link"] == link)
        fit = bq.fit(data, link, log=log, dispersion=1)
        check_coefficients(fit, entry, per_unit)
        for name in ("loglik", "deviance", "pearson", "df_residual"):
            close(getattr(fit, name), entry[name])
        for dose in entry["ed"]:
            profile, fieller, delta = (
                fit.quantile(dose["p"], interval=name)[["estimate", "lower", "upper"]].to_numpy()[0]
                for name in ("profile", "fieller", "delta")
            )
            lower, upper = dose["profile"]
            open_below = 0 if log else -np.inf
            limits = [open_below if lower is None else lower, np.inf if upper is None else upper]
            close(profile, [dose["level"], *limits])
            if dose["fieller_set"] == "interval":
                close(fieller[1:], dose["fieller"])
            else:
                open_sides = np.isin(fieller[1:], [open_below, np.inf]).sum()
                assert open_sides == (2 if dose["fieller_set"] == "whole_line" else 1)
                assert fieller[1] < fieller[0] < fieller[2]
            width = np.diff(np.log(delta[1:]) / per_unit[1] if log else delta[1:])
            close(width, 2 * 1.95996398454 * dose["se_x"])
            checked += 1
    assert checked == 76


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_firth(link, shared):
    for curve, data, log, per_unit in reference_curves(shared):
        (entry,) = (e for e in curve["firth"] if (e["link"], e["type"]) == (link, "MPL_Jeffreys"))
        check_coefficients(
            bq.fit(data, link, log=log, method="firth", dispersion=1), entry, per_unit
        )
