"""What is decided for each series before it is sampled: its family and its priors.

A checkpoint stores these, so that a run is finished as it was begun, whatever a later release's defaults are.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpuhmm.data.covariates import STEP, with_steps
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.members import MEMBER, first_numbers, with_members
from gpuhmm.errors import SeriesError
from gpuhmm.models import Model
from gpuhmm.models.encoder import Encoder
from gpuhmm.selection.auto import Auto
from gpuhmm.selection.candidates import has_rivals
from gpuhmm.selection.choice import NOT_CHOSEN, Choice
from gpuhmm.selection.offsets import has_offsets, with_offsets
from gpuhmm.selection.seasons import season_period
from gpuhmm.variables import Variable, Variables


class Decision(NamedTuple):
    choice: Choice = NOT_CHOSEN
    offsets: np.ndarray | None = None  # [sequence, column], if an earlier release gave it any
    priors: Variables | None = None  # None until they are resolved, and empty if they can't be
    failure: str = ""  # why they can't
    tried: dict[str, float] | None = None  # each candidate's support, if `auto` tried several
    # These say which covariates the fit adds, whichever candidate wins.
    is_seasonal: bool = False
    has_members: bool = False


def chosen(model: Model, series: Dataset) -> Decision:
    family = model.emission
    if not isinstance(family, Auto):
        return Decision()
    first = family.first_candidate(series)
    is_seasonal = model.ordered and has_rivals(family, first) and season_period(series) > 0
    return Decision(first, is_seasonal=is_seasonal, has_members=first.varies)


def with_own_covariates(dataset: Dataset, decisions: Sequence[Decision]) -> Dataset:
    """With those that the series' candidates need, unless it has them already."""
    if any(own.has_members for own in decisions) and MEMBER not in dataset.covariate_labels:
        dataset = with_members(dataset, first_numbers(dataset))
    if any(own.is_seasonal for own in decisions) and STEP not in dataset.covariate_labels:
        dataset = with_steps(dataset)
    if any(own.offsets is not None and own.offsets.any() for own in decisions) and not has_offsets(dataset):
        dataset = with_offsets(dataset, all_offsets(dataset, decisions))
    return dataset


def resolved(decision: Decision, encoder: Encoder, series: Dataset, ordered: bool) -> Decision:
    """With its priors, unless it has them already."""
    if decision.priors is not None:
        return decision
    try:
        return decision._replace(priors=encoder.resolve(series, ordered))
    except SeriesError as error:
        return decision._replace(priors={}, failure=str(error))


def all_offsets(dataset: Dataset, decisions: Sequence[Decision]) -> np.ndarray:
    """[sequence, column]."""
    pairs = zip(decisions, dataset.sequence_counts, strict=True)
    return np.vstack(
        [np.zeros((count, len(dataset.columns))) if own.offsets is None else own.offsets for own, count in pairs]
    )


def stacked_priors(decisions: Sequence[Decision], examples: Iterable[Variables]) -> Variables:
    """With a row for each series, which has NaN for the priors of the other families among the `examples`."""
    stacked = {
        name: Variable(("series", *dimensions), np.full((len(decisions), *np.shape(values)), np.nan))
        for example in examples
        for name, (dimensions, values) in example.items()
    }
    for place, decision in enumerate(decisions):
        for name, (_, values) in (decision.priors or {}).items():
            stacked[name].values[place] = values
    return stacked
