"""One choice of `auto`'s for all the series of a job. Every shard makes the same."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpuhmm.data.dataset import Dataset
from gpuhmm.engine.sampling.decisions import Decision, chosen, needed_by
from gpuhmm.engine.sampling.piece import Job, Piece
from gpuhmm.selection.choice import Choice, Dynamics

VOTERS = 25  # series, spread evenly through the job, whose dynamics are tried


def with_one_choice(job: Job, decide: Callable[[Job], Piece]) -> Job:
    """The job with all its series settled. If some are already, the others follow them."""
    choice = next((own.choice for own in job.settled.values()), None) or _commonest(job, decide)
    decision = Decision(choice, added=needed_by(choice))
    return replace(job, settled=dict.fromkeys(job.dataset.names, decision) | dict(job.settled))


def _commonest(job: Job, decide: Callable[[Job], Piece]) -> Choice:
    """The family must suit every value, so it is chosen from them all. The dynamics are the voters' commonest."""
    dataset = job.dataset
    kind = chosen(job.model, _as_one_series(dataset)).choice
    voters = dataset.take(np.unique(np.linspace(0, len(dataset.names) - 1, VOTERS).round().astype(int)))
    attributes = {name: value for name, value in job.attributes.items() if name != "shard"}
    piece = decide(replace(job, dataset=voters, attributes=attributes, warm={}, kept=None))
    votes = [own for own in piece.choices if own.families == kind.families] or [kind]
    [(dynamics, _)] = Counter(own.dynamics for own in votes).most_common(1)
    alike = sorted((own for own in votes if own.dynamics == dynamics), key=lambda own: own.size)
    has_levels = kind.varies and dynamics not in (Dynamics.CHANGES, Dynamics.WINDOWS)
    return replace(alike[len(alike) // 2], varies=has_levels and len(dataset.lengths) > len(dataset.names))


def _as_one_series(dataset: Dataset) -> Dataset:
    return replace(dataset, names=dataset.names[:1], sequence_counts=np.array([len(dataset.lengths)]))
