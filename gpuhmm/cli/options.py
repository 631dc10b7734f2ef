"""Options that several commands take."""

from collections.abc import Callable
from typing import Any

import click

from gpuhmm.cli.files import INPUT, OUTPUT

RUN = click.argument("run", type=INPUT)
NAMES = click.option(
    "--series",
    "names",
    metavar="NAME",
    multiple=True,
    callback=lambda _, __, names: names or None,
    help="Only this series; repeat it for several.",
)
K_PLUS = click.option(
    "--k-plus", type=int, help="Give the sampler's states in place of regimes, from the draws that visit this many."
)
FILTERED = click.option(
    "--filtered",
    is_flag=True,
    help="Use only the observations up to each row. The default, smoothed, uses later ones too.",
)
PROBABILITIES = click.option("--probabilities", is_flag=True, help="Add every regime's probability.")
FOLLOWS = click.option("--follows", is_flag=True, help="DATA has no times, and follows on from the fitted sequences.")
TABLE = click.option(
    "-o", "--output", type=OUTPUT, help="The .csv, .tsv, .parquet or .xlsx file to write.  [default: standard output]"
)
BACKEND = click.option("--backend", metavar="auto|cpu|cuda", default="auto", help="Where to draw the paths.")


def regimes(command: Callable[..., Any]) -> Callable[..., Any]:
    count = click.option("--regime-count", type=int, metavar="N", help="How many regimes there are.")
    meaning = "How long a regime lasts at least: in steps, or if under 1 as a share of the series."
    return count(click.option("--least-visit", type=float, metavar="LENGTH", help=meaning)(command))


def reading(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.option(
            "--series", metavar="COL", help="The column that names the series, or an array's axis.  [default: series]"
        ),
        click.option(
            "--sequence", metavar="COL", help="The column that names a series' sequences.  [default: sequence]"
        ),
        click.option("--time", metavar="COL", help="The time column.  [default: t, time, or the rows' order]"),
        click.option(
            "--value", metavar="COL", multiple=True, help="A value column, or a pattern such as 'x*'; repeatable."
        ),
        click.option(
            "--exclude", metavar="COL", multiple=True, help="A column or pattern to leave out; the rest are values."
        ),
        click.option("--wide", is_flag=True, help="Each value column is a series."),
        click.option("--date-format", metavar="FORMAT", help="day-first, month-first, or a format such as %d.%m.%Y."),
        click.option("--decimal", metavar="MARK", help="The decimal mark, where the file leaves it in doubt."),
        click.option("--encoding", metavar="NAME", help="[default: UTF-8]"),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def assignment(pair: str, what: str) -> tuple[str, str]:
    key, equals, value = pair.partition("=")
    if not equals:
        raise click.UsageError(f"{what} is given with an equals sign, which {pair!r} lacks")
    return key, value
