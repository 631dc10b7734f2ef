"""Exact posteriors for a few observations, by summing over every partition of the time points.

A block's marginal likelihood is an average over draws from the prior, which works alike for every family and shares no
algebra with the samplers. It is good to about 0.002 in total variation.
"""

import itertools

import numpy as np
from scipy.special import gammaln

from tests import priors, reference

PRIOR_DRAWS = 400_000


def partitions(size):
    """Each as a path whose states are numbered in order of first visit."""
    paths = [()]
    for _ in range(size):
        paths = [(*path, state) for path in paths for state in range(max(path, default=-1) + 2)]
    return np.array(paths)


def posterior(model, sequences):
    """p(K+) and p(K), each from 1, and the evidence. `sequences` are arrays of [step, column]."""
    paths = partitions(sum(map(len, sequences)))
    joint = (
        path_priors(model, paths, list(map(len, sequences))) * likelihoods(model.emission, paths, sequences)[:, None]
    )
    evidence = joint.sum()
    return np.bincount(paths.max(axis=1), joint.sum(axis=1)) / evidence, joint.sum(axis=0) / evidence, evidence


def likelihoods(family, paths, sequences):
    random, total = np.random.default_rng(0), 0
    nodes = list(itertools.product(priors.given_shared(family), priors.nodes(priors.shared_value(family))))
    blocks = (paths[:, None] == np.arange(paths.shape[1])[:, None]) @ (1 << np.arange(paths.shape[1]))
    for (family, family_weight), (shared, weight) in nodes:
        parameters = priors.draw_parameters(
            family, np.full((PRIOR_DRAWS // min(len(nodes), 4), sequences[0].shape[1]), shared), random
        )
        resolution = getattr(family, "resolution", None) or 0
        logs = np.concatenate([reference.log_densities(family, values, parameters, resolution) for values in sequences])
        low, high = (_products(np.exp(half)) for half in np.array_split(logs, 2))
        total = total + family_weight * weight * ((high @ low.T).ravel() / logs.shape[1])[blocks].prod(axis=1)
    return total


def _products(densities):
    """Row b is the product over the points whose bits b has."""
    products = np.ones((1, densities.shape[1]))
    for density in densities:
        products = np.concatenate([products, products * density])
    return products


def _rising(x, count):
    return gammaln(x + count) - gammaln(x)


def _counts(paths, lengths):
    """[path, row, state], with the start row first."""
    size = paths.shape[1]
    rows = np.roll(paths, 1, axis=1) + 1
    rows[:, np.cumsum(lengths) - lengths] = 0
    counts = np.zeros((len(paths), size + 1, size), int)
    np.add.at(counts, (np.arange(len(paths))[:, None], rows, paths), 1)
    return counts


def path_priors(model, paths, lengths):
    """[partition, K]; the infinite model has no K, and one column."""
    counts, k_plus = _counts(paths, lengths), paths.max(axis=1) + 1
    if model.kind == "infinite":
        return _infinite_priors(model, counts, k_plus)[:, None]
    p_k = priors.k_probabilities(model)
    total = np.zeros((len(paths), len(p_k)))
    grid = itertools.product(
        priors.nodes(model.alpha), priors.nodes(getattr(model, "stickiness", 0)), np.flatnonzero(p_k) + 1
    )
    for (alpha, alpha_weight), (stickiness, stickiness_weight), k in grid:
        weight = alpha / k if getattr(model, "weights", "") == "dynamic" else alpha
        initial = getattr(model, "initial", 1)
        logs = _rising(initial, counts[:, 0]).sum(axis=1) - _rising(k * initial, len(lengths))
        logs += _rising(weight + stickiness * np.eye(paths.shape[1]), counts[:, 1:]).sum(axis=(1, 2))
        logs -= _rising(k * weight + stickiness, counts[:, 1:].sum(axis=2)).sum(axis=1)
        if model.kind == "mixture":
            logs = _rising(weight, counts.sum(axis=1)).sum(axis=1) - _rising(k * weight, sum(lengths))
        labellings = np.exp(gammaln(k + 1) - gammaln(np.maximum(k - k_plus, 0) + 1)) * (k >= k_plus)
        total[:, k - 1] += alpha_weight * stickiness_weight * p_k[k - 1] * labellings * np.exp(logs)
    return total


def log_path_prior(model, visits):
    """Of a sequence that visits each of its states once, for so many steps, under a telescoping model with fixed
    weights.
    """
    k, weight = np.arange(1, model.k_max + 1)[len(visits) - 1 :], model.alpha
    logs = np.log(priors.k_probabilities(model))[k - 1] + gammaln(k + 1) - gammaln(k - len(visits) + 1) - np.log(k)
    for place, steps in enumerate(visits, 1):
        leaves = place < len(visits)
        logs += _rising(weight + model.stickiness, steps - 1) + leaves * np.log(weight)
        logs -= _rising(k * weight + model.stickiness, steps - 1 + leaves)
    return np.logaddexp.reduce(logs)


def _infinite_priors(model, counts, k_plus):
    """A column's rising factorials are a polynomial in α·β[k], and E Π β[k]^m[k] = γ^K+ Π Γ(m[k]) / (γ)_m."""
    size = counts.shape[2]
    degrees, total = np.arange(size + 1), np.zeros(len(counts))
    by_gamma = sum(w * g ** k_plus[:, None] / np.exp(_rising(g, degrees)) for g, w in priors.nodes(model.gamma))
    for stickiness, stickiness_weight in priors.nodes(model.stickiness):
        by_degree = np.zeros((len(counts), size + 1))
        for index, matrix in enumerate(counts):
            product = np.ones(1)
            for k in range(k_plus[index]):
                roots = [-stickiness * (row == k + 1) - i for row in range(size + 1) for i in range(matrix[row, k])]
                column = np.poly(roots)[::-1]
                product = np.convolve(product, column * np.exp(gammaln(np.maximum(degrees[: len(column)], 1))))
            by_degree[index] = product
        for alpha, alpha_weight in priors.nodes(model.alpha):
            totals = _rising(alpha + stickiness * (degrees > 0), counts.sum(axis=2)).sum(axis=1)
            total += (
                alpha_weight * stickiness_weight * (by_degree * alpha**degrees * by_gamma).sum(axis=1) / np.exp(totals)
            )
    return total
