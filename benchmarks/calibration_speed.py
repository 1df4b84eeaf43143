"""What calibration costs for a 40-run test, compiling aside."""

import time
from itertools import count

from calibration import DESIGNS
from timing import heading, seconds

import bquantal as bq

TRUTH = bq.Curve("probit", 10.5, 1.2)
# A design with another guess has no calibration yet, and needs no compile.
locations = count(10, 0.001)


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def times(name):
    def design():
        return getattr(bq.designs, name)(p=0.7, location=next(locations), scale=1, link="probit")

    test = bq.Experiment(design())
    for response in bq.simulate(test.design, TRUTH, 40, 1, paths=True, progress=False).responses[0]:
        test.tell(response)
    found = [timed(test.estimate), timed(lambda: test.estimate(p=0.99)), timed(test.estimate)]
    fresh, before = design(), "credible" if name == "Bayesian" else "profile"
    for interval in ("calibrated", "calibrated", before):
        options = {"confidence": 0.9, "interval": interval, "progress": False}
        found.append(timed(lambda options=options: bq.simulate(fresh, TRUTH, **options)))
    return found


if __name__ == "__main__":
    heading("Calibrated estimates, and simulate with 10,000 tests", "")
    columns = ["first", "other p", "again", "simulate", "again", "uncalibrated"]
    print(f"{'':14}" + "".join(f"{column:>14}" for column in columns))
    for name in DESIGNS:
        times(name)
        print(f"{name:14}" + "".join(f"{seconds(each):>14}" for each in times(name)), flush=True)
