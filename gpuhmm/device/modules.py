"""Modules that are made from text."""

import hashlib
import linecache
import sys
from functools import cache
from types import ModuleType


@cache
def load_module(code: str) -> ModuleType:
    """It is named by its text, so that compiled code is reused only while that is unchanged."""
    name = f"gpuhmm_{hashlib.sha256(code.encode()).hexdigest()[:16]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = f"{name}.py"
    linecache.cache[module.__file__] = len(code), None, code.splitlines(keepends=True), module.__file__
    exec(compile(code, module.__file__, "exec"), vars(module))
    return module
