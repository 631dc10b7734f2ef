from pathlib import Path
from typing import Any

import click

from gpuhmm.cli.files import INPUT, OUTPUT, check_output, write_csv
from gpuhmm.cli.tables import figure, likeliest, print_table

SHOWN_SERIES = 40


@click.command()
@click.argument("run", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, help="Write every series' row, with all its probabilities, as CSV.")
def summary(run: Path, output: Path | None) -> None:
    """Show how many states each series has: K+ visited, and K in the model."""
    from gpuhmm import api

    fit = api.load(run)
    if output:
        check_output(output, run)
        table = fit.summary()
        for quantity in ("k_plus", "k"):
            table = table.join(fit.distribution(quantity).add_prefix(f"p_{quantity}_"), on="series")
        write_csv(table, output)
    else:
        _show(fit)
    for warning in fit.warnings():
        click.echo(warning, err=True)


def _show(fit: Any) -> None:
    rows, k_plus, k = fit.summary(), fit.distribution("k_plus"), fit.distribution("k")
    crowded = len(rows) > SHOWN_SERIES
    shown = rows.sort_values("status", key=lambda status: status == "converged", kind="stable") if crowded else rows

    def cells(row: Any) -> list[str]:
        answer = [str(row.k_plus_mode), likeliest(k_plus.loc[row.series]), likeliest(k.loc[row.series])]
        return [row.series, *([""] * 3 if row.failure else answer), figure(row.rhat, 3), figure(row.ess), row.status]

    header = "series", "K+", "p(K+)", "p(K)", "R-hat", "ESS", "status"
    print_table(header, map(cells, shown.head(SHOWN_SERIES).itertuples()))
    if crowded:
        click.echo(f"... and {len(rows) - SHOWN_SERIES:,} more; -o FILE.csv writes them all.")
        for label, column in (("their likeliest K+", "k_plus_mode"), ("status", "status")):
            counts = rows[column].value_counts().sort_index()
            click.echo(f"Series by {label}:  " + "  ".join(f"{value}: {count:,}" for value, count in counts.items()))
