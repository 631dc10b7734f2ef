"""Check and time the kernels on a real GPU, and write one JSON record.

    python -m bench.gpu_check [--only PART]... [--data FOLDER] [-o FILE.json]

It runs from a plain checkout, with no install or network. Each part has its own process and time limit, and the record
is written again with each finding, so a failure, a crash or a hang costs only the rest of that part.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
# Seconds, under ten minutes in all, and what matters most first. A part may also use what the earlier ones left over.
LIMITS = {"device": 15, "compile": 45, "exact": 50, "fit": 70, "throughput": 70, "real": 70, "sanitizer": 60}
LIMITS |= {"tests": 130, "large": 55, "variants": 30}
ALWAYS = ("device", "compile")
EMULATED = "import sys; from tests import emulator; sys.modules['cupy'] = emulator; import gpuhmm.__main__"
KEPT_LINES = 60  # of a command's output

Findings = Iterator[dict[str, Any]]  # a part has passed if none of these has "passed": False
Options = argparse.Namespace


def check_device(options: Options) -> Findings:
    from gpuhmm.backends.cuda.device import find_device

    cupy, name = find_device()
    yield {"name": name, "cupy": cupy.__version__, "driver": cupy.cuda.runtime.driverGetVersion()}
    missing = [package for package in ("psutil", "pyarrow", "matplotlib", "jinja2") if not find_spec(package)]
    yield {"passed": not missing, "missing": missing}


def check_compile(options: Options) -> Findings:
    """Fill CuPy's cache on every core, so that no later part compiles the same kernel in many processes."""
    from gpuhmm.backends.cuda.device import find_device
    from gpuhmm.backends.cuda.source import OPTIONS
    from tests.every_kernel import sources
    from tests.samples import EVERY

    cupy, kernels = find_device().cupy, sources(["gaussian"] if options.emulate else [*EVERY, "switching"])

    def build(code: str) -> None:
        cupy.RawModule(code=code, options=OPTIONS).get_function(kernels[code])

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for done, _ in enumerate(threads.map(build, kernels), 1):
            yield {"kernels": f"{done} of {len(kernels)}"}


def check_exact(options: Options) -> Findings:
    from bench import exact

    yield {"tolerance": exact.TOLERANCE}
    for name, case in exact.CASES.items():
        found = exact.distances(case, "cuda", **({"chains": 2, "warmup": 0, "draws": 2} if options.emulate else {}))
        yield {"passed": all(distance <= exact.TOLERANCE for distance in found.values()), name: found}


def check_fit(options: Options) -> Findings:
    """A few series come first, in case that is all there is time for. A cold command has nothing compiled."""
    with tempfile.TemporaryDirectory() as empty:
        cold = {} if options.emulate else {"CUPY_CACHE_DIR": empty, "GPUHMM_CACHE": empty, "CUDA_CACHE_PATH": empty}
        yield _time_fit(options, 20, "cold", cold)
        yield _time_fit(options, 20, "warm", cold)
        yield _time_fit(options, 2000, "warm", cold)


def check_large(options: Options) -> Findings:
    _time_fit(options, 20, "to compile", {})
    yield _time_fit(options, 20_000, "warm", {})


def _time_fit(options: Options, series: int, label: str, settings: dict[str, str]) -> dict[str, Any]:
    """The whole command, for a default fit from a CSV file to saved results and their warnings."""
    from gpuhmm.cli.writing import write_table
    from gpuhmm.simulation import simulate

    program = ["-c", EMULATED] if options.emulate else ["-m", "gpuhmm"]
    size, flags = ((2, 8), ["--warmup", "0", "--draws", "2"]) if options.emulate else ((series, 1000), [])
    with tempfile.TemporaryDirectory() as folder:
        write_table(simulate(*size, states=4).drop(columns="state"), data := Path(folder, "data.csv"))
        command = [sys.executable, *program, "fit", data, "-o", f"{folder}/run.nc", "--backend", "cuda", *flags]
        began = time.perf_counter()
        done = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True)
        found = {"seconds": time.perf_counter() - began, "said": done.stderr.splitlines()[-3:]}
    return {"passed": done.returncode == 0, "{} series of {}, {}".format(*size, label): found}


def check_throughput(options: Options) -> Findings:
    from bench import shapes, switching, throughput

    size = (
        {"lanes": 2, "length": 8, "sweeps": 1} if options.emulate else {"lanes": 16_384, "length": 1000, "sweeps": 500}
    )
    yield size
    for row in throughput.peer_rows("cuda", **size, rounds=1, others=[]):
        yield {f"finite {row['mean_k']:.0f}": row}
    for row in throughput.family_rows("cuda", **size, rounds=1) if not options.emulate else ():
        yield {row["family"]: row}
    for row in throughput.sampler_rows("cuda", **size, rounds=1):
        yield {f"{row['model']}, {'with' if row['moves'] else 'no'} moves": row}
    for row in shapes.long_rows("cuda", size["length"], 2 if options.emulate else 1000, size["sweeps"], rounds=1):
        yield {row["comparison"]: row}
    if not options.emulate:
        yield {"switching": switching.sweep_costs("cuda", size["lanes"] // 4, size["sweeps"], rounds=1)}
    if find_spec("jax") and not options.emulate:
        yield {"jax 8": throughput.peers.time_peer("jax", 8, size["lanes"], size["length"], "cuda")}


def check_real(options: Options) -> Findings:
    from bench import real_fits

    if options.data:
        yield from real_fits.compare(options.data, 2 if options.emulate else None)
    else:
        yield {"skipped": "it needs --data"}


def check_sanitizer(options: Options) -> Findings:
    program = [sys.executable, "-m", "tests.every_kernel"]
    if options.emulate:
        yield from _follow("emulator", [*program, "gaussian"])
    elif not shutil.which("compute-sanitizer"):
        yield {"skipped": "it needs compute-sanitizer"}
    else:
        for tool in ("memcheck", "racecheck"):
            yield from _follow(tool, ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *program, "--gpu"])


def check_tests(options: Options) -> Findings:
    """The tests compare with the CPU's code, which is compiled first, a family to a process."""
    from tests.samples import EVERY

    families = ["gaussian"] if options.emulate else [*EVERY, "switching"]
    commands = ([sys.executable, "-m", "tests.every_kernel", "--cpu", family] for family in families)
    yield {"passed": not any(process.wait() for process in list(map(subprocess.Popen, commands)))}
    workers = ["-n", str(min(14, os.cpu_count() or 1)), "--dist", "worksteal"] if find_spec("xdist") else []
    os.environ |= {"GPUHMM_TEST_GPU": "" if options.emulate else "1", "NUMBA_NUM_THREADS": "1"}
    chosen = ["-k", "doctor"] if options.emulate else workers
    yield from _follow("pytest", [sys.executable, "-m", "pytest", "-v", "-m", "cuda", "--tb=short", *chosen])


def check_variants(options: Options) -> Findings:
    from bench.variants import time_variants

    yield from time_variants(1, 8, 1, 1, sizes=(8,)) if options.emulate else time_variants(2048, 1000, 8, 30)


def _follow(name: str, command: list[str]) -> Findings:
    """A command's output as it comes. Lines that only say that a test passed are counted."""
    lines: list[str] = []
    found: dict[str, Any] = {"tests_passed": 0, "tests_failed": []}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in filter(None, map(str.strip, process.stdout or ())):
            found["tests_passed"] += " PASSED" in line
            found["tests_failed"] += [line] * (" FAILED" in line)
            lines += [line] * (" PASSED" not in line)
            yield {name: {key: value for key, value in found.items() if value} | {"output": lines[-KEPT_LINES:]}}
    yield {"passed": process.returncode == 0}


def run_part(part: str, arguments: list[str], limit: float) -> Findings:
    """Its findings, from a process of its own."""
    command, pipe = [sys.executable, "-m", "bench.gpu_check", "--part", part, *arguments], subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, cwd=ROOT, stdout=pipe, stderr=errors, text=True, start_new_session=True) as process,
    ):
        began = time.monotonic()
        timer = threading.Timer(limit, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        try:
            yield from (json.loads(line) for line in process.stdout or () if line.endswith("}\n"))
        finally:
            timer.cancel()
        if process.wait():
            errors.seek(0)
            late = time.monotonic() - began >= limit
            reason = [f"stopped after {limit:.0f} seconds"] if late else errors.read().strip().splitlines()[-20:]
            yield {"passed": False, "error": reason}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", action="append", choices=LIMITS, help="run this part; may be repeated")
    parser.add_argument("--data", type=Path, help="the folder that holds flu_districts.csv and well_log.csv")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--emulate", action="store_true", help="a token run under the emulator, to test this script")
    parser.add_argument("--part", help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    return _do_part(options) if options.part else _do_all(options)


def _do_part(options: Options) -> int:
    if options.emulate:
        from tests import emulator

        sys.modules["cupy"] = emulator
    findings, sys.stdout = sys.stdout, sys.stderr
    for found in globals()[f"check_{options.part}"](options):
        print(json.dumps(found), file=findings, flush=True)
    return 0


def _do_all(options: Options) -> int:
    passed_on = ["--emulate"] * options.emulate + (["--data", str(options.data.resolve())] if options.data else [])
    record: dict[str, Any] = {"date": date.today().isoformat(), "emulated": options.emulate, "parts": {}}
    deadline = time.monotonic()
    for part, limit in LIMITS.items():
        deadline, began = deadline + limit, time.monotonic()
        if part not in (*ALWAYS, *(options.only or LIMITS)):
            continue
        result = record["parts"][part] = {"passed": None}  # until it has failed or ended
        for found in chain(run_part(part, passed_on, deadline - began), [None]):
            failed = result["passed"] is False or (found or {}).get("passed") is False
            result |= (found or {}) | {"passed": False if failed else None if found or "skipped" in result else True}
            result["seconds"] = round(time.monotonic() - began, 1)
            options.output.write_text(json.dumps(record, indent=1) + "\n")
        verdict = {True: "passed", False: "FAILED", None: "skipped"}[result["passed"]]
        print(f"{part:12}{verdict} in {result['seconds']} s", flush=True)
    return int(any(result["passed"] is False for result in record["parts"].values()))


if __name__ == "__main__":
    sys.exit(main())
