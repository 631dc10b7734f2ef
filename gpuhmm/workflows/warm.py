"""Start chains from a fit's stored draws."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from gpuhmm.answers.counts import status
from gpuhmm.data.dataset import starts_of
from gpuhmm.engine.sampling.batch import Warm
from gpuhmm.engine.sampling.decisions import ADDED, Decision
from gpuhmm.engine.sampling.piece import Job
from gpuhmm.models import Model
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.results.file import Tree
from gpuhmm.workflows.lineage import Ancestor, with_inherited_names

MOST_STARTS = 8  # more chains share these


def warm_starts(stored: StoredFit, cases: Iterable[Case], chains: int, backend: str) -> dict[str, Warm]:
    """The starts by series name. Each chain gets a path under a draw from the earlier chain with its number."""
    whole = (case if case.parameters.concentrations else stored.with_concentrations(case) for case in cases)
    few = (case.under(case.parameters.spread(min(chains, MOST_STARTS))) for case in whole)
    found = {}
    for case, drawn in stored.paths(few, backend, paths=1):
        parameters = case.parameters
        paths = np.vstack([part.paths for part in drawn])
        numbered = stored.transitions.labels.numbered
        labels = parameters.states["number"] if numbered else parameters.model_states
        paths = labels[starts_of(parameters.k)[:, None] + paths]
        if not numbered:
            paths = np.array([np.unique(path, return_inverse=True)[1] for path in paths])
        paths = stored.windows(case).to_steps(paths.astype(np.int16), axis=1)
        found[case.data.names[0]] = Warm(paths, parameters.concentrations, effects=parameters.effects_of(case.data))
    return found


def with_new_state(paths: np.ndarray, steps: np.ndarray, model: Model) -> np.ndarray:
    """The paths with these steps in a state of their own, wherever the model has one to spare."""
    labels = paths.max(axis=1, keepdims=True) + 1
    spare = (labels < model.most_states) & (not model.transitions.labels.numbered)
    return np.where(steps & spare, labels, paths).astype(np.int16)


def decision_of(stored: StoredFit, index: int) -> Decision:
    """What was decided for a fitted series."""
    data = stored.data(index)
    choice = stored.choices[index]
    offsets = data.covariate_values[starts_of(data.lengths), -len(data.columns) :] if choice.offsets else None
    added = tuple(name for name in ADDED if ("", name) in data.covariate_labels)
    decision = Decision(choice, offsets, tried=stored.tried(index), added=added)
    if not (priors := stored.prior_variables(index)):
        return decision
    return decision._replace(priors=priors | stored.encoder(index).resolve_states(data, stored.model.ordered))


def carry_on(earlier: Tree, job: Job) -> Job:
    """The job, with its series that haven't converged in an earlier result set to go on from their stage there."""
    stored = StoredFit(earlier)
    cases = stored.own_cases(np.flatnonzero(status(stored) == "not converged").tolist())
    stages = len(stored.settings.stages())
    warm = warm_starts(stored, cases, job.settings.chains, "cpu")
    if stages == len(job.settings.stages()):  # the budget has grown by less than a stage
        warm = {}
    steps = stored.dataset.series_lengths
    ancestors = {
        name: Ancestor(index, np.arange(steps[index]) if name in warm else None)
        for index, name in enumerate(stored.names)
        if stored.anchors[index]
    }
    return replace(
        job,
        warm={name: start._replace(stages=stages) for name, start in warm.items()},
        settled={**job.settled, **{name: decision_of(stored, index) for index, name in enumerate(stored.names)}},
        kept=None,
        finish=partial(with_inherited_names, stored, ancestors) if ancestors else None,
    )
