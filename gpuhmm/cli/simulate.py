from pathlib import Path
from typing import Any

import click

from gpuhmm.cli.files import OUTPUT
from gpuhmm.cli.writing import write_table
from gpuhmm.errors import InputError
from gpuhmm.storage import is_stream, local_copy
from gpuhmm.terminal import say


@click.command()
@click.option("-o", "--output", type=OUTPUT, required=True, help="The CSV file to write.")
@click.option("--series", default=10, show_default=True)
@click.option("--length", default=500, show_default=True)
@click.option("--states", default=3, show_default=True)
@click.option("--family", default="gaussian", show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--truth", is_flag=True, help="Add a column with each step's true state.")
@click.option("--force", is_flag=True, help="Replace a file that holds other data.")
def simulate(
    output: Path, series: int, length: int, states: int, family: str, seed: int, truth: bool, force: bool
) -> None:
    """Write series with known regimes."""
    from gpuhmm import simulation
    from gpuhmm.results.outputs import check_output

    check_output(output, "table", None)
    table = simulation.simulate(series, length, states, family, seed)
    table = table if truth else table.drop(columns="state")
    if not (force or is_stream(output)) and output.exists() and output.stat().st_size and not _holds(output, table):
        raise InputError(f"{output} holds other data; choose another output, or add --force to replace it")
    write_table(table, output)
    say(f"Wrote {series:,} series of {length:,} steps with {states} regimes to {output}.")


def _holds(path: Path, table: Any) -> bool:
    import pandas as pd

    try:
        with local_copy(path) as copy:
            found = pd.read_parquet(copy) if path.suffix.lower() == ".parquet" else pd.read_csv(copy, dtype=str)
    except (OSError, ValueError):
        return False
    return bool(found.to_csv(index=False) == table.to_csv(index=False))
