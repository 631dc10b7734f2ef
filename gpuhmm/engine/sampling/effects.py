"""The members' effects: where they start, and their arrays, which `backends/members/effects.py` describes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpuhmm.backends.layout import MEMBER
from gpuhmm.backends.members.effects import TABLES
from gpuhmm.backends.merging.cut import MOST_RESIDUAL
from gpuhmm.data.dataset import ranges, starts_of
from gpuhmm.engine.sampling.batch import Batch, Member
from gpuhmm.families.scaling import usual_jump
from gpuhmm.ragged import copy_slices, slices_of
from gpuhmm.selection.offsets import offsets_of
from gpuhmm.variables import Arrays

USUAL_INFORMATION = 0.1  # of a step, about a transition, a dispersion or the chance of a 1


def information(series: Member) -> np.ndarray:
    """[member, effect]: a rough precision of the effect given the states, which only sizes the proposals."""
    encoded = series.encoded
    assert encoded.loadings
    owners = np.repeat(encoded.members, series.lengths)
    steps = np.bincount(owners, ~np.isnan(encoded.positions).all(axis=1))
    noises = np.array([usual_jump(own[~np.isnan(own)]) for own in encoded.positions.T])
    each = ((encoded.loadings.positions / noises) ** 2).sum(axis=1)
    of_others = np.where(encoded.loadings.widens.any(axis=1), 2, USUAL_INFORMATION)
    return np.maximum(steps, 1)[:, None] * np.where(each > 0, each, of_others)


def first_effects(series: Member) -> np.ndarray:
    """[member, effect]: shifts that line the members' positions up, and stretches that make their noise alike."""
    encoded = series.encoded
    assert encoded.loadings
    owners = np.repeat(encoded.members, series.lengths)
    order = np.argsort(owners, kind="stable")
    found = np.zeros((owners.max() + 1, len(encoded.loadings.scales)))
    for effect, column in np.argwhere(encoded.loadings.positions):
        values = encoded.positions[order, column].astype(float)
        if _switch_within(values, owners[order]):
            found[:, effect] = -offsets_of(values, np.bincount(owners)) / encoded.loadings.positions[effect, column]
    for effect, column in np.argwhere(encoded.loadings.widens):
        jumps = pd.Series(encoded.positions[:, column]).groupby(owners).diff().abs().groupby(owners).median()
        logs = np.log(jumps[jumps > 0])
        found[logs.index, effect] = logs - logs.mean()
    return found


def _switch_within(values: np.ndarray, owners: np.ndarray) -> bool:
    """Whether a member's neighbouring values are correlated. If not, lining the members up could hide their regimes."""
    seen = ~np.isnan(values)
    means = np.bincount(owners[seen], values[seen]) / np.maximum(np.bincount(owners[seen]), 1)
    centred = values[seen] - means[owners[seen]]
    return bool(centred[1:] @ centred[:-1] * np.sqrt(len(centred)) > MOST_RESIDUAL * centred @ centred)


def lined_up(series: Member) -> Member:
    """A series whose rows have the first effects in them, and whose members no longer vary."""
    encoded = series.encoded
    if not encoded.loadings or not len(encoded.members):
        return series
    by_step = first_effects(series)[np.repeat(encoded.members, series.lengths)]
    features = encoded.features + by_step @ encoded.loadings.features
    positions = encoded.positions + by_step @ encoded.loadings.positions
    return replace(
        series, encoded=replace(encoded, features=features, positions=positions, members=encoded.members[:0])
    )


def starting_effects(batch: Batch) -> list[np.ndarray]:
    """Each chain's first table, flattened. A standard deviation starts no lower than its effects' uncertainty."""
    found = []
    for place, series in enumerate(batch.members):
        numbers = batch.numbers[batch.chains["series"] == place]
        if not len(series.encoded.members):
            found += [np.zeros(0)] * len(numbers)
            continue
        starts = first_effects(series)[None]
        if series.warm and series.warm.effects is not None:
            starts = np.repeat(starts, len(series.warm.paths), axis=0)
            known = np.isfinite(series.warm.effects).all(axis=(0, 2))
            starts[:, series.encoded.members[known]] = series.warm.effects[:, known]
        least = 1 / information(series).mean(axis=0)
        tables = [np.append(np.sqrt((own**2).mean(axis=0) + least), own) for own in starts]
        found += [tables[number % len(tables)] for number in numbers]
    return found


def load_effects(batch: Batch, chains: np.ndarray, present: np.ndarray, rows: np.ndarray) -> Arrays:
    """Fill in the chains' fields and the batch's lanes, and return the arrays. Each chain gets a copy of its `rows`."""
    loadings = [series.encoded.loadings for series in batch.members if series.encoded.loadings]
    numbers = [series.encoded.members for series in batch.members]
    chains["members"] = np.array([own.max() + 1 for own in numbers])[chains["series"]]
    chains["first_member"] = starts_of(chains["members"])
    chains["source"] = chains["values"]
    chains["values"] = len(rows) + chains["path"]

    count = len(loadings[0].scales)
    sizes = (chains["members"] + 1).astype(np.int64) * count
    chains["effects"] = starts_of(TABLES * sizes + count)
    effects = np.zeros((TABLES * sizes + count).sum())
    scales = [np.append(own.scales, information(series)) for own, series in zip(loadings, batch.members, strict=True)]
    copy_slices(present, starts_of(sizes), sizes, effects, chains["effects"])
    effects[ranges(chains["effects"] + (TABLES - 1) * sizes, sizes)] = np.concatenate(
        [scales[one] for one in chains["series"]]
    )
    return {
        "values": np.vstack([rows, slices_of(rows, chains["source"], chains["span"].astype(np.int64))]),
        "earlier_paths": np.zeros(chains["span"].sum(dtype=np.int64), np.int16),
        "effects": effects,
        "loadings": np.array([own.features for own in loadings]),
        "members": _linked(batch.lanes, chains, np.concatenate([numbers[one] for one in chains["series"]])),
    }


def _linked(lanes: np.ndarray, chains: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The members, each with its lanes in a linked list. `numbers` has the member of each chain's sequences."""
    lanes["member"] = numbers[np.cumsum(lanes["stretch"] == 0) - 1]
    owners = chains["first_member"][lanes["chain"]] + lanes["member"]
    order = np.argsort(owners, kind="stable")
    lanes["next_lane"][order] = np.where(np.diff(owners[order], append=-1) == 0, np.roll(order, -1), -1)
    members = np.zeros(chains["members"].sum(), MEMBER)
    members["first_lane"] = -1
    present, firsts = np.unique(owners, return_index=True)
    members["first_lane"][present] = firsts
    return members
