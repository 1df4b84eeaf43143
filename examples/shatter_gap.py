"""An armour test with a shatter gap: penetration rises with velocity, falls, and rises again.

The shots are simulated, over the 1432 to 2773 ft/s of Nottingham, Birch and Bodt (1999), whose own
are not public. A logit reports one V50 where there are three. Saves shatter_gap.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import bquantal as bq

truth = bq.ShatterGap(intact=(1700, 60), transition=(2050, 50), shattered=(2450, 70))
random = np.random.default_rng(0)
velocity = random.uniform(1432, 2773, 200)
shots = bq.Data(velocity, random.random(200) < truth.predict(velocity))

robust = bq.mrr1(shots)
model = bq.fit(shots, model=bq.ShatterGap())
print(robust.parametric, robust, model, sep="\n\n")

band, v50 = robust.band(), robust.quantile(0.5)
figure, ax = plt.subplots(figsize=(8, 5), layout="constrained")
ax.plot(shots.level, shots.responses, "|", color="grey", label="simulated shots")
ax.plot(band.level, truth.predict(band.level), "k:", label="truth")
ax.plot(band.level, robust.parametric.predict(band.level), "C1--", label="logit")
ax.plot(band.level, model.predict(band.level), "C2", label="shatter-gap model")
ax.plot(band.level, band.estimate, "C0", label="MRR1, 95% band and V50s")
ax.fill_between(band.level, band.lower, band.upper, alpha=0.15)
ax.errorbar(v50.estimate, v50.p, xerr=[v50.estimate - v50.lower, v50.upper - v50.estimate], fmt="o")
ax.set(xlabel="velocity (ft/s)", ylabel="probability of penetration")
figure.legend(loc="outside upper center", ncols=3, frameon=False)
figure.savefig("shatter_gap.png", dpi=110)
