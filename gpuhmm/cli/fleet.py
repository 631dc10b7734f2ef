from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import OUTPUT, open_run
from gpuhmm.cli.writing import write_table
from gpuhmm.terminal import say


@click.command()
@options.RUN
@options.TABLE
@click.option("--within", default=10, show_default=True, metavar="STEPS", help="The horizon of the chance of leaving.")
@options.NAMES
@options.regimes
@options.BACKEND
def latest(run: Path, output: Path | None, names: tuple[str, ...] | None, **choice: Any) -> None:
    """Write each series' present regime, since when, the chance of leaving it, and its last value's surprise."""
    write_table(open_run(run, [output], flags=choice).latest(names, **choice), output)


@click.command()
@options.RUN
@options.TABLE
@click.option("--times", type=OUTPUT, help="Also write the times at which many series switch.")
@click.option(
    "--tolerance", default=2, show_default=True, metavar="STEPS", help="How far apart switches count as together."
)
@options.NAMES
@options.regimes
@options.BACKEND
def groups(run: Path, output: Path | None, times: Path | None, names: tuple[str, ...] | None, **choice: Any) -> None:
    """Write each series' group. Series that switch together share a number, and the others have -1."""
    fit = open_run(run, [output, times], flags=choice)
    write_table(fit.groups(names, **choice), output)
    if times:
        write_table(busy := fit.busy_times(names, **choice), times)
        say(f"Times at which clearly more series switch than would by chance: {len(busy):,}.")
