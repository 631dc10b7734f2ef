"""What a default fit costs outside its backend's operations, which is the part that no GPU can speed up.

    python -m bench.host [--series N] [--backend cuda]

It fits simulated series of 1,000 points from a CSV file to a saved result and its warnings, on one thread, with
the code already compiled. On either backend the host looks at the chains as often as it would on a GPU.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numba

import gpuhmm
from gpuhmm.backends.cpu.workspace import CpuWorkspace
from gpuhmm.backends.cuda.workspace import CudaWorkspace
from gpuhmm.simulation import simulate

TIMED = {(CpuWorkspace, "run"): "operations", (CudaWorkspace, "run"): "operations"}


def host_seconds(series: int, backend: str) -> dict[str, float]:
    seconds: Counter[str] = Counter()

    def timed(method: Callable[..., None], part: str) -> Callable[..., None]:
        def call(owner: Any, *arguments: Any, **keywords: Any) -> None:
            began = time.perf_counter()
            method(owner, *arguments, **keywords)
            if part == "operations":
                owner.wait()
            seconds[part] += time.perf_counter() - began

        return call

    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        simulate(series, 1000, states=4).drop(columns="state").to_csv(f"{folder}/data.csv", index=False)
        patches.enter_context(patch.object(CpuWorkspace, "least_passes", CudaWorkspace.least_passes))
        for (owner, name), part in TIMED.items():
            patches.enter_context(patch.object(owner, name, timed(getattr(owner, name), part)))
        began = time.perf_counter()
        gpuhmm.fit(f"{folder}/data.csv", backend=backend, output=f"{folder}/run.nc", progress=False).warnings()
        whole = time.perf_counter() - began
    return {"whole": whole, **seconds, "host": whole - seconds.total()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--backend", default="cpu")
    options = parser.parse_args()
    numba.set_num_threads(1)
    host_seconds(8, options.backend)
    print("  ".join(f"{part} {spent:.2f} s" for part, spent in host_seconds(options.series, options.backend).items()))


if __name__ == "__main__":
    main()
