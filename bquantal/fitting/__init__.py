"""Parametric fits and their intervals."""
