from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import DATA, OUTPUT, open_run
from gpuhmm.cli.writing import write_table


@click.command()
@options.RUN
@click.argument("data", type=DATA, nargs=-1, required=True)
@options.TABLE
@click.option("--states", type=OUTPUT, help="Also write the new data's decoded states as CSV.")
@click.option("--by", metavar="series|sequence|step", default="series", help="What each row is for.")
@click.option("--no-refit", is_flag=True, help="Use only the stored draws, which is quicker and rougher.")
@options.FOLLOWS
@options.FILTERED
@options.PROBABILITIES
@options.reading
@options.regimes
@options.K_PLUS
@options.BACKEND
def score(
    run: Path, data: tuple[Path, ...], output: Path | None, states: Path | None, by: str, no_refit: bool, **flags: Any
) -> None:
    """Write the posterior predictive log-likelihood of new DATA, which by default is read as the fit's was.

    Where its times continue a fitted sequence, it goes on from that one's last state. Under --window, each window
    has one score, at its last step.
    """
    fit = open_run(run, [output, states], *data, flags=flags)
    decoding = {name: flags.pop(name) for name in ("k_plus", "filtered", "probabilities")}
    given = {name: value for name, value in flags.items() if value}
    write_table(fit.score(list(data), by=by, refit=not no_refit, **given), output)
    if states:
        write_table(fit.decode(list(data), **decoding, **given), states)
