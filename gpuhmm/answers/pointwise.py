"""The log density of each step under each draw, given the series' other steps or only the earlier ones."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuhmm.backends.layout import PREDICTED, SMOOTHED
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import starts_of
from gpuhmm.inference.densities import log_densities
from gpuhmm.inference.queries import Found, Given, Query
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.ragged import in_batches

NEGLIGIBLE = 1e-12  # of a next state's smoothed probability over its predicted one
MOST_CELLS = 1 << 24  # steps × states, of the probabilities that are held together


def pointwise(
    stored: StoredFit, cases: Iterable[Case], on_past: bool, backend: str
) -> Iterator[tuple[Case, np.ndarray]]:
    """[window, draw] for each case, with NaN where nothing is scored. If `on_past`, no later step is given."""
    parts = (part for case in cases for part in _in_parts(case))
    found: dict[int, list[np.ndarray]] = {}
    for batch in in_batches(
        ((case, draws), len(case.data.values) * case.parameters.k[draws].sum() / MOST_CELLS) for case, draws in parts
    ):
        queries = {}
        for number, (case, draws) in enumerate(batch):
            given = stored.given(case.under(draws)._replace(fitted=False))._replace(name=str(number))
            looks_back = stored.model.ordered and not on_past
            queries[given.name] = Query.at(given, np.arange(len(given.features)))._replace(keeps_states=looks_back)
        predicted = {query.given.name: own for query, own in stored.infer(queries.values(), PREDICTED, backend)}
        for query, smoothed in stored.infer((one for one in queries.values() if one.keeps_states), SMOOTHED, backend):
            _add_later_steps(stored, query, predicted[query.given.name], smoothed)
        for (case, draws), query in zip(batch, queries.values(), strict=True):
            found.setdefault(case.place, []).append(predicted[query.given.name].log_densities)
            if draws[-1] + 1 == len(case.parameters.k):
                scored = stored.emission(case.place).observed(case.data)[stored.windows(case).lasts]
                offsets = np.where(scored, query.given.offsets, np.nan).astype(np.float32)
                yield case, np.hstack(found.pop(case.place)) + offsets[:, None]


def _in_parts(case: Case) -> Iterator[tuple[Case, np.ndarray]]:
    count = min(1 + len(case.data.values) * len(case.parameters.start) // MOST_CELLS, len(case.parameters.k))
    return ((case, draws) for draws in np.array_split(np.arange(len(case.parameters.k)), count))


def _add_later_steps(stored: StoredFit, query: Query, predicted: Found, smoothed: Found) -> None:
    """Turn the densities given the earlier steps into those given all the others, in place."""
    case = query.given.context
    matrices = stored.transition_matrices(case.place, case.parameters, stored.view(case.place).covariate_values)
    follows = np.ones(len(query.kept), bool)
    follows[starts_of(query.given.lengths)] = False
    ratios = _ratios(
        query.given.k, matrices.astype(np.float32), follows, predicted.probabilities, smoothed.probabilities
    )
    with np.errstate(divide="ignore"):
        predicted.log_densities[:] -= np.log(ratios)
    for steps, own in query.given.by_member() if not (ratios > 0).all() else ():
        lost = steps.start + np.flatnonzero(~(ratios[steps] > 0).all(axis=1))
        harmonic = _harmonic_means(own, lost - steps.start, smoothed.probabilities[lost])
        predicted.log_densities[lost] = np.where(ratios[lost] > 0, predicted.log_densities[lost], harmonic)


def _harmonic_means(given: Given, steps: np.ndarray, smoothed: np.ndarray) -> np.ndarray:
    """[step, draw]: the same densities by another identity, for where the filter had all but lost the true state."""
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = np.log(smoothed) - log_densities(given.family, given.features[steps], given.coefficients)
    return -np.logaddexp.reduceat(np.where(smoothed > 0, terms, -np.inf), starts_of(given.k), axis=1)


@compiled
def _ratios(
    k: np.ndarray, matrices: np.ndarray, follows: np.ndarray, predicted: np.ndarray, smoothed: np.ndarray
) -> np.ndarray:
    """[step, draw]: the later steps' density without this step's value, over their density with it.

    The next state's probability without the value is this step's prediction carried on, and with it is its own
    prediction. The ratio is the mean of the one over the other, under that state's smoothed probabilities. It is
    NaN where a prediction was too small to hold.
    """
    ratios = np.ones((len(follows), len(k)), np.float32)
    sizes = k.astype(np.uint64)  # unsigned places need no test for wrapping round
    for step in np.flatnonzero(follows[1:]):
        cells = matrices[(step + 1) % len(matrices)]
        before = predicted[step]
        after = predicted[step + 1]
        weights = smoothed[step + 1]
        first = cell = np.uint64(0)
        for draw, size in enumerate(sizes):
            total = np.float32(0)
            for target in range(size):
                if weights[first + target] > NEGLIGIBLE and not after[first + target]:
                    total = np.float32(np.nan)
                elif weights[first + target] > NEGLIGIBLE * after[first + target] > 0:
                    carried = np.float32(0)
                    for source in range(size):
                        carried += before[first + source] * cells[cell + source * size + target]
                    total += weights[first + target] * carried / after[first + target]
            ratios[step, draw] = total
            first += size
            cell += size * size
    return ratios
