from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import OUTPUT, open_run, write_table


@click.command()
@options.RUN
@click.option("-o", "--output", type=OUTPUT, help="The CSV file to write.  [default: standard output]")
@options.NAMES
@options.regimes
@options.K_PLUS
@options.BACKEND
def states(run: Path, output: Path | None, names: tuple[str, ...] | None, **choice: Any) -> None:
    """Write each time point's likeliest regime, its probability, the chance of a change, and the mean level."""
    write_table((open_run(run, [output], flags=choice)).states(names, **choice), output)
