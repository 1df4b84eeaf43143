"""The errors that bquantal raises on purpose."""


class BquantalError(ValueError):
    """Base of every error whose message is meant for the user."""


class InputError(BquantalError):
    """Data or settings that cannot be used."""


class FitError(BquantalError):
    """Valid data that have no maximum-likelihood fit."""
