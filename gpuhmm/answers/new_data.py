"""Read data that a fit hasn't seen, and join it to the fitted sequences that it follows on from."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuhmm.data.covariates import STEP, TOTAL, aligned, with_steps, with_totals
from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.data.extending import Extended, extend
from gpuhmm.data.members import MEMBER, member_numbers, with_members
from gpuhmm.data.options import Reading, listed, plain
from gpuhmm.data.reading import read
from gpuhmm.data.roles import OWNER
from gpuhmm.data.times import on_grid_of, on_own_grid
from gpuhmm.errors import InputError
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import StoredFit
from gpuhmm.results.parameters import Parameters
from gpuhmm.selection.auto import Auto
from gpuhmm.selection.offsets import Baselines, has_offsets, with_offsets
from gpuhmm.terminal import say

READING_KEYS = tuple(Reading().options())


class New(NamedTuple):
    """One series of the new data."""

    data: Dataset  # in the fit's symbols, and with any that its series never had as missing
    given: Dataset  # with those too
    place: int | None = None  # of the fitted series whose draws serve it, if any does
    partners: tuple[int | None, ...] = ()  # for each sequence, its place among that series' own
    timed: bool = False
    follows: bool = False

    @property
    def unseen(self) -> np.ndarray:
        """[step, column]: whether it holds a symbol that the fitted series never had."""
        return np.isnan(self.data.values) & ~np.isnan(self.given.values)

    def extended(self, stored: StoredFit, whole: bool = True) -> Extended:
        """The fitted series with this data added. Unless `whole`, it has only the sequences that the data is in."""
        assert self.place is not None
        found = extend(stored.data(self.place), self.data, self.partners, self.timed, self.follows, whole)
        if MEMBER in found.data.covariate_labels:  # the steps of any gap need theirs
            found = found._replace(data=with_members(found.data, member_numbers(found.data)))
        if not self.timed and found.data.covariates and STEP in found.data.covariates.labels:
            return found._replace(data=with_steps(found.data))
        return found

    def case(self, stored: StoredFit, parameters: Parameters | None = None) -> tuple[Case, np.ndarray]:
        """Its sequences with their history, and the place of each of its own steps among those.

        The draws are the fit's unless others are given.
        """
        assert self.place is not None
        data, _, sources = self.extended(stored, whole=False)
        case = Case(data, self.place, parameters or stored.required_parameters(self.place), fitted=False)
        steps = np.flatnonzero(sources >= 0)
        return stored.with_own_members(case), steps[np.argsort(sources[steps])]


def with_any(data: Dataset, steps: np.ndarray) -> np.ndarray:
    """A mask of the whole sequences that have any of these steps."""
    return np.repeat(np.logical_or.reduceat(steps, starts_of(data.lengths)), data.lengths)


def reading_like_the_fits(stored: StoredFit, options: dict[str, Any]) -> Reading:
    """The user's `options` come first. The fit's give way where a table doesn't have their columns."""
    for key in options.keys() - READING_KEYS:
        raise InputError(f"there is no option {key!r}; those for reading data are {', '.join(READING_KEYS)}")
    levels: dict[str, list[str]] = {}
    for column, level in stored.outline.covariate_labels:
        if column and level:
            levels.setdefault(plain(column), []).append(level)
    fitted: dict[str, Any] = stored.reading | {"decimal": None}  # the conventions have it, and a table may show another
    return Reading(
        **fitted | options,
        hints=(*fitted.keys() - options, "known"),
        fitted=stored.conventions,
        fitted_series=list(stored.pairing.sequences),
        fitted_levels=levels,
    )


def read_new(stored: StoredFit, data: Any, options: dict[str, Any], updating: bool = False) -> Dataset:
    """As the fit's data was read, with its columns, and with no gaps filled. The known states may be left out."""
    outline = stored.outline
    plain_reading = reading_like_the_fits(stored, options)
    reading = replace(stored.model.reading(plain_reading), symbols=outline.symbols or (), value=plain_reading.value)
    if isinstance(stored.model.emission, Auto):
        kinds = {column: column in outline.text_columns for column in outline.columns}
        mixed = outline.symbols and len(kinds) > 1
        reading = replace(reading, symbolic=bool(outline.symbols), symbolic_columns=kinds if mixed else None)
    if updating:
        reading = _for_an_update(stored, reading)
    return _in_columns(read(data, reading), stored.columns, "value" in options)


def _for_an_update(stored: StoredFit, reading: Reading) -> Reading:
    """A column that had no role in the fit may still say whose the new rows are, or where they go."""
    subject = next((name for name in stored.conventions.constants if OWNER.fullmatch(plain(name))), None)
    counter = stored.conventions.counter
    series = subject if reading.series is None else reading.series
    return replace(reading, updating=True, series=series, time=reading.time or (counter[0] if counter else None))


def _in_columns(data: Dataset, columns: list[str], renamed: bool) -> Dataset:
    """`renamed` says that the user chose the value columns, so their names may differ from the fit's."""
    if len(data.columns) != len(columns):
        raise InputError(f"the fit has {len(columns)} value columns, and the new data {len(data.columns)}")
    if sorted(names := list(map(plain, data.columns))) == sorted(map(plain, columns)):
        order = [names.index(plain(name)) for name in columns]
        data = replace(data, values=data.values[:, order], columns=[data.columns[place] for place in order])
    elif not (renamed or plain(columns[0]).startswith("value") or names[0].startswith("value")):
        raise InputError(
            f"the fit is of {listed(columns)}, but the new data has {listed(data.columns)}; "
            "to use that, name it with --value"
        )
    if len(infinite := np.flatnonzero(np.isinf(data.values).any(axis=1))):
        raise InputError(f"{data.locate(infinite[0])} holds an infinity")
    numeric = tuple(name for name, own in zip(columns, data.columns, strict=True) if own in data.numeric)
    return replace(data, columns=columns, numeric=numeric)


def pair_up(stored: StoredFit, data: Dataset, follows: bool, known: bool = True) -> list[New]:
    """Each new series, with the fitted one of its name. A fit of one series, or a pooled one, serves any name.

    Any known states in it are kept only if `known`.
    """
    labels = stored.outline.covariate_labels
    timed = on_one_clock(stored, data)
    if data.covariates and not known:
        kept = np.array([not stored.transitions.labels.is_known(column) for column, _ in data.covariates.labels], bool)
        data = replace(data, covariates=data.covariates._replace(values=np.where(kept, data.covariates.values, np.nan)))
    if data.symbols is not None:
        stored.model.emission.accept(data)  # which refuses any that a list of `symbols` leaves out
        data = data.in_alphabet(list(dict.fromkeys([*stored.labels("symbol"), *data.symbols])))
    data = aligned(data, labels)
    owners = stored.pairing.series_of(data)
    indices = [0 if len(stored.names) == 1 else stored.places.get(owner or "") for owner in owners]
    if unfitted := [repr(name) for name, index in zip(data.names, indices, strict=True) if index is None]:
        if len(unfitted) == len(indices):
            raise InputError(f"the fit has no series {listed(unfitted)}")
        say(f"The fit has no series {listed(unfitted)}, so they get blanks.")
    failed = stored.values("constant_data")["failure"] != ""
    found = []
    for place, (index, partners) in enumerate(zip(indices, _partners(stored, data, follows), strict=True)):
        series = data.between(place, place + 1)
        if index is None or failed[index]:
            found.append(New(series := on_own_grid(series), series))
        else:
            numbers = _member_numbers(stored, index, series, partners) if MEMBER in labels else None
            series = _beside(stored, index, series, labels, timed, numbers)
            found.append(New(_without_unseen(stored, index, series), series, index, partners, timed, follows))
    _mention_unseen(found)
    return found


def _partners(stored: StoredFit, data: Dataset, follows: bool) -> Iterator[tuple[int | None, ...]]:
    """For each new series, the places of its sequences among those of the fitted series that serves it."""
    pairing = stored.pairing
    owners = pairing.series_of(data)
    if any(OWNER.fullmatch(plain(column)) for column in pairing.other_constants(data)):
        owners = [None] * len(owners)
    elif len(pairing.sequences) == 1 and (data.conventions.named_by_files or pairing.is_unnamed):
        follows = True  # nothing says that they are other series
    if follows and len(pairing.sequences) == 1:
        owners = [next(iter(pairing.sequences))] * len(owners)
    named = bool(data.reading["sequence"])
    for owner, names in zip(owners, np.split(data.sequence_names, starts_of(data.sequence_counts)[1:]), strict=True):
        if owner is None:
            yield (None,) * len(names)
            continue
        places = pairing.sequences[owner]
        first = 0 if stored.members else min(places.values())
        partners = (pairing.sequence_of(owner, name, len(names), named) for name in names.tolist())
        yield tuple(None if partner is None else places[partner] - first for partner in partners)


def _member_numbers(stored: StoredFit, index: int, series: Dataset, partners: tuple[int | None, ...]) -> np.ndarray:
    """Each new sequence's member. New members are numbered after the fitted ones."""
    fitted = stored.members_of(index)
    if not stored.members:
        fresh = fitted.max() + np.cumsum([place is None for place in partners])
        return np.array([new if place is None else fitted[place] for place, new in zip(partners, fresh, strict=True)])
    places = [
        *(place for place in partners if place is not None),
        *stored.pairing.sequences.get(series.names[0], {}).values(),
    ]
    return np.full(len(partners), fitted[places[0]] if places else fitted.max() + 1)


def _without_unseen(stored: StoredFit, index: int, series: Dataset) -> Dataset:
    """The fit's states give no probability to a symbol that they never had."""
    unseen = stored.emission(index).unseen(series, stored.priors(index))
    return replace(series, values=np.where(unseen, np.nan, series.values), symbols=stored.outline.symbols)


def _mention_unseen(news: list[New]) -> None:
    if count := sum(int(new.unseen.any(axis=1).sum()) for new in news):
        data, unseen = next((new.given, new.unseen) for new in news if new.unseen.any())
        step, column = np.argwhere(unseen)[0]
        value = data.values[step, column]
        symbol = (data.symbols or [])[int(value)] if data.columns[column] in data.text_columns else f"{value:g}"
        say(
            f"Steps with a symbol that their fitted series never had: {count:,}, such as {symbol!r} in "
            f"{data.locate(step)}. They get no score, and count as missing."
        )


def on_one_clock(stored: StoredFit, data: Dataset) -> bool:
    """Whether new data's times can be compared with the fit's."""
    alike = (data.times.dtype.kind == "M") == (stored.outline.times.dtype.kind == "M")
    return bool(stored.reading["time"] and data.reading["time"] and alike)


def _beside(
    stored: StoredFit,
    index: int,
    series: Dataset,
    labels: list[tuple[str, str]],
    timed: bool,
    members: np.ndarray | None,
) -> Dataset:
    """On the fitted series' grid, where both have times, and with the covariates that no column gives."""
    fitted = stored.data(index) if timed else None
    series = on_grid_of(fitted, series) if fitted else on_own_grid(series)
    series = series if members is None else with_members(series, members)
    series = with_steps(series, fitted) if STEP in labels else series
    series = with_totals(series) if TOTAL in labels else series
    if not has_offsets(stored.outline):
        return series
    baselines = stored.remembered(index, "baselines", lambda: Baselines(stored.data(index), stored.choices[index]))
    return with_offsets(series, baselines.of(series))
