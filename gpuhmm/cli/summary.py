from pathlib import Path
from typing import Any

import click

from gpuhmm.cli.files import INPUT, OUTPUT, check_output, write_csv

SHOWN_SERIES = 40
SHOWN_VALUES = 4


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
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows, k_plus, k = fit.summary(), fit.distribution("k_plus"), fit.distribution("k")
    table = Table("series", "K+", "p(K+)", "p(K)", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows.head(SHOWN_SERIES).itertuples():
        answer = [str(row.k_plus_mode), _likeliest(k_plus.loc[row.series]), _likeliest(k.loc[row.series])]
        table.add_row(*map(Text, [row.series, *(["", "failed", ""] if row.failure else answer)]))
    Console(width=None if Console().is_terminal else 200).print(table)
    if len(rows) > SHOWN_SERIES:
        click.echo(f"... and {len(rows) - SHOWN_SERIES:,} more; -o FILE.csv writes them all.")
        counts = rows["k_plus_mode"].value_counts().sort_index()
        click.echo("Series by their likeliest K+:  " + "  ".join(f"{mode}: {n:,}" for mode, n in counts.items()))


def _likeliest(shares: Any) -> str:
    return "  ".join(f"{k}: {p:.2f}" for k, p in shares.nlargest(SHOWN_VALUES).sort_index().items() if p >= 0.005)
