from pathlib import Path

import click

from gpuhmm.cli.files import INPUT, OUTPUT
from gpuhmm.terminal import say


@click.command()
@click.argument("shards", type=INPUT, nargs=-1, required=True)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The results file to write.")
@click.option("--force", is_flag=True, help="Replace another result.")
def merge(shards: tuple[Path, ...], output: Path, force: bool) -> int:
    """Join all of a job's SHARDS into the result that one run would have given."""
    from gpuhmm import api

    fit = api.merge(shards, output, force=force)
    for line in (*fit.warnings(), f"Merged {len(shards):,} shards into {output}."):
        say(line)
    return 1 if fit.failures else 0
