"""Rerun the published experiments, and rewrite the tables and figures of docs/validation.md.

python -m bench.validation DATA_FOLDER [--only PART]...
"""

import argparse
import re
import time
from pathlib import Path

from bench.validation import economics, real, samplers, switching
from bench.validation.common import DOCS

PARTS = {
    "mixtures": real.mixtures,
    "counts": real.counts,
    "covariates": switching.covariates,
    "economics": economics.economics,
    "cyclic": samplers.cyclic,
    "persistent": samplers.persistent,
    "efficiency": samplers.efficiency,
    "well_log": real.well_log,
    "alice": real.alice,
    "mocap": real.mocap,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", action="append", choices=PARTS)
    options, page = parser.parse_args(), DOCS / "validation.md"
    for part in options.only or PARTS:
        began = time.perf_counter()
        header, *rows = PARTS[part](options.folder)
        table = "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
        print(f"{part}, in {time.perf_counter() - began:.0f} s:\n{table}", flush=True)
        marked = re.compile(rf"(?<=<!-- {part} -->\n\n)(\|.*\n)*")
        page.write_text(marked.sub(lambda _, table=table: table, page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
