"""The files that commands read and write."""

import csv
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from gpuhmm.errors import InputError
from gpuhmm.storage import existing, is_stream, locate, replacing
from gpuhmm.terminal import printable

FORMULAS = ("=", "+", "-", "@", "\t", "\r")
BREAKS = re.compile(r"[\r\t;]")  # these end a row or a cell for some readers, and the CSV writer doesn't quote them


class _Location(click.ParamType):
    name = "file"

    def __init__(self, find: Callable[[str], Path]) -> None:
        self._find = find

    def convert(self, value: Any, parameter: Any, context: Any) -> Path:
        return self._find(value)


INPUT, OUTPUT = _Location(existing), _Location(locate)
DATA = OUTPUT  # it may be a folder, which reading looks into


def open_run(run: Path, outputs: list[Path | None], *inputs: Path, flags: dict[str, Any] | None = None) -> Any:
    """The fit, read as needed, once it is clear that these tables would destroy nothing.

    It takes the regimes' two `flags`.
    """
    from gpuhmm.answers.fit import Fit
    from gpuhmm.results.outputs import check_output
    from gpuhmm.results.reading import open_tree

    fit = Fit(open_tree(run))
    named = [check_output(output, "table", fit.tree, run, *inputs) for output in outputs if output]
    if len({output.resolve() for output in named if not is_stream(output)}) < sum(
        not is_stream(path) for path in named
    ):
        raise InputError("two outputs have the same name")
    rule = {name: value for name in ("regime_count", "least_visit") if flags and (value := flags.pop(name)) is not None}
    return fit.with_regimes(**rule) if rule else fit


def write_table(table: Any, output: Path | None) -> None:
    """As CSV, or Parquet if so named."""
    if output and output.suffix.lower() == ".parquet":
        with replacing(output) as partial:
            table.to_parquet(partial, index=False)
        return
    on_terminal = (not output or is_stream(output)) and sys.stdout.isatty()
    table, breaking = _as_text(table, printable if on_terminal else str)
    with replacing(output) if output else nullcontext(sys.stdout) as target:
        table.to_csv(target, index=False, quoting=csv.QUOTE_NONNUMERIC if breaking else csv.QUOTE_MINIMAL)


def _as_text(table: Any, shown: Callable[[str], str]) -> tuple[Any, bool]:
    """Text that a spreadsheet would run as a formula gets an apostrophe. Also says whether any needs quotes."""
    import pandas as pd

    breaking = False

    def guard(text: Any) -> Any:
        nonlocal breaking
        if not isinstance(text, str):
            return text
        breaking |= bool(BREAKS.search(text))
        return shown(f"'{text}" if text.startswith(FORMULAS) else text)

    table = table.rename(columns=guard)
    for name, column in table.items():
        if column.dtype.kind == "O":
            table[name] = pd.Categorical(column).map(guard, na_action="ignore")
    return table, breaking
