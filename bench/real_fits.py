"""Default fits of real data on both backends, by the command line, from the file to states, check, forecast and report.

    python -m bench.real_fits DATA_FOLDER [--emulate --sweeps N]

The folder has flu_districts.csv, of which the first 20 districts are fitted, and well_log.csv.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gpuhmm
from gpuhmm import cli

DISTRICTS = 20
BACKENDS = ("cuda", "cpu")
ANSWERS = ("states", "states --filtered", "check", "forecast --steps 4")


def command(*arguments: Any) -> None:
    try:
        cli.main([str(argument) for argument in arguments])
    except SystemExit as exit:
        if exit.code:
            raise RuntimeError(f"gpuhmm {arguments[0]} exited with {exit.code}") from None


def fit_and_answer(data: Path, backend: str, flags: list[Any], folder: Path) -> tuple[gpuhmm.Fit, dict[str, Any]]:
    output = folder / f"{data.stem}-{backend}.nc"
    began = time.perf_counter()
    command("fit", data, "-o", output, "--backend", backend, *flags)
    seconds = time.perf_counter() - began
    command("report", output, "-o", page := folder / "report.html", "--backend", backend)
    fit = gpuhmm.load(output)
    found = {"seconds": round(seconds, 1), "report_bytes": page.stat().st_size, **fit.status.value_counts().to_dict()}
    found |= {name: round(float(fit.posterior[name].mean()), 2) for name in ("k_plus", "log_likelihood")}
    return fit, found


def answer_gaps(result: Path) -> dict[str, float]:
    """The largest difference between the two backends' answers from one result. Above 1 it is relative."""
    gaps = {}
    for answer in ANSWERS:
        tables = []
        for backend in BACKENDS:
            command(*answer.split(), result, "-o", result.with_name("answer.csv"), "--backend", backend)
            tables.append(pd.read_csv(result.with_name("answer.csv")).select_dtypes("number"))
        gaps[answer] = float(((tables[0] - tables[1]).abs() / np.maximum(tables[1].abs(), 1)).max().max())
    return gaps


def compare(data: Path, sweeps: int | None = None) -> Iterator[dict[str, Any]]:
    """With `sweeps`, a fixed run of that length, of which the second half is kept."""
    flags = ["--warmup", sweeps // 2, "--draws", sweeps - sweeps // 2] if sweeps else []
    with tempfile.TemporaryDirectory() as name:
        folder, flu = Path(name), pd.read_csv(data / "flu_districts.csv")
        flu[flu["series"].isin(flu["series"].unique()[:DISTRICTS])].to_csv(folder / "flu.csv", index=False)
        for path in (folder / "flu.csv", data / "well_log.csv"):
            fits = []
            for backend in BACKENDS:
                fit, found = fit_and_answer(path, backend, flags, folder)
                fits.append(fit)
                yield {"passed": not fit.failures, f"{path.stem}, {backend}": found}
            gaps = fits[0].distribution().sub(fits[1].distribution(), fill_value=0).abs().sum(axis=1) / 2
            same = np.equal(*(fit.posterior["k_plus"] for fit in fits)).all(axis=1).mean()
            yield {f"{path.stem}, between them": {"median_total_variation": gaps.median(), "identical_chains": same}}
            yield {f"{path.stem}, between their answers": answer_gaps(folder / f"{path.stem}-cuda.nc")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--emulate", action="store_true", help="run the kernels under the emulator; times mean nothing")
    parser.add_argument("--sweeps", type=int)
    options = parser.parse_args()
    if options.emulate:
        from tests import emulator

        sys.modules["cupy"] = emulator
    for found in compare(options.data, options.sweeps):
        print(found, flush=True)


if __name__ == "__main__":
    main()
