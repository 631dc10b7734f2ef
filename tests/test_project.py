"""The docs' examples run, and imports point one way."""

import ast
import graphlib
import inspect
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import matplotlib
import numba
import pytest
from packaging.requirements import Requirement

import gpuhmm
from gpuhmm import cli, config

ROOT = Path(__file__).parents[1]
LAYERS = """cli self_test api fitted workflows engine.jobs migration.checkpoints migration.chooser engine.sampling
answers posterior inference batches regimes results migration.results config models selection transitions families
simulation settings priors effects backends device ragged data storage compiling""".split()  # noqa: SIM905


PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"```(sh|python|toml)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, run):
    """Pages but the tutorial take its first two files as given."""
    matplotlib.use("agg")
    if page.name != "tutorial.md":
        run("simulate -o data.csv --series 2 --length 100")
        run("fit data.csv -o run.nc")
    for language, text in blocks(page):
        if language == "python":
            exec(text, names := {})
            assert (names["fit"].status == "converged").all()
        elif language == "toml":
            config.build(tomllib.loads(text))
        for program, *arguments in (shlex.split(line, comments=True) for line in text.splitlines() if language == "sh"):
            assert program == "gpuhmm"
            run(arguments)


def test_the_links_lead_somewhere():
    for page in PAGES:
        for target, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\((.+?)\)", page.read_text(encoding="utf-8"))
        ):
            path = page.parent / (target or page.name)
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub("[':,]", "", one.lower()).replace(" ", "-") for one in headings], (page, anchor)


def test_the_reference_names_every_command_option_and_method():
    text = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    names = [*(f"gpuhmm {name}" for name in cli.commands.commands), *list(inspect.signature(gpuhmm.fit).parameters)[2:]]
    assert [name for name in (*names, *dir(gpuhmm.Fit)) if f"`{name}" not in text and name[0] != "_"] == []


def test_the_slurm_script_makes_one_resubmitted_shard_as_a_job_step(run):
    run("simulate -o data.csv --series 8 --length 50")
    Path("srun").write_text('#!/bin/sh\ntouch step\nshift\nexec "$@"\n')
    Path("srun").chmod(0o755)
    settings = {
        "SLURM_ARRAY_TASK_ID": "3",
        "SLURM_ARRAY_TASK_COUNT": "1",
        "SLURM_CPUS_PER_TASK": "8",
        "PATH": f"{Path.cwd()}:{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    subprocess.run(["bash", ROOT / "deploy/shards.sbatch", "data.csv"], env=os.environ | settings, check=True)
    assert gpuhmm.load("shard-3.nc").series == ["s3"]
    assert Path("step").exists()


def test_numba_is_bounded_near_the_version_that_is_tested():
    """Its private methods are overridden."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    [wanted] = [one for one in map(Requirement, project["dependencies"]) if one.name == "numba"]
    assert numba.__version__ in wanted.specifier
    assert "1.0" not in wanted.specifier


def test_no_assertion_does_work():
    """Python's -O leaves them out."""
    for path in ROOT.glob("gpuhmm/**/*.py"):
        assertions = (
            node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if type(node) is ast.Assert
        )
        assert not any(type(part) in (ast.NamedExpr, ast.Call) for node in assertions for part in ast.walk(node)), path


def imports_by_module():
    """What each module of the package imports from it, anywhere in the file."""
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("gpuhmm/*/**/*.py")}
    paths |= {f"gpuhmm.{path.stem}": path for path in ROOT.glob("gpuhmm/[!_]*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            for alias in node.names if isinstance(node, ast.ImportFrom) else ():
                whole = f"{node.module}.{alias.name}"
                found[name] |= {whole if whole in paths else node.module} & set(paths)
    return found


def layer_of(module):
    """Its place in the list, or the end of the list for a small module that any other may import."""
    inside = (place for place, layer in enumerate(LAYERS) if f"{module}.".startswith(f"gpuhmm.{layer}."))
    return next(inside, len(LAYERS))


def test_imports_point_down_the_layers():
    pairs = [(name, other) for name, others in imports_by_module().items() for other in others]
    assert len(pairs) > 1000
    assert [pair for pair in pairs if layer_of(pair[1]) < layer_of(pair[0])] == []
    assert [pair for pair in pairs if [name.split(".")[1] for name in pair] == ["transitions", "families"]] == []


def test_no_imports_form_a_cycle():
    graphlib.TopologicalSorter(imports_by_module()).prepare()


def test_reading_stored_draws_imports_no_sampler():
    code = "import sys, gpuhmm.answers.tables; print([name for name in sys.modules if 'gpuhmm.engine' in name])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
