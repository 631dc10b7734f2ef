"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from gpuhmm.terminal import printable

PIPE_WIDTH = 400


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], optional: Sequence[str] = ()) -> list[str]:
    """Print a table, and return the headings printed. Cells are plain text, even if a name looks like markup.

    A narrow terminal loses the `optional` columns, and then gets the rest in several tables that share the first.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(width=None if Console().is_terminal else PIPE_WIDTH)
    columns = [[printable(cell).replace("\n", "\\n") for cell in column] for column in zip(header, *rows, strict=True)]
    for name in optional:
        columns = [column for column in columns if column[0] != name] if _width(columns) > console.width else columns
    parts = [columns[:2]]
    for column in columns[2:]:
        if _width([*parts[-1], column]) > console.width:
            parts.append(columns[:1])
        parts[-1].append(column)
    for part in parts:
        table = Table(
            *(Column(Text(column[0]), overflow="fold") for column in part),
            box=box.SIMPLE_HEAD,
            show_edge=False,
            pad_edge=False,
            collapse_padding=True,
        )
        for row in list(zip(*part, strict=True))[1:]:
            table.add_row(*map(Text, row))
        console.print(table, *[""] * (part is not parts[-1]))
    return [column[0] for column in columns]


def _width(columns: Sequence[Sequence[str]]) -> int:
    return sum(max(map(len, column)) + 2 for column in columns)
