"""Priors, quadrature, NUTS and ArviZ."""
