"""A bioassay that the logit does not fit: deaths at six doses of deguelin. Saves deguelin.png.

The table is from Morgan (1992), Analysis of Quantal Response Data, Table 3.9, as the R package drc
distributes it.
"""

import matplotlib.pyplot as plt
import numpy as np

import bquantal as bq

dose = 10 ** np.array([0.71, 1.00, 1.31, 1.48, 1.61, 1.70])
data = bq.Data(dose, responses=[16, 18, 34, 47, 47, 48], trials=[49, 48, 48, 49, 50, 48])

robust = bq.mrr1(data, log=True)
print(robust.parametric, robust, sep="\n\n")

band = robust.band()
figure, ax = plt.subplots(layout="constrained")
ax.plot(data.level, data.responses / data.trials, "ko", label="observed")
ax.plot(band.level, robust.parametric.predict(band.level), "C1--", label="logit")
ax.plot(band.level, band.estimate, "C0", label=f"MRR1 (mixing {robust.mixing:.2f}), 95% band")
ax.fill_between(band.level, band.lower, band.upper, alpha=0.15)
ax.set(xlabel="dose of deguelin", ylabel="share killed", xscale="log")
ax.set_xticks([5, 10, 20, 50], ["5", "10", "20", "50"])
ax.minorticks_off()
ax.legend()
figure.savefig("deguelin.png", dpi=110)
