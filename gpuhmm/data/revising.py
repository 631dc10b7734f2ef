"""The fitted data with new rows added, as it would be had both been read at once."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuhmm.data import covariates, repeats, times
from gpuhmm.data.conventions import PLAIN_NUMBERS, Conventions
from gpuhmm.data.dataset import FITTED, GAP, NO_SEQUENCE, NO_SERIES, Dataset, Key, ranges, starts_of
from gpuhmm.data.digits import from_digits
from gpuhmm.data.joining import alike
from gpuhmm.data.options import listed
from gpuhmm.data.overlaying import Overlaid, overlay
from gpuhmm.data.pairing import FORGOTTEN, Pairing
from gpuhmm.errors import InputError

FLAGS = "give --follows if they are later rows, or --replaces if they start again from the first row"


class Revised(NamedTuple):
    data: Dataset
    origins: np.ndarray  # [step]: its place in the fitted data, or −1
    touched: np.ndarray  # [step]: whether the new data added or altered it
    summary: str


def revise(fitted: Dataset, new: Dataset, follows: bool = False, replaces: bool = False) -> Revised:
    """Neither dataset is pooled, and the new one has no gaps filled.

    Rows with no times come after the fitted ones if they `follow`, and start from the first if they `replace`.
    """
    if follows and replaces:
        raise InputError("give only one of --follows and --replaces")
    fitted, new, doubt = _paired(fitted, new)
    new, counted = _on_fitted_clock(fitted, new, follows)
    fitted, new = alike([covariates.from_columns_only(fitted), new])
    if fitted.reading["time"] or counted:
        times.refuse_repeats(new)
    else:
        new = _placed(fitted, times.on_own_grid(new), follows, replaces)
    given = _given_steps(fitted)
    overlaid = overlay(_with_dates_found(replace(fitted.where(given), rows=np.full(given.sum(), FITTED)), new))
    doubt = doubt or counted or "--follows says that it comes later" * follows
    if doubt and not replaces and overlaid.changed.any():
        place = overlaid.data.locate(int(overlaid.changed.argmax()))
        raise InputError(f"{place} would replace a fitted row, but {doubt}; give --replaces if it should")

    data = _on_a_grid(overlaid.data, fitted, new)
    steps = np.flatnonzero(data.rows != GAP)
    was_fitted = overlaid.firsts < given.sum()
    origins = np.full(len(data.times), -1)
    origins[steps[was_fitted]] = np.flatnonzero(given)[overlaid.firsts[was_fitted]]
    touched = np.zeros(len(data.times), bool)
    touched[steps] = ~was_fitted | overlaid.filled | overlaid.changed
    if fitted.reading["wide"]:  # a column's empty ends are padding, in either table
        traced = replace(data, rows=np.arange(len(data.times))).unpadded(in_front=True)
        data = replace(traced, rows=data.rows[traced.rows])
        origins = origins[traced.rows]
        touched = touched[traced.rows]
    return Revised(data, origins, touched, _summary(fitted, data, overlaid, int((touched & (origins < 0)).sum())))


def _paired(fitted: Dataset, new: Dataset) -> tuple[Dataset, Dataset, str]:
    """Give both datasets the names that they will share. Also returns any reason to doubt that the pairing is right."""
    pairing = Pairing(fitted.keys, fitted.reading, fitted.conventions)
    owners = dict(zip(new.names, pairing.series_of(new), strict=True))
    _refuse_unnamed_series(fitted, new, [name for name, owner in owners.items() if owner is None])
    counts = dict(zip(new.names, new.sequence_counts.tolist(), strict=True))
    named = bool(new.reading["sequence"])
    numbered = new.conventions.by_position or new.sequence_counts.max() > 1
    doubt = _doubt_of_series(pairing, fitted, new)
    keys: list[Key] = []
    renamed: dict[Key, Key] = {}
    for series, sequence in new.keys:
        owner = owners[series]
        if owner is not None and not (named or numbered) and len(pairing.sequences[owner]) > 1:
            raise InputError(f"series {owner!r} has several sequences; name the new rows' with a column and --sequence")
        own = None if owner is None else pairing.sequence_of(owner, sequence, counts[series], named)
        if owner is not None and own == FORGOTTEN:
            doubt = doubt or f"the fit didn't store which sequence of {owner!r} it has"
            own = sequence
            renamed[owner, FORGOTTEN] = owner, sequence
        keys.append((owner or series, own or sequence))
    old_keys = [renamed.get(key, (key[0], key[1] or NO_SEQUENCE)) for key in fitted.keys]
    if len(fitted.names) > 1 or len(new.names) > 1:  # an unnamed series takes its own name once it has company
        name = next((name for name, owner in owners.items() if owner == NO_SERIES), NO_SERIES)
        old_keys = [(name if series == NO_SERIES else series, sequence) for series, sequence in old_keys]
        keys = [(name if series == NO_SERIES else series, sequence) for series, sequence in keys]
    return fitted.keyed(old_keys), new.keyed(keys), doubt


def _refuse_unnamed_series(fitted: Dataset, new: Dataset, unpaired: list[str]) -> None:
    """A file's name makes a new series only beside series that were named in the same way."""
    if new.conventions.by_position and len(new.lengths) < len(fitted.lengths):
        raise InputError(
            f"the new data has only places for names, and {len(new.lengths):,} of them for the fit's "
            f"{len(fitted.lengths):,}; give it in a dict or a table that names them, or give all the data again"
        )
    by_columns = fitted.reading["series"] or fitted.reading["wide"]
    by_files = fitted.conventions.named_by_files or not by_columns
    unnamed = unpaired == [NO_SERIES] and not new.reading["series"]
    if unnamed or (unpaired and new.conventions.named_by_files and not by_files):
        raise InputError(
            f"the new rows don't say which series they are of, and the fit has {listed(fitted.names)}; "
            "give their names in a column, with --series"
        )


def _doubt_of_series(pairing: Pairing, fitted: Dataset, new: Dataset) -> str:
    for column in pairing.other_constants(new):
        return f"its {column!r} is not the fit's"
    if new.conventions.by_position:
        return "only its place in a list says that it is of the same series"
    if pairing.is_unnamed and new.names != [NO_SERIES] and new.reading["series"] not in fitted.conventions.constants:
        return "the fitted series has no name, and so may be another"
    return ""


def _on_fitted_clock(fitted: Dataset, new: Dataset, follows: bool) -> tuple[Dataset, str]:
    """If a column only numbered the fitted steps, place the new ones by it too, and return a phrase that says so."""
    if column := fitted.reading["time"]:
        if not new.reading["time"] or (new.times.dtype.kind == "M") != (fitted.times.dtype.kind == "M"):
            raise InputError(f"the fit has times from {column!r}, so the new data needs times of that kind")
        return new, ""
    counter = fitted.conventions.counter
    if follows or not counter or new.reading["time"] != counter[0] or new.times.dtype.kind != "i":
        return new, ""
    return replace(new, times=new.times - counter[1]), f"{counter[0]!r} only numbered the fitted rows"


def _placed(fitted: Dataset, new: Dataset, follows: bool, replaces: bool) -> Dataset:
    """Where the fit has no times, the new rows' times are their places, counted from the first fitted row."""
    places = {key: place for place, key in enumerate(fitted.keys)}
    owners = np.array([places.get(key, -1) for key in new.keys])
    steps = ranges(0 * new.lengths, new.lengths) if new.reading["time"] else new.times
    first = 0
    if not replaces and (follows or _are_later(fitted, new, owners)):
        if not follows and new.conventions.by_position and new.sequence_counts.max() > 1:
            raise InputError(
                "these may be new sequences, or more rows of the fitted ones; give all the data again with the new "
                "sequences last, or give --follows"
            )
        ends = fitted.times[fitted.sequence_ends[1:] - 1] + 1
        first = max(fitted.conventions.wide_rows, int(ends.max()))
        wide = fitted.reading["wide"] and new.reading["wide"]  # all its columns go on from the table's last row
        steps = steps + (first if wide else np.repeat(np.append(ends, 0)[owners], new.lengths))
    conventions = replace(new.conventions, wide_rows=first + new.conventions.wide_rows)
    return replace(new, times=steps, conventions=conventions).where(new.rows != GAP)


def _are_later(fitted: Dataset, new: Dataset, owners: np.ndarray) -> bool:
    """Whether rows with no times come after the fitted ones. If they repeat them all, they are the whole data again."""
    old = np.split(fitted.values, starts_of(fitted.lengths)[1:])
    each = zip(new.keys, owners, np.split(new.values, starts_of(new.lengths)[1:]), strict=True)
    pairs = {key: (old[owner], values) for key, owner, values in each if owner >= 0}
    pairs = {key: pair for key, pair in pairs.items() if not np.isnan(pair[0]).all()}
    if not pairs:
        return True
    least = np.log(repeats.ODDS)
    if all(repeats.begins_with(after, before) for before, after in pairs.values()):
        odds = 0.0
        for pair in pairs.values():
            if (odds := odds + repeats.log_odds_of_copy(*pair)) > least:
                return False
        raise InputError(f"the new rows have no times, and begin as the fitted ones do, perhaps by chance; {FLAGS}")
    for (series, _), pair in pairs.items():
        if repeats.log_odds_of_copy(*pair) > least + np.log(len(pairs)):
            raise InputError(
                f"the new rows of series {series!r} have no times, and repeat only some of the fitted ones; {FLAGS}"
            )
    return True


def _given_steps(fitted: Dataset) -> np.ndarray:
    """A mask that leaves out the gaps, since with more rows they may turn out to be no steps at all."""
    if fitted.conventions.blank_rows:
        return np.ones(len(fitted.times), bool)
    return ~np.isnan(fitted.values).all(axis=1)


def _with_dates_found(fitted: Dataset, new: Dataset) -> list[Dataset]:
    """Numbers such as 20240131 show themselves to be dates only once they roll over, which may be in the new rows."""
    parts = [fitted, new]
    if fitted.conventions.times != PLAIN_NUMBERS or not fitted.times.dtype.kind == new.times.dtype.kind == "i":
        return parts
    stamps, form = from_digits(np.append(fitted.times, new.times), fitted.reading["time"])
    conventions = replace(fitted.conventions, times=form)
    each = zip(parts, np.split(stamps, [len(fitted.times)]), strict=True)
    return [replace(part, times=own, conventions=conventions) for part, own in each]


def _on_a_grid(data: Dataset, fitted: Dataset, new: Dataset) -> Dataset:
    """Fill the merged data's gaps, and combine what was learned from reading each of the two tables."""
    roles = {role: fitted.reading[role] or new.reading[role] for role in ("series", "sequence")}
    data = replace(
        covariates.without_unused_levels(data),
        reading=fitted.reading | ({} if fitted.reading["wide"] else roles),
        conventions=_settled(data.conventions, new.conventions),
        sources=(*fitted.sources, *new.sources),
        notes=new.notes,
    )
    if fitted.reading["time"]:
        return times.fill_gaps(data)
    return replace(times.fill_gaps(data, strict=False), time_step=fitted.time_step)


def _settled(fitted: Conventions, new: Conventions) -> Conventions:
    decimals = fitted if fitted.decimal else new
    return replace(
        fitted,
        separator=decimals.separator,
        decimal=decimals.decimal,
        day_first=new.day_first | fitted.day_first,
        last_year=max(filter(None, (fitted.last_year, new.last_year)), default=None),
        wide_rows=max(fitted.wide_rows, new.wide_rows),
        blank_rows=fitted.blank_rows or new.blank_rows,
    )


def _summary(fitted: Dataset, data: Dataset, overlaid: Overlaid, added: int) -> str:
    series = len(data.names) - len(fitted.names)
    sequences = len(data.lengths) - len(fitted.lengths)
    fresh = [f"{series:,} series"] * bool(series) + [f"{sequences:,} sequences"] * (sequences > series)
    completed = (overlaid.filled & ~overlaid.changed).sum()
    return (
        f"Rows added: {added:,}. Rows replaced: {overlaid.changed.sum():,}."
        + f" Rows whose empty cells were filled in: {completed:,}." * bool(completed)
        + f" New: {' and '.join(fresh)}." * bool(fresh)
    )
