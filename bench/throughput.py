"""Time whole sweeps through the public API, beside the peers and the machine's bounds.

    python -m bench.throughput [--backend cuda --lanes 16384] [--only PART]... [--data FOLDER] [-o FILE.json]

Times are nanoseconds a lane-step. On the CPU they are for one core, except where two are compared with one.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pandas as pd

import gpuhmm
from bench import families, peers, shapes
from bench.timing import Shape, Timer, persistent_series, take_turns

PARTS = ("peers", "families", "samplers", "shapes", "scaling", "long", "start")


def lockstep(states: int, lanes: int, length: int) -> Shape:
    chains = max(1, lanes // 2048)
    return Shape(persistent_series(states, lanes // chains, length), chains)


def peer_rows(
    backend: str, lanes: int, length: int, sweeps: int, rounds: int, others: list[str]
) -> Iterator[dict[str, Any]]:
    """`ns` is for the peers' model, whose concentrations are fixed; `learning` also updates α and κ, as by default."""
    for states in (4, 8, 16, 32):
        shape, theirs = lockstep(states, lanes, length), dict.fromkeys(others, math.inf)
        models = gpuhmm.FiniteHMM(states=states, alpha=1.0, stickiness=0.0), gpuhmm.FiniteHMM(states=states)
        fixed, learning = (Timer(shape, model, backend, max(1, sweeps * 8 // max(states, 8))) for model in models)
        for turn in range(rounds):
            take_turns([fixed, learning], 1)
            for peer in (peer for peer in others if peer == "jax" or not turn):  # the slow ones need no second look
                theirs[peer] = min(theirs[peer], peers.time_peer(peer, states, lanes, length, backend))
        row = fixed.row | {"learning": learning.row["ns"]} | theirs
        yield row | {f"jax/{name}": row["jax"] / row[name] for name in ("ns", "learning") if theirs}


def family_rows(backend: str, lanes: int, length: int, sweeps: int, rounds: int) -> Iterator[dict[str, Any]]:
    """The finite model at K = 4, with the families that real data mostly gets."""
    random = np.random.default_rng(0)
    plain = lockstep(4, lanes, length)
    paths = np.cumsum(random.random((len(plain.data), length)) < 0.1, axis=1) % 4
    each = [plain]
    for name in ("student_t", "gamma", "negative_binomial"):
        each.append(plain._replace(data=[families.DRAWS[name](random, path) for path in paths], family=name))
    timers = take_turns([Timer(shape, gpuhmm.FiniteHMM(states=4), backend, sweeps) for shape in each], rounds)
    for shape, timer in zip(each, timers, strict=True):
        yield {"family": shape.family} | timer.row | {"over_gaussian": timer.seconds / timers[0].seconds}


def sampler_rows(backend: str, lanes: int, length: int, sweeps: int, rounds: int) -> Iterator[dict[str, Any]]:
    models = [kind(moves=moves) for moves in (False, True) for kind in (gpuhmm.TelescopingHMM, gpuhmm.InfiniteHMM)]
    timers = take_turns(
        [Timer(lockstep(4, lanes, length), model, backend, sweeps) for model in models], -(-rounds // 3)
    )
    for model, timer in zip(models, timers, strict=True):
        yield {"model": model.kind, "moves": model.moves} | timer.row


def warm_up(backend: str) -> None:
    """Compile for every capacity that is timed."""
    for model in (
        gpuhmm.TelescopingHMM(weights="dynamic", k_prior={"uniform": 70}),
        gpuhmm.InfiniteHMM(gamma={"gamma": [2, 0.3]}),
    ):
        gpuhmm.fit(persistent_series(4, 64, 200), model, warmup=0, draws=20, backend=backend, progress=False)


def start_rows(backend: str, data: Path | None, rounds: int) -> Iterator[dict[str, Any]]:
    """Whole commands, in seconds, with their compiled code cached."""
    commands = {"--help": ["--help"]}
    if data:
        commands["fit earthquakes.csv"] = [
            "fit",
            data.resolve() / "earthquakes.csv",
            "-o",
            "run.nc",
            "--backend",
            backend,
        ]
        commands["fit earthquakes.csv"] += ["--time", "year", "--family", "poisson"]

    def timed(arguments: list[Any]) -> float:
        with tempfile.TemporaryDirectory() as folder:
            began = time.perf_counter()
            subprocess.run([sys.executable, "-m", "gpuhmm", *arguments], cwd=folder, check=True, capture_output=True)
            return time.perf_counter() - began

    for name, arguments in commands.items():
        yield {"command": name, "seconds": statistics.median([timed(arguments) for _ in range(rounds + 1)][1:])}


def main() -> None:
    from bench import hardware

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--lanes", type=int, default=256)
    parser.add_argument("--sweeps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--data", type=Path, help="the folder that holds earthquakes.csv")
    parser.add_argument("-o", "--output", type=Path, default=Path("throughput.json"))
    options = parser.parse_args()
    backend, lanes, rounds, work = options.backend, options.lanes, options.rounds, options.sweeps * options.lanes * 1000
    size, cores = (backend, lanes, 1000, options.sweeps, rounds), os.sched_getaffinity(0)
    tables = {
        "peers": peer_rows(*size, list(peers.MODULES)[: 3 if backend == "cpu" else 2]),
        "families": family_rows(*size),
        "samplers": sampler_rows(*size),
        "shapes": shapes.shape_rows(backend, lanes, work, rounds),
        "scaling": shapes.scaling_rows(backend, lanes, work, rounds),
        "long": shapes.long_rows(backend, 1000, 1000, 60, rounds),
        "start": start_rows(backend, options.data, rounds),
    }
    warm_up(backend)
    record = {"hardware": hardware.describe(backend) | {"multiply_adds": hardware.vector_widths()}}
    print(record["hardware"])
    for part in options.only or PARTS:
        os.sched_setaffinity(
            0, {min(cores)} if (part, backend) == ("peers", "cpu") else cores
        )  # JAX has no other limit
        numba.set_num_threads(1 if backend == "cpu" else numba.config.NUMBA_NUM_THREADS)
        record[part] = [
            row | (hardware.bounds(record["hardware"], row["mean_k"]) if "ns" in row else {}) for row in tables[part]
        ]
        print(f"\n{pd.DataFrame(record[part]).to_string(index=False, float_format='{:.2f}'.format)}", flush=True)
        options.output.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
