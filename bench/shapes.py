"""The shapes of work that users bring, and how the time grows with them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpuhmm
from bench.timing import Shape, Timer, persistent_series, take_turns

LENGTHS = (10, 100, 1000, 10_000)
STATES = (2, 4, 8, 16, 32, 64)
LEAST_SWEEPS = 20


def parts(lanes: int) -> dict[str, list[Shape]]:
    """Two mixed batches. There are fewer series with many states, so that no one part takes all the time."""
    return {
        "lengths 10 to 10,000": [Shape(persistent_series(4, lanes // 4, length)) for length in LENGTHS],
        "K from 2 to 64": [Shape(persistent_series(k, max(1, lanes // k), 1000)) for k in STATES],
    }


def mixed(shapes: list[Shape]) -> Shape:
    return Shape([series for shape in shapes for series in shape.data])


def shapes(lanes: int) -> dict[str, Shape]:
    many, one = persistent_series(4, lanes, 1000), persistent_series(4, 1, 1000)
    return {
        "many series": Shape(many),
        "1 series × 4,096 chains": Shape(one, 4096),
        "pooled × 4 chains": Shape(many[: lanes // 4], 4, pooled=True),
        **{name: mixed(own) for name, own in parts(lanes).items()},
        "1 series × 4 chains": Shape(one, 4),
        "a million steps × 4 chains": Shape(persistent_series(4, 1, 1_000_000), 4),
    }


def shape_rows(backend: str, lanes: int, work: float, rounds: int) -> Iterator[dict[str, Any]]:
    """`work` is about how many lane-steps to time."""
    for name, shape in shapes(lanes).items():
        for model in (gpuhmm.TelescopingHMM(), gpuhmm.InfiniteHMM()):
            sweeps = int(np.clip(work // shape.steps, 300 if name.startswith("K") else LEAST_SWEEPS, 5000))
            yield {"shape": name, "model": model.kind} | take_turns(
                [Timer(shape, model, backend, sweeps)], -(-rounds // 3)
            )[0].row


def scaling_rows(backend: str, lanes: int, work: float, rounds: int) -> Iterator[dict[str, Any]]:
    base, default = Shape(persistent_series(4, lanes, 1000)), gpuhmm.TelescopingHMM()
    sweeps = int(work // base.steps) // 2

    def row(name: str, *timers: Timer) -> dict[str, Any]:
        first, *others = take_turns(list(timers), rounds)
        return {"comparison": name, "ratio": first.seconds / sum(timer.seconds for timer in others)}

    def timers(*own: Shape) -> list[Timer]:
        return [Timer(shape, default, backend, sweeps) for shape in own]

    for model in (gpuhmm.FiniteHMM(states=8), default) if backend == "cpu" else ():
        yield row(f"one core over two, {model.kind}", *(Timer(base, model, backend, sweeps, cores) for cores in (1, 2)))
    for name, own in parts(lanes).items():
        yield row(f"{name}: mixed over apart", *timers(mixed(own), *own))
    for name, size in {"series": (10 * lanes, 1000), "length": (lanes, 10_000)}.items():
        yield row(f"ten times the {name}", *timers(Shape(persistent_series(4, *size)), base))


def long_rows(backend: str, length: int, count: int, sweeps: int, rounds: int) -> Iterator[dict[str, Any]]:
    """One series of `count` × `length` steps, beside the same data as `count` sequences, under 4 chains."""
    [whole], model = persistent_series(4, 1, count * length), gpuhmm.TelescopingHMM()
    parts = list(whole.reshape(count, length))
    shapes = {"pooled sequences": Shape(parts, 4, pooled=True), "series": Shape(parts, 4)}
    long, *others = (Timer(shape, model, backend, sweeps, 1) for shape in (Shape([whole], 4), *shapes.values()))
    threaded = [Timer(Shape([whole], 4), model, backend, sweeps, 2)] * (backend == "cpu")
    take_turns([long, *others, *threaded], rounds)
    for name, timer in zip(shapes, others, strict=True):
        yield {"comparison": f"one long series over {name}", "ratio": long.seconds / timer.seconds} | long.row
    for timer in threaded:
        yield {"comparison": "one core over two, a long series", "ratio": long.seconds / timer.seconds} | timer.row
