"""Two tests of the same simulated armour, which has a shatter gap. Saves hidden-crossing.png.

Neyer's design settles on the highest V50. The robust design finds the lowest.
"""

import matplotlib.pyplot as plt
import numpy as np

import bquantal as bq

truth, limits = bq.ShatterGap((1700, 60), (2050, 50), (2450, 70)), (1400, 2800)
words = {"level_name": "velocity", "unit": "ft/s", "outcomes": ("penetration", "stop")}
neyer = bq.Experiment(bq.designs.Neyer(location=limits, scale=100, limits=limits), **words)
robust = bq.Experiment(bq.designs.Robust(limits=limits), **words)
for specimen in np.random.default_rng(1).random(40):
    for test in neyer, robust:
        test.tell(specimen < truth.predict(test.ask()))
print(neyer.estimate(interval="profile"), robust, sep="\n\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.3), sharex=True, layout="constrained")
velocity = np.linspace(*limits, 200)
for ax in left, right:
    ax.plot(velocity, truth.predict(velocity), "k:", linewidth=1.2, label="truth")
shown = {"show": "curve", "confidence": 0.9, "legend": "below"}
bq.plot(robust, right, **shown).set_title("The robust design, 40 shots")
bq.plot(neyer, left, interval="profile", **shown).set_title("Neyer's design, 40 shots")
figure.savefig("hidden-crossing.png", dpi=110)
