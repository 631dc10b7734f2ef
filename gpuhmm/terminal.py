"""Text for a terminal. It may hold users' names, whose control characters are shown and never obeyed."""

import re
import sys

CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")  # all but the end of a line; and lone surrogates


def printable(text: str) -> str:
    return CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)


def show(text: str = "") -> None:
    """A result."""
    print(printable(text), flush=True)


def say(message: str) -> None:
    """Progress, a warning or an error."""
    print(printable(message), file=sys.stderr, flush=True)
