"""`bq.read` against `pandas.read_csv`, and how often it asks about a column.

Usage: python benchmarks/reading.py [speed | questions [data sets]]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from timing import heading, report, side_by_side

import bquantal as bq

ROWS = 1_000_000


def large_files(random):
    level = random.lognormal(2, 0.5, ROWS)
    chance = expit(3 * (np.log(level) - 2))
    result = random.binomial(1, chance)
    counts = pd.DataFrame({"dose": level.round(2), "dead": random.binomial(20, chance), "n": 20})
    shots = pd.DataFrame({"shot": np.arange(ROWS), "velocity": level.round(3), "result": result})
    strain = np.char.add("strain ", random.integers(50, size=ROWS).astype(str))
    times = pd.date_range("2026-01-01", periods=ROWS, freq="s")
    yield "counts", counts, {}
    yield "0 and 1, with 17 digits", pd.DataFrame({"level": level, "response": result}), {}
    yield "yes and no, numbered", shots.assign(result=np.where(result, "yes", "no")), {}
    yield "counts in 50 groups", counts.assign(strain=strain), {}
    yield "counts in 1,000 numbered groups", counts.assign(group=np.arange(ROWS) // 1000), {}
    yield "semicolons and decimal commas", counts, {"sep": ";", "decimal": ","}
    unused = {"rep": random.integers(4, size=ROWS), "humidity": random.normal(50, 5, ROWS).round(1)}
    yield "with a time and two unused columns", shots.assign(time=times, **unused), {}


def speed():
    heading(f"{ROWS:,} rows, CPU time", "read_csv")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.csv"
        for name, table, form in large_files(np.random.default_rng(0)):
            table.to_csv(path, index=False, **form)
            ours, peer = side_by_side(partial(bq.read, path), partial(pd.read_csv, path, **form))
            report(name, ours.cpu, peer.cpu, 3)


def assay(random, shift, scatter=0.0, floor=0.0):
    """Six doses in four replicates, probit in the log."""
    dose = np.repeat(2.0 ** np.arange(6), 4)
    z = np.log2(dose) - 2.5 + shift(len(dose)) + scatter * random.normal(size=len(dose))
    dead = random.binomial(20, floor + (1 - floor) * ndtr(z))
    return pd.DataFrame({"dose": dose, "dead": dead, "n": 20})


def staircase(random, shift, runs):
    """Up and down, in steps of one standard deviation."""
    level, rows = 100 + random.integers(-2, 3), []
    for threshold in random.normal(100, 1, runs) - shift(runs):
        rows.append((level, int(level > threshold)))
        level += -1 if level > threshold else 1
    return pd.DataFrame(rows, columns=["load", "result"])


def shots(random, shift, runs):
    level = random.normal(100, 1.5, runs)
    result = random.binomial(1, ndtr(level - 100 + shift(runs)))
    return pd.DataFrame({"velocity": level, "result": result})


DESIGNS = {
    "assay, 24 rows of 20": assay,
    "the same with extra scatter": partial(assay, scatter=0.4),
    "the same with a floor": partial(assay, floor=0.2),
    "staircase of 20": partial(staircase, runs=20),
    "staircase of 60": partial(staircase, runs=60),
    "12 shots": partial(shots, runs=12),
    "40 shots": partial(shots, runs=40),
    "300 shots": partial(shots, runs=300),
}


def is_asked(table):
    try:
        bq.read(table)
    except bq.InputError:
        return True
    return False


def harmless(design, random):
    table = design(random, np.zeros)
    rows = len(table)
    return table.assign(
        operator=random.choice(["Ann", "Bo"], rows),
        rep=random.integers(1, 5, rows),
        date=np.char.add("2026-03-0", (1 + 3 * np.arange(rows) // rows).astype(str)),
        humidity=random.normal(50, 5, rows).round(1),
    )


def harmful(design, random):
    """Two operators, whose thresholds lie two standard deviations apart."""
    sides = random.integers(2, size=1000)
    table = design(random, lambda rows: 2.0 * sides[:rows] - 1)
    return table.assign(operator=np.array(["Ann", "Bo"])[sides[: len(table)]])


def questions(count=500):
    print(f"\nPer cent of {count} data sets that stop with a question")
    print(f"{'':30} {'four harmless columns':>22} {'a shift of 2 sd':>16}")
    for name, design in DESIGNS.items():
        random = np.random.default_rng(1)
        alarms, found = (
            100 * np.mean([is_asked(kind(design, random)) for _ in range(int(count))])
            for kind in (harmless, harmful)
        )
        print(f"{name:30} {alarms:22.1f} {found:16.0f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] != ["questions"]:
        speed()
    if sys.argv[1:2] != ["speed"]:
        questions(*sys.argv[2:])
