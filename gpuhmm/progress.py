"""Progress on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import Progress

REFRESH = 0.1  # seconds between updates of the bar
LOG_EVERY = 30  # seconds between lines, where there is no terminal


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[int, int, int], None]]:
    """Yields what to call after each sweep, with the sweeps done, the sweep to reach, and the series still running."""
    console = Console(stderr=True)
    live = shown and (console.is_terminal or console.is_jupyter)
    interval = REFRESH if live else LOG_EVERY if shown else float("inf")
    due = time.monotonic() + interval
    bar = Progress(console=console, transient=True, disable=not live)
    task = bar.add_task("Starting", total=None)

    def report(done: int, goal: int, running: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due, text = time.monotonic() + interval, f"Sweep {done:,} of {goal:,}, {running:,} series running"
            bar.update(task, completed=done, total=goal, description=text) if live else say(text)

    with bar if live else nullcontext():
        yield report
