"""What is decided for each series before it is sampled: its family, its offsets and its priors.

A checkpoint stores these, so that a run is finished as it was begun, whatever a later release's defaults are.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpuhmm.data.dataset import Dataset
from gpuhmm.errors import SeriesError
from gpuhmm.models import Model
from gpuhmm.models.encoder import Encoder
from gpuhmm.selection.auto import Auto
from gpuhmm.selection.candidates import has_rivals
from gpuhmm.selection.choice import NOT_CHOSEN, Choice
from gpuhmm.selection.seasons import season_period
from gpuhmm.variables import Variable, Variables


class Decision(NamedTuple):
    choice: Choice = NOT_CHOSEN
    offsets: np.ndarray | None = None  # [sequence, column], if the first candidate had any
    priors: Variables | None = None  # None until they are resolved, and empty if they can't be
    failure: str = ""  # why they can't
    tried: dict[str, float] | None = None  # each candidate's support, if `auto` tried several
    is_seasonal: bool = False  # whether a season is among the candidates, so that the steps need their numbers


def chosen(model: Model, series: Dataset) -> Decision:
    family = model.emission
    if not isinstance(family, Auto):
        return Decision()
    first, offsets = family.first_candidate(series)
    return Decision(
        first, offsets, is_seasonal=model.ordered and has_rivals(family, first) and season_period(series) > 0
    )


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
