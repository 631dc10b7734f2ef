"""Join a family's parts into the one module of functions that both backends compile.

A part covers one column, or several that depend on one another. Its modules have some of the functions below. Each
takes whichever of the listed parameters it needs, by name, and any of the part's constants. Pointers arrive moved on to
the part's own entries, and the parts' results are added up.
"""

import hashlib
import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.device import hyperprior
from gpuhmm.device.modules import load_module

FUNCTIONS = {
    # log2 of an observation's density, less any constant that `log_offset` holds; 0 if it is missing.
    "log_density": ("coefficients observation", "Vector"),
    # Adds a point to its state's statistics. Of `threads` that do so together, each adds to different entries.
    "accumulate": ("statistics observation thread threads", "None"),
    # Draws a state's parameters, from the prior if its statistics are 0, and sets its coefficients.
    "draw": ("statistics priors shared parameters coefficients stream k occupied", "None"),
    # Draws the scale or rate that the states share. A conjugate part has a `shared_term` for `hyperprior.py` instead.
    # A part whose states depend on one another draws them all here. The pointers are to the first state's entries.
    "draw_shared": ("statistics priors shared parameters coefficients occupied stream", "None"),
    # Copies a row, with its missing cells drawn given the others. The statistics and the proposals then use the copy.
    # A part that reads earlier states adds those from the path.
    "impute": ("observation parameters completed stream path position", "None"),
    # For a new state of a split or merge: draws any parameters that `log_marginal` can't integrate out.
    "propose": ("statistics priors shared parameters work stream index", "None"),
    # The statistics' log marginal likelihood, jointly with those parameters and over their density under `propose`.
    "log_marginal": ("statistics priors shared parameters work", "float"),
    # The coefficients of a state near the centre of its posterior, for `deal_density`. It may spoil the statistics.
    "estimate": ("statistics priors shared work coefficients", "None"),
    "deal_density": ("coefficients observation", "Vector"),
    # Moves a state by `sign` times an amount of each effect, and returns the change in the log of its prior.
    "slide": ("priors shared parameters moves sign k", "float"),
    # For the parts that aren't conjugate: sums the log-likelihood and its derivatives over a state's points.
    "expand": ("points path parameters expansions label first stop threads", "None"),
}
# For each pointer, the count that it is moved on by.
POINTERS = dict.fromkeys(("observation", "completed", "points"), "feature_count") | {"shared": "columns"}
POINTERS["moves"] = "effect_count"
POINTERS |= {f"{name}s": f"{name}_count" for name in ("prior", "parameter", "coefficient", "statistic", "expansion")}
OTHER_TYPES = {"stream": "Stream", "work": "Pointer", "path": "Pointer"}
HEAD = """
from importlib import import_module
from gpuhmm.device import hyperprior
from gpuhmm.device.intrinsics import Pointer, Stream, Vector, inlined
from gpuhmm.device.intrinsics.philox import substream
from gpuhmm.device.intrinsics.pointers import stack_doubles
from gpuhmm.device.modules import load_module
from gpuhmm.device.triangular import copy
"""


class Part(NamedTuple):
    """The counts and flags are as in `Specialisation`."""

    modules: tuple[str, ...]  # each is a name, or else its text
    columns: int
    feature_count: int
    prior_count: int
    parameter_count: int
    coefficient_count: int
    statistic_count: int
    expansion_count: int = 0
    effect_count: int = 0
    most_missing: int = 0
    slope_count: int = 0
    logit_count: int = 0
    constants: tuple[tuple[str, int], ...] = ()  # any more
    room: int = 0  # doubles on the stack, for the functions that take `room`
    tiled: bool = True
    moments: bool = False
    counted: bool = False
    held_by: str = ""  # if its parameters are given: the module that replaces all its functions but `log_density`

    def modules_for(self, function: str) -> tuple[str, ...]:
        return (self.held_by,) if self.held_by and function != "log_density" else self.modules


@cache
def assemble(*parts: Part) -> Specialisation:
    totals = {count: sum(getattr(part, count) for part in parts) for count in POINTERS.values()}
    modules = list(dict.fromkeys(module for part in parts for name in FUNCTIONS for module in part.modules_for(name)))
    imports = [f"module{place} = {_loader(text).__name__}({text!r})" for place, text in enumerate(modules)]
    functions = ["\n    ".join(_function(name, parts, modules, totals)) for name in FUNCTIONS]
    return Specialisation(
        "\n".join([f"# {_library_digest()}", HEAD, *imports, f"__all__ = {list(FUNCTIONS)}", *functions, ""]),
        **totals,
        most_missing=max(part.most_missing for part in parts),
        slope_count=parts[-1].slope_count,
        logit_count=parts[-1].logit_count,
        tiled=all(part.tiled for part in parts),
        moments=parts[0].moments and not any(part.feature_count or part.coefficient_count for part in parts[1:]),
        counted=all(part.counted for part in parts),
        draws_from_statistics=not all(part.expansion_count or part.held_by for part in parts),
        parts=tuple(_rows(parts)),
    )


def _rows(parts: Sequence[Part]) -> Iterator[tuple[int, ...]]:
    for place, part in enumerate(parts):
        counts = ("prior_count", "columns", "parameter_count", "expansion_count")
        offsets = (sum(getattr(before, count) for before in parts[:place]) for count in counts)
        if part.expansion_count:
            yield place, *offsets, dict(part.constants)["size"], dict(part.constants)["separate"]


def _loader(module: str) -> Callable[[str], ModuleType]:
    return load_module if "\n" in module else import_module


def _function(name: str, parts: Sequence[Part], modules: list[str], totals: dict[str, int]) -> Iterator[str]:
    """Its lines."""
    parameters = FUNCTIONS[name][0].split()
    result = FUNCTIONS[name][1]
    types = ("Pointer" if one in POINTERS else OTHER_TYPES.get(one, "int") for one in parameters)
    yield f"@inlined\ndef {name}({', '.join(map('{}: {}'.format, parameters, types))}) -> {result}:"
    yield f"room = stack_doubles({max(1, *(part.room for part in parts))})"
    calls = []
    offsets = Counter[str]()
    for place, part in enumerate(parts):
        given: dict[str, Any] = {one: getattr(part, one) for one in (*totals, "most_missing")} | dict(part.constants)
        given |= {f"all_{count.removesuffix('_count')}s": total for count, total in totals.items()}
        given |= {"stream": f"substream(stream, {place})"}
        given |= {one: f"{one} + {offsets[count]}" for one, count in POINTERS.items()}
        if name == "impute" and (part.held_by or not part.most_missing):  # the statistics read every part's copy
            calls.append(f"copy({given['observation']}, {given['completed']}, {part.feature_count})")
        for module in part.modules_for(name):
            owner, alias = _loader(module)(module), f"module{modules.index(module)}"
            if name == "draw_shared" and hasattr(owner, "shared_term"):
                given["shared_term"] = f"{alias}.shared_term"
                owner, alias = hyperprior, "hyperprior"
            if function := getattr(owner, name, None):
                arguments = (str(given.get(one, one)) for one in inspect.signature(function).parameters)
                calls.append(f"{alias}.{name}({', '.join(arguments)})")
        offsets.update({count: getattr(part, count) for count in totals})
    yield from calls if result == "None" else [f"return {' + '.join(calls) or 0.0}"]


@cache
def _library_digest() -> str:
    """Of the files that hold compiled functions, so that an edit to one recompiles the families."""
    package = Path(__file__).parents[1]
    texts = map(Path.read_bytes, sorted([*package.glob("families/**/*.py"), *package.glob("transitions/*.py")]))
    return hashlib.sha256(b"".join(text for text in texts if b"\n@inlined" in text or b"\n@jitted" in text)).hexdigest()
