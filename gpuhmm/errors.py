"""The one exception that users see."""


class InputError(ValueError):
    """Bad data, config or usage. The message is one line that names the cause."""
