"""The prior on the number of states, K, and the tables that the operations draw K from."""

from typing import Any

import numpy as np
from scipy.special import betaln, gammaln, logsumexp, xlog1py

from gpuhmm import fields
from gpuhmm.backends.layout import MAX_STATES

K_FORMS = {
    "bnb": ("r", "a", "b"),
    "poisson": ("rate",),
    "geometric": ("p",),
    "negative_binomial": ("r", "p"),
    "uniform": ("n",),
}


def log_k_prior(k_prior: Any, k_max: int) -> np.ndarray:
    """log p(K = 1, 2, ...), cut at `k_max` or where its support ends, and renormalised."""
    form, numbers = fields.form("k_prior", k_prior, K_FORMS)
    x = np.arange(fields.whole("k_max", k_max, 1, MAX_STATES))
    if form == "uniform":
        logs = np.zeros(fields.whole("k_prior's n", np.ravel(k_prior[form])[0].item(), 1, MAX_STATES))[:k_max]
    elif form == "poisson":
        logs = x * np.log(numbers[0]) - gammaln(x + 1)
    else:
        r, *rest = [1, *numbers] if form == "geometric" else numbers
        logs = gammaln(r + x) - gammaln(x + 1)
        if form == "bnb":
            logs += betaln(r + rest[0], x + rest[1])
        else:
            logs += xlog1py(x, -fields.positive("k_prior's p", rest[0], 1))
    logs = logs[np.isfinite(logs)]
    return logs - logsumexp(logs)


def k_tables(log_prior: np.ndarray) -> dict[str, np.ndarray]:
    k_plus, k = np.indices((len(log_prior) + 1,) * 2)
    labellings = gammaln(k + 1) - gammaln(np.maximum(k - k_plus, 0) + 1)
    weights = np.where(k >= k_plus, np.append(-np.inf, log_prior) + labellings, -np.inf)
    tails = np.full_like(weights, -np.inf)
    tails[:, :-1] = np.logaddexp.accumulate(weights[:, :0:-1], axis=1)[:, ::-1]
    return {"k_weights": weights, "k_tails": tails}
