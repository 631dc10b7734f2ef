"""Progress on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Protocol

from rich.console import Console
from rich.progress import Progress

from gpuhmm.terminal import say

REFRESH = 0.1  # seconds between updates of the bar
LOG_EVERY = 30  # seconds between lines, where there is no terminal


class Report(Protocol):
    def __call__(self, *, done: float = 0, planned: float = 0, chains: int = 0) -> None:
        """Add to the steps sampled, to the steps known to be needed, and to the chains of the finished series."""


class _Tally:
    def __init__(self, series: int, chains: int, bounded: bool, task: str) -> None:
        self._task = task
        self.done = self.planned = self.finished = 0.0
        self._series, self._chains, self._bounded = series, chains, bounded
        self._began = time.monotonic()

    def add(self, done: float, planned: float, chains: int) -> None:
        if not self.done:  # compiling would spoil the rate
            self._began = time.monotonic()
        self.done, self.planned, self.finished = self.done + done, self.planned + planned, self.finished + chains

    def describe(self) -> str:
        text = f"{int(self.finished // self._chains):,} of {self._series:,} series {self._task}"
        if not self.done or (elapsed := time.monotonic() - self._began) < 1:
            return text
        left = max(self.planned - self.done, 0) * elapsed / self.done
        amount = f"{left:.0f} s" if left < 100 else f"{left / 60:.0f} min" if left < 6000 else f"{left / 3600:.1f} h"
        hedge = "about" if self._bounded else "at least"
        return f"{text}, {self.done / elapsed / 1e6:,.1f} M steps/s, {hedge} {amount} left"


@contextmanager
def progress_bar(shown: bool, series: int, chains: int, bounded: bool, task: str = "done") -> Iterator[Report]:
    """A run is `bounded` if its length is fixed; otherwise each check may add to the work."""
    console = Console(stderr=True)
    live = shown and (console.is_terminal or console.is_jupyter)
    interval = REFRESH if live else LOG_EVERY if shown else float("inf")
    due, tally = time.monotonic() + interval, _Tally(series, chains, bounded, task)
    bar = Progress(*Progress.get_default_columns()[:2], console=console, transient=True, disable=not live)
    shown_task = bar.add_task("Starting", total=None)

    def report(*, done: float = 0, planned: float = 0, chains: int = 0) -> None:
        nonlocal due
        tally.add(done, planned, chains)
        if time.monotonic() >= due:
            due, text = time.monotonic() + interval, tally.describe()
            bar.update(shown_task, completed=tally.done, total=tally.planned, description=text) if live else say(text)

    with bar if live else nullcontext():
        yield report
