"""Fit a real assay, run a sequential test against it, and compare six designs."""

import numpy as np

import bquantal as bq
from bquantal.designs import AdaptiveMLE, Neyer, RepeatedMLE, RobbinsMonro

# Flour beetles killed by five hours of carbon disulphide; the level is log10(mg/l).
# Bliss (1935), "The calculation of the dosage-mortality curve", Annals of Applied Biology 22, 134.
beetles = bq.Data(
    level=[1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839],
    responses=[6, 13, 18, 28, 52, 53, 61, 60],
    trials=[59, 60, 62, 56, 63, 59, 62, 60],
)
fit = bq.fit(beetles)
print("1. Bliss's beetles", *fit.describe(), "L50 and L99, with 95% profile intervals:", sep="\n")
print(fit.quantile([0.5, 0.99]).round(4).to_string(index=False))

print("\n2. A sequential test of 30 simulated beetles, from a poor guess")
test = bq.Experiment(Neyer(location=1.70, scale=0.03, resolution=0.005))
for draw in np.random.default_rng(1).random(30):
    test.tell(draw < fit.predict(test.ask()))
print(
    " ".join(
        f"{x:g}{'+' if y else '-'}"
        for x, y in zip(test.data.level, test.data.responses, strict=True)
    )
)
print(test)

print("\n3. Six rules at the fitted curve's slope, started at L50 and 10 scales below it")
slope = 1 / (4 * fit.scale)
designs = {}
for start, level in {"good": fit.location, "bad": fit.location - 10 * fit.scale}.items():
    fake = bq.FakeData([level, level], [1, 0])
    for link in ("logit", "probit", "cauchit"):
        scale = bq.matched_scale(link, slope)
        designs[f"{link} MLE, {start} start"] = RepeatedMLE(link=link, scale=scale, prior=fake)
    designs[f"adaptive MLE, {start} start"] = AdaptiveMLE(scale=fit.scale, prior=fake)
    designs[f"Robbins-Monro, {start} start"] = RobbinsMonro(slope=slope, prior=fake)
    designs[f"Bayesian, {start} start"] = bq.designs.Bayesian(location=level, scale=fit.scale)
print(bq.compare(designs, {"beetles": fit}, runs=40, replications=1000))
