"""p(K+) under other priors, by reweighting the draws."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuhmm.errors import InputError
from gpuhmm.models.unknown_k import UnknownK
from gpuhmm.posterior.stored_fit import StoredFit


def sensitivity(stored: StoredFit, priors: dict[str, Any]) -> pd.DataFrame:
    k_plus = stored.values("posterior")["k_plus"].reshape(-1, len(stored.names))
    logs = np.zeros(k_plus.shape)
    for name, prior in priors.items():
        logs += _log_ratio(stored, name, prior).reshape(k_plus.shape)
    with np.errstate(invalid="ignore"):  # a failed series, or one whose draws the new prior all rules out
        weights = np.where(k_plus > 0, np.exp(logs - logs.max(axis=0)), np.nan)
    weights /= weights.sum(axis=0)
    counts = range(1, max(k_plus.max(), 1) + 1)
    shares = np.column_stack([(weights * (k_plus == count)).sum(axis=0) for count in counts])
    table = pd.DataFrame({"series": stored.names, "k_plus_mode": pd.array(shares.argmax(axis=1) + 1, dtype="Int64")})
    table = table.assign(k_plus_prob=shares.max(axis=1), weights_ess=np.nan_to_num(1 / (weights**2).sum(axis=0)))
    table.loc[table["k_plus_prob"].isna(), "k_plus_mode"] = pd.NA
    return table.join(pd.DataFrame(shares, columns=counts).add_prefix("p_k_plus_"))


def _log_ratio(stored: StoredFit, name: str, prior: Any) -> np.ndarray:
    """The log ratio of the new prior's density to the old one's, at each draw, up to a constant."""
    model = stored.model
    draws = stored.values("posterior")
    if name == "k_prior" and isinstance(model, UnknownK):
        old = model.log_k_prior()
        new = replace(model, k_prior=prior).log_k_prior()
        if len(new) > len(old):
            raise InputError(
                f"the fit's prior ends at K = {len(old)}, so its draws can't stand for one that goes further"
            )
        return (np.pad(new, (0, len(old) - len(new)), constant_values=-np.inf) - old)[draws["k"] - 1]
    learned = [key for key, concentration in model.concentrations.items() if concentration.learned]
    if name not in learned:
        names = ", ".join(["k_prior"] * isinstance(model, UnknownK) + learned) or "none"
        raise InputError(f"this fit has no prior {name!r} to change; it has {names}")
    if not (other := replace(model, **{name: prior}).concentrations[name]).learned:
        raise InputError(f"{name} needs a prior such as {{ gamma = [2, 1] }}; draws can't be reweighted to one value")
    values = np.maximum(draws[name], np.finfo(np.float32).tiny, dtype=float)  # the trace rounds smaller ones to 0
    return other.log_density(values) - model.concentrations[name].log_density(values)
