"""The docs' examples run, and imports point one way."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "cli",
    "self_test",
    "api",
    "config",
    "engine",
    "results",
    "models",
    "emissions",
    "simulation",
    "backends",
    "data",
]


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(example, names)
    assert (names["fit"].status != "failed").all()


def test_imports_point_down_the_layers():
    for place, layer in enumerate(LAYERS):
        for path in [*ROOT.glob(f"gpuhmm/{layer}/**/*.py"), *ROOT.glob(f"gpuhmm/{layer}.py")]:
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("gpuhmm"):
                    imported = {f"{node.module}.{name.name}".split(".")[1] for name in node.names}
                    assert not imported & set(LAYERS[:place]), path
