"""Simulation and comparison of designs."""
