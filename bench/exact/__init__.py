"""Posteriors of tiny data sets, found by enumeration, and a fit's distance from them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gpuhmm
from gpuhmm import config

TOLERANCE = 0.01  # total variation; the Monte Carlo error at the full run length is about 0.002
CASES = {case["name"]: case for case in json.loads(Path(__file__).with_name("cases.json").read_text())}


def distance(draws: np.ndarray, exact: Any) -> float:
    """Total variation between draws of a count and exact[count − 1]."""
    seen = np.bincount(draws.ravel(), minlength=len(exact) + 1) / draws.size
    return 0.5 * float(np.abs(seen - np.pad(exact, (1, len(seen) - len(exact) - 1))).sum())


def table(sequences: Any) -> pd.DataFrame:
    rows = [(index, *np.ravel(np.array(y, object))) for index, sequence in enumerate(sequences) for y in sequence]
    return pd.DataFrame(rows).infer_objects().rename(columns={0: "sequence"})


def distances(case: dict[str, Any], backend: str, **length: int) -> dict[str, float]:
    model, _ = config.build({"model": case["model"], "emission": case["emission"]})
    length = {"chains": case["chains"], "warmup": 500, "draws": 2500} | length
    fit = gpuhmm.fit(table(case["sequences"]), model, seed=1, backend=backend, progress=False, **length)
    return {name: distance(fit.posterior[name], case[name]) for name in ("k_plus", "k") if name in case}
