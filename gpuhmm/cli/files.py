"""The files that commands read and write."""

import tempfile
from pathlib import Path
from typing import Any

import click

from gpuhmm.errors import InputError

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse now what would fail, or destroy an input, after the work is done."""
    if output.exists() and any(path and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input; choose another output")
    if output.exists() and not output.is_file():
        raise InputError(f"{output} is not an ordinary file; choose another output")
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError as error:
        raise InputError(f"can't write {output}: {error.strerror}") from None


def write_csv(table: Any, output: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    import pandas as pd

    from gpuhmm.results.file import replacing

    def guard(text: Any) -> Any:
        return f"'{text}" if isinstance(text, str) and text.startswith(("=", "+", "-", "@", "\t", "\r")) else text

    table = table.rename(columns=guard)
    for name, column in table.items():
        if column.dtype.kind == "O":
            table[name] = pd.Categorical(column).map(guard, na_action="ignore")
    with replacing(output) as partial:
        table.to_csv(partial, index=False)
