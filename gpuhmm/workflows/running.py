"""See a job through to its result, in memory or in a file."""

from pathlib import Path

from gpuhmm.answers.counts import warnings
from gpuhmm.engine.jobs import runner
from gpuhmm.engine.sampling.piece import Job
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.results.file import Tree, write_trees
from gpuhmm.results.reading import open_tree
from gpuhmm.storage import is_stream
from gpuhmm.terminal import say
from gpuhmm.workflows.warm import carry_on


def see_through(job: Job, where: runner.ExecutorFor, path: Path | None, force: bool, progress: bool) -> Tree:
    if path and not is_stream(path):
        if not runner.into_file(job, where, progress, path, force, carry_on) and progress:
            say(f"{path} already holds this fit.")
        tree = open_tree(path)
    else:
        tree = runner.into_memory(job, where, progress)
        if path:  # no checkpoint can be kept beside a stream
            write_trees([tree], path)
    for line in warnings(StoredFit(tree)) if progress else ():
        say(line)
    return tree
