"""The README's figure: a simulated sequential test, and a robust fit of made-up armour data."""

import matplotlib.pyplot as plt
import numpy as np

import bquantal as bq

test = bq.Experiment(bq.designs.Bayesian(p=0.9, location=8, scale=1.5, link="probit"))
for threshold in np.random.default_rng(3).normal(10, 1, 40):
    test.tell(test.ask() > threshold)
robust = bq.mrr1(bq.Data(np.arange(1500, 2701, 200), [0, 8, 18, 6, 2, 12, 20], trials=20))
print(test, robust, sep="\n\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(13, 3.8), layout="constrained")
bq.plot(test, left).set_title("A Bayesian test for L90")
bq.plot(robust, right).set(title="A model-robust fit", xlabel="velocity, ft/s")
figure.savefig("overview.png", dpi=100)
