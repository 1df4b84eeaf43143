"""The errors that bquantal raises on purpose."""


class BquantalError(ValueError):
    """Base of every error whose message is meant for the user.

    Attributes:
        code: The kind of failure, for programs. Messages may be reworded; codes stay.
        cause, advice: The two parts of the message.
    """

    code = "error"

    def __init__(self, cause: str, code: str | None = None, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".strip())
        self.cause, self.advice, self.code = cause, advice, code or self.code


class InputError(BquantalError):
    """Data or settings that cannot be used."""

    code = "bad-input"


class FitError(BquantalError):
    """Valid data that have no maximum-likelihood fit.

    The code is "one-outcome", "no-overlap", "step", "flat" or "no-convergence", or one of a
    model-free method. `model_free` names such a method that suits the data, if one does.
    """

    model_free: str | None = None


class JournalError(BquantalError):
    """A journal that cannot be read or written. The file is left as it was."""

    code = "journal"


class SamplingWarning(UserWarning):
    """A posterior whose diagnostics say that it should not be trusted."""
