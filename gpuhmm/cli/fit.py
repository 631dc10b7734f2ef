import time as clock
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from gpuhmm.cli import options
from gpuhmm.cli.files import DATA, INPUT, OUTPUT
from gpuhmm.storage import check_writable
from gpuhmm.terminal import say

FAMILIES = (
    "auto (the default), gaussian, student_t, autoregressive, gamma, lognormal, beta, von_mises, poisson, "
    "negative_binomial, bernoulli, binomial, multinomial or categorical"
)
MODEL_KEYS = ("kind", "states", "regime_count", "least_visit", "transition_covariate", "known", "durations")
EMISSION_KEYS = (
    "family",
    "covariate",
    "exposure",
    "trials",
    "error",
    "season",
    "shared",
    "vary",
    "order",
    "lags_of",
    "window",
    "alike",
)


@click.command()
@click.argument("data", type=DATA, nargs=-1, required=True)
@click.option("-o", "--output", type=OUTPUT, required=True, help="The results file to write, such as run.nc.")
@click.option("--config", "config_path", type=INPUT, help="A TOML file of priors and settings. Flags override it.")
@click.option("--model", "kind", metavar="KIND", help="telescoping (the default), infinite, finite or mixture.")
@click.option("--states", type=int, help="The finite model's number of states.")
@click.option(
    "--family", metavar="[COL=]FAMILY", multiple=True, help=f"For all the values, or for one column: {FAMILIES}."
)
@click.option(
    "--covariate", metavar="COL", multiple=True, help="A column that acts on the mean, or on symbols' odds; repeatable."
)
@click.option("--exposure", metavar="COL", help="A column that multiplies a count's mean.")
@click.option("--trials", metavar="COL", help="The column of trials, for the binomial family.")
@click.option("--error", metavar="COL", help="A column of known standard errors, for the Gaussian family.")
@click.option("--season", type=float, metavar="STEPS", help="The period of a smooth term that the states share.")
@click.option(
    "--shared", metavar="NAME", multiple=True, help="A parameter or covariate that doesn't switch; repeatable."
)
@click.option(
    "--vary",
    metavar="level|spread|transitions|none",
    multiple=True,
    help="What each pooled series, or each sequence, has of its own; repeatable.  [default: level, under auto]",
)
@click.option("--order", type=int, metavar="N", help="The number of lags, under auto, autoregressive or student_t.")
@click.option(
    "--lags-of", metavar="values|deviations", help="deviations asks for Hamilton's form, in the finite model."
)
@click.option(
    "--window", type=int, metavar="N", help="Find regimes of windows of N steps, in a signal that oscillates."
)
@click.option("--alike", is_flag=True, default=None, help="Have auto make one choice for all the series.")
@click.option(
    "--transition-covariate",
    metavar="COL",
    multiple=True,
    help="A column that acts on the transition into its row, in the finite model; repeatable.",
)
@click.option("--known", metavar="COL", help="A column that names the state where it is known, and is empty elsewhere.")
@click.option(
    "--durations",
    metavar="geometric|negative_binomial",
    help="How long visits last, in the finite model.  [default: geometric]",
)
@options.regimes
@options.reading
@click.option("--pooled", is_flag=True, help="Fit one model to all the series.")
@click.option("--chains", type=int, help="Chains for each series.  [default: 4]")
@click.option("--warmup", type=int, help="Sweeps to discard, in a run of fixed length.")
@click.option("--draws", type=int, help="Sweeps to keep, in a run of fixed length.")
@click.option("--max-sweeps", type=int, help="Otherwise, the budget, rounded down to 1500 * 2^n.  [default: 48000]")
@click.option("--seed", type=int, help="[default: 0]")
@click.option("--parameter-draws", type=int, help="Parameter draws to store for each series.  [default: 200]")
@click.option(
    "--memory", metavar="SIZE", help="For the sampler's arrays, such as 2GB.  [default: a share of what is free]"
)
@click.option("--backend", metavar="auto|cpu|cuda", help="auto, the default, takes a GPU for large jobs.")
@click.option("--force", is_flag=True, help="Replace another job's result or checkpoint.")
@click.option("--checkpoint-every", type=float, metavar="SECONDS", help="[default: 300]")
@click.option("--shard", metavar="I/N", help="Do part I of N, for gpuhmm merge to join.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--devices", metavar="all|0,1", help="Run on these GPUs of this machine.")
def fit(data: tuple[Path, ...], output: Path, config_path: Path | None, **flags: Any) -> int:
    """Fit a model to each series in DATA: tables (CSV, TSV, Parquet, workbooks), arrays (npy, npz, HDF5, netCDF),
    text, or a folder.

    If the run is stopped or killed, the same command finishes it.
    """
    from gpuhmm import api, config
    from gpuhmm.settings import Settings

    began = clock.perf_counter()
    check_writable(output, config_path)
    tables = config.read(config_path) if config_path else {}
    flags["family"] = _family(flags["family"], tables.get("emission", {}).get("family"))
    run_keys = [field.name for field in fields(Settings) if field.name in flags]
    if flags["vary"]:
        tables.get("model", {}).pop("vary", None)
    for table, keys in (("model", MODEL_KEYS), ("emission", EMISSION_KEYS), ("run", run_keys)):
        for key in keys:
            if (value := flags.pop(key)) not in (None, ()):
                tables.setdefault(table, {})[key] = value
    model, settings = config.build(tables)
    flags |= {key: getattr(settings, key) for key in run_keys}
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    return conclude(api.fit(list(data), model, output=output, **given), output, began)


def conclude(result: Any, output: Path, began: float) -> int:
    """Say how many series converged and what to run next, and return the exit code."""
    converged = f"{(result.status == 'converged').sum():,} of {len(result.series):,} series converged"
    say(f"{converged} in {clock.perf_counter() - began:.1f} s. Next: gpuhmm summary {output}")
    return 1 if result.failures else 0


def _family(flags: tuple[str, ...], configured: Any) -> Any:
    """Turn the --family flags into one name, or into a table by column in which "*" stands for the other columns."""
    named = {column or "*": family for column, _, family in (flag.rpartition("=") for flag in flags)}
    if len(named) < len(flags):
        raise click.UsageError("--family is given twice for the same values")
    if isinstance(configured, dict) and named:
        return configured | named
    return named if set(named) - {"*"} else named.get("*")
