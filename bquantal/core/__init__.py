"""Data, links, the log-likelihood, the solvers, notes and tables, and the border with JAX."""
