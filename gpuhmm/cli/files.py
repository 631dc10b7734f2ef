"""The files that commands read and write."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from gpuhmm.errors import InputError
from gpuhmm.storage import check_writable, existing, locate, replacing, signature


class _Location(click.ParamType):
    name = "file"

    def __init__(self, find: Callable[[str], Path]) -> None:
        self._find = find

    def convert(self, value: Any, parameter: Any, context: Any) -> Path:
        return self._find(value)


INPUT, OUTPUT = _Location(existing), _Location(locate)
DATA = OUTPUT  # it may be a folder, which reading looks into


def open_run(run: Path, outputs: list[Path | None], *inputs: Path) -> Any:
    """The fit, read as needed, once it is clear that no output would destroy it, its data or another fit."""
    from gpuhmm.answers.fit import Fit
    from gpuhmm.results.file import open_tree

    check_outputs(outputs, run, *inputs)
    fit = Fit(open_tree(run))
    for output in (output for output in outputs if output and output.exists()):
        if signature(output) in fit.tree.attributes["sources"].split():
            raise InputError(f"{output} is the data of this fit; choose another output")
    return fit


def check_outputs(outputs: list[Path | None], *inputs: Path | None) -> None:
    """For tables and pages, which replace any file but a fit."""
    named = [check_writable(output, *inputs).resolve() for output in outputs if output]
    for output in (output for output in named if output.exists()):
        with output.open("rb") as file:
            if file.read(4) == b"\x89HDF":
                raise InputError(f"{output.name} holds a fit or other HDF5 data; choose another output")
    if len(set(named)) < len(named):
        raise InputError("two outputs have the same name")


def write_table(table: Any, output: Path | None) -> None:
    """As CSV, or Parquet if so named. In CSV, text that a spreadsheet would run as a formula gets an apostrophe."""
    import pandas as pd

    if output and output.suffix.lower() == ".parquet":
        with replacing(output) as partial:
            table.to_parquet(partial, index=False)
        return

    def guard(text: Any) -> Any:
        return f"'{text}" if isinstance(text, str) and text.startswith(("=", "+", "-", "@", "\t", "\r")) else text

    table = table.rename(columns=guard)
    for name, column in table.items():
        if column.dtype.kind == "O":
            table[name] = pd.Categorical(column).map(guard, na_action="ignore")
    with replacing(output) if output else nullcontext(sys.stdout) as target:
        table.to_csv(target, index=False)
