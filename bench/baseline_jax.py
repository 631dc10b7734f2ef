#!/usr/bin/env python3
"""The speed to beat: a hand-tuned JAX Gibbs sweep for a fixed-K Gaussian HMM, one model a lane.

    python baseline_jax.py STATES [LANES [LENGTH]]      prints ns a lane-step, compilation excluded

Lanes are the last axis, messages are scaled, and draws are by inverse CDF. It floors likelihoods, which
the product may not. It runs on a GPU where JAX finds one.
"""

import os
import sys
import time
from functools import reduce
from itertools import accumulate

os.environ.setdefault("XLA_FLAGS", "--xla_cpu_prefer_vector_width=512 --xla_cpu_use_fusion_emitters=false")

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random

SWEEPS = 5


def total(rows):
    """Unrolled, which XLA's CPU back end fuses better than a reduction."""
    return reduce(jnp.add, list(rows))


def gamma(key, shape):
    """Marsaglia and Tsang's method for shapes >= 1, in one whole-array loop; `random.gamma` loops an element."""
    d = shape - 1 / 3

    def attempt(state):
        key, out, done = state
        key, normal_key, uniform_key = random.split(key, 3)
        x = random.normal(normal_key, d.shape)
        v = (1 + x * lax.rsqrt(9 * d)) ** 3
        bound = 0.5 * x * x + d - d * v + d * jnp.log(jnp.maximum(v, 1e-30))
        accepted = (v > 0) & (jnp.log(random.uniform(uniform_key, d.shape)) < bound)
        return key, jnp.where(done, out, d * v), done | accepted

    return lax.while_loop(lambda state: ~state[2].all(), attempt, (key, d, jnp.zeros(d.shape, bool)))[1]


def sample_path(key, y, initial, transition, mean, variance):
    states, lanes = mean.shape
    curvature, offset = -0.5 / variance, -0.5 * jnp.log(variance)

    def likelihood(y_t):
        log = curvature * (y_t - mean) ** 2 + offset
        return jnp.exp(jnp.maximum(log - reduce(jnp.maximum, list(log)), -50.0))

    def forward(message, y_next):
        predicted = total(m * row for m, row in zip(message, transition, strict=True))
        return predicted * (likelihood(y_next) * (1 / total(message))), message

    messages = lax.scan(forward, initial * likelihood(y[0]), jnp.roll(y, -1, 0))[1]
    columns = jnp.concatenate([transition, jnp.ones((states, 1, lanes))], 1).T.reshape(-1, states)

    def backward(following, step):
        message, uniform = step
        column = columns.at[jnp.arange(lanes) * (states + 1) + following].get(mode="promise_in_bounds")
        *below, mass = accumulate(list(message * column.T))
        state = total((b < uniform * mass).astype(jnp.int32) for b in below)
        return state, state

    steps = (messages, random.uniform(key, y.shape))
    return lax.scan(backward, jnp.full(lanes, states), steps, reverse=True)[1]


def sweep(key, y, parameters):
    keys = random.split(key, 4)
    states, lanes = parameters[0].shape
    path, lane = sample_path(keys[0], y, *parameters), jnp.arange(lanes)

    def tally(cell, cells, values):
        return (
            jnp.zeros(cells * lanes).at[cell * lanes + lane].add(values, mode="promise_in_bounds").reshape(cells, lanes)
        )

    transitions = tally(path[:-1] * states + path[1:], states**2, 1.0).reshape(states, states, lanes)
    first = jax.nn.one_hot(path[0], states, axis=0)
    count, sum_y, sum_yy = transitions.sum(0) + first, tally(path, states, y), tally(path, states, y * y)
    weight = count + 0.1
    gammas = gamma(keys[1], jnp.concatenate([1 + transitions, 1 + first[None], 2 + count[None] / 2]))
    rows = gammas[:-1] / gammas[:-1].sum(1, keepdims=True)
    variance = (1 + (sum_yy - sum_y**2 / weight) / 2) / gammas[-1]
    mean = sum_y / weight + jnp.sqrt(variance / weight) * random.normal(keys[2], weight.shape)
    return rows[-1], rows[:-1], mean, variance


@jax.jit
def run(key, y, parameters):
    return lax.scan(lambda p, k: (sweep(k, y, p), None), parameters, random.split(key, SWEEPS))[0]


def main(states: int, lanes: int = 256, length: int = 1000) -> None:
    rng = np.random.default_rng(0)
    levels = 4.0 * (np.arange(states) - (states - 1) / 2)
    path = np.cumsum(rng.random((length, lanes)) < 0.1, axis=0) % states
    y = jnp.asarray(levels[path] + rng.normal(size=path.shape))
    flat = jnp.full((states, lanes), 1 / states)
    start = (flat, jnp.stack([flat] * states), levels[:, None] + flat, jnp.ones_like(flat))
    seconds = []
    for seed in range(8):
        began = time.perf_counter()
        mean = jax.block_until_ready(run(random.key(seed), y, start))[2]
        seconds.append(time.perf_counter() - began)
    assert np.median(np.abs(mean - levels[:, None])) < 0.5, "the sweep lost the true means"
    print(f"{np.median(seconds[1:]) / (SWEEPS * lanes * length) * 1e9:.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
