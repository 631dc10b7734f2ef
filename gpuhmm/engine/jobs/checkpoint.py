"""An unfinished run, and what was decided for its job, as files of named arrays. `docs/results.md` describes them."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuhmm.data.dataset import Dataset, starts_of
from gpuhmm.engine.sampling.chain_state import ChainState
from gpuhmm.engine.sampling.decisions import Decision, all_offsets, stacked_priors
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.migration import checkpoints as migration
from gpuhmm.migration.results import upgraded_attributes
from gpuhmm.results.merge import union
from gpuhmm.results.reading import noticing_damage
from gpuhmm.selection.choice import Choice
from gpuhmm.storage import local_copy, replacing
from gpuhmm.variables import Arrays, Variable, values_of


def save(run: Run, path: Path) -> None:
    draws = run.draws
    epoch = run.epoch
    header = run.piece.attributes | {"backends": sorted(run.backends), "failures": draws.failures}
    header["choices"] = list(map(Choice.to_json, run.piece.choices))
    arrays: dict[str, Any] = {"header": json.dumps(header), "series": run.piece.series}
    arrays |= {"running": epoch.running, "until": epoch.until, "trace": epoch.trace}
    arrays |= {"earlier.completed": draws.completed, "earlier.assessment": draws.assessment}
    arrays["earlier.trace"] = draws.trace[:, draws.completed > 0]
    lists: dict[str, list[Any]] = {
        "earlier.kept": [draws.parameter_draws],
        "kept": epoch.parameter_draws,
        "parked": epoch.chain_state,
    }
    for kind, parts in lists.items():
        for index, part in enumerate(parts):
            arrays |= {f"{kind}.{index}.{name}": values for name, values in part._asdict().items()}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def save_decisions(job: Piece, settled: Collection[str], path: Path) -> None:
    priors = stacked_priors(job.decisions, job.examples.values())
    header = job.attributes | {"prior_dimensions": {name: own.dimensions[1:] for name, own in priors.items()}}
    arrays: dict[str, Any] = {f"priors.{name}": values for name, values in values_of(priors).items()}
    arrays |= {"header": json.dumps(header), "series": job.series, "offsets": all_offsets(job.dataset, job.decisions)}
    arrays |= {"choice": list(map(Choice.to_json, job.choices)), "failure": [own.failure for own in job.decisions]}
    arrays["settled"] = [name in settled for name in job.dataset.names]
    arrays["added"] = [" ".join(own.added) for own in job.decisions]
    arrays["tried"] = [json.dumps(own.tried) for own in job.decisions]
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_decisions(dataset: Dataset, path: Path) -> dict[str, Decision]:
    """The decisions by series name. Each has only the priors of its own family."""
    header, arrays = _load(path)
    offsets = np.split(arrays["offsets"], starts_of(dataset.sequence_counts)[1:])
    found = {}
    for place in np.flatnonzero(arrays["settled"]):
        priors = {
            key: Variable(tuple(dimensions), arrays[f"priors.{key}"][place])
            for key, dimensions in header["prior_dimensions"].items()
            if not np.isnan(arrays[f"priors.{key}"][place]).all()
        }
        choice = Choice.from_json(arrays["choice"][place])
        tried = json.loads(arrays["tried"][place])
        added = tuple(arrays["added"][place].split())
        failure = str(arrays["failure"][place])
        found[dataset.names[place]] = Decision(choice, offsets[place], priors, failure, tried, added)
    return found


def inspect(path: Path) -> tuple[dict[str, Any], np.ndarray]:
    """A file's header, and the places of its series in the job."""
    header, arrays = _load(path)
    return upgraded_attributes(header, path), migration.series_in(path, arrays)


def restore(piece: Piece, path: Path) -> Run:
    header, arrays = _load(path)
    versions = {"gpuhmm_version": union(header["gpuhmm_version"], piece.attributes["gpuhmm_version"])}
    run = Run(replace(piece, attributes=piece.attributes | versions))
    arrays = migration.completed(arrays, run)

    def parts(kind: str, form: Any) -> list[Any]:
        names = [name for name in form._fields if f"{kind}.0.{name}" in arrays]
        count = sum(name.startswith(f"{kind}.") for name in arrays) // max(len(names), 1)
        return [form(*(arrays[f"{kind}.{index}.{name}"] for name in names)) for index in range(count)]

    run.backends = set(header["backends"])
    draws = run.draws
    draws.failures = {int(member): reason for member, reason in header["failures"].items()}
    draws.completed = arrays["earlier.completed"]
    draws.assessment[list(arrays["earlier.assessment"].dtype.names or ())] = arrays["earlier.assessment"]
    draws.trace[:, draws.completed > 0] = arrays["earlier.trace"]
    [draws.parameter_draws] = parts("earlier.kept", ParameterDraws)
    run.begin(arrays["running"], parts("parked", ChainState), arrays["until"])
    run.epoch.trace = arrays["trace"]
    run.epoch.parameter_draws = parts("kept", ParameterDraws)
    migration.upgrade_chains(run, header)
    return run


def _load(path: Path) -> tuple[dict[str, Any], Arrays]:
    """The header and the arrays, each of which must pass its checksum."""
    with local_copy(path) as copy, noticing_damage(path), copy.open("rb") as file, np.load(file) as stored:
        arrays = dict(stored)
        return json.loads(arrays["header"].item()), arrays
