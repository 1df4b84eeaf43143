"""Fit a real assay, run a sequential test to a bound that holds, and compare two designs."""

import numpy as np

import bquantal as bq

# Flour beetles killed by five hours of carbon disulphide.
# Bliss (1935), "The calculation of the dosage-mortality curve", Annals of Applied Biology 22, 134.
beetles = bq.Data(
    level=[49.06, 52.99, 56.91, 60.84, 64.76, 68.69, 72.61, 76.54],
    responses=[6, 13, 18, 28, 52, 53, 61, 60],
    trials=[59, 60, 62, 56, 63, 59, 62, 60],
)
fit = bq.fit(beetles, "probit")
print("1. Bliss's 481 beetles, with 95% intervals")
for row in fit.quantile([0.5, 0.9]).itertuples():
    print(f"   {row.p:.0%} die at {row.estimate:.1f} mg/l ({row.lower:.1f} to {row.upper:.1f})")

print("\n2. Neyer's test on 30 simulated beetles like them, from a poor guess (+ died, - lived)")
neyer = bq.designs.Neyer(p=0.9, location=50, scale=5, resolution=1)
test = bq.Experiment(neyer)
for draw in np.random.default_rng(1).random(30):
    test.tell(draw < fit.predict(test.ask()))
runs = [f"{x:g}{'-+'[int(y)]}" for x, y in zip(test.data.level, test.data.responses, strict=True)]
print("  ", *runs[:15], "\n  ", *runs[15:])
bound = test.estimate(side="upper").upper[0]
print(f"   With 95% confidence, 90% die at {bound:.1f} mg/l: a bound calibrated to this design")

print("\n3. The error in that 90% level, over 1,000 such tests")
bayesian = bq.designs.Bayesian(p=0.9, location=50, scale=5, resolution=1, link="probit")
for design in neyer, bayesian:
    error = bq.simulate(design, fit, 30, 1000, progress=False).summary()["rmse"]
    print(f"   {type(design).__name__:8} {error:.1f} mg/l, root mean square")
