from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import DATA, INPUT, open_run
from gpuhmm.cli.writing import write_table


@click.command()
@options.RUN
@click.argument("data", type=DATA, nargs=-1)
@click.option("--steps", type=int, required=True, help="How far to look ahead.")
@options.TABLE
@click.option(
    "--quantile",
    "quantiles",
    multiple=True,
    default=(0.05, 0.5, 0.95),
    show_default=True,
    help="Repeat it for several.",
)
@click.option("--covariates", type=INPUT, help="A table of the covariates at those steps, if the model has any.")
@options.PROBABILITIES
@options.FOLLOWS
@options.NAMES
@options.BACKEND
def forecast(
    run: Path, data: tuple[Path, ...], output: Path | None, names: tuple[str, ...] | None, **flags: Any
) -> None:
    """Write the predictive mean and quantiles, or symbol probabilities, for the steps after each sequence or after
    later DATA.
    """
    fit = open_run(run, [output], *data, *filter(None, [flags["covariates"]]))
    write_table(fit.forecast(series=names, data=list(data) or None, **flags), output)
