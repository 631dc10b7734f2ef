"""The table of what each member has of its own."""

from itertools import product

import numpy as np
import pandas as pd

from gpuhmm.answers.regimes import ENDINGS, between, quantiles
from gpuhmm.answers.states import headings
from gpuhmm.effects import EFFECTS, ODDS, SD
from gpuhmm.errors import InputError
from gpuhmm.posterior.inferring import Case
from gpuhmm.posterior.stored_fit import Names, StoredFit


def members(stored: StoredFit, series: Names, interval: float) -> pd.DataFrame:
    """Series in which nothing varies are left out."""
    tables = []
    for case in stored.own_cases(stored.indices(series)):
        if effects := case.parameters.effects:
            table = pd.DataFrame({"series": stored.names[case.place], "member": member_names(stored, case.place)})
            for name in (name + ending for name in EFFECTS.values() for ending in ("", SD) if name in effects):
                figures = quantiles(effects[name], interval)
                for place, heading in enumerate(headings(name, stored.columns)):
                    table = table.assign(
                        **dict(zip((heading + end for end in ENDINGS), figures[..., place], strict=True))
                    )
            if ODDS in effects:
                table = table.join(_transitions(stored, case, interval))
            shown = np.repeat(stored.members_of(case.place), case.data.lengths)[stored.shown_steps(case.place, series)]
            tables.append(table.iloc[np.unique(shown)].dropna(axis=1))
    if not tables:
        raise InputError("nothing varies between this fit's members; fit with --vary level")
    return pd.concat(tables, ignore_index=True)


def _transitions(stored: StoredFit, case: Case, interval: float) -> pd.DataFrame:
    """Each member's probabilities of going from one regime to another, and how far their log odds vary."""
    odds = stored.encoder(case.place).odds
    matched = stored.matched(case.place)
    assert odds and matched
    effects = case.parameters.effects
    matrices = between(matched, np.moveaxis(odds.matrices(case.parameters.states, effects[ODDS]), 0, 2))
    sds = between(matched, odds.as_matrices(effects[ODDS + SD]).reshape(-1, matched.count))
    columns: dict[str, np.ndarray] = {}
    for name, draws in (("prob", matrices), (ODDS + SD, sds)):
        for (source, one), (target, other) in product(enumerate(matched.names), repeat=2):
            if name == "prob" or source != target:
                figures = quantiles(draws[:, source, target], interval)
                columns |= {f"{name}[{one}, {other}]{end}": own for end, own in zip(ENDINGS, figures, strict=True)}
    return pd.DataFrame(columns)


def member_names(stored: StoredFit, index: int) -> list[str]:
    """In the order of their numbers."""
    return list(stored.pairing.sequences) if stored.members else stored.data(index).sequence_names
