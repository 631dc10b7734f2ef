"""Write a table as CSV, Parquet or a workbook. Arrow formats CSV's numbers, at ten times pandas' speed."""

import csv
import io
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from gpuhmm.storage import is_stream, replacing
from gpuhmm.terminal import printable

FORMULAS = ("=", "+", "-", "@", "\t", "\r")
NEEDS_QUOTES = re.compile(r'[,"\n\r\t;]')  # the last three end a row or a cell for some readers
ROWS = 1 << 16  # at a time


def write_table(table: Any, output: Path | None) -> None:
    """In the format that its name's ending says, or else as CSV. An ending such as .gz compresses that."""
    from pandas.io.common import get_handle

    from gpuhmm.cli.workbooks import write_workbook
    from gpuhmm.data.files import PARQUET, name_and_ending

    shown = printable if (not output or is_stream(output)) and sys.stdout.isatty() else str
    if not output:
        _write_csv(table, sys.stdout, shown)
        return
    with replacing(output) as partial:
        if output.suffix.lower() in PARQUET:
            table.to_parquet(partial, index=False)
        elif output.suffix.lower() == ".xlsx":
            write_workbook(table, partial)
        else:
            with get_handle(partial, "w", compression="infer") as opened:
                _write_csv(table, opened.handle, shown, "\t" if name_and_ending(output)[1] == ".tsv" else ",")


def _write_csv(table: Any, target: IO[str], shown: Callable[[str], str], separator: str = ",") -> None:
    """If any text needs quotes, all text gets them."""
    import pyarrow
    import pyarrow.csv

    def guarded(text: Any) -> str:
        """Text that a spreadsheet would run as a formula gets an apostrophe."""
        return shown(f"'{text}" if text.startswith(FORMULAS) else text) if isinstance(text, str) else str(text)

    header = list(map(guarded, table.columns))
    columns = [_as_arrow(column, guarded) for _, column in table.items()]
    texts = [text for column in columns if hasattr(column, "dictionary") for text in column.dictionary.to_pylist()]
    quoted = any(map(NEEDS_QUOTES.search, header + texts))
    quoting: Any = csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL
    csv.writer(target, delimiter=separator, lineterminator="\n", quoting=quoting).writerow(header)
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=ROWS, delimiter=separator, quoting_style="needed" if quoted else "none"
    )
    for batch in pyarrow.table(columns, names=header).to_batches(ROWS):
        pyarrow.csv.write_csv(batch, rows := io.BytesIO(), options)
        target.write(rows.getvalue().decode())


def _as_arrow(column: Any, guarded: Callable[[Any], str]) -> Any:
    """Anything but numbers becomes text, of which each different value is formatted once."""
    import pandas as pd
    import pyarrow

    if column.dtype.kind in "iuf":
        return pyarrow.array(column, from_pandas=True)
    codes, values = pd.factorize(column)
    texts = list(values.astype(str)) if column.dtype.kind == "M" else list(map(guarded, values))
    return pyarrow.DictionaryArray.from_arrays(pyarrow.array(codes, mask=codes < 0), pyarrow.array(texts, "string"))
