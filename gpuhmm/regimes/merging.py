"""Merge each draw's states, one pair at a time, by the first rule that applies."""

import numpy as np

from gpuhmm.regimes.smoothing import Totals

ALIKE, ALIKE_SHARE = 2.0, 0.25  # a distance, and a share of the widest between sizeable states
SIZEABLE = 0.02  # of the steps
CONFUSED = 0.2  # at 0.12, real regimes of volatility begin to merge
MEMORYLESS = 0.2  # in total variation between two states' transitions
BRIEF, BRIEF_SHARE = 3.0, 0.25  # steps a visit, and a share of the longest visit
# A least visit is judged by a state's company, which stray steps hardly change. The company fades over this share of
# the visit,
# and a visit of just that length is then alone for the second share of the time.
MEMORY = 1 / 3
ALONE = 1 - MEMORY * (1 - np.exp(-1 / MEMORY))
VALLEY = 0.6  # of the lower peak
RECURRING, DISTINCT = 2.5, 2.5  # visits; and a distance beyond which a state that doesn't recur is no part of the noise
APART = 4.0  # a distance that stands for a valley, where the values don't lie on a line


def merge(totals: Totals, k: np.ndarray, count: int | None, named: np.ndarray) -> np.ndarray:
    """[draw, state]: each one's regime, from 0. With a `count`, merging goes on to that many, and no further.

    Two states that are `named` are never joined.
    """
    size, each = totals.steps.shape[1], np.arange(len(k))
    into, alive = np.tile(np.arange(size), (len(k), 1)), np.arange(size) < k[:, None]
    active = each[k > (count or 1)]
    while len(active):
        urgency = _urgency(Totals(*(values[active] for values in totals)), alive[active], bool(count)).reshape(
            len(active), -1
        )
        urgency[(named[active, None] & named[active, :, None]).reshape(urgency.shape)] = 0
        wanted = urgency.max(axis=1) > 0
        active, (kept, gone) = active[wanted], np.divmod(urgency[wanted].argmax(axis=1), size)
        for values in (
            *totals,
            totals.confusion.mT,
            totals.overlap.mT,
            totals.transitions.mT,
            totals.company.mT,
            named,
        ):
            values[active, kept] += values[active, gone]
        into[active] = np.where(into[active] == gone[:, None], kept[:, None], into[active])
        alive[active, gone] = False
        active = active[alive[active].sum(axis=1) > (count or 1)]
    return (np.cumsum(alive, axis=1) - 1)[each[:, None], into]


def _urgency(totals: Totals, alive: np.ndarray, forced: bool) -> np.ndarray:
    """[draw, state, state]: 0 for a pair that stays apart.

    The whole part gives the rule, and the rest ranks its pairs.
    """
    pairs = alive[:, None] & alive[..., None] & ~np.eye(alive.shape[1], dtype=bool)
    seen, steps, transitions = totals.histogram.sum(axis=2) * alive, totals.steps, totals.transitions * alive[:, None]
    distance, visits = _distances(totals.overlap), np.maximum(steps - np.einsum("dkk->dk", transitions), 1e-9)
    sizeable = seen >= SIZEABLE * seen.sum(axis=1, keepdims=True)
    widest = (distance * (pairs & sizeable[:, None] & sizeable[..., None])).max(axis=(1, 2), keepdims=True)
    confusion, rows = (
        totals.confusion / np.minimum(seen[:, None], seen[..., None]),
        transitions / transitions.sum(axis=2, keepdims=True),
    )
    unlike = 0.5 * np.abs(rows[:, None] - rows[:, :, None]).sum(axis=3)
    meetings, length = (transitions + transitions.mT) * pairs, steps / visits
    closest = (meetings >= 0.7 * meetings.max(axis=2, keepdims=True)) & (meetings > 0.05)
    leaving = np.minimum(meetings / (2 * steps[..., None]), 0.99)
    brief = length < np.minimum(BRIEF, BRIEF_SHARE * (length * alive).max(axis=1, keepdims=True))
    rules = [
        distance < np.minimum(ALIKE, ALIKE_SHARE * widest),
        confusion >= CONFUSED,
        unlike < MEMORYLESS,
        closest & brief[..., None],
    ]
    urgency = pairs * np.select(rules, [6 - distance / ALIKE, 4 + np.minimum(confusion, 0.99), 4 - unlike, 2 + leaving])
    chosen = np.nonzero(urgency)
    urgency[chosen] *= ~(
        _have_valley(totals.histogram, visits, *chosen) if totals.histogram.shape[2] > 1 else distance[chosen] > APART
    )
    lone = (visits < RECURRING) & (steps > RECURRING)  # a short visit or two, but no stray point
    urgency[(lone[:, None] | lone[..., None]) & (distance > DISTINCT)] = 0
    company = totals.company + totals.company.mT
    alone = np.einsum("dkk->dk", company)
    if company.any():
        score = company / np.sqrt(alone[:, None] * alone[..., None])
        short = (alone < ALONE * 2 * steps)[..., None]
        urgency = np.maximum(urgency, np.where(pairs & short & (company > 1e-3), 1 + score / (1 + score), 0))
    cost = distance**2 / (1 / steps[:, None] + 1 / steps[..., None])
    return np.maximum(urgency, pairs * forced / (1 + np.nan_to_num(cost)))


def _distances(overlap: np.ndarray) -> np.ndarray:
    """√(8 × Bhattacharyya's distance), which for normals of one spread is in standard deviations."""
    sizes = np.sqrt(np.einsum("dkk->dk", overlap))
    return np.sqrt(-8 * np.log(np.clip(np.nan_to_num(overlap / sizes[:, None] / sizes[..., None]), 1e-9, 1)))


def _have_valley(
    histogram: np.ndarray, visits: np.ndarray, draws: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Whether each pair's pooled values dip between the two centres.

    Chance may make a dip only among recurring states.
    """
    bins, parts = histogram.shape[2], (histogram[draws, first], histogram[draws, second])
    start, stop = (np.nan_to_num(part @ (np.arange(bins) + 0.5) / part.sum(axis=1))[:, None] for part in parts)
    below = np.pad(np.cumsum(parts[0] + parts[1], axis=1), ((0, 0), (1, 0)))
    edges = np.clip(start + (stop - start) * np.arange(-1, 10, 2) / 8, 0, bins - 1e-6)
    low, high = (np.take_along_axis(below, edges.astype(int) + shift, axis=1) for shift in (0, 1))
    counts = np.abs(np.diff(low + (high - low) * (edges % 1), axis=1))
    dip, recurring = counts[:, 1:-1].min(axis=1), np.minimum(visits[draws, first], visits[draws, second]) > RECURRING
    return dip + recurring * np.sqrt(dip + 1) < VALLEY * counts[:, [0, -1]].min(axis=1)
