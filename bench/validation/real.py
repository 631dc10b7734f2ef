"""The experiments on real data."""

import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import logsumexp

from bench.validation.common import Rows, fit, hamming, matched_to, save
from gpuhmm import plots

GALAXY = {  # for 3 to 10 components
    "k": [0.061, 0.128, 0.182, 0.199, 0.160, 0.109, 0.071, 0.040],
    "k_plus": [0.070, 0.160, 0.231, 0.227, 0.160, 0.087, 0.040, 0.017],
}
POISSON = [  # the file, −log L, the intensities, and the transitions by (from, to)
    ("earthquakes", 342.3183, [15.472, 26.125], {}),
    (
        "earthquakes",
        329.4603,
        [13.146, 19.721, 29.714],
        dict(np.ndenumerate([[0.955, 0.024, 0.021], [0.050, 0.899, 0.051], [0, 0.197, 0.803]])),
    ),
    ("fetal_lamb", 177.5188, [0.2564, 3.1148], {(0, 0): 0.9887, (1, 1): 0.6897}),
]
FLAT = {"alpha": 1.0, "stickiness": 0.0}
MARGIN = 30  # steps: five of the thinned points that the well log's annotators saw
TRAINING, TESTING = 1000, 4000  # characters


def mixtures(folder: Path) -> Rows:
    galaxy, eyes = (fit(name, folder / f"{name}.csv") for name in ("galaxy", "eye_tracking"))
    rows = [["Result", "Published", "gpuhmm"]]
    for name, published in GALAXY.items():
        both = published, galaxy.distribution(name).iloc[0].loc[3:10]
        rows.append(
            [
                f"Galaxy: p({'K' if name == 'k' else 'K+'} = 3 to 10)",
                *(" ".join(f"{p:.3f}"[1:] for p in own) for own in both),
            ]
        )
    k_plus, k, [row] = eyes.posterior["k_plus"], eyes.posterior["k"], eyes.summary().itertuples()
    quartiles = [", ".join(f"{value:.0f}" for value in np.percentile(draws, [25, 50, 75])) for draws in (k_plus, k)]
    return rows + [
        ["Eye tracking: mode of K+", "5, at 0.26", f"{row.k_plus_mode}, at {row.k_plus_prob:.3f}"],
        ["Quartiles of K+", "5, 6, 7", quartiles[0]],
        ["Mean and quartiles of K", "9.5; 6, 8, 11", f"{k.mean():.1f}; {quartiles[1]}"],
    ]


def counts(folder: Path) -> Rows:
    rows = [["Data", "Quantity", "Published", "Default priors", "Flat rows", "Flat rows, stationary start"]]
    for name, least, intensities, transitions in POISSON:
        priors = ({"states": len(intensities)} | own for own in ({}, FLAT, FLAT | {"initial": "stationary"}))
        fits = [fit("poisson_hmm", folder / f"{name}.csv", {"model": own}, value="count") for own in priors]
        best = (f"{-own.posterior['log_likelihood'].max():.1f}" for own in fits)
        rows.append([f"{name}, {len(intensities)} states", "−log L", f"{least:.1f}", *best])
        draws = [own.relabelled(k_plus=len(intensities)) for own in fits]
        for k, value in enumerate(intensities):
            rows.append(
                ["", f"intensity {k}", f"{value:g}", *(interval(own["intensity"][:, k], value) for own in draws)]
            )
        for (j, k), value in transitions.items():
            rows.append(
                ["", f"{j} → {k}", f"{value:g}", *(interval(own["transition"][:, j, k], value) for own in draws)]
            )
    return rows


def interval(draws: np.ndarray, published: float) -> str:
    """90%, and in bold if it misses."""
    low, high, lower, higher = np.percentile(draws, [5, 95, 2.5, 97.5])
    text = f"{low:.3g} to {high:.3g}"
    return text if low <= published <= high else f"**{text}**" + " †" * bool(lower <= published <= higher)


def well_log(folder: Path) -> Rows:
    marks = [own.to_numpy() for _, own in pd.read_csv(folder / "well_log_annotations.csv").groupby("annotator")["t"]]
    fits = {"Published: a fixed, wide scale": fit("well_log_published", folder / "well_log.csv")}
    fits["A learned scale, with stickiness"] = fit("well_log", folder / "well_log.csv", max_sweeps=6000)
    rows = [["Model", "K+", "Status", "Ends share a state", "Change points", "Precision", "Recall", "F1"]]
    figure = Figure((11, 6), layout="constrained")
    for (name, own), (left, right) in zip(fits.items(), figure.subplots(2, 2, width_ratios=[2.6, 1]), strict=True):
        states, together, [row] = own.states(), own.cosegmentation(every=10), own.summary().itertuples()
        found = np.flatnonzero(np.diff(states["state"].to_numpy(int))) + 1
        ends = float(together[10:100, -100:-20].mean())  # steps 100 to 1,000, and 3,050 to 3,850
        rows.append(
            [
                name,
                row.k_plus_mode,
                row.status,
                f"{ends:.2f}",
                len(found),
                *(f"{score:.2f}" for score in _scores(found, marks)),
            ]
        )
        plots.regimes(states, axes=left).set_title(name, pad=18, loc="left", fontsize="medium")
        left.vlines(np.concatenate(marks), 0, 0.05, transform=left.get_xaxis_transform(), color="black", alpha=0.4)
        right.imshow(together, cmap="Blues", extent=(0, len(states), len(states), 0), vmin=0, vmax=1)
    others = np.mean([_scores(own, marks[:place] + marks[place + 1 :]) for place, own in enumerate(marks)], axis=0)
    save(figure, "well_log")
    return [
        *rows,
        ["Each annotator, against the other four", "", "", "", "2 to 17", *(f"{score:.2f}" for score in others)],
    ]


def _scores(found: np.ndarray, marks: list[np.ndarray]) -> tuple[float, float, float]:
    """Precision against anyone's marks, and recall averaged over the people. Step 0 counts as a change for all."""

    def hits(truths: np.ndarray) -> int:
        free = [0, *found]
        for truth in [0, *truths]:
            if free and abs((nearest := min(free, key=lambda point: abs(point - truth))) - truth) <= MARGIN:
                free.remove(nearest)
        return len(found) + 1 - len(free)

    precision = hits(np.unique(np.concatenate(marks))) / (len(found) + 1)
    recall = np.mean([hits(own) / (len(own) + 1) for own in marks])
    return precision, recall, 2 * precision * recall / (precision + recall)


def alice(folder: Path) -> Rows:
    text = " ".join((folder / "alice_chapter1.txt").read_text().lower().split())[: TRAINING + TESTING]
    symbols, codes = np.unique(list(text), return_inverse=True)
    own = fit("text", list(text[:TRAINING]), {"emission": {"symbols": symbols.tolist()}}, max_sweeps=24_000)
    [row], score = own.summary().itertuples(), own.score(list(text[TRAINING:]), refit=False)["log_likelihood"][0]
    concentration = own.model.emission.concentration
    peers = pd.DataFrame(
        {k: _variational_scores(codes[:, None], k, len(symbols), concentration) for k in range(1, 51)}
    ).T
    figure = Figure((6, 3), layout="constrained")
    axes = figure.subplots()
    axes.axhline(score, color=plots.MAIN, label="infinite HMM, over draws")
    axes.plot(peers["draws"], ".-", color=plots.SECOND, label="variational, over draws")
    axes.plot(peers["mean"], ".-", color=plots.MUTED, label="variational, at its mean")
    axes.set(xlabel="K", ylabel="predictive log-likelihood")
    axes.legend(frameon=False)
    save(figure, "alice")
    ways = {"draws": "scored likewise", "mean": "scored at its posterior mean"}
    low, high = np.percentile(own.posterior["k_plus"], [5, 95])
    return [
        ["Model", "States", "Log-likelihood of the next 4,000 characters"],
        [f"Infinite HMM ({row.status})", f"{row.k_plus_mode} ({low:.0f} to {high:.0f})", f"{score:,.0f}"],
        *(
            [f"Variational HMM at its best K, {how}", peers[name].idxmax(), f"{peers[name].max():,.0f}"]
            for name, how in ways.items()
        ),
        ["Independent characters", 1, f"{peers['draws'][1]:,.0f}"],
    ]


def _variational_scores(codes: np.ndarray, k: int, symbols: int, concentration: float) -> dict[str, float]:
    """For the best of three starts by the variational bound: over as many draws as gpuhmm stores, and at the mean."""
    from hmmlearn import hmm, vhmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    priors = {
        "startprob": np.full(k, 1 / k),
        "transmat": np.full((k, k), 4 / k),
        "emissionprob": np.full((k, symbols), concentration),
    }
    fits, random = [], np.random.default_rng(k)
    for _ in range(3):
        own = vhmm.VariationalCategoricalHMM(
            k, n_features=symbols, n_iter=300, tol=0.01, implementation="scaling", init_params=""
        )
        for name, prior in priors.items():  # hmmlearn's own starts underflow under these priors
            setattr(own, f"{name}_prior_", prior)
            setattr(own, f"{name}_posterior_", prior + 1 + TRAINING / prior.size * random.exponential(size=prior.shape))
        fits.append(own.fit(codes[:TRAINING]))
    best, plain = (
        max(fits, key=lambda own: own.monitor_.history[-1]),
        hmm.CategoricalHMM(k, n_features=symbols, implementation="scaling"),
    )

    def score(choose: Callable[[np.ndarray], np.ndarray]) -> float:
        for name in priors:
            weights = choose(getattr(best, f"{name}_posterior_"))
            setattr(plain, f"{name}_", weights / weights.sum(axis=-1, keepdims=True))
        return plain.score(codes[TRAINING:])

    return {"draws": logsumexp([score(random.gamma) for _ in range(200)]) - np.log(200), "mean": score(np.asarray)}


def mocap(folder: Path) -> Rows:
    truth = pd.factorize(pd.read_csv(folder / "mocap6.csv")["action"])[0]
    rows, strips = [["Model", "Each chain's K+", "Status", "Frames wrong"]], [truth]
    for name, changes in {"Telescoping": {}, "Finite, 12 states": {"model": {"kind": "finite", "states": 12}}}.items():
        own = fit("mocap", folder / "mocap6.csv", changes, exclude="action", pooled=True, max_sweeps=3000)
        strips.append(own.states()["state"].to_numpy(int))
        chains = ", ".join(map(str, own.chain_distributions("pooled").idxmax(axis=1)))
        rows.append([name, chains, own.status.iloc[0], f"{hamming(strips[-1], truth):.0%}"])
    figure = Figure((11, 1.6), layout="constrained")
    axes = figure.subplots()
    axes.imshow(
        [matched_to(strip, truth) % 20 for strip in strips],
        cmap="tab20",
        aspect="auto",
        interpolation="none",
        vmin=0,
        vmax=19,
    )
    axes.set(yticks=range(len(strips)), yticklabels=["Labels", *(row[0] for row in rows[1:])], xlabel="frame")
    save(figure, "mocap")
    return rows
