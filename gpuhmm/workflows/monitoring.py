"""The table of what is happening now. A last value that the stored draws can't forget gets a short run without it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.answers.fleet.latest import keys_of, regimes_now, surprises, table_of
from gpuhmm.posterior.inferring import Case, in_groups
from gpuhmm.posterior.stored_fit import Names, StoredFit


def latest(stored: StoredFit, series: Names, within: int, backend: str) -> pd.DataFrame:
    indices = stored.indices(series)
    keys: dict[int, dict[str, Any]] = {}
    rows = []
    for group in in_groups(stored.own_cases(indices)):
        keys |= {case.place: keys_of(stored, case.place) for case in group}
        columns = dict(regimes_now(stored, group, within, backend))
        whole = {case.place: case._replace(parameters=stored.required_parameters(case.place)) for case in group}
        found = dict(surprises(stored, list(whole.values()), True, backend))
        if unsure := [
            (whole[place], own.steps) for place, own in found.items() if not (own.is_sure or stored.is_given)
        ]:
            found |= surprises(stored, _without(stored, unsure, backend), False, backend)
        rows += [columns[case.place] | {"surprise": found[case.place].values.round(3)} for case in group]
    return table_of(stored, [keys.get(index) or keys_of(stored, index) for index in indices], rows, series)


def _without(stored: StoredFit, wanted: list[tuple[Case, np.ndarray]], backend: str) -> list[Case]:
    """The cases under draws that have not seen these steps' values."""
    from gpuhmm.workflows.refitting import Refit, refit  # the sampler is slow to import

    refits = []
    for case, steps in wanted:
        values = case.data.values.copy()
        for step in steps[steps >= 0]:
            values[step + 1 - stored.emission(case.place).width : step + 1] = np.nan
        refits.append(Refit(case._replace(data=replace(case.data, values=values), fitted=False), None))
    each = zip(wanted, refit(stored, refits, backend), strict=True)
    return [case._replace(parameters=parameters) for (case, _), parameters in each if parameters]
