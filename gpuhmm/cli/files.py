"""The files that commands are given."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gpuhmm.errors import InputError
from gpuhmm.storage import existing, is_stream, locate


class _Location(click.ParamType):
    name = "file"

    def __init__(self, find: Callable[[str], Path]) -> None:
        self._find = find

    def convert(self, value: Any, parameter: Any, context: Any) -> Path:
        return self._find(value)


INPUT = _Location(existing)
OUTPUT = _Location(locate)
DATA = OUTPUT  # it may be a folder, which reading looks into


def open_run(run: Path, outputs: list[Path | None], *inputs: Path, flags: dict[str, Any] | None = None) -> Any:
    """Open a fit lazily, after checking that writing the `outputs` would destroy nothing.

    --regime-count and --least-visit are removed from `flags`, and applied to the fit.
    """
    from gpuhmm.fitted import Fit
    from gpuhmm.results.outputs import check_output
    from gpuhmm.results.reading import open_tree

    fit = Fit(open_tree(run))
    named = [check_output(output, "table", fit.tree, run, *inputs) for output in outputs if output]
    files = [output.resolve() for output in named if not is_stream(output)]
    if len(set(files)) < len(files):
        raise InputError("two outputs have the same name")
    rule = {name: value for name in ("regime_count", "least_visit") if flags and (value := flags.pop(name)) is not None}
    return fit.with_regimes(**rule) if rule else fit
