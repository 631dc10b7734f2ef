"""How often a default fit finds the number of regimes, and converges, beside hmmlearn with BIC. On one core.

python -m bench.recovery [--series N] [--seed S] [--config FILE.toml] [--only PART]...
"""

import argparse
import logging
import os
import time
from pathlib import Path

import numba
import numpy as np

import gpuhmm
from gpuhmm import config
from gpuhmm.models import Model

PARTS = ("hmmlearn", "longer", "special")


def regimes(random: np.random.Generator, length: int, states: int) -> np.ndarray:
    jumps = (random.random(length) < 0.05) * random.integers(1, max(states, 2), length)
    return (random.integers(states) + np.cumsum(jumps)) % states


def draw_series(random: np.random.Generator) -> tuple[np.ndarray, int]:
    """Values, and the number of regimes that they visit."""
    length, states = round(np.exp(random.uniform(np.log(100), np.log(2000)))), random.integers(1, 6)
    means, sds = np.cumsum(random.uniform(3, 5, states)), random.uniform(0.7, 1.2, states)
    path = regimes(random, length, states)
    values = random.normal(means[path], sds[path])
    return np.where(random.random(length) < 0.03, np.nan, values), len(set(path))


def best_by_bic(values: np.ndarray) -> int:
    """With hmmlearn's quickest good start: k-means means, narrow variances and sticky rows."""
    from hmmlearn.hmm import GaussianHMM
    from sklearn.cluster import KMeans

    observed, scores = values[~np.isnan(values), None], []
    for states in range(1, 8):
        clusters = KMeans(states, n_init=1, random_state=0).fit(observed)
        hmm = GaussianHMM(states, implementation="scaling", n_iter=100, init_params="")
        hmm.means_ = clusters.cluster_centers_
        hmm.covars_ = np.full((states, 1), clusters.inertia_ / len(observed))
        hmm.startprob_ = np.full(states, 1 / states)
        hmm.transmat_ = 0.9 * np.eye(states) + 0.1 / states
        try:
            scores.append(hmm.fit(observed).bic(observed))
        except ValueError:  # a state lost all its points
            scores.append(np.inf)
    return int(np.nanargmin(scores)) + 1


def compare_with_longer(data: list[np.ndarray], fit: gpuhmm.Fit, model: Model) -> None:
    close, sweeps = [], fit.summary()["sweeps"][:50]
    for length, group in sweeps.groupby(sweeps):
        part = {str(index): data[index] for index in group.index}
        longer = gpuhmm.fit(part, model, warmup=2 * length, draws=18 * length, seed=1, backend="cpu", progress=False)
        gaps = longer.distribution().sub(fit.distribution().loc[list(part)], fill_value=0)
        close += list(0.5 * gaps.abs().sum(axis=1) <= 0.05)
    print(f"within 0.05, in total variation, of a run 20 times longer: {np.mean(close):.1%} of {len(close)}")


def special_cases(random: np.random.Generator, model: Model) -> None:
    matrix = 0.9 * np.eye(6) + 0.1 * random.dirichlet(np.ones(6), 6)
    paths = [random.integers(6, size=200)]
    for _ in range(199):
        paths.append((np.cumsum(matrix[paths[-1]], axis=1)[:, :-1] < random.random((200, 1))).sum(axis=1))
    cycles = np.cumsum(random.random((20, 800)) < 0.99, axis=1) % 4
    cases = {
        "pure noise": (list(random.normal(size=(50, 500))), False, 1),
        "four states in a cycle": (list(random.normal(3.0 * cycles)), False, 4),
        "200 pooled sequences": (list(random.normal(3.0 * np.array(paths).T)), True, 6),
    }
    for name, (data, pooled, truth) in cases.items():
        found = gpuhmm.fit(data, model, pooled=pooled, backend="cpu", progress=False).summary()
        right, converged = (found["regimes"] == truth).sum(), (found["status"] == "converged").sum()
        share = found["regimes_prob"].mean()
        print(f"{name}: {truth} regimes in {right} of {len(found)}, at {share:.2f}; {converged} converged")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--config", type=Path)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS, help="what to run after the fit itself")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # for hmmlearn's k-means
    numba.set_num_threads(1)
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    model, _ = config.build(config.read(options.config) if options.config else {})
    random = np.random.default_rng(options.seed)
    data, truth = map(list, zip(*(draw_series(random) for _ in range(options.series)), strict=True))
    gpuhmm.fit(data, model, warmup=0, draws=2, backend="cpu", progress=False)  # compiles

    began = time.process_time()
    fit = gpuhmm.fit(data, model, backend="cpu", progress=False)
    seconds, found = time.process_time() - began, fit.summary()
    errors, converged = found["regimes"] - truth, (found["status"] == "converged").mean()
    print(
        f"gpuhmm: {(errors == 0).mean():.1%} right ({(errors < 0).sum()} too few, {(errors > 0).sum()} too many)",
        end="",
    )
    print(f", {(found['regimes_prob'] >= 0.9).mean():.1%} at 0.9 or more", end="")
    print(f", {converged:.1%} converged, {seconds:.1f} s; series by sweeps {found['sweeps'].value_counts().to_dict()}")
    if "hmmlearn" in options.only:
        best_by_bic(data[0])
        began = time.process_time()
        right = np.mean([best_by_bic(values) == states for values, states in zip(data, truth, strict=True)])
        theirs = time.process_time() - began
        print(f"hmmlearn: {right:.1%} right, {theirs:.1f} s; gpuhmm takes {seconds / theirs:.1f} times as long")
    if "longer" in options.only:
        compare_with_longer(data, fit, model)
    if "special" in options.only:
        special_cases(random, model)


if __name__ == "__main__":
    main()
