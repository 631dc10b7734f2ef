"""The exceptions that users see."""


class InputError(ValueError):
    """Bad data, config or usage. The message is one line that names the cause."""


class DamagedError(InputError):
    """A results file or a checkpoint is not as it was written."""


class UndefinedError(InputError):
    """An answer needs the code of a user's family, and this process doesn't have it."""


class SeriesError(Exception):
    """One series can't be fitted. It is marked as failed, and the others go on."""
