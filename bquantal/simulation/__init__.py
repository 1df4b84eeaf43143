"""Designs run against simulated specimens."""

from bquantal.simulation import truths

__all__ = ["truths"]
