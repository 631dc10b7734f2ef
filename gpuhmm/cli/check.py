from pathlib import Path

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import OUTPUT, open_run
from gpuhmm.cli.tables import print_table
from gpuhmm.cli.writing import write_table
from gpuhmm.terminal import say

SHOWN_SERIES = 20


@click.command()
@options.RUN
@click.option("-o", "--output", type=OUTPUT, help="Write a row for each series as CSV.")
@click.option("--residuals", type=OUTPUT, help="Write each time point's pseudo-residual as CSV.")
@click.option("--simulated", type=OUTPUT, help="Write data simulated from the fit as CSV.")
@click.option("--count", default=1, show_default=True, help="Replicates of each series, for --simulated.")
@click.option("--seed", default=0, show_default=True, help="For --simulated.")
@options.NAMES
@options.BACKEND
def check(
    run: Path,
    output: Path | None,
    residuals: Path | None,
    simulated: Path | None,
    count: int,
    seed: int,
    names: tuple[str, ...] | None,
    backend: str,
) -> None:
    """Say whether the model describes each series, and if not, what to try instead."""
    from gpuhmm.answers.formatting import figure

    fit = open_run(run, [output, residuals, simulated])
    table = fit.check(names, backend=backend).sort_values("fits_well", kind="stable")
    if residuals:
        write_table(fit.residuals(names, backend=backend), residuals)
    if simulated:
        write_table(fit.simulate(names, count=count, seed=seed), simulated)
    if output:
        write_table(table.sort_index(), output)
    else:
        rows = []
        for row in table.dropna(subset="fits_well").head(SHOWN_SERIES).itertuples():
            p_values = [figure(p, 3) for p in (row.shape_p, row.autocorrelation_p, row.visits_p)]
            rows.append([row.series, "yes" if row.fits_well else "no", *p_values])
        print_table(["series", "fits well", "shape p", "autocorrelation p", "visits p"], rows)
    say(f"The model fits {table['fits_well'].sum():,} of {len(table):,} series well.")
    for advice, series in table[table["advice"] > ""].groupby("advice")["series"]:
        say(f"For {series.iloc[0]!r}{f' and {len(series) - 1:,} more' * (len(series) > 1)}, {advice}.")
