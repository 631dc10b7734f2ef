"""What an output may replace: an earlier output of its kind, and never data or a fit."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile, ZipFile

from gpuhmm.data.options import plain
from gpuhmm.errors import InputError
from gpuhmm.results.file import Tree
from gpuhmm.results.reading import HDF5, open_tree
from gpuhmm.storage import Location, check_writable, is_stream, signature

Kind = Literal["fit", "page", "table"]
HEAD = 1 << 16  # bytes, which hold a table's header
STATES_COLUMN = "change_prob"  # the table of states repeats the data's columns, and is told from the data by this
WORKBOOK_MARK = "A table from gpuhmm"  # among the properties of those that we write
# Other programs would fail to open a table or a page that had one of these endings.
FOREIGN = ".xls .xlsm .xlsb .ods .numbers .json .xml .feather .arrow .npy .npz .nc .h5 .hdf5 .mat .rds .rdata .dta .sav"
FOREIGN += " .pkl .pickle .db .sqlite .pdf .png .svg .docx"
MISLEADING = {
    "table": {*FOREIGN.split(), ".html", ".htm"},
    "page": {*FOREIGN.split(), ".xlsx", ".csv", ".tsv", ".parquet"},
}
FORMATS = {"table": ".csv, .tsv, .parquet or .xlsx", "page": ".html"}


def check_output(location: Location, kind: Kind, tree: Tree | None, *inputs: Location) -> Path:
    """`tree` is the fit that it comes from, if any."""
    output = check_writable(location, *inputs)
    if not is_stream(output) and output.exists() and output.stat().st_size:  # an empty file is a placeholder
        _check_replaceable(output, kind, tree)
    if output.suffix.lower() in MISLEADING.get(kind, ()):
        raise InputError(f"a {kind} can't be written as {output.suffix}; give it the ending {FORMATS[kind]}")
    return output


def _check_replaceable(output: Path, kind: Kind, tree: Tree | None) -> None:
    with output.open("rb") as file:
        head = file.read(HEAD)
    if tree and _is_data(output, head, tree):
        problem = "is the data of this fit, or has its columns"
    elif kind == "fit":
        problem = "" if holds_a_fit(output) else "holds something other than a fit"
    elif head.startswith(HDF5):
        problem = "holds a fit or other HDF5 data"
    elif output.suffix.lower() == ".xlsx" and _is_foreign_workbook(output):
        problem = "is a workbook that gpuhmm didn't write"
    else:
        is_page = output.suffix.lower() in (".html", ".htm") or head.lstrip().startswith(b"<")
        problem = "holds something other than a page" * (kind == "page" and not is_page)
    if problem:
        raise InputError(f"{output} {problem}; choose another output, or remove it")


def _is_foreign_workbook(path: Path) -> bool:
    """Its columns can't be seen from its first bytes, so any but our own might be the data."""
    with path.open("rb") as file, suppress(BadZipFile), ZipFile(file) as archive:
        properties = "docProps/core.xml"
        return properties not in archive.namelist() or WORKBOOK_MARK.encode() not in archive.read(properties)
    return False


def holds_a_fit(path: Path) -> bool:
    try:
        open_tree(path)
    except InputError:
        return False
    return True


def _is_data(path: Path, head: bytes, tree: Tree) -> bool:
    """By where it was read from, or else by its header, as it may have come through Python or been copied."""
    if set(signature(path).split()) & set(tree.attributes["sources"].split()):
        return True
    first_line = head.decode("utf-8-sig", "replace").split("\n")[0].strip()
    header = {plain(cell.strip('"')) for cell in re.split(r"[,;\t|]", first_line)}
    wide = json.loads(tree.attributes["reading"])["wide"]
    names = tree.groups["constant_data"]["series"] if wide else tree.groups["observed_data"]["column"]
    return STATES_COLUMN not in header and set(map(plain, names.values[:2])) <= header
