from pathlib import Path

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import INPUT, OUTPUT, open_run, write_table


@click.command()
@options.RUN
@click.option("--steps", type=int, required=True, help="How far to look ahead.")
@click.option("-o", "--output", type=OUTPUT, help="The CSV file to write.  [default: standard output]")
@click.option("--quantile", multiple=True, default=(0.05, 0.5, 0.95), show_default=True, help="Repeat it for several.")
@click.option("--covariates", type=INPUT, help="A table of the covariates at those steps, if the model has any.")
@options.NAMES
@options.BACKEND
def forecast(
    run: Path,
    steps: int,
    output: Path | None,
    quantile: tuple[float, ...],
    names: tuple[str, ...] | None,
    covariates: Path | None,
    backend: str,
) -> None:
    """Write the predictive mean and quantiles, or symbol probabilities, for the steps after each sequence."""
    write_table(
        open_run(run, [output], *[covariates] if covariates else []).forecast(
            steps, names, quantiles=quantile, covariates=covariates, backend=backend
        ),
        output,
    )
