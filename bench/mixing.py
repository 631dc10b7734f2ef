"""Effective samples of K+ a second, with split-merge proposals and without, on well and poorly separated regimes.

python -m bench.mixing [--chains N] [--backend cuda]
"""

import argparse
import time

import numba
import numpy as np

import gpuhmm
from bench.recovery import regimes

MEANS = {"easy": [-2, 4, 1, -0.5], "hard": [-1, 0.5, -0.5, 0]}
# Narrower than the default prior, to be fair to the plain samplers, which draw new states from it.
FAMILY = gpuhmm.Gaussian(mean=0.0, mean_weight=0.1, shape=2.0, scale=0.5)
WARMUP, DRAWS = 1000, 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chains", type=int, default=256)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--backend", default="cpu")
    options = parser.parse_args()
    numba.set_num_threads(1)
    random = np.random.default_rng(options.seed)
    for name, means in MEANS.items():
        values = random.normal(np.array(means)[regimes(random, 1000, 4)], 0.5)
        for kind in (gpuhmm.TelescopingHMM, gpuhmm.InfiniteHMM):
            rates = []
            for moves in (False, True):
                settings = {"chains": options.chains, "backend": options.backend, "progress": False}
                gpuhmm.fit(values, kind(FAMILY, moves=moves, merge=False), warmup=0, draws=20, **settings)  # compiles
                began = time.perf_counter()
                fit = gpuhmm.fit(values, kind(FAMILY, moves=moves, merge=False), warmup=WARMUP, draws=DRAWS, **settings)
                rates.append(fit.summary()["ess"].item() / (time.perf_counter() - began))
            plain, moving = rates
            print(
                f"{name} {kind.kind:12} plain {plain:7.1f}/s  moves {moving:7.1f}/s  {moving / plain:5.1f} times",
                flush=True,
            )


if __name__ == "__main__":
    main()
