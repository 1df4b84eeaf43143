"""Simulation and comparison of designs."""

from bquantal.studies import truths

__all__ = ["truths"]
