"""What is decided for each series before it is sampled: its family and its priors.

A checkpoint stores these, so that a run is finished as it was begun, whatever a later release's defaults are.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpuhmm.data.covariates import STEP, TOTAL, with_steps, with_totals
from gpuhmm.data.dataset import Dataset
from gpuhmm.data.members import MEMBER, first_numbers, with_members
from gpuhmm.errors import SeriesError
from gpuhmm.models import Model
from gpuhmm.models.encoder import Encoder
from gpuhmm.selection.auto import Auto
from gpuhmm.selection.candidates import has_rivals
from gpuhmm.selection.choice import NOT_CHOSEN, Choice, Dynamics
from gpuhmm.selection.offsets import has_offsets, with_offsets
from gpuhmm.selection.seasons import season_period
from gpuhmm.variables import Variable, Variables

# The covariates that a fit may add for `auto`, by the second part of each one's label.
ADDED: dict[str, Callable[[Dataset], Dataset]] = {
    MEMBER[1]: lambda dataset: with_members(dataset, first_numbers(dataset)),
    STEP[1]: with_steps,
    TOTAL[1]: with_totals,
}


class Decision(NamedTuple):
    choice: Choice = NOT_CHOSEN
    offsets: np.ndarray | None = None  # [sequence, column], if an earlier release gave it any
    priors: Variables | None = None  # None until they are resolved, and empty if they can't be
    failure: str = ""  # why they can't
    tried: dict[str, float] | None = None  # each candidate's support, if `auto` tried several
    added: tuple[str, ...] = ()  # the covariates of `ADDED` that its candidates need, whichever wins


def chosen(model: Model, series: Dataset) -> Decision:
    family = model.emission
    if not isinstance(family, Auto):
        return Decision()
    first = family.first_candidate(series)
    is_seasonal = model.ordered and has_rivals(family, first) and season_period(series) > 0
    return Decision(first, added=needed_by(first) + (STEP[1],) * is_seasonal)


def needed_by(choice: Choice) -> tuple[str, ...]:
    needs = {MEMBER: choice.varies, STEP: choice.dynamics == Dynamics.SEASON, TOTAL: "multinomial" in choice.families}
    return tuple(name for (_, name), is_needed in needs.items() if is_needed)


def with_own_covariates(dataset: Dataset, decisions: Sequence[Decision]) -> Dataset:
    """With those that the series' candidates need, unless it has them already."""
    for name, add in ADDED.items():
        if any(name in own.added for own in decisions) and ("", name) not in dataset.covariate_labels:
            dataset = add(dataset)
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
