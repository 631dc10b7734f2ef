import time as clock
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from gpuhmm.cli.files import INPUT, OUTPUT, check_output

CONFIG_KEYS = {
    "model": ("model", "kind"),
    "states": ("model", "states"),
    "family": ("emission", "family"),
    **{name: ("run", name) for name in ("chains", "warmup", "draws", "max_sweeps", "seed", "backend")},
}


@click.command()
@click.argument("data", type=INPUT)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The results file to write, such as run.nc.")
@click.option("--config", "config_path", type=INPUT, help="A TOML file of priors and settings. Flags override it.")
@click.option("--model", metavar="KIND", help="telescoping (the default), infinite, finite or mixture.")
@click.option("--states", type=int, help="The finite model's number of states.")
@click.option(
    "--family", metavar="FAMILY", help="gaussian (the default), poisson, categorical, student_t or autoregressive."
)
@click.option("--series", metavar="COL", help="The column that names the series.  [default: series]")
@click.option("--sequence", metavar="COL", help="The column that names a series' sequences.  [default: sequence]")
@click.option("--time", metavar="COL", help="The time column.  [default: t, time, or the rows' order]")
@click.option("--value", metavar="COL", multiple=True, help="A value column; repeat it for several.")
@click.option("--pooled", is_flag=True, help="Fit one model to all the series.")
@click.option("--chains", type=int, help="Chains for each series.  [default: 4]")
@click.option("--warmup", type=int, help="Sweeps to discard, in a run of fixed length.")
@click.option("--draws", type=int, help="Sweeps to keep, in a run of fixed length.")
@click.option("--max-sweeps", type=int, help="Otherwise, the budget, rounded down to 1500 * 2^n.  [default: 48000]")
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--backend", metavar="auto|cpu|cuda", help="Only auto, the default, falls back to the CPU.")
def fit(data: Path, output: Path, config_path: Path | None, **flags: Any) -> int:
    """Fit a model to each series in DATA, a CSV file with a row for each time point."""
    from gpuhmm import api, config

    began = clock.perf_counter()
    check_output(output, data, config_path)
    tables = config.read(config_path) if config_path else {}
    for flag, (table, key) in CONFIG_KEYS.items():
        if (value := flags.pop(flag)) is not None:
            tables.setdefault(table, {})[key] = value
    model, settings = config.build(tables)
    result = api.fit(data, model, **asdict(settings), **flags)
    result.save(output)
    converged = f"{(result.status == 'converged').sum():,} of {len(result.series):,} series converged"
    click.echo(f"{converged} in {clock.perf_counter() - began:.1f} s. Next: gpuhmm summary {output}", err=True)
    return 1 if result.failures else 0
