"""Links, data, curves, the log-likelihood and the Newton solver."""
