"""A posterior for 20 animals, with ArviZ's diagnostics."""

import arviz as az
import matplotlib.pyplot as plt

import bquantal as bq

# Deaths among five animals at each log dose (g/ml). Racine et al. (1986), as given in
# Gelman et al., Bayesian Data Analysis, third edition, page 74.
bioassay = bq.Data([-0.86, -0.30, -0.05, 0.73], [0, 1, 3, 5], trials=5)

print("Fieller's interval is open here, and the profile interval is not:")
for interval in ("fieller", "profile"):
    print(f"  {interval}:", bq.fit(bioassay).quantile(0.5, interval=interval).iloc[0, 1:4].tolist())

posterior = bq.posterior(bioassay, p=[0.5, 0.9])
print(bq.summary(posterior))
print(az.summary(posterior))
print("divergences:", int(posterior.sample_stats["diverging"].sum()))

bq.plot(posterior).figure.savefig("racine.png", dpi=120)
az.plot_trace(posterior, var_names=["location", "scale"])
plt.savefig("racine-trace.png", dpi=120)
