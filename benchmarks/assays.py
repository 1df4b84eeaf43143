"""Many groups, a large file and whole commands, against statsmodels and pandas."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fits import peer
from timing import heading, report, side_by_side

import bquantal as bq

SCRIPT = """
import sys, pandas as pd, statsmodels.api as sm
table = pd.read_csv(sys.argv[1])
outcomes = pd.concat([table.dead, table.n - table.dead], axis=1)
print(sm.GLM(outcomes, sm.add_constant(table.dose), family=sm.families.Binomial()).fit().params)
"""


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


def reading(rows=1_000_003):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"dose": random.lognormal(1, 0.8, rows), "dead": random.integers(0, 2, rows)}
    )
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "assay.csv"), index=False)
        heading("A clean file, which pandas reads without checks. Wall time", "read_csv")
        a, b = side_by_side(partial(bq.read, path), partial(pd.read_csv, path), rounds=3)
        report(f"read, {rows:,} rows", a.wall, b.wall)


def commands():
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": folder}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)

        def python(*arguments):
            subprocess.check_output([sys.executable, *arguments], cwd=folder, env=environment)

        Path(folder, "assay.csv").write_text("dose,dead,n\n1,2,20\n2,7,20\n3,13,20\n4,18,20\n")
        command = partial(partial, python, "-m", "bquantal")
        command("new", "test.jsonl", "--location", "10", "--scale", "1")()
        heading("Whole processes, from their second use on. Wall time", "script")
        fit, ask, script = side_by_side(
            command("fit", "assay.csv"),
            command("ask", "test.jsonl"),
            partial(python, "-c", SCRIPT, "assay.csv"),
        )
        report("bquantal fit", fit.wall, script.wall, 1)
        report("bquantal ask", ask.wall, script.wall, 1)


if __name__ == "__main__":
    many_groups()
    reading()
    commands()
