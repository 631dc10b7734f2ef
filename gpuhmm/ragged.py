"""Parts of different lengths, stored end to end."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import starts_of


def slices_of(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """These slices of the first axis, end to end. Indexing would take eight bytes for each row that it moved."""
    taken = np.empty((lengths.sum(), *values.shape[1:]), values.dtype)
    copy_slices(values, starts, lengths, taken, starts_of(lengths))
    return taken


def copy_slices(
    values: np.ndarray, starts: np.ndarray, lengths: np.ndarray, target: np.ndarray, places: np.ndarray
) -> None:
    """To these places on the first axis of the target, which is contiguous."""
    if target.size:
        width = np.int64(target[:1].nbytes)
        source = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        _copy(source, starts * width, lengths * width, target.reshape(-1).view(np.uint8), places * width)


Item = TypeVar("Item")


def parts_of(values: np.ndarray, lengths: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`chosen` is a mask of the parts, or their indices."""
    return slices_of(values, starts_of(lengths)[chosen], lengths[chosen])


def sums_by(owners: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """[owner, entry]: the weighted sum of each one's rows. A row whose owner is negative is left out."""
    rows = values.reshape(len(values), values.size // max(len(values), 1))
    sums = np.zeros((count, rows.shape[1]))
    _add_rows(owners, weights, np.ascontiguousarray(rows, float), sums)
    return sums


@compiled
def _add_rows(owners: np.ndarray, weights: np.ndarray, rows: np.ndarray, sums: np.ndarray) -> None:
    for row, owner in enumerate(owners):
        if owner >= 0:
            weight = weights[row]
            for entry in range(rows.shape[1]):
                sums[np.uint64(owner), entry] += weight * rows[row, entry]


@compiled
def _copy(source: np.ndarray, starts: np.ndarray, lengths: np.ndarray, target: np.ndarray, places: np.ndarray) -> None:
    for part in range(len(starts)):
        start = np.uint64(starts[part])  # unsigned, so that the loop is vectorised
        place = np.uint64(places[part])
        for offset in range(np.uint64(lengths[part])):
            target[place + np.uint64(offset)] = source[start + np.uint64(offset)]


def in_batches(shares: Iterable[tuple[Item, float]]) -> Iterator[list[Item]]:
    """Runs of the items whose shares of a batch add up to at most 1. A larger item goes alone."""
    batch: list[Item] = []
    filled = 0.0
    for item, share in shares:
        if batch and filled + share > 1:
            yield batch
            batch = []
            filled = 0
        batch.append(item)
        filled += share
    if batch:
        yield batch
