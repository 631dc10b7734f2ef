"""Let Ctrl-C and SIGTERM wait until the chains are between two sweeps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


class Stop:
    def __init__(self) -> None:
        self.signal = 0

    def __bool__(self) -> bool:
        return bool(self.signal)

    def obey(self) -> NoReturn:
        raise KeyboardInterrupt if self.signal == signal.SIGINT else SystemExit(128 + self.signal)

    def receive(self, number: int, frame: Any) -> None:
        """A second Ctrl-C doesn't wait. Job schedulers repeat SIGTERM, so a second of those does."""
        repeated, self.signal = self.signal == number == signal.SIGINT, number
        if repeated:
            self.obey()


@contextmanager
def deferred(termination: bool) -> Iterator[Stop]:
    stop, numbers = Stop(), [signal.SIGINT, *[signal.SIGTERM] * termination]
    numbers = numbers if threading.current_thread() is threading.main_thread() else []
    handlers = {
        number: signal.signal(number, stop.receive)
        for number in numbers
        if signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield stop
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
