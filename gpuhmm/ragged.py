"""Parts of different lengths, stored end to end."""

import numpy as np

from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import starts_of


def slices_of(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """These slices of the first axis, end to end. Indexing would take eight bytes for each row that it moved."""
    values, taken = np.ascontiguousarray(values), np.empty((lengths.sum(), *values.shape[1:]), values.dtype)
    if taken.size:
        width = np.int64(taken[:1].nbytes)
        _copy(values.reshape(-1).view(np.uint8), starts * width, lengths * width, taken.reshape(-1).view(np.uint8))
    return taken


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
def _copy(source: np.ndarray, starts: np.ndarray, lengths: np.ndarray, target: np.ndarray) -> None:
    place = np.uint64(0)
    for part in range(len(starts)):
        start, length = np.uint64(starts[part]), np.uint64(lengths[part])  # unsigned, so that the loop is vectorised
        for offset in range(length):
            target[place + np.uint64(offset)] = source[start + np.uint64(offset)]
        place += length
