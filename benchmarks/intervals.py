"""A fit with its interval, against peers that do the same job: R's glm, drc and pybmds.

It needs R with MASS and drc, and pybmds. Each pair must agree before it is timed.
"""

import numpy as np
import pybmds
from pybmds.models.dichotomous import LogLogistic
from r_process import cpu_seconds, in_r, r_with
from timing import heading, report

import bquantal as bq

GLM = "glm(cbind(r, n - r) ~ log(x), family = binomial)"
DRC = 'drm(r / n ~ x, weights = n, fct = {}, type = "binomial")'
# confint profiles the two coefficients. Like L50's two limits, one of them is two searches.
PROFILE = f"m <- {GLM}; suppressMessages(confint(m, 2)); found <- exp(-coef(m)[1] / coef(m)[2])"
DELTA = f'found <- ED({DRC}, 50, interval = "delta", display = FALSE)[1]'


def assay(rows, trials, floor=0.0):
    level = np.append([0.0] * bool(floor), np.geomspace(0.7, 20, rows))
    chance = 1 - (1 - floor) / (1 + (level / 4) ** 2)
    return level, np.random.default_rng(rows).binomial(trials, chance), np.full(len(level), trials)


def ours(columns, p=0.5, **options):
    return bq.fit(bq.Data(*columns), log=True).quantile(p, **options).iloc[0]


def against_r(server, case, columns, peer, repeats):
    for name, values in zip("xrn", columns, strict=True):
        in_r(server, f"{name} <- c({', '.join(map(repr, values.tolist()))})")
    in_r(server, f"{peer}; stopifnot(abs(found / {ours(columns).estimate} - 1) < 0.01)")
    rounds = [
        (cpu_seconds(lambda: ours(columns), repeats), in_r(server, peer, repeats)) for _ in range(7)
    ]
    report(case, *np.median(rounds, axis=0), 0.5)


def against_pybmds(columns):
    level, responses, trials = (values.tolist() for values in columns)

    def peer():
        model = LogLogistic(pybmds.DichotomousDataset(doses=level, ns=trials, incidences=responses))
        model.execute()
        return model.results.bmdl

    def benchmark_dose():
        return ours(columns, 0.1, confidence=0.9).lower

    assert np.isclose(peer(), benchmark_dose(), rtol=0.01)
    rounds = [(cpu_seconds(benchmark_dose, 5), cpu_seconds(peer, 5)) for _ in range(7)]
    report("7 rows of 40, with responding controls", *np.median(rounds, axis=0), 0.5)


def main():
    with r_with("MASS", "drc") as server:
        heading("A fit and a profile interval, CPU time", "glm")
        against_r(server, "6 rows of 30", assay(6, 30), PROFILE, 20)
        against_r(server, "2,000 single specimens", assay(2000, 1), PROFILE, 5)
        heading("The same; drc's interval is by the delta method", "drc")
        against_r(server, "6 rows of 30", assay(6, 30), DELTA.format("LL.2()"), 20)
        case = "7 rows of 40, with responding controls"
        against_r(server, case, assay(6, 40, 0.15), DELTA.format("LL.3u()"), 10)
    heading("A benchmark dose and its profile limits, CPU time", "pybmds")
    against_pybmds(assay(6, 40, 0.15))


if __name__ == "__main__":
    main()
