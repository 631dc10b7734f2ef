"""Write a table as a spreadsheet's workbook."""

from pathlib import Path
from typing import Any

from gpuhmm.errors import InputError
from gpuhmm.results.outputs import WORKBOOK_MARK

MOST_ROWS, MOST_COLUMNS = (1 << 20) - 1, 1 << 14  # of a sheet, below its header


def write_workbook(table: Any, path: Path) -> None:
    """Text stays text, whatever formula or link it may look like."""
    import pandas as pd
    from xlsxwriter.worksheet import Worksheet

    if len(table) > MOST_ROWS or table.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"the table has {len(table):,} rows and {table.shape[1]:,} columns, and a workbook holds {MOST_ROWS:,} and "
            f"{MOST_COLUMNS:,}; write it as .csv or .parquet"
        )

    def write_text(sheet: Worksheet, row: int, column: int, text: str, *style: Any) -> int:
        return int(sheet.write_string(row, column, text, *style)) if text else 0

    dates = table.select_dtypes("datetime")
    early = {name: own.astype(str) for name, own in dates.items() if own.min() < pd.Timestamp("1900-03-01")}
    with path.open("wb") as file, pd.ExcelWriter(file, engine="xlsxwriter") as writer:
        writer.book.set_properties({"comments": WORKBOOK_MARK})
        writer.book.add_worksheet("table").add_write_handler(str, write_text)
        table.assign(**early).to_excel(writer, sheet_name="table", index=False, freeze_panes=(1, 0))
        writer.sheets["table"].set_column(0, table.shape[1], 19 if dates.shape[1] else 12)  # or dates would show as ###
