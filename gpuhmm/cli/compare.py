from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import OUTPUT, open_run
from gpuhmm.cli.tables import print_table
from gpuhmm.cli.writing import write_table
from gpuhmm.storage import existing
from gpuhmm.terminal import say, show

SHOWN_SERIES = 10


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("-o", "--output", type=OUTPUT, help="Write a row for each series and fit as CSV.")
@options.NAMES
@options.BACKEND
def compare(runs: tuple[str, ...], output: Path | None, names: tuple[str, ...] | None, backend: str) -> None:
    """Rank fits of the same data, for each series, by how well they predict a step that is left out."""
    paths = list(map(existing, runs))
    first, *others = (open_run(path, [output], *paths) for path in paths)
    table = first.compare(*others, names=runs, series=names, backend=backend)
    if output:
        write_table(table, output)
    else:
        _show(table)
    if doubtful := table["doubtful_steps"].sum():
        say(f"Steps whose estimates rest on few draws, and may flatter their fits: {doubtful:,}.")


def _show(table: Any) -> None:
    from gpuhmm.answers.formatting import figure

    shown = table[table["series"].isin(table["series"].unique()[:SHOWN_SERIES])]
    figures = (shown[name].map(lambda value: figure(value, 1)) for name in ("elpd", "difference", "difference_se"))
    header = ["series", "fit", "elpd", "difference", "difference_se", "given"]
    print_table(header, zip(shown["series"], shown["fit"], *figures, shown["given"], strict=True))
    if (count := table["series"].nunique()) > 1:
        totals = table.assign(best=table["difference"] == 0).groupby("fit")[["elpd", "best"]].sum()
        show(f"\nOver all {count:,} series:")
        rows = (
            [name, figure(row.elpd, 1), figure(row.best)] for name, row in totals.sort_values("elpd")[::-1].iterrows()
        )
        print_table(["fit", "elpd", "best for"], rows)
