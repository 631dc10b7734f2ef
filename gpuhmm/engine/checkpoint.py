"""An unfinished run as a file of named arrays. `docs/results.md` describes it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuhmm.engine.job import Piece
from gpuhmm.engine.kept import Kept
from gpuhmm.engine.parked import Parked
from gpuhmm.engine.run import Run
from gpuhmm.results.file import check_version
from gpuhmm.results.merge import union
from gpuhmm.storage import local_copy, replacing


def save(run: Run, path: Path) -> None:
    draws, leg = run.draws, run.leg
    header = run.piece.attributes | {"stage": run.stage, "backends": sorted(run.backends), "failures": draws.failures}
    arrays: dict[str, Any] = {"header": json.dumps(header), "running": leg.running, "trace": leg.trace}
    if run.stage:
        arrays |= {f"earlier.{name}": getattr(draws, name) for name in ("trace", "completed", "assessment")}
    lists: dict[str, list[Any]] = {"earlier.kept": [draws.kept], "kept": leg.kept, "parked": leg.parked}
    for kind, parts in lists.items():
        for index, part in enumerate(parts):
            arrays |= {f"{kind}.{index}.{name}": values for name, values in part._asdict().items()}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def read_header(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file) as arrays:
        header = json.loads(arrays["header"].item())
    check_version(header["format_version"], path)
    return header


def restore(piece: Piece, path: Path) -> Run:
    header = read_header(path)
    versions = {"gpuhmm_version": union(header["gpuhmm_version"], piece.attributes["gpuhmm_version"])}
    run = Run(replace(piece, attributes=piece.attributes | versions))
    run.stage, run.backends = header["stage"], set(header["backends"])
    run.draws.failures = {int(member): reason for member, reason in header["failures"].items()}
    with local_copy(path) as copy, np.load(copy) as arrays:

        def parts(kind: str, form: Any) -> list[Any]:
            count = sum(name.startswith(f"{kind}.") for name in arrays) // len(form._fields)
            return [form(*(arrays[f"{kind}.{index}.{name}"] for name in form._fields)) for index in range(count)]

        run.begin(arrays["running"], parts("parked", Parked))
        run.leg.trace, run.leg.kept = arrays["trace"], parts("kept", Kept)
        [run.draws.kept] = parts("earlier.kept", Kept)
        for name in ("trace", "completed", "assessment") if run.stage else ():
            setattr(run.draws, name, arrays[f"earlier.{name}"])
    return run
