"""A short fit on both backends, which use the same random numbers."""

import numpy as np

from gpuhmm.api import fit
from gpuhmm.simulation import simulate

LEAST_AGREEMENT = 0.95  # the backends round differently, which now and then changes a draw


def backend_agreement() -> float:
    """The share of chains whose first draws agree."""
    data = simulate(series=8, length=50, states=3)
    cpu, cuda = (
        fit(data, value="value", chains=8, warmup=0, draws=4, backend=backend, progress=False).posterior
        for backend in ("cpu", "cuda")
    )
    same = np.isclose(cpu["log_likelihood"], cuda["log_likelihood"], rtol=1e-4) & (cpu["k"] == cuda["k"])
    return float(same.all(axis=1).mean())
