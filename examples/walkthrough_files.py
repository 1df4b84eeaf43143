"""Simulates the six files of docs/walkthroughs, and saves them in the current folder."""

from pathlib import Path

import numpy as np

import bquantal as bq


def save(name, *lines):
    Path(name).write_text("\n".join(lines) + "\n", "utf-8")
    print(f"{name}: {len(lines)} lines")


def initiators(random):
    """Thresholds are normal, with a mean of 620 mA and a standard deviation of 30."""
    test, rows = bq.Experiment(bq.designs.Neyer(location=600, scale=40, resolution=5)), []
    for shot, threshold in enumerate(random.normal(620, 30, 40), 1):
        current = test.ask()
        test.tell(current > threshold)
        rows.append(f"{shot},{current:g},{'fire' if current > threshold else 'no fire'}")
    save("initiators.csv", "Shot,Current (mA),Result", *rows)


def panel(random):
    """V50 is 510 m/s, with a standard deviation of 15. The gun misses its aim by about 5."""
    aimed, rows = 500, []
    for shot in range(1, 23):
        measured, fair = round(random.normal(aimed, 5)), shot not in (6, 15)
        through = not fair or measured > random.normal(510, 15)
        rows.append(f"{shot},{aimed},{measured},{'CP' if through else 'PP'},{'NY'[fair]}")
        aimed += fair * (-15 if through else 15)
    heading = "Shot,Aimed velocity (m/s),Measured velocity (m/s),Result,Fair hit"
    save("panel.csv", heading, *rows)


def coupons(random):
    """Strengths are normal, with a mean of 385 MPa and a standard deviation of 12."""
    stress, rows = 400, []
    for number, strength in enumerate(random.normal(385, 12, 28), 1):
        broke = stress > strength
        cycles = round(10 ** random.uniform(5.6, 6.8), -3) if broke else 1e7
        rows.append(f"{number},{stress},{cycles:.0f},{'Failure' if broke else 'Runout'}")
        stress += -10 if broke else 10
    save("coupons.csv", "Specimen,Stress amplitude (MPa),Cycles,Outcome", *rows)


def larvae(random):
    """LC50 is 0.8 mg/L in the laboratory strain, and 9 on a shallower curve in the field strain."""
    rows = []
    for strain, lc50, scale, lowest in ("laboratory", 0.8, 0.45, 0.125), ("field", 9, 0.7, 2):
        curve = bq.Curve("logit", lc50, scale, log=True)
        rows.append(f"{strain},0,60,0")
        for dose in lowest * 2.0 ** np.arange(6):
            rows.append(f"{strain},{dose:g},60,{random.binomial(60, curve.predict(dose))}")
    save("larvae.csv", "Strain,Concentration (mg/L),Exposed,Dead", *rows)


def wells(random):
    """Each copy is amplified with a chance of 0.4, so 95% are detected at 7.5 copies."""
    rows = []
    for copies in np.repeat([1, 2, 4, 8, 16, 32], 20):
        found = random.poisson(0.4 * copies)
        cq = f"{random.normal(38 - np.log2(found), 0.3):.2f}" if found else "Undetermined"
        rows.append(f"{copies},{cq}")
    save("wells.csv", "Copies,Cq", *rows)


def gratings(random):
    """One of two intervals is chosen. Halfway from guessing to 98% correct is at 2% contrast."""
    curve = bq.Curve("logit", 2, 0.3, log=True, floor=0.5, ceiling=0.98)
    rows = [
        f"{contrast:g},{random.binomial(60, curve.predict(contrast))},60"
        for contrast in (0.7, 1, 1.4, 2, 2.8, 4, 5.6, 11)
    ]
    save("gratings.csv", "Contrast (%),Correct,Trials", *rows)


for simulate in initiators, panel, coupons, larvae, wells, gratings:
    simulate(np.random.default_rng(1))
