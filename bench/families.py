"""How often a default fit of each family finds one to four plain regimes, and converges.

python -m bench.families [--series N] [--seed S] [FAMILY]...
"""

import argparse
import time

import numpy as np
from scipy.special import expit

import gpuhmm
from bench.recovery import regimes

LEVELS = 4
# Each draws values from a path. Neighbouring levels lie three or more standard deviations apart, where they can.
DRAWS = {
    "student_t": lambda random, path: 5.0 * path + random.standard_t(4, len(path)),
    "negative_binomial": lambda random, path: random.negative_binomial(12, 12 / (12 + 2 * 4.0**path)),
    "gamma": lambda random, path: random.gamma(8, 3.5**path / 8),
    "lognormal": lambda random, path: random.lognormal(1.4 * path, 0.4),
    "von_mises": lambda random, path: random.vonmises(1.57 * path + 2.5, 8),
    "beta": lambda random, path: random.beta(40 * expit(1.5 * path - 2.25), 40 * expit(2.25 - 1.5 * path)),
    # One column of 0 and 1 can hardly show over two regimes, so this has a pattern over six.
    "bernoulli": lambda random, path: 1 * (random.random((len(path), 6)) < PATTERNS[path]),
}
PATTERNS = 0.1 + 0.8 * np.array([[0, 0, 0, 0, 0, 0], [1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1], [1, 1, 0, 0, 1, 1]])


def measure(family: str, count: int, seed: int) -> str:
    random = np.random.default_rng(seed)
    paths = [regimes(random, random.integers(300, 1000), 1 + index % LEVELS) for index in range(count)]
    data = [DRAWS[family](random, path) for path in paths]
    gpuhmm.fit(data[0], family=family, warmup=0, draws=1, progress=False)  # compiles
    began = time.perf_counter()
    found = gpuhmm.fit(data, family=family, progress=False).summary()
    right = np.mean(found["k_plus_mode"] == [len(set(path)) for path in paths])
    converged, seconds = np.mean(found["status"] == "converged"), time.perf_counter() - began
    return (
        f"{family}: {right:.0%} right, {converged:.0%} converged, {found['sweeps'].mean():,.0f} sweeps, {seconds:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(DRAWS))
    parser.add_argument("--series", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for family in options.families:
        print(measure(family, options.series, options.seed), flush=True)


if __name__ == "__main__":
    main()
