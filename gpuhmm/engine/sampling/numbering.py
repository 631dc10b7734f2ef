"""Decide which of a series' first clusters is which state, where only some of the states' parameters are given.

No later step could mend a wrong choice, as the other parameters would settle to suit it. So each cluster is fitted
under each state's given values, and the numbering with the highest likelihood is taken.
"""

from itertools import permutations

import numpy as np
import scipy

from gpuhmm.backends.layout import PADDING
from gpuhmm.backends.ops import Workspace
from gpuhmm.backends.phases.chain import INTERCEPT, LAG_WEIGHTS, LEVEL
from gpuhmm.engine.sampling.batch import Batch, Member
from gpuhmm.engine.sampling.constraints import MOST_PERMUTED, Renumbering, count_transitions
from gpuhmm.engine.sampling.start import first_paths, start
from gpuhmm.inference.densities import log_densities
from gpuhmm.models import Model

SCORED_STEPS = 2048  # of a series, about
LEAST_LOG = -50.0  # for a step or a transition, since a cluster has some that aren't its state's
LEAST_GAIN = 3.0  # nats, for which the clusters give up the order of their levels


def renumbering(workspace: Workspace, members: list[Member], model: Model, seed: int) -> Renumbering:
    """It uses each series' first chain, so that it is the same in every shard."""
    batch = Batch.whole(members, 1, seed)
    first = first_paths(batch, model, batch.chains["number"])
    k = model.most_states
    each = np.arange(k)
    labels = [first.paths[begin + own] for begin, own in zip(batch.chains["path"], batch.step_places(), strict=True)]
    scores = np.zeros((len(members), k, k))  # [series, cluster, state]
    for shift in range(k):
        paths = np.where(first.paths == PADDING, PADDING, (first.paths + shift) % k).astype(np.int16)
        scheduler = start(workspace, batch, model, first._replace(paths=paths))
        coefficients = workspace.read(
            "coefficients", scheduler.extent["states"][1] * workspace.family.coefficient_count
        )
        coefficients = coefficients.reshape(-1, workspace.family.coefficient_count)
        _within_visits(coefficients, model.emission.earlier_states)
        states = (each + shift) % k
        for own, member, path, place in zip(scores, members, labels, scheduler.chains["states"], strict=True):
            own[each, states] = _likelihoods(workspace, member, path, coefficients[place + states])
    return {one.name: _best(own, path, one, model) for one, own, path in zip(members, scores, labels, strict=True)}


def _within_visits(coefficients: np.ndarray, earlier_states: int) -> None:
    """Where the density reads earlier states, take them to be the step's own."""
    if earlier_states:
        coefficients[:, INTERCEPT] -= coefficients[:, LEVEL] * coefficients[:, LAG_WEIGHTS:][:, :earlier_states].sum(
            axis=1
        )


def _likelihoods(workspace: Workspace, member: Member, labels: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Each cluster's, under its row of the coefficients."""
    every = 1 + len(labels) // SCORED_STEPS
    logs = log_densities(workspace.family, member.encoded.features[::every], coefficients)
    own = np.take_along_axis(logs, labels[::every, None], axis=1)[:, 0]
    return every * np.bincount(labels[::every], np.maximum(own, LEAST_LOG), len(coefficients))


def _best(scores: np.ndarray, labels: np.ndarray, member: Member, model: Model) -> np.ndarray:
    """With few states, the transitions that are given or forbidden count too."""
    k = len(scores)
    scores = scores + LEAST_GAIN / 2 * np.eye(k)
    if k > MOST_PERMUTED:
        return scipy.optimize.linear_sum_assignment(scores, maximize=True)[1]
    orders = np.array(list(permutations(range(k))))
    rows = model.transitions.given.rows * model.transitions.constraints.allowed
    logs = np.log(rows[1:] + np.exp(LEAST_LOG))[orders[..., None], orders[:, None]]
    of_paths = (count_transitions(labels.astype(np.int64), member.lengths, k) * logs).sum(axis=(1, 2))
    return orders[(scores[np.arange(k), orders].sum(axis=1) + of_paths).argmax()]
