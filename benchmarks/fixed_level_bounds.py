"""How often a one-sided 95% bound on L_p misses in a small assay, by r* and by the plain profile.

r* was first tried on TUNING, which `--tuning` measures. Try changes on those designs only:
FRESH is a test for as long as no choice rests on it. Name links to run only those.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import bquantal as bq

# The cauchit needs several starts for each maximum, and so takes far longer.
DATA_SETS = {"logit": 8000, "probit": 8000, "cloglog": 8000, "cauchit": 1000}
SHARES = np.array([0.01, 0.1, 0.5, 0.9, 0.999])
LINKS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cloglog": stats.gumbel_l,
    "cauchit": stats.cauchy,
}
# The number of levels, the trials at each, and the range of the true probability across them.
# Each data set shifts its levels at random, so that no figure hangs on one lattice of outcomes.
TUNING = ((5, 10, 0.1, 0.9), (20, 1, 0.05, 0.95), (40, 1, 0.05, 0.95))
FRESH = (
    (5, 10, 0.05, 0.8),
    (4, 6, 0.15, 0.9),
    (3, 20, 0.25, 0.85),
    (8, 5, 0.03, 0.97),
    (6, 25, 0.1, 0.95),
    (20, 1, 0.1, 0.9),
    (40, 1, 0.03, 0.9),
)


def assays(link, design):
    """Data sets as groups, from the curve with location 0 and scale 1."""
    levels, trials, *chances = design
    random = np.random.default_rng([levels, trials, int(100 * chances[0]), *link.encode()])
    count, (low, high) = DATA_SETS[link], LINKS[link].ppf(chances)
    shift = random.uniform(-0.1, 0.1, (count, 1)) * (high - low)
    level = (np.linspace(low, high, levels) + shift).ravel()
    responses = random.binomial(trials, LINKS[link].cdf(level))
    return bq.Data(level, responses, trials, np.repeat(range(count), levels))


def measure(link, design):
    """Misses and open bounds in per cent of the data sets that have a fit."""
    fits = bq.fit(assays(link, design), link)
    for interval in ("profile", "r*"):
        # The limits of a 90% interval are the two one-sided 95% bounds.
        table = fits.quantile(SHARES, 0.9, interval=interval).dropna()
        truth = LINKS[link].ppf(table["p"])
        for side, sign in (("lower", 1), ("upper", -1)):
            verdicts = {"miss": sign * (table[side] - truth) > 0, "open": np.isinf(table[side])}
            yield (
                (100 * pd.DataFrame(verdicts).groupby(table["p"]).mean())
                .reset_index()
                .assign(
                    link=link,
                    design="{} x {}, {} to {}".format(*design),
                    interval=interval,
                    side=side,
                    unfitted=100 * len(fits.failures) / len(fits),
                )
            )


def report(cells):
    def show(title, table):
        print(f"\n{title}\n{table.round(1).to_string()}")

    def by(index, columns, how, values="miss"):
        return cells.pivot_table(values, index, columns, how, sort=False)

    show("Each side's misses (%)", by(["link", "design", "interval"], ["side", "p"], "mean"))
    show("Mean misses (%)", by(["interval", "side"], "p", "mean"))
    show("Worst misses (%)", by("link", "interval", "max"))
    show("Worst misses (%)", by("design", ["interval", "link"], "max"))
    show("Open bounds (%)", by("link", "interval", "mean", "open"))
    show("No fit (%)", by("design", "link", "mean", "unfitted"))
    over = cells.assign(over=cells["miss"] > 6).groupby(["interval", "link"])["over"]
    show("Cells over 6%", over.agg(["sum", "size"]))


if __name__ == "__main__":
    designs = TUNING if "--tuning" in sys.argv else FRESH
    links = [word for word in sys.argv[1:] if word != "--tuning"] or LINKS
    report(pd.concat(part for link in links for each in designs for part in measure(link, each)))
