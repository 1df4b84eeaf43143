"""Local logistic regression, and its mixture with a parametric fit (MRR1)."""
