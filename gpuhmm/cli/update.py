import time as clock
from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import DATA, OUTPUT, open_run
from gpuhmm.cli.fit import conclude


@click.command()
@options.RUN
@click.argument("data", type=DATA, nargs=-1, required=True)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The results file to write, such as run2.nc.")
@options.FOLLOWS
@click.option("--replaces", is_flag=True, help="DATA's rows replace fitted ones; with no times, from the first row on.")
@options.reading
@click.option("--max-sweeps", type=int, help="[default: the fit's]")
@click.option("--seed", type=int, help="[default: the fit's]")
@click.option("--memory", metavar="SIZE", help="For the sampler's arrays, such as 2GB.")
@click.option("--backend", metavar="auto|cpu|cuda", help="auto, the default, takes a GPU for large jobs.")
@click.option("--force", is_flag=True, help="Replace another job's result or checkpoint.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--devices", metavar="all|0,1", help="Run on these GPUs of this machine.")
def update(run: Path, data: tuple[Path, ...], output: Path, seed: int | None, **flags: Any) -> int:
    """Carry a fit on over later DATA, from its stored draws. The regimes keep their numbers and names."""
    began, given = clock.perf_counter(), {name: value for name, value in flags.items() if value}
    return conclude(open_run(run, []).update(list(data), output=output, seed=seed, **given), output, began)
