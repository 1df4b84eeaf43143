"""Questions answered by simulation: which design, and how many runs."""
