"""What makes two runs the same job: the settings that the draws depend on, and digests of the data."""

import hashlib
import json
from typing import Any

import numpy as np

from gpuhmm import __version__, config
from gpuhmm.data.dataset import Dataset
from gpuhmm.migration.results import VERSIONS
from gpuhmm.models import Model
from gpuhmm.settings import FREE_SETTINGS, Settings

BUDGET_KEY = "run.max_sweeps"


def attributes_of(dataset: Dataset, model: Model, settings: Settings) -> dict[str, Any]:
    """A result's root attributes, which `docs/results.md` describes."""
    return {
        **VERSIONS,
        "gpuhmm_version": __version__,
        "seed": int(settings.seed),
        **_identity(config.describe(model, settings), _digests(dataset)),
        "reading": _json(dataset.reading),
        "conventions": _json(vars(dataset.conventions)),
        "densities": _json({key: own for one in model.emission.members() for key, own in one.densities().items()}),
        "sources": " ".join(dataset.sources),
        "time_step": dataset.time_step,
    }


def differences(one: dict[str, Any], other: dict[str, Any], ignored: str = "") -> str:
    """Between two jobs, from their results' attributes; empty if they are the same job."""
    first, second = (
        json.loads(attributes.get("job", "{}")) | {"shard": attributes.get("shard")} for attributes in (one, other)
    )
    keys = [key for key in first | second if first.get(key) != second.get(key) and key != ignored]
    data = [key.removeprefix("data.") for key in keys if key.startswith("data.")]
    settings = [f"{key} was {first.get(key)}, not {second.get(key)}" for key in keys if not key.startswith("data.")]
    return "; ".join([f"the data's {' and '.join(data)} differ"] * bool(data) + settings).replace(" None", " unset")


def with_config(attributes: dict[str, Any], tables: config.Config) -> dict[str, Any]:
    """A result's attributes, for the same data under another config. An interrupted fit still has no job."""
    job = json.loads(attributes.get("job", "{}"))
    identity = _identity(tables, {key: value for key, value in job.items() if key.startswith("data.")})
    return attributes | (identity if job else {"config": identity["config"]})


def _identity(tables: config.Config, digests: dict[str, str]) -> dict[str, str]:
    keys = {f"{table}.{key}": _plain(value) for table, keys in tables.items() for key, value in keys.items()}
    job = {key: value for key, value in keys.items() if key.removeprefix("run.") not in FREE_SETTINGS} | digests
    return {"config": _json(tables), "job": _json(job)}


def _digests(dataset: Dataset) -> dict[str, str]:
    """Of the data as it was understood, so that saving the file in another form changes nothing."""
    parts: dict[str, Any] = {
        "series": (dataset.names, dataset.sequence_names, dataset.sequence_counts, dataset.lengths),
        "columns": (dataset.columns,),
        "times": (dataset.times.view(np.int64),),
        "values": (dataset.values, dataset.symbols),
    } | ({"covariates": dataset.covariates} if dataset.covariates else {})
    digests = {}
    for name, items in parts.items():
        digest = hashlib.sha256()
        for item in items:
            digest.update(np.ascontiguousarray(item).data if isinstance(item, np.ndarray) else _json(item).encode())
        digests[f"data.{name}"] = digest.hexdigest()[:16]
    return digests


def _plain(value: Any) -> Any:
    """One spelling for equal settings, such as 1 and 1.0."""
    return json.loads(
        _json(value), parse_float=lambda text: int(number) if (number := float(text)).is_integer() else number
    )


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda number: number.item())
