"""The first answer in a new process: with an empty cache, and with one that has been used."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

from processes import python
from timing import heading, report, seconds, side_by_side

FIRST_CALLS = """
import sys, time, arviz, numpy as np, bquantal as bq
from bquantal import fit, mrr1, posterior, simulate
random = np.random.default_rng(int(sys.argv[1]))
level = np.geomspace(1, 20, random.integers(6, 15))
data = bq.Data(level, random.binomial(20, level**2 / (level**2 + 16)), 20)
design = bq.designs.Neyer(location=random.normal(10), scale=1)
for call in (
    lambda: fit(data, log=True).quantile(0.9),
    lambda: mrr1(data, log=True),
    lambda: posterior(data, log=True),
    lambda: simulate(design, bq.Curve("probit", 10.5, 1), 30, 1000),
):
    start = time.perf_counter()
    call()
    print(time.perf_counter() - start)
"""
SCRIPT = """
import sys, pandas as pd, statsmodels.api as sm
table = pd.read_csv(sys.argv[1])
outcomes = pd.concat([table.dead, table.n - table.dead], axis=1)
print(sm.GLM(outcomes, sm.add_constant(table.dose), family=sm.families.Binomial()).fit().params)
"""
QUICKSTART = Path(__file__).resolve().parents[1] / "examples/quickstart.py"


def first_calls(folder):
    """Each process has other data."""
    first, *later = (
        list(map(float, python(folder, "-c", FIRST_CALLS, str(seed)).printed.split()))
        for seed in range(4)
    )
    later = list(map(statistics.median, zip(*later, strict=True)))
    heading("First calls in a later process, imports apart. Wall time", "at first")
    for case in zip(
        ("fit and interval", "mrr1", "posterior", "simulate"), later, first, strict=True
    ):
        report(*case)
    report("together", sum(later), sum(first), 1 / 8)


def commands(folder):
    Path(folder, "assay.csv").write_text("dose,dead,n\n1,2,20\n2,7,20\n3,13,20\n4,18,20\n")
    command = partial(partial, python, folder, "-m", "bquantal")
    command("new", "test.jsonl", "--location", "10", "--scale", "1")()
    for outcome in "011010010110":
        command("tell", "test.jsonl", outcome)()
    targets = {"fit assay.csv": 0.8, "tell test.jsonl 1": 0.8, "undo test.jsonl": 0.8}
    targets |= {"status test.jsonl": 1, "ask test.jsonl": 1}
    heading("Whole processes, from their second use on. Wall time", "script")
    *ours, script = side_by_side(
        *(command(*line.split()) for line in targets),
        partial(python, folder, "-c", SCRIPT, "assay.csv"),
    )
    for (line, target), timing in zip(targets.items(), ours, strict=True):
        report(f"bquantal {line}", timing.wall, script.wall, target)


def quickstart(folder):
    first, *later = (python(folder, QUICKSTART, cache="quickstart").seconds for _ in range(4))
    print(f"\nThe README's example, whole: {seconds(first)} at first (target 20 s),", end=" ")
    print(f"and {seconds(statistics.median(later))} after that (target 4 s)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        first_calls(scratch)
        commands(scratch)
        quickstart(scratch)
