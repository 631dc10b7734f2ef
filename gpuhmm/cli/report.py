from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import OUTPUT, open_run
from gpuhmm.terminal import say


@click.command()
@options.RUN
@click.option("-o", "--output", type=OUTPUT, required=True, help="The HTML file to write.")
@click.option("--series", "names", metavar="NAME", multiple=True, help="Plot this series; repeat it for several.")
@options.regimes
@options.BACKEND
def report(run: Path, output: Path, names: tuple[str, ...], backend: str, **flags: Any) -> None:
    """Write one self-contained page: an overview of all series, and plots of a dozen or those named."""
    open_run(run, [], flags=flags).report(output, names or None, backend=backend)
    say(f"Wrote {output}.")
