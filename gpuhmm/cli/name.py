from pathlib import Path

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import open_run
from gpuhmm.terminal import say


@click.command()
@options.RUN
@click.argument("pairs", metavar="REGIME=NAME...", nargs=-1, required=True)
@options.NAMES
def name(run: Path, pairs: tuple[str, ...], names: tuple[str, ...] | None) -> None:
    """Name regimes, as in 0=calm 1=turbulent. The names are stored in RUN, and every answer uses them."""
    open_run(run, []).with_names(dict(options.assignment(pair, "a name") for pair in pairs), names).save(run)
    say(f"Stored the names in {run}.")
