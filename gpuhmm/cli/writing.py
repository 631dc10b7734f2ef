"""Write a table as CSV or Parquet. Arrow formats the numbers, as it is ten times as fast as pandas at that."""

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
    """As CSV, or Parquet if so named. An ending such as .gz compresses it."""
    from pandas.io.common import get_handle

    shown = printable if (not output or is_stream(output)) and sys.stdout.isatty() else str
    if not output:
        _write_csv(table, sys.stdout, shown)
        return
    with replacing(output) as partial:
        if output.suffix.lower() == ".parquet":
            table.to_parquet(partial, index=False)
        else:
            with get_handle(partial, "w", compression="infer") as opened:
                _write_csv(table, opened.handle, shown)


def _write_csv(table: Any, target: IO[str], shown: Callable[[str], str]) -> None:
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
    csv.writer(target, lineterminator="\n", quoting=csv.QUOTE_ALL if quoted else csv.QUOTE_MINIMAL).writerow(header)
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=ROWS, quoting_style="needed" if quoted else "none"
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
