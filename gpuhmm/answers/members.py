"""The table of what each member has of its own."""

import numpy as np
import pandas as pd

from gpuhmm.answers.regimes import ENDINGS, quantiles
from gpuhmm.answers.states import headings
from gpuhmm.errors import InputError
from gpuhmm.families.effects import EFFECTS, SD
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
            shown = np.repeat(stored.members_of(case.place), case.data.lengths)[stored.shown_steps(case.place, series)]
            tables.append(table.iloc[np.unique(shown)].dropna(axis=1))
    if not tables:
        raise InputError("nothing varies between this fit's members; fit with --vary level")
    return pd.concat(tables, ignore_index=True)


def member_names(stored: StoredFit, index: int) -> list[str]:
    """In the order of their numbers."""
    return list(stored.pairing.sequences) if stored.members else stored.data(index).sequence_names
