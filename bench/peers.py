"""The peers' time for a lane-step, each in a process of its own, since JAX takes most of a GPU's memory.

python -m bench.peers dynamax|hmmlearn STATES LANES LENGTH
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

from bench.timing import persistent_series

MODULES = {
    "jax": ["bench.baseline_jax"],
    "dynamax": ["bench.peers", "dynamax"],
    "hmmlearn": ["bench.peers", "hmmlearn"],
}


def time_peer(peer: str, states: int, lanes: int, length: int, backend: str) -> float:
    command = [sys.executable, "-m", *MODULES[peer], *map(str, (states, lanes, length))]
    return float(subprocess.check_output(command, env=os.environ | {"JAX_PLATFORMS": backend}, text=True))


def dynamax_sweep(data: np.ndarray, states: int) -> Callable[[], object]:
    """dynamax's path sampler, mapped over the lanes, with conjugate draws of the parameters."""
    import jax
    import jax.numpy as jnp
    from dynamax.hidden_markov_model import hmm_posterior_sample
    from jax import random

    def sweep(key, y, initial, transition, mean, variance):
        keys = random.split(key, 5)
        densities = jax.scipy.stats.norm.logpdf(y[:, None], mean, jnp.sqrt(variance))
        path = hmm_posterior_sample(keys[0], initial, transition, densities)[1]
        count, total, squares = (jnp.zeros(states).at[path].add(y**power) for power in range(3))
        weight = count + 0.1
        variance = (1 + (squares - total**2 / weight) / 2) / random.gamma(keys[1], 2 + count / 2)
        mean = total / weight + jnp.sqrt(variance / weight) * random.normal(keys[2], (states,))
        transition = random.dirichlet(keys[3], jnp.ones((states, states)).at[path[:-1], path[1:]].add(1))
        return random.dirichlet(keys[4], jnp.ones(states).at[path[0]].add(1)), transition, mean, variance

    flat = jnp.full((len(data), states), 1 / states)
    start = flat, jnp.stack([flat] * states, 1), 4.0 * jnp.arange(states) + 0 * flat, jnp.ones_like(flat)
    run, keys, y = jax.jit(jax.vmap(sweep)), random.split(random.key(0), len(data)), jnp.asarray(data)
    return lambda: jax.block_until_ready(run(keys, y, *start))


def hmmlearn_step(data: np.ndarray, states: int) -> Callable[[], object]:
    from hmmlearn.hmm import GaussianHMM

    model = GaussianHMM(states, implementation="scaling", init_params="")
    model.n_features, model.startprob_ = 1, np.full(states, 1 / states)
    model.transmat_ = np.full((states, states), 1 / states)
    model.means_, model.covars_ = 4.0 * np.arange(states)[:, None], np.ones((states, 1))
    return lambda: model._do_estep(data.reshape(-1, 1), [data.shape[1]] * len(data))


def main(peer: str, states: int, lanes: int, length: int) -> None:
    data = np.array(persistent_series(states, lanes, length))
    step, seconds = {"dynamax": dynamax_sweep, "hmmlearn": hmmlearn_step}[peer](data, states), []
    for _ in range(4):
        began = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - began)
    print(np.median(seconds[1:]) / data.size * 1e9)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
