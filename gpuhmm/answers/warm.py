"""Start chains from a fit's stored draws."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from gpuhmm.answers.counts import status
from gpuhmm.answers.inferring import Case
from gpuhmm.answers.lineage import Ancestor, with_inherited_names
from gpuhmm.answers.source import Source
from gpuhmm.data.dataset import starts_of
from gpuhmm.engine.sampling.batch import Warm
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.models import Model
from gpuhmm.results.file import Tree

MOST_STARTS = 8  # more chains share these


def warm_starts(source: Source, cases: Iterable[Case], chains: int, backend: str) -> dict[str, Warm]:
    """By name. Each chain has a path under a draw of its own, from the chain that had its number."""
    whole = (case if case.parameters.concentrations else source.with_concentrations(case) for case in cases)
    few = (case.under(case.parameters.spread(min(chains, MOST_STARTS))) for case in whole)
    found = {}
    for (data, _, parameters, _), drawn in source.paths(few, backend, paths=1):
        paths = np.vstack([part.paths for part in drawn])
        if source.switching.numbered:
            paths = parameters.emission["number"][starts_of(parameters.k)[:, None] + paths]
        else:
            paths = np.array([np.unique(path, return_inverse=True)[1] for path in paths])
        found[data.names[0]] = Warm(paths.astype(np.int16), parameters.concentrations)
    return found


def with_new_state(paths: np.ndarray, steps: np.ndarray, model: Model) -> np.ndarray:
    """These steps are in a state of their own, in each path for which the model has one to spare."""
    labels = paths.max(axis=1, keepdims=True) + 1
    return np.where(steps & (labels < model.most_states) & (not model.switching().numbered), labels, paths).astype(
        np.int16
    )


def carry_on(earlier: Tree, job: Piece) -> Piece:
    """The job, with its series that haven't converged in an earlier result set to go on from their stage there."""
    source = Source(earlier)
    cases = source.own_cases(np.flatnonzero(status(source) == "not converged").tolist())
    stages, warm = len(source.settings.stages()), warm_starts(source, cases, len(job.chains), "cpu")
    if stages == len(job.settings.stages()):  # the budget has grown by less than a stage
        warm = {}
    steps = source.dataset.series_lengths
    ancestors = {
        name: Ancestor(index, np.arange(steps[index]) if name in warm else None)
        for index, name in enumerate(source.names)
        if source.anchors[index]
    }
    return replace(
        job,
        warm={name: start._replace(stages=stages) for name, start in warm.items()},
        kept=None,
        finish=partial(with_inherited_names, source, ancestors) if ancestors else None,
    )
