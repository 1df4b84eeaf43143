"""Simulating a test's own design, to find the cutoffs at which its bounds and decisions hold."""
