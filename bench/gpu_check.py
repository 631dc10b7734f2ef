"""Check and time the kernels on a real GPU, and write one JSON record.

    python -m bench.gpu_check [--only PART]... [-o FILE.json]

It runs from a plain checkout, with no install or network. Each part has its own process and time limit, so a failure, a
crash or a hang costs that part alone.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
# Seconds, under eight minutes in all. A part may also use what the earlier ones, run or not, left over.
LIMITS = {"device": 20, "tests": 150, "exact": 50, "sanitizer": 60, "throughput": 100, "fit": 50, "variants": 45}


def check_device(emulated: bool) -> dict[str, Any]:
    from gpuhmm.backends.cuda.device import find_device

    cupy, name = find_device()
    missing = [
        package for package in ("psutil", "pyarrow", "matplotlib", "jinja2") if not find_spec(package)
    ]  # often so
    return {
        "passed": not missing,
        "missing": missing,
        "name": name,
        "cupy": cupy.__version__,
        "driver": cupy.cuda.runtime.driverGetVersion(),
    }


def check_tests(emulated: bool) -> dict[str, Any]:
    chosen = (
        ["-k", "doctor"]
        if emulated
        else ["-n", str(min(14, os.cpu_count() or 1)), "--dist", "worksteal"]
        if find_spec("xdist")
        else []
    )
    settings = {"GPUHMM_TEST_GPU": "" if emulated else "1", "NUMBA_NUM_THREADS": "1"}
    return _outcome([sys.executable, "-m", "pytest", "-q", "-m", "cuda", "--tb=short", *chosen], settings)


def check_exact(emulated: bool) -> dict[str, Any]:
    from bench import exact

    length = {"chains": 2, "warmup": 0, "draws": 2} if emulated else {}
    found = {name: exact.distances(case, "cuda", **length) for name, case in exact.CASES.items()}
    passed = all(distance <= exact.TOLERANCE for case in found.values() for distance in case.values())
    return {"passed": passed, "tolerance": exact.TOLERANCE, "total_variation": found}


def check_sanitizer(emulated: bool) -> dict[str, Any]:
    if emulated or not shutil.which("compute-sanitizer"):
        return {"passed": None, "skipped": "it needs compute-sanitizer and a GPU"}
    program = ["--error-exitcode", "1", sys.executable, "-m", "tests.every_kernel", "--gpu"]
    found = {tool: _outcome(["compute-sanitizer", "--tool", tool, *program], {}) for tool in ("memcheck", "racecheck")}
    return {"passed": all(outcome["passed"] for outcome in found.values()), **found}


def check_throughput(emulated: bool) -> dict[str, Any]:
    from bench import throughput

    size = {"lanes": 2, "length": 8, "sweeps": 1} if emulated else {"lanes": 16_384, "length": 1000, "sweeps": 500}
    others = ["jax"] if find_spec("jax") and not emulated else []
    if not emulated:
        throughput.warm_up("cuda")
    rows = [
        *throughput.peer_rows("cuda", **size, rounds=1, others=others),
        *throughput.sampler_rows("cuda", **size, rounds=1),
    ]
    return {"passed": True, **size, "rows": len(rows) if emulated else rows}  # emulated times mean nothing


def check_fit(emulated: bool) -> dict[str, Any]:
    """The default fit, from a CSV file to saved results."""
    import gpuhmm
    from gpuhmm.simulation import simulate

    size, length = ((2, 8), {"warmup": 0, "draws": 2}) if emulated else ((2000, 1000), {})
    with tempfile.TemporaryDirectory() as folder:
        simulate(*size, states=4).drop(columns="state").to_csv(f"{folder}/data.csv", index=False)
        began = time.perf_counter()
        fit = gpuhmm.fit(f"{folder}/data.csv", backend="cuda", progress=False, **length)
        fit.save(f"{folder}/run.nc")
        seconds = None if emulated else time.perf_counter() - began
    return {"passed": not fit.failures, "size": size, "fit_seconds": seconds, **fit.status.value_counts().to_dict()}


def check_variants(emulated: bool) -> dict[str, Any]:
    from bench.variants import time_variants

    found = time_variants(1, 8, 1, 1, sizes=(8,)) if emulated else time_variants(2048, 1000, 8, 30)
    return {"passed": True, "ns": list(found) if emulated else found}


def _outcome(command: list[str], settings: dict[str, str]) -> dict[str, Any]:
    done = subprocess.run(
        command, env=os.environ | settings, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    lines = done.stdout.strip().splitlines()
    return {"passed": done.returncode == 0, "output": lines[-80:] if done.returncode else lines[-1:]}


def run_part(part: str, emulated: bool, limit: float) -> dict[str, Any]:
    began = time.perf_counter()
    command = [sys.executable, "-m", "bench.gpu_check", "--part", part, *(["--emulate"] if emulated else [])]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdout=pipe, stderr=pipe, text=True, start_new_session=True) as process:
        try:
            output, errors = process.communicate(timeout=limit)
            failure = {"passed": False, "error": errors.strip().splitlines()[-20:]}
            result = failure if process.returncode else json.loads(output.splitlines()[-1])
        except subprocess.TimeoutExpired:
            result = {"passed": False, "error": [f"stopped after {limit:.0f} seconds"]}
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
    return result | {"seconds": round(time.perf_counter() - began, 1)}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", action="append", choices=LIMITS, help="run this part; may be repeated")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--emulate", action="store_true", help="a token run under the emulator, to test this script")
    parser.add_argument("--part", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.part:
        if options.emulate:
            from tests import emulator

            sys.modules["cupy"] = emulator
        print(json.dumps(globals()[f"check_{options.part}"](options.emulate)))
        return 0
    parts: dict[str, Any] = {}
    deadline = time.monotonic()
    for part in LIMITS:
        deadline += LIMITS[part]
        if part == "device" or part in (options.only or LIMITS):
            parts[part] = run_part(part, options.emulate, deadline - time.monotonic())
            verdict = {True: "passed", False: "FAILED", None: "skipped"}[parts[part]["passed"]]
            print(f"{part:12}{verdict} in {parts[part]['seconds']} s", flush=True)
            record = {"date": date.today().isoformat(), "emulated": options.emulate, "parts": parts}
            options.output.write_text(json.dumps(record, indent=1) + "\n")
    return int(any(result["passed"] is False for result in parts.values()))


if __name__ == "__main__":
    sys.exit(main())
