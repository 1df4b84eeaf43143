"""Priors on a curve, in each form that a user may state them."""
