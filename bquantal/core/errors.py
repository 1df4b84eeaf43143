"""The errors that bquantal raises on purpose."""


class BquantalError(ValueError):
    """Base of every error whose message is meant for the user."""


class InputError(BquantalError):
    """Data or settings that cannot be used."""


class FitError(BquantalError):
    """Valid data that have no maximum-likelihood fit."""


class JournalError(BquantalError):
    """A journal that cannot be read or written. The file is left as it was."""


class SamplingWarning(UserWarning):
    """A posterior whose diagnostics say that it should not be trusted."""
