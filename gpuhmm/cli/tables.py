"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

SHOWN_VALUES = 4


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Cells are plain text, whatever markup a series' name may look like."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if Console().is_terminal else 200).print(table)


def likeliest(shares: Any) -> str:
    return "  ".join(f"{k}: {p:.2f}" for k, p in shares.nlargest(SHOWN_VALUES).sort_index().items() if p >= 0.005)


def figure(value: float, decimals: int = 0) -> str:
    return f"{value:,.{decimals}f}" if value == value else "-"
