"""Which member each step belongs to. It is held as a covariate, so that it goes wherever the steps go.

A member is a series of a pooled fit, or a sequence of an unpooled series. Each series numbers its own from 0.
"""

import numpy as np
import pandas as pd

from gpuhmm.data.covariates import with_covariate
from gpuhmm.data.dataset import Dataset, ranges, starts_of

MEMBER = ("", "member")  # the covariate's label


def first_numbers(dataset: Dataset) -> np.ndarray:
    """Each sequence's member, in data as it was read."""
    if keys := dataset.conventions.members:
        return pd.factorize(np.array([series for series, _ in keys], object))[0]
    return ranges(0 * dataset.sequence_counts, dataset.sequence_counts)


def with_members(dataset: Dataset, numbers: np.ndarray) -> Dataset:
    """From each sequence's member."""
    return with_covariate(dataset, MEMBER, np.repeat(numbers, dataset.lengths))


def member_numbers(dataset: Dataset) -> np.ndarray:
    """Each sequence's member, which is that of its first step."""
    return dataset.covariate_values[starts_of(dataset.lengths), dataset.covariate_labels.index(MEMBER)].astype(np.int64)
