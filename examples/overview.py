"""The manual's first figure: a simulated test, and a robust fit of made-up armour data."""

import matplotlib.pyplot as plt
import numpy as np

import bquantal as bq

design = bq.designs.Bayesian(p=0.9, location=8, scale=1)
test = bq.Experiment(design, level_name="current", unit="mA", outcomes=("fire", "no fire"))
for threshold in np.random.default_rng(3).normal(10, 1, 40):
    test.tell(test.ask() > threshold)
velocity, penetrations = np.arange(1500, 2701, 200), [0, 8, 18, 6, 2, 12, 20]
robust = bq.mrr1(bq.Data(velocity, penetrations, trials=20, name="velocity", unit="ft/s"))
print(test, robust, sep="\n\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.5), layout="constrained")
bq.plot(test, left, legend="below").set_title("A Bayesian test for L90")
bq.plot(robust, right, legend="below")
right.set(title="A model-robust fit", ylabel="probability of penetration")
figure.savefig("overview.png", dpi=110)
