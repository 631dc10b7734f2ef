"""Score default fits against known regimes, beside the peers' published figures.

python -m bench.real FOLDER [GROUP]... [--seed S]

`docs/performance.md` describes the groups, and the folder that holds the recorded ones.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

import gpuhmm
from bench.real import misfits, scores
from gpuhmm import config

BUDGET = 6000  # sweeps
SIMULATED = {"controls": misfits.CONTROLS, "misfits": misfits.MISFITS}
PEERS = {
    "controls": "",
    "misfits": "",
    "molecules": "",
    "changes": "covering, F1: at most one change 0.72, 0.72; binary segmentation 0.67, 0.70; PELT 0.67, 0.67",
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
    for name, truth in ({} if group in SIMULATED else json.loads((folder / group / "truth.json").read_text())).items():
        yield name, pd.read_csv(folder / group / f"{name}.csv.gz", dtype={"series": str}), truth


def score(table, truth, model=None):
    values = table.drop(columns="label", errors="ignore").rename(columns={"series": "sequence"})
    fit = gpuhmm.fit(
        values, model, value=list(values.columns.difference(["sequence", "t"])), max_sweeps=BUDGET, progress=False
    )
    states = fit.states()[["sequence", "time", "state"]].set_axis(["series", "t", "state"], axis=1)
    found = table.merge(states.astype({"series": str}), how="left")["state"].astype(int)
    row = {"found": scores.count(found), "converged": fit.status.item() == "converged"}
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
    options = parser.parse_args()
    for group in options.groups:
        own = Path(__file__).parents[2] / f"configs/{group}.toml"
        model = config.build(config.read(own))[0] if own.exists() else None
        rows = {name: score(table, truth, model) for name, table, truth in cases(options.folder, group, options.seed)}
        table = pd.DataFrame(rows).T.astype(float)
        print(
            group,
            pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string(),
            PEERS[group],
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
