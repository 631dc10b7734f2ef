"""Whole paths through the regimes: sampled ones, the likeliest, and the visits of any."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from gpuhmm import fields
from gpuhmm.answers import dwell
from gpuhmm.answers.regimes import all_matched
from gpuhmm.answers.states import keys_of
from gpuhmm.answers.timeline import Labels
from gpuhmm.data import times
from gpuhmm.data.dataset import starts_of
from gpuhmm.errors import InputError
from gpuhmm.inference.densities import log_densities
from gpuhmm.posterior import naming
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.relabel import Matched
from gpuhmm.posterior.stored_fit import Names, StoredFit
from gpuhmm.transitions.durations import likeliest_visits
from gpuhmm.transitions.paths import viterbi

MAX_ROWS = 100_000_000
AVERAGED = 50  # draws, for the likeliest path
CHUNK = 4096  # steps


def check_rows(stored: StoredFit, series: Names, count: int) -> None:
    layout = stored.values("constant_data")
    steps = np.add.reduceat(layout["length"], starts_of(layout["sequence_count"]))[stored.indices(series)].sum()
    if (rows := fields.whole("count", count, 1, MAX_ROWS) * int(steps)) > MAX_ROWS:
        raise InputError(f"that is {rows:,} rows, and the limit is {MAX_ROWS:,}; ask for a lower count or fewer series")


def path_table(
    stored: StoredFit, series: Names, found: Iterable[tuple[int, Matched, np.ndarray]], counter: str | None
) -> pd.DataFrame:
    """From each series' labels as [path, window]. The column `counter` numbers the paths."""
    tables = []
    codes = []
    names = dict[object, int]()
    for index, matched, labels in found:
        data = stored.chosen(index, series)
        shown = stored.shown_steps(index, series)
        labels = stored.emission(index).windows(stored.data(index)).to_steps(labels, axis=1)
        entered = [*matched.names, naming.UNVISITED] if (labels < 0).any() else matched.names
        own = np.array([names.setdefault(name, len(names)) for name in entered])
        codes.append(own[labels[:, shown]].ravel())
        table = pd.DataFrame(keys_of([data])).astype({"series": str, "sequence": str})
        table = table.iloc[np.tile(np.arange(len(table)), len(labels))]
        tables.append(table.assign(**{counter: np.repeat(np.arange(len(labels)), len(data.times))} if counter else {}))
    return pd.concat(tables, ignore_index=True).assign(state=naming.state_column(np.concatenate(codes), list(names)))


def sampled(stored: StoredFit, series: Names, count: int, k_plus: int | None, backend: str) -> pd.DataFrame:
    check_rows(stored, series, count)

    def found() -> Iterable[tuple[int, Matched, np.ndarray]]:
        for index, matched in all_matched(stored, series, k_plus):
            [whole] = stored.own_cases([index])
            draws = np.unique(matched.draws[((np.arange(count) + 0.5) * len(matched.draws) / count).astype(int)])
            labels = Labels(stored, whole, k_plus)
            for _, drawn in stored.paths([whole.under(draws)], backend, count):
                paths = np.vstack([labels.numbered(part._replace(draws=draws[part.draws])) for part in drawn])
                yield index, matched, matched.labels[labels.entered][paths[np.arange(count) * len(paths) // count]]

    return path_table(stored, series, found(), "path")


def likeliest(stored: StoredFit, series: Names, k_plus: int | None) -> pd.DataFrame:
    every = all_matched(stored, series, k_plus)
    found = ((index, matched, _likeliest(stored, index, matched)[None]) for index, matched in every)
    return path_table(stored, series, found, None)


def _likeliest(stored: StoredFit, index: int, matched: Matched) -> np.ndarray:
    """Under the regimes' densities and transitions, each averaged over the draws."""
    if stored.model.emission.earlier_states:
        return _likeliest_history(stored, index, matched)
    data = stored.data(index)
    visited = matched.visited
    few = np.unique(np.linspace(0, len(matched.draws) - 1, AVERAGED).astype(int))
    states = np.flatnonzero(np.isin(matched.owners // matched.count, few))
    states = states[np.argsort(matched.owners[states] % matched.count, kind="stable")]
    firsts = np.searchsorted(matched.owners[states] % matched.count, np.arange(matched.count))
    given = stored.given(Case(data, index, visited))
    densities = []
    with np.errstate(divide="ignore"):
        for _, one in given.by_member():
            for part in np.split(one.features, np.arange(CHUNK, len(one.features), CHUNK)):
                by_state = log_densities(one.family, part, one.coefficients[states]) + np.log(matched.shares[states])
                densities.append(np.logaddexp.reduceat(by_state, firsts, axis=1))
        start = matched.total(visited.start).mean(axis=0)
        by_draw = matched.transitions()
        transitions = np.tile(start, (1, matched.count, 1)) if by_draw is None else by_draw.mean(axis=0, keepdims=True)
        if stored.transitions.is_driven:
            transitions = np.zeros((len(data.times), matched.count, matched.count))
            for draw, order in zip(matched.draws[few], matched.states()[few] % matched.count, strict=True):
                own = stored.transition_matrices(index, visited.select(draw[None]), data.covariate_values)
                transitions += own.reshape(transitions.shape)[:, order[:, None], order]
        logs = np.log(start, dtype=float), np.log(transitions, dtype=float), np.vstack(densities)
    if durations := dwell.of_durations(stored, index, matched):
        shapes = np.rint(np.median(durations["dwell_shape"], axis=0))
        means = np.maximum(dwell.of_states(transitions)[0], shapes)
        return likeliest_visits(*logs, given.lengths, shapes, means)
    return viterbi(*logs, given.lengths)[0]


def _likeliest_history(stored: StoredFit, index: int, matched: Matched) -> np.ndarray:
    """A density that reads earlier states can't be averaged by regime, so this is under the likeliest draw."""
    visited = matched.visited
    draw = int(visited.log_likelihood.argmax())
    given = stored.given(Case(stored.data(index), index, visited.select(np.array([draw]))))
    with np.errstate(divide="ignore"):
        rows = np.log(given.rows.reshape(-1, given.k[0]), dtype=float)
    densities = log_densities(given.family, given.features, given.coefficients)
    phases = viterbi(rows[0], rows[None, 1:], densities, given.lengths)[0]
    return matched.labels[starts_of(visited.k)[draw] + phases]


def episodes(stored: StoredFit, states: pd.DataFrame) -> pd.DataFrame:
    """The runs in a table of states."""
    states = states[states["state"].notna()]
    keys = [pd.factorize(states[name])[0] for name in ("series", "sequence", "state")]
    firsts = np.flatnonzero(np.any([np.diff(key, prepend=-1) != 0 for key in keys], axis=0))
    lengths = np.diff(firsts, append=len(states))
    table = states.iloc[firsts][["series", "sequence", "state"]].reset_index(drop=True)
    stamps = states["time"].to_numpy()
    certainty = np.add.reduceat(states["prob"].to_numpy(), firsts) / lengths
    table = table.assign(start=stamps[firsts], end=stamps[firsts + lengths - 1], length=lengths)
    usual = {name: times.usual_step(stored.data(stored.places[name])) for name in table["series"].unique()}
    if any(pair != (1, "") for pair in usual.values()):
        steps, units = zip(*map(usual.__getitem__, table["series"]), strict=True)
        table = table.assign(duration=lengths * np.array(steps), **{"time_unit": units} if any(units) else {})
    return table.assign(certainty=certainty.round(4))
