from pathlib import Path

import click

from gpuhmm.cli.files import OUTPUT, check_outputs, write_table


@click.command()
@click.option("-o", "--output", type=OUTPUT, required=True, help="The CSV file to write.")
@click.option("--series", default=10, show_default=True)
@click.option("--length", default=500, show_default=True)
@click.option("--states", default=3, show_default=True)
@click.option("--family", default="gaussian", show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--truth", is_flag=True, help="Add a column with each step's true state.")
def simulate(output: Path, series: int, length: int, states: int, family: str, seed: int, truth: bool) -> None:
    """Write series with known regimes."""
    from gpuhmm import simulation

    check_outputs([output])
    table = simulation.simulate(series, length, states, family, seed)
    write_table(table if truth else table.drop(columns="state"), output)
    click.echo(f"Wrote {series:,} series of {length:,} steps with {states} regimes to {output}.", err=True)
