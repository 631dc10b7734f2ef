"""The text that is compiled for a kernel."""

import re
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

from gpuhmm.backends import layout, purposes
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.device.translation import Translation

_PACKAGE = Path(__file__).parents[2]
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"  # wheel, checkout

# Every fused multiply-add is written out, so that each specialisation gives the same bits.
OPTIONS = ("--std=c++17", "--fmad=false")
SCALARS = {"i2": "short", "i4": "int", "i8": "Index", "f4": "float", "f8": "double"}


@cache
def source(file: str, family: Specialisation | None = None, **defines: int) -> str:
    """Headers are pasted in, because CuPy's cache doesn't notice changes to included files.

    `layout.cuh` is printed from `layout.py`, and `#pragma python MODULE NAME...` brings in those functions.
    """
    if family:
        defines |= {name.upper(): size for name, size in family.constants.items()}
    seen, translation = set[str](), Translation()

    def expand(directive: re.Match[str]) -> str:
        if directive[1]:
            return paste(directive[1])
        module, *names = directive[2].split()
        functions = family.functions if family and not names else [getattr(import_module(module), n) for n in names]
        return translation.export(functions)

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = layout_header() if name == "layout.cuh" else (KERNELS / name).read_text(encoding="utf-8")
        return re.sub(r'(?m)^#include "(.+)"$|^#pragma python (.+)$', expand, text.replace("#pragma once\n", ""))

    code = "".join(f"#define {name} {int(value)}\n" for name, value in defines.items()) + paste(f"{file}.cu")
    return code.encode("ascii", "replace").decode()  # CuPy writes it to a file in the locale's encoding


def layout_header() -> str:
    """The constants and structs of `layout.py`. The compiler checks that each struct has NumPy's size."""
    names = {kind: name.title() for name, kind in vars(layout).items() if isinstance(kind, np.dtype)}

    def declaration(field: str, kind: np.dtype) -> str:
        pointer = kind == np.uint64
        kind = layout.ARRAYS[field] if pointer else kind
        return f"{names.get(kind) or SCALARS[kind.str[1:]]}{'*' * pointer} {field};"

    lines = ["using Index = long long;"]
    lines += [f"constexpr int {name} = {value};" for name, value in vars(layout).items() if isinstance(value, int)]
    listed = (f"{name} = {value}" for name, value in vars(purposes).items() if isinstance(value, int))
    lines.append(f"enum class Purpose {{ {', '.join(listed)} }};")
    for kind, name in names.items():
        lines.append(f"struct {name} {{ {' '.join(declaration(field, kind[field]) for field in kind.names or ())} }};")
        lines.append(f"static_assert(sizeof({name}) == {kind.itemsize});")
    return "\n".join(lines)
