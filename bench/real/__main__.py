"""Score default fits against known regimes, beside the peers' published figures.

python -m bench.real FOLDER [GROUP]... [--seed S] [--told] [--hmmlearn]

`docs/performance.md` describes the groups, and the folder that holds the recorded ones.
"""

import argparse
import contextlib
import itertools
import json
import logging
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gpuhmm
from bench.real import misfits, scores
from gpuhmm import config

BUDGET = 6000  # sweeps
SIMULATED = {"controls": misfits.CONTROLS, "misfits": misfits.MISFITS}
SURE = 0.9  # a wrong number of regimes that has this probability is not candid
PEERS = {
    "fields": "",
    "controls": "",
    "misfits": "",
    "molecules": "",
    "changes": "covering, F1: PELT 0.66, 0.68; binary segmentation 0.66, 0.69; no change 0.56, 0.65",
    "motion": "agreement: AutoPlait 0.81; Time2State 0.75; HDP-HSMM 0.55",
}


def simulated(make, random):
    made = make(random)
    parts = (
        pd.DataFrame(np.reshape(y, (len(z), -1))).add_prefix("y").assign(series=name, t=np.arange(len(z)), label=z)
        for name, (y, z) in (made if isinstance(made, dict) else {"one": made}).items()
    )
    table = pd.concat(parts, ignore_index=True).round(4)
    return table, {"regimes": [table["label"].nunique()], "least_agreement": 0.75}


def cases(folder, group, seed):
    for number, make in enumerate(SIMULATED.get(group, ())):
        yield make.__name__, *simulated(make, np.random.default_rng([seed, number]))
    for path in sorted((folder / group).glob("**/truth.json")):
        for name, truth in json.loads(path.read_text()).items():
            table = pd.read_csv(path.with_name(f"{name}.csv.gz"), dtype={"series": str})
            yield f"{path.parent.name}/{name}", table, truth


def score(table, truth, model=None, told=False, budget=BUDGET):
    values = table.drop(columns="label", errors="ignore").rename(columns={"series": "sequence"})
    columns = list(values.columns.difference(["sequence", "t"]))
    count = truth["regimes"][0] if told else None
    began = time.process_time()
    fit = gpuhmm.fit(values, model, value=columns, regime_count=count, max_sweeps=budget, progress=False)
    states = fit.states()[["sequence", "time", "state"]].set_axis(["series", "t", "state"], axis=1)
    row = {"seconds": time.process_time() - began, "converged": fit.status.item() == "converged"}
    row |= judge(table, truth, table.merge(states.astype({"series": str}), how="left")["state"].astype(int))
    if "regimes" in truth:
        summary = fit.summary().iloc[0]
        row["candid"] = summary["regimes_prob"] < SURE or bool({row["found"], summary["regimes"]} & {*truth["regimes"]})
    return row


def score_hmmlearn(table, truth, told=False):
    """Gaussian states with full covariances: the least BIC over one to eight states and three starts."""
    from hmmlearn.hmm import GaussianHMM

    values = table.drop(columns=["series", "t", "label"], errors="ignore")
    data = ((values - values.mean()) / values.std()).to_numpy(), table.groupby("series", sort=False).size().to_numpy()
    began = time.process_time()
    fits = []
    for states, seed in itertools.product(truth["regimes"][:1] if told else range(1, 9), range(3)):
        hmm = GaussianHMM(
            states, "full", n_iter=60, tol=0.1, random_state=seed, init_params="mc", implementation="scaling"
        )
        hmm.startprob_ = np.full(states, 1 / states)
        hmm.transmat_ = 0.9 * np.eye(states) + 0.1 / states
        with contextlib.suppress(ValueError):  # a state lost all its points
            fits.append((hmm.fit(*data).bic(*data), hmm))
    path = min(fits, key=lambda fit: fit[0])[1].predict(*data) if fits else np.zeros(len(table), int)
    return {"seconds": time.process_time() - began} | judge(table, truth, pd.Series(path))


def judge(table, truth, found):
    row = {"found": scores.count(found)}
    if "label" in table:
        row["agreement"] = scores.adjusted_rand(table["label"], found)
    if "regimes" in truth:
        row["right"] = row["found"] in truth["regimes"] and row.get("agreement", 1) >= truth.get("least_agreement", 0)
    if annotators := truth.get("changes"):
        changes = list(np.flatnonzero(np.diff(found)) + 1)
        row["covering"] = np.mean([scores.covering(marked, changes, len(table)) for marked in annotators])
        row["f1"] = scores.f1(annotators, changes)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("groups", nargs="*", default=list(PEERS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--told", action="store_true", help="give each fit the true number of regimes")
    parser.add_argument("--hmmlearn", action="store_true", help="score hmmlearn instead")
    options = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for group in options.groups:
        own = Path(__file__).parents[2] / "configs/changes.toml"
        model = config.build(config.read(own))[0] if group == "changes" else None
        scorer = partial(score_hmmlearn if options.hmmlearn else partial(score, model=model), told=options.told)
        rows = {name: scorer(table, truth) for name, table, truth in cases(options.folder, group, options.seed)}
        table = pd.DataFrame(rows).T.astype(float)
        means = table.groupby(lambda name: name.rpartition("/")[0]).mean()  # each field counts alike
        means.loc["mean"] = means.mean()
        print(table.round(2).to_string(), means.round(3).to_string(), PEERS[group], sep="\n", flush=True)


if __name__ == "__main__":
    main()
