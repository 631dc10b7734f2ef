"""What the experiments share."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

import gpuhmm
from gpuhmm import config

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
Rows = list[list[Any]]  # with the header first


def configured(name: str, **changes: dict[str, Any]) -> tuple[Any, Any]:
    tables = config.read(ROOT / "configs" / f"{name}.toml")
    return config.build({table: tables.get(table, {}) | changes.get(table, {}) for table in config.TABLES})


def fit(name: str, data: Any, changes: dict[str, Any] | None = None, **options: Any) -> gpuhmm.Fit:
    """The published experiments are about states, so those are left unmerged."""
    model, settings = configured(name, **changes or {})
    model = replace(model, merge=False) if model.merging() else model
    return gpuhmm.fit(
        data, model, **{key: value for key, value in asdict(settings).items() if value} | options, progress=False
    )


def matched_to(path: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """With its labels matched one to one to the truth's, as well as they can be."""
    size = int(max(path.max(), truth.max())) + 1
    table = np.bincount(path.astype(int) * size + truth, minlength=size**2).reshape(size, size)
    return linear_sum_assignment(table, maximize=True)[1][path]


def hamming(path: np.ndarray, truth: np.ndarray) -> float:
    return float((matched_to(path, truth) != truth).mean())


def save(figure: Figure, name: str) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "figures" / f"{name}.png", dpi=90)
