"""Posteriors: on a grid for the designs, and by NUTS for `bq.posterior`."""
