"""Merge stored draws' states into regimes, for many series at a time. `backends/merging/` has the rule."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from gpuhmm.backends import Backend
from gpuhmm.backends.layout import MARK, MERGE
from gpuhmm.backends.merging import work
from gpuhmm.backends.ops import Op, Workspace
from gpuhmm.backends.specialisation import Specialisation
from gpuhmm.compiling import compiled
from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.device.intrinsics import WIDTH
from gpuhmm.effects import in_sampler_units
from gpuhmm.models.encoder import EncodedSeries, Encoder
from gpuhmm.models.model import Merging
from gpuhmm.ragged import in_batches, parts_of
from gpuhmm.results.convergence import Regimes
from gpuhmm.results.parameters import Parameters
from gpuhmm.variables import Arrays, Variable, Variables

PROBES = 48  # steps at which the draws' regimes are compared
BATCH_BYTES = 1 << 26


class Subject(NamedTuple):
    """One series, and the draws of it whose states are to be merged."""

    encoded: EncodedSeries
    lengths: np.ndarray  # of the sequences that the chain runs over
    width: int  # of its windows, in steps
    lags: int
    parameters: Parameters
    coefficients: np.ndarray  # [visited state, coefficient]
    probes: np.ndarray | None = None  # the chain's steps at which to give probabilities, if not the usual ones
    effects: np.ndarray | None = None  # [draw, member, effect]

    @property
    def copies(self) -> int:
        """Of its rows. Where members vary, each draw has its own."""
        return 1 if self.effects is None else len(self.effects)

    @staticmethod
    def of(
        encoder: Encoder, encoded: EncodedSeries, lengths: np.ndarray, parameters: Parameters, priors: Arrays
    ) -> "Subject":
        coefficients = encoder.coefficients(parameters.visited().states, priors)
        effects = in_sampler_units(encoder.effects, parameters.effects, priors)
        emission = encoder.emission
        return Subject(encoded, lengths, emission.width, emission.lags, parameters, coefficients, None, effects)

    def rows(self, field: str) -> np.ndarray:
        """Its features or positions, with their copies end to end.

        The positions are those of an average member, whose levels are far better known than the common ones.
        """
        rows = getattr(self.encoded, field)
        if self.effects is None:
            return rows
        effects = self.effects - self.effects.mean(axis=1, keepdims=True) * (field == "positions")
        added = (effects @ getattr(self.encoded.loadings, field))[:, self.encoded.members]
        return (rows.astype(np.float32) + added.astype(np.float32).repeat(self.lengths, axis=1)).reshape(
            -1, rows.shape[1]
        )

    def under(self, draws: np.ndarray) -> "Subject":
        assert self.effects is not None
        coefficients = parts_of(self.coefficients, self.parameters.k_plus, draws)
        return self._replace(
            parameters=self.parameters.select(draws), coefficients=coefficients, effects=self.effects[draws]
        )

    @property
    def probe_count(self) -> int:
        return PROBES if self.probes is None else len(self.probes)


class Hierarchy(NamedTuple):
    """What merging found for one series."""

    regimes: Regimes
    k: np.ndarray  # [draw]: its number of states, visited or not
    strengths: np.ndarray  # [visited state]: a draw's kth is that of the split that makes k + 1 groups
    evidence: np.ndarray  # [draw]: the most that a visit gives for any split that is kept, allowing for autocorrelation
    explains: np.ndarray  # [draw]: whether its regimes are plain, and leave independent values


def find_regimes(
    backend: Backend, family: Specialisation, subjects: Iterable[Subject], rule: Merging
) -> Iterator[Hierarchy]:
    """For series of one family, in their order."""
    workspace = backend.open(family, False)
    room = min(BATCH_BYTES, workspace.memory / 4)
    parts = ((number, part) for number, one in enumerate(subjects) for part in _split(one, room))

    def merged() -> Iterator[tuple[int, Hierarchy]]:
        for batch in in_batches(((number, part), _bytes(part) / room) for number, part in parts):
            yield from zip(
                [number for number, _ in batch], _merge(workspace, [part for _, part in batch], rule), strict=True
            )

    for _, own in groupby(merged(), itemgetter(0)):
        regimes, *others = zip(*(found for _, found in own), strict=True)
        yield Hierarchy(Regimes(*map(np.concatenate, zip(*regimes, strict=True))), *map(np.concatenate, others))


def _split(subject: Subject, room: float) -> Iterable[Subject]:
    """Into runs of draws, if their copies of the rows wouldn't fit together."""
    count = min(subject.copies, 1 + int(_bytes(subject) // room))
    return map(subject.under, np.array_split(np.arange(subject.copies), count)) if count > 1 else [subject]


def spread_over(steps: np.ndarray, count: int) -> np.ndarray:
    return steps[((np.arange(count) + 0.5) * len(steps) / count).astype(int)]


def _bytes(subject: Subject) -> int:
    k = subject.parameters.k_plus
    rows = subject.encoded.features.size + subject.encoded.positions.size + 3 * len(subject.encoded.features)
    return 4 * int(subject.copies * rows + subject.coefficients.size + k @ (k + work.RESULT_ROWS + subject.probe_count))


def _merge(workspace: Workspace, subjects: list[Subject], rule: Merging) -> Iterator[Hierarchy]:
    visited = [one.parameters.visited() for one in subjects]
    marks, slots = zip(*map(_marks, subjects), strict=True)
    models, keys = zip(*map(_models, subjects, visited, marks), strict=True)
    positions = [one.rows("positions") for one in subjects]
    owners = np.repeat(np.arange(len(subjects)), [len(own.k) for own in visited])
    k = np.concatenate([own.k for own in visited]).astype(np.int64)
    steps = np.array(list(map(len, marks)))
    sizes = work.FIGURES + k * (work.RESULT_ROWS + np.array(list(map(len, slots)))[owners])

    merges = np.zeros(len(k), MERGE)
    merges["model"] = starts_of(k * (work.MODEL_ROWS + k + workspace.family.coefficient_count))
    copies = np.array([one.copies for one in subjects])
    skipped = steps[owners] * np.concatenate([np.arange(len(own.k)) for own in visited]) * (copies > 1)[owners]
    merges["row"] = starts_of(steps * copies)[owners] + skipped
    merges["by_draw"] = starts_of(sizes)
    merges["key"] = np.concatenate(keys)
    merges["k"] = k
    merges["steps"] = steps[owners]
    merges["columns"] = np.array([own.shape[1] for own in positions])[owners]
    merges["positions"] = starts_of(np.array([own.size for own in positions]))[owners] + skipped * merges["columns"]
    merges["count"] = rule.regimes or 0
    visits = [rule.least_steps(one.width * int(one.lengths.sum())) / one.width for one in subjects]
    merges["least_visit"] = np.array(visits)[owners]
    merges["spans_steps"] = np.array([one.width > 1 or one.lags > 0 for one in subjects])[owners]

    workspace.write("draw_tiles", np.concatenate(models))
    workspace.write("values", np.concatenate([one.rows("features") for one in subjects], dtype=np.float32))
    workspace.write("positions", np.concatenate([own.ravel() for own in positions], dtype=np.float32))
    workspace.write("marks", np.concatenate(list(map(np.tile, marks, copies))))
    workspace.reserve("by_draw", int(sizes.sum()))
    _run(workspace, merges)
    results = np.split(workspace.peek("by_draw", int(sizes.sum())), np.cumsum(np.bincount(owners, sizes).astype(int)))
    return map(_hierarchy, (one.parameters for one in subjects), results, slots)


def _run(workspace: Workspace, merges: np.ndarray) -> None:
    """On a GPU every draw has scratch of its own, so they go in as many launches as the memory needs."""
    k, steps, columns = (merges[name].astype(np.int64) for name in ("k", "steps", "columns"))
    floats = work.scratch_floats(
        k, steps, columns, workspace.family.coefficient_count, WIDTH if workspace.on_host else 1
    )
    launches = np.cumsum(floats) * (not workspace.on_host) // (workspace.memory / 16)
    for own in np.split(np.arange(len(merges)), 1 + np.flatnonzero(np.diff(launches))):
        workspace.write("merges", merges[own])
        workspace.set(walk_count=len(own))
        workspace.arrange_walks(floats[own])
        workspace.run([Op.MERGE_STATES])


def _marks(subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """The steps' marks, and each probe's slot. In a short series several probes share a step."""
    encoded = subject.encoded
    marks = np.zeros(len(encoded.features), MARK)
    marks["starts"][starts_of(subject.lengths)] = 1
    marks["seen"] = ~(np.isnan(encoded.features).all(axis=1) | np.isnan(encoded.positions).all(axis=1))
    seen = np.flatnonzero(marks["seen"]) if marks["seen"].any() else np.arange(len(marks))
    probes = spread_over(seen, PROBES) if subject.probes is None else subject.probes
    probed, slots = np.unique(probes, return_inverse=True)
    marks["slot"] = -1
    marks["slot"][probed] = np.arange(len(probed))
    return marks, slots


def _models(subject: Subject, visited: Parameters, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The draws as the operation reads them, and a random key for each.

    A key comes from the draw's own numbers, so a draw gets the same regimes in any batch or shard, or from a file.
    """
    assert visited.transitions is not None
    named = visited.states["number"] >= 0 if "number" in visited.states else 0 * visited.start
    rows = np.array([visited.start, visited.occupancy * marks["seen"].mean(), named], np.float32)
    transitions = visited.transitions.astype(np.float32)
    bits = np.add.reduceat(transitions.view(np.uint32), starts_of(visited.k.astype(np.int64) ** 2), dtype=np.uint64)
    keys = (bits * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)) % np.uint64(work.MODULUS - 1) + np.uint64(1)
    return _interleaved(visited.k.astype(np.int64), rows, transitions, subject.coefficients), keys


@compiled
def _interleaved(k: np.ndarray, rows: np.ndarray, transitions: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    found = np.empty(rows.size + transitions.size + coefficients.size, np.float32)
    place = first = cell = 0
    for size in k:
        for row in range(len(rows)):
            for state in range(first, first + size):
                found[place] = rows[row, state]
                place += 1
        for index in range(cell, cell + size * size):
            found[place] = transitions[index]
            place += 1
        for state in range(first, first + size):
            for index in range(coefficients.shape[1]):
                found[place] = coefficients[state, index]
                place += 1
        first += size
        cell += size * size
    return found


def _hierarchy(parameters: Parameters, results: np.ndarray, slots: np.ndarray) -> Hierarchy:
    k = parameters.k_plus
    firsts = starts_of(work.FIGURES + k * (work.RESULT_ROWS + len(slots)))
    wanted = np.append(np.arange(work.RESULT_ROWS), work.RESULT_ROWS + slots)
    rows = results[ranges(firsts + work.FIGURES, k)[:, None] + np.repeat(k, k)[:, None] * wanted]  # [state, row]
    visited = parameters.occupancy > 0
    regimes = Regimes.blank(len(visited), len(slots))
    regimes.labels[visited] = np.nan_to_num(rows[:, work.REGIME])
    regimes.probes[visited] = np.nan_to_num(100 * rows[:, work.RESULT_ROWS :]).round()
    regimes.profiles[visited] = rows[:, work.LEVEL : work.SHARE + 1]
    evidence, explains = (results[firsts + figure] for figure in range(work.FIGURES))
    return Hierarchy(regimes, parameters.k, rows[:, work.STRENGTH].copy(), evidence, explains > 0)


def regime_variables(found: list[Regimes]) -> Variables:
    """Some series' regimes, as a results file holds them."""
    labels, probes, profiles = map(np.concatenate, zip(Regimes.blank(0, PROBES), *found, strict=True))
    return {
        "regime": Variable(("state",), labels),
        "probe_percent": Variable(("state", "probe"), probes),
        "regime_profile": Variable(("state", "measure"), profiles),
    }
