from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import DATA, OUTPUT, open_run, write_table


@click.command()
@options.RUN
@click.argument("data", type=DATA, nargs=-1, required=True)
@click.option("-o", "--output", type=OUTPUT, help="The CSV file to write.  [default: standard output]")
@click.option("--states", type=OUTPUT, help="Also write the new data's decoded states as CSV.")
@options.reading
@options.regimes
@options.K_PLUS
@options.BACKEND
def score(
    run: Path, data: tuple[Path, ...], output: Path | None, states: Path | None, k_plus: int | None, **flags: Any
) -> None:
    """Write the posterior predictive log-likelihood of new DATA, which by default is read as the fit's was."""
    fit, given = (
        open_run(run, [output, states], *data, flags=flags),
        {name: value for name, value in flags.items() if value},
    )
    write_table(fit.score(list(data), **given), output)
    if states:
        write_table(fit.decode(list(data), k_plus=k_plus, **given), states)
