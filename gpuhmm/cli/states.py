from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import open_run
from gpuhmm.cli.writing import write_table


@click.command()
@options.RUN
@options.TABLE
@options.FILTERED
@options.PROBABILITIES
@options.NAMES
@options.regimes
@options.K_PLUS
@options.BACKEND
def states(run: Path, output: Path | None, names: tuple[str, ...] | None, **choice: Any) -> None:
    """Write each time point's likeliest regime, its probability, the chance of a change, and the mean level."""
    write_table(open_run(run, [output], flags=choice).states(names, **choice), output)


@click.command()
@options.RUN
@options.TABLE
@options.NAMES
@options.regimes
@options.K_PLUS
@options.BACKEND
def episodes(run: Path, output: Path | None, names: tuple[str, ...] | None, **choice: Any) -> None:
    """Write each visit to a regime, with its start, end, length and certainty."""
    write_table(open_run(run, [output], flags=choice).episodes(names, **choice), output)


@click.command()
@options.RUN
@options.TABLE
@click.option("--count", type=int, help="Draw this many paths from the posterior.")
@options.NAMES
@options.regimes
@options.K_PLUS
@options.BACKEND
def paths(
    run: Path, output: Path | None, names: tuple[str, ...] | None, count: int | None, backend: str, **choice: Any
) -> None:
    """Write the likeliest whole path through the regimes, or with --count, sampled ones."""
    fit = open_run(run, [output], flags=choice)
    if count is None:
        write_table(fit.likeliest_path(names, **choice), output)
    else:
        write_table(fit.paths(names, count=count, backend=backend, **choice), output)
