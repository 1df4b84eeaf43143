"""Every public call and command, cold and warm, with peak memory; then every peer benchmark.

Usage: python benchmarks/everything.py [--no-peers] [part of a case's name ...]

Each case runs in two fresh processes, the first with an empty cache. A call is timed once its
inputs exist and the package's modules are imported; a command is timed whole.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from processes import python
from timing import seconds

PEERS = [
    *("first_answer", "fits", "intervals", "assays", "reading"),
    *("simulation", "bayesian_speed", "robust_speed", "classical"),
]
SETUP = """
import time, numpy as np, bquantal as bq
from bquantal import *
from bquantal.designs import *

def assay(rows, trials=1, groups=None):
    random = np.random.default_rng(rows)
    level = random.lognormal(1, 0.8, rows)
    responses = random.binomial(trials, 1 / (1 + (3 / level) ** 2))
    return Data(level, responses, trials, groups and np.arange(rows) % groups)

def run(design, runs, path=None):
    test = Experiment(design, path and f"{time.time_ns()}.jsonl")
    for threshold in np.random.default_rng(0).lognormal(1, 0.5, runs):
        test.tell(test.ask() > threshold)
    return test

GUESS = dict(p=0.8, location=2, scale=0.7, log=True)
TRUTH = Curve("cloglog", 3, 0.5, log=True)
"""
TIMING = """
for _ in range(2):
    start = time.perf_counter()
    {call}
    print(time.perf_counter() - start)
"""
# Each case is (name, the expression for x, the call).
CALLS = [
    ("fit, 37 rows", "assay(37)", "fit(x, log=True)"),
    ("fit + quantile, probit, 37 rows", "assay(37)", "fit(x, 'probit', log=True).quantile(0.9)"),
    (
        "fit + quantile, cloglog, 9,999,991 rows",
        "assay(9_999_991)",
        "fit(x, 'cloglog', log=True).quantile()",
    ),
    (
        "fit + quantile, cauchit, 30,011 rows",
        "assay(30_011)",
        "fit(x, 'cauchit', log=True).quantile()",
    ),
    ("fit + quantile, Firth, 37 rows", "assay(37)", "fit(x, log=True, method='firth').quantile()"),
    (
        "fit + quantile, floor, 11 rows",
        "assay(11, 40)",
        "fit(x, log=True, floor='estimate').quantile()",
    ),
    ("fit + quantile, 100,003 groups", "assay(700_021, 9, 100_003)", "fit(x, log=True).quantile()"),
    ("probability", "fit(assay(37), log=True)", "x.probability(9, side='lower')"),
    ("potency, 5 groups", "assay(35, 30, 5)", "fit(x, log=True).potency()"),
    ("compare_links, no LOO", "assay(11, 40)", "compare_links(x, log=True, loo=False)"),
    ("fit, ShatterGap, 211 rows", "assay(211)", "fit(x, model=ShatterGap())"),
    ("local_fit, 100,003 rows", "assay(100_003)", "local_fit(x, 0.3, log=True).predict([2, 3])"),
    ("mrr1, 13 rows", "assay(13, 20)", "mrr1(x, log=True)"),
    (
        "mrr1 + quantile, probit, 1,009 rows",
        "assay(1009)",
        "mrr1(x, 'probit', log=True).quantile()",
    ),
    ("posterior, 37 rows", "assay(37)", "posterior(x, link='cloglog', log=True)"),
    ("posterior, 3,001 rows", "assay(3001)", "posterior(x, log=True)"),
    ("posterior, robust, 211 rows", "assay(211)", "posterior(x, log=True, robust=True)"),
    ("posterior, pooled, 5 groups", "assay(35, 30, 5)", "posterior(x, log=True, pool=True)"),
    ("Prior from a Belief", "Belief({0.5: (2, 5), 0.9: (None, 20)})", "Prior(x, log=True)"),
    ("read, 1,000,003 rows", "assay(1_000_003).to_frame().to_csv('a.csv')", "read('a.csv')"),
    ("report of a fit", "fit(assay(11, 40), log=True)", "report(x, 'a.html')"),
    ("report of 503 groups", "fit(assay(3521, 20, 503), log=True)", "report(x, 'a.html')"),
    ("report of a test", "run(Neyer(**GUESS), 30)", "report(x, 'a.html', upper=0.999)"),
    ("plot of a fit", "fit(assay(37), log=True)", "plot(x).figure.savefig('a.png')"),
    *(
        (f"first ask, {name}", f"{name}(**GUESS)", "Experiment(x).ask()")
        for name in ("Bayesian", "RepeatedMLE", "Neyer")
    ),
    *(
        (f"1,000 live runs, {name}", f"{name}(**GUESS)", "run(x, 1000)")
        for name in ("Bayesian", "AdaptiveMLE", "ThreePod")
    ),
    ("1,000 runs in a journal", "RepeatedMLE(**GUESS)", "run(x, 1000, True)"),
    (
        "open a journal of 1,000 runs",
        "run(Bayesian(**GUESS), 1000, True).path",
        "Experiment.open(x)",
    ),
    ("estimate, Bayesian", "run(Bayesian(**GUESS), 30)", "x.estimate()"),
    ("simulate 100,003 tests of 33", "RepeatedMLE(**GUESS)", "simulate(x, TRUTH, 33, 100_003)"),
    ("simulate 257 tests of 1,000", "RepeatedMLE(**GUESS)", "simulate(x, TRUTH, 1000, 257)"),
    ("simulate 1,009 Bayesian tests of 33", "Bayesian(**GUESS)", "simulate(x, TRUTH, 33, 1009)"),
    ("take over earlier data, Joseph", "assay(11, 9)", "Experiment(Joseph(**GUESS), data=x)"),
    (
        "compare 2 designs",
        "{'a': Joseph(**GUESS), 'b': Neyer(**GUESS)}",
        "compare(x, TRUTH, 33, 2003)",
    ),
    ("plan", "Bayesian(**GUESS)", "plan(x, TRUTH, 1.5, replications=500)"),
]
COMMANDS = [
    "fit assay.csv --log",
    "fit assay.csv --robust",
    "fit assay.csv --bayes",
    "report assay.csv --log",
    "new {use}.jsonl --location 10 --scale 1",
    "ask 0.jsonl",
    "tell 0.jsonl 1",
    "status 0.jsonl",
    "run 0.jsonl",
    "undo 0.jsonl",
    "compare --location 10 --scale 1 --replications 500",
    "plan --location 10 --scale 1 --half-width 1 --replications 200",
]


def row(name, first, later, warm=None):
    times = " | ".join(map(seconds, (first.seconds, later.seconds)))
    warm = "" if warm is None else seconds(warm)
    print(f"| {name} | {times} | {warm} | {first.megabytes:.0f} MB |", flush=True)


def time_call(folder, number, name, given, call):
    program = f"{SETUP}\nx = {given}\n{TIMING.format(call=call)}"
    processes = [python(folder, "-c", program, cache=f"call{number}") for _ in range(2)]
    first, later = (each._replace(seconds=float(each.printed.split()[0])) for each in processes)
    row(name, first, later, float(later.printed.split()[1]))


def time_command(folder, number, command):
    lines = (command.format(use=use).split() for use in range(2))
    first, later = (
        python(folder, "-m", "bquantal", *line, cache=f"line{number}") for line in lines
    )
    row(f"`bquantal {command.format(use=0)}`", first, later)


def main(wanted, with_peers):
    def chosen(name):
        return not wanted or any(part in name for part in wanted)

    print("| Case | First ever | A later process | Warm | Peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(CALLS):
            if chosen(case[0]):
                time_call(folder, number, *case)
        Path(folder, "assay.csv").write_text("dose,dead,n\n1,2,20\n2,7,20\n4,13,20\n8,18,20\n")
        for number, command in enumerate(COMMANDS if chosen("bquantal") else []):
            time_command(folder, number, command)
    for name in PEERS if with_peers and not wanted else []:
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=False)


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--no-peers"], "--no-peers" not in sys.argv)
