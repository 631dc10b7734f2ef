"""How near the regimes that were found are to known ones."""

import numpy as np
import pandas as pd

LEAST_SHARE = 0.005  # of the steps, for a regime to count


def count(labels):
    return int((labels.value_counts(normalize=True) >= LEAST_SHARE).sum())


def adjusted_rand(a, b):
    def pairs(n):
        return float(np.sum(n * (n - 1.0) / 2))

    counts = pd.crosstab(a, b).to_numpy()
    rows, columns = pairs(counts.sum(1)), pairs(counts.sum(0))
    chance = rows * columns / pairs(len(a))
    return 1.0 if counts.size == 1 else (pairs(counts) - chance) / ((rows + columns) / 2 - chance)


def covering(marked, found, length):
    """How well the found segments overlap one annotator's (van den Burg and Williams, 2020)."""
    a, b = (np.unique([0, *changes, length]) for changes in (marked, found))
    both = np.minimum.outer(a[1:], b[1:]) - np.maximum.outer(a[:-1], b[:-1])
    either = np.maximum.outer(a[1:], b[1:]) - np.minimum.outer(a[:-1], b[:-1])
    return float(np.diff(a) @ (both / either).max(1)) / length


def f1(annotators, found, margin=5):
    """From the same paper: the start counts as a change, and each found change matches at most one marked."""

    def matches(marked):
        left, hits = {0, *found}, 0
        for change in sorted(marked):
            if left and abs((nearest := min(left, key=lambda x: (abs(x - change), x))) - change) <= margin:
                left.remove(nearest)
                hits += 1
        return hits

    marks = [{0, *marked} for marked in annotators]
    precision, recall = matches(set().union(*marks)) / (len(found) + 1), np.mean([matches(m) / len(m) for m in marks])
    return 2 * precision * recall / (precision + recall)
