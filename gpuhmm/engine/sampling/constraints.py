"""Bring first paths into line with the known states and the forbidden transitions."""

from itertools import permutations

import numpy as np
import scipy

from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.engine.sampling.batch import Batch, Member
from gpuhmm.transitions.labels import Labels
from gpuhmm.transitions.paths import nearest_allowed

MOST_PERMUTED = 6  # states; with more, the clusters keep the order of their levels
Renumbering = dict[str, np.ndarray]


def constrain(
    paths: np.ndarray, steps: list[np.ndarray], batch: Batch, k: np.ndarray, kind: Labels, renumbering: Renumbering
) -> None:
    """`renumbering` may have, by a series' name, the number that each of its ordered clusters is to take."""
    for chain, count in zip(batch.chains, k, strict=True):
        member = batch.members[chain["series"]]
        places = chain["path"] + steps[chain["series"]]
        labels = paths[places].astype(np.int64)
        known = member.encoded.known
        if not kind.numbered:
            paths[places] = _with_names(labels, known, count)
        else:
            if not member.warm:
                labels = renumbering.get(member.name, np.arange(count))[_numbered(labels, known, member, kind.allowed)]
            is_free = kind.allowed.all() and known.max() < 0
            paths[places] = labels if is_free else nearest_allowed(labels, known, member.lengths, kind.allowed)[0]


def _overlap(labels: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(labels * count + others, minlength=count**2).reshape(count, count)


def count_transitions(labels: np.ndarray, lengths: np.ndarray, count: int) -> np.ndarray:
    inner = np.delete(np.arange(len(labels)), starts_of(lengths))
    return _overlap(labels[inner - 1], labels[inner], count)


def _with_names(labels: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    """Each name goes to the cluster that has most of its steps."""
    names = np.unique(known[known >= 0], return_inverse=True)[1]
    overlap = _overlap(names, np.maximum(labels[known >= 0], 0), count)
    labels[known >= 0] = scipy.optimize.linear_sum_assignment(overlap, maximize=True)[1][names]
    return labels


def _numbered(labels: np.ndarray, known: np.ndarray, member: Member, allowed: np.ndarray) -> np.ndarray:
    """Number the clusters by level, or by time if left to right, unless another order breaks far fewer rules."""
    count = allowed.shape[1]
    positions = member.encoded.positions
    onward = not np.tril(allowed[1:], -1).any()
    if onward and len(member.lengths) == 1:
        return _segments(positions, count)
    keys = ranges(0 * member.lengths, member.lengths) if onward else positions[:, 0]
    seen = np.isfinite(keys)
    means = np.bincount(labels[seen], keys[seen], count) / np.maximum(np.bincount(labels[seen], minlength=count), 1)
    labels = np.argsort(np.argsort(means))[labels]
    agreed = _overlap(labels[known >= 0], known[known >= 0], count)
    if count > MOST_PERMUTED:
        return scipy.optimize.linear_sum_assignment(agreed + 0.5 * np.eye(count), maximize=True)[1][labels]
    orders = np.array(list(permutations(range(count))))
    transitions = count_transitions(labels, member.lengths, count)
    broken = (transitions * ~allowed[1:][orders[..., None], orders[:, None]]).sum(axis=(1, 2))
    reordering = np.sqrt(broken.min() + 1) * (np.arange(len(orders)) > 0)
    costs = broken + reordering - 4 * agreed[np.arange(count), orders].sum(axis=1)
    return orders[costs.argmin()][labels]


def _segments(positions: np.ndarray, count: int) -> np.ndarray:
    """A left-to-right path, by binary segmentation of the levels and of their spread."""
    centred = np.nan_to_num(positions - np.nanmedian(positions, axis=0))
    sums = np.cumsum(np.pad(np.hstack([centred, np.abs(centred)]), ((1, 0), (0, 0))), axis=0)
    cuts = np.array([0, len(centred)])
    steps = np.arange(len(centred))
    for _ in range(min(count, len(steps)) - 1):
        start, stop = (np.repeat(ends, np.diff(cuts)) for ends in (cuts[:-1], cuts[1:]))
        share = (steps - start) / (stop - start)
        gaps = ((sums[steps] - sums[start] - share[:, None] * (sums[stop] - sums[start])) ** 2).sum(axis=1)
        gains = np.where(share > 0, gaps / np.maximum(share * (1 - share) * (stop - start), 1e-9), -1)
        cuts = np.sort(np.append(cuts, gains.argmax()))
    return np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
