"""The series that switch together, and the times at which many do. `docs/method.md` gives the test."""

import numpy as np
import pandas as pd
import scipy

from gpuhmm import fields
from gpuhmm.answers.fleet.courses import Axis, Course
from gpuhmm.errors import InputError

SHARED = 0.9  # of a series' switches, that fall near its partner's
LEVEL = 0.01  # the most chance that a series which switches by itself is put in a group
MOST_ANCHORS = 2048  # series that every other is compared with, which keeps the time in proportion to their number
CHUNK = 1024  # series at a time


def _one_coincidence(log_ratios: np.ndarray) -> np.ndarray:
    """The most evidence that one switch can give. It is taken off, as both ends of a short visit coincide at once."""
    return np.maximum(log_ratios.max(axis=1), 0)


class Switches:
    def __init__(self, every: list[Course], tolerance: int) -> None:
        """Two switches are together if they are within `tolerance` steps."""
        if not any(len(course.times) for course in every):
            raise InputError("no parameter draws are stored")
        self.names = [course.name for course in every]
        self.axis = axis = Axis(every)
        reach = round(fields.whole("tolerance", tolerance, 0, 10**6) * axis.step / axis.width)
        self._kernel = scipy.signal.windows.triang(2 * min(reach, len(axis.times)) + 1)
        self._counts = np.array([axis.totals(course, course.changes) for course in every], np.float32)  # [series, cell]
        self._steps = np.array([axis.totals(course) for course in every], np.float32)
        self._rates = self._counts.sum(axis=1) / np.maximum(self._steps.sum(axis=1), 1)

    def _near(self, values: np.ndarray) -> np.ndarray:
        return scipy.ndimage.convolve1d(values, self._kernel, mode="constant")

    def _log_ratios(self, counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """[row, cell]: the log of how much likelier a partner's switch is there than it would be by chance."""
        near = self._near(expected)
        ratios = np.divide(self._near(counts), near, out=np.ones_like(near), where=near > 0)
        return np.log(1 - SHARED + SHARED * ratios)

    def groups(self) -> np.ndarray:
        """Each series' group, numbered from the largest, or −1."""
        expected = self._steps * self._rates[:, None]
        labels = self._linked(self._log_ratios(self._counts, expected))
        kept = np.flatnonzero(np.bincount(labels) > 1)
        found = pd.Index(kept).get_indexer(labels)
        if len(kept):  # a group's switches, taken together, can claim a series that no one member could
            grouped = np.flatnonzero(found >= 0)
            members = scipy.sparse.csr_array(
                (np.ones(len(grouped), np.float32), (found[grouped], grouped)), (len(kept), len(found))
            )
            log_ratios = self._log_ratios(members @ self._counts, members @ expected)
            evidence = self._counts[found < 0] @ log_ratios.T - _one_coincidence(log_ratios)
            found[found < 0] = np.where(evidence.max(axis=1) > np.log(len(kept) / LEVEL), evidence.argmax(axis=1), -1)
        ranks = np.argsort(np.argsort(-np.bincount(found[found >= 0]), kind="stable"))
        return np.append(ranks, -1)[found]

    def _linked(self, log_ratios: np.ndarray) -> np.ndarray:
        """Labels for the sets of series that are joined by pairs which switch together."""
        count = len(self.names)
        anchors = np.unique(np.linspace(0, count - 1, MOST_ANCHORS).round().astype(int))
        of_anchors = np.hstack([log_ratios[anchors], self._counts[anchors]]).T / 2
        labels = np.arange(count)
        for first in range(0, count, CHUNK):
            own = slice(first, first + CHUNK)
            evidence = np.hstack([self._counts[own], log_ratios[own]]) @ of_anchors
            evidence -= (_one_coincidence(log_ratios[own])[:, None] + _one_coincidence(log_ratios[anchors])) / 2
            rows, columns = np.nonzero(evidence > np.log(len(anchors) / LEVEL))
            pairs = labels[first + rows], labels[anchors[columns]]
            links = scipy.sparse.coo_array((np.ones(len(rows), bool), pairs), (count, count))
            labels = scipy.sparse.csgraph.connected_components(links, directed=False)[1][labels]
        return labels

    def table(self) -> pd.DataFrame:
        groups = self.groups()
        return pd.DataFrame(
            {"series": self.names, "group": groups, "switches": self._counts.sum(axis=1, dtype=float).round(1)}
        )

    def busy_times(self) -> pd.DataFrame:
        """The peaks at which more series switch than would by chance."""
        box = np.ones(len(self._kernel))
        switching, expected = (
            np.minimum(scipy.ndimage.convolve1d(own, box, mode="constant"), 1).sum(axis=0, dtype=float)
            for own in (self._counts, self._steps * self._rates[:, None])
        )
        peaks = scipy.signal.find_peaks(np.pad(self._near(self._counts.sum(axis=0)), 1), distance=len(box))[0] - 1
        observed = (scipy.ndimage.convolve1d(self._steps, box, mode="constant") > 0).sum(axis=0)
        staying = np.maximum(observed - switching, 0)[peaks]
        p_values = scipy.special.betainc(switching[peaks], staying + 1, expected[peaks] / observed[peaks])  # binomial
        peaks = peaks[p_values < LEVEL / len(switching)]
        figures = {"switching": switching[peaks].round(1), "expected": expected[peaks].round(1)}
        return pd.DataFrame({"time": self.axis.times[peaks], **figures, "observed": observed[peaks]})
