"""The text that is compiled for a kernel."""

import re
from pathlib import Path

from gpuhmm.backends.layout import Specialisation

_PACKAGE = Path(__file__).parents[2]
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"  # wheel, checkout

# Every fused multiply-add is written out, so that each specialisation gives the same bits.
OPTIONS = ("--std=c++17", "--fmad=false")


def source(file: str, family: Specialisation | None = None, **defines: int) -> str:
    """Headers are pasted in, because CuPy's cache doesn't notice changes to included files."""
    if family:
        defines |= {name.upper(): size for name, size in family.sizes.items()} | dict(family.defines)
    seen: set[str] = set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (KERNELS / name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        text = text.replace("#include FAMILY", f'#include "families/{family.header}.cuh"') if family else text
        return re.sub(r'^#include "(.+)"$', lambda match: paste(match[1]), text, flags=re.MULTILINE)

    code = "".join(f"#define {name} {int(value)}\n" for name, value in defines.items()) + paste(f"{file}.cu")
    return code.encode("ascii", "replace").decode()  # CuPy writes it to a file in the locale's encoding
