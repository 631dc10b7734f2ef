"""An unfinished run as a file of named arrays. `docs/results.md` describes it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import gammaln

from gpuhmm.engine.sampling.chain_state import ChainState
from gpuhmm.engine.sampling.parameter_draws import ParameterDraws
from gpuhmm.engine.sampling.piece import Piece
from gpuhmm.engine.sampling.run import Run
from gpuhmm.families import StudentT
from gpuhmm.results.merge import union
from gpuhmm.results.reading import check_version, noticing_damage
from gpuhmm.storage import local_copy, replacing


def save(run: Run, path: Path) -> None:
    draws, epoch = run.draws, run.epoch
    header = run.piece.attributes | {"backends": sorted(run.backends), "failures": draws.failures}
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


def inspect(path: Path) -> tuple[dict[str, Any], np.ndarray]:
    """Its header and its series, once every array has passed its checksum. An earlier release's names no series."""
    with local_copy(path) as copy, noticing_damage(path), copy.open("rb") as file, np.load(file) as arrays:
        if torn := arrays.zip.testzip():
            raise ValueError(f"{torn} has changed")
        header = json.loads(arrays["header"].item())
        check_version(header["format_version"], path)
        return {"sampler_version": 1} | header, arrays.get("series", np.zeros(0, int))


def restore(piece: Piece, path: Path) -> Run:
    with local_copy(path) as copy, np.load(copy) as arrays:
        header = json.loads(arrays["header"].item())
        versions = {"gpuhmm_version": union(header["gpuhmm_version"], piece.attributes["gpuhmm_version"])}
        run = Run(replace(piece, attributes=piece.attributes | versions))
        run.backends, draws = set(header["backends"]), run.draws
        draws.failures = {int(member): reason for member, reason in header["failures"].items()}

        def parts(kind: str, form: Any) -> list[Any]:
            names = [name for name in form._fields if f"{kind}.0.{name}" in arrays]  # earlier releases kept no rows
            count = sum(name.startswith(f"{kind}.") for name in arrays) // max(len(names), 1)
            return [form(*(arrays[f"{kind}.{index}.{name}"] for name in names)) for index in range(count)]

        # Earlier releases had all of a piece in one stage, and stored no earlier draws during the first.
        if "earlier.completed" in arrays:
            draws.completed, earlier = arrays["earlier.completed"], arrays["earlier.assessment"]
            draws.assessment[list(earlier.dtype.names)] = earlier
            draws.trace[:, draws.completed > 0] = arrays["earlier.trace"]
        running = arrays["running"]
        until = arrays["until"] if "until" in arrays else run.stage_ends(running)
        run.begin(running, parts("parked", ChainState), until)
        run.epoch.trace, run.epoch.parameter_draws = arrays["trace"], parts("kept", ParameterDraws)
        [draws.parameter_draws] = parts("earlier.kept", ParameterDraws)
    if header["format_version"] == 1 and isinstance(family := piece.model.emission, StudentT):
        _upgrade_student_t(run, family.df)
    return run


def _upgrade_student_t(run: Run, df: Any) -> None:
    """Format 1 had (location, precision) for each state, and left the density's constant out of the likelihoods.

    Now the log scale follows the location, and then what is fixed.
    """
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * np.log(df * np.pi)
    constants = constant * np.array([np.isfinite(member.encoded.features[:, 0]).sum() for member in run.members])
    run.draws.trace["log_likelihood"] += constants[:, None]
    run.epoch.trace["log_likelihood"] += np.repeat(constants[run.epoch.running], len(run.piece.chains))
    starts = np.array([member.encoded.parameters for member in run.members])

    def upgraded(old: np.ndarray, chains: np.ndarray, k: np.ndarray) -> np.ndarray:
        fixed = starts[np.repeat(chains // len(run.piece.chains), k), 2:]
        with np.errstate(divide="ignore"):
            return np.column_stack([old[:, 0], -0.5 * np.log(old[:, 1]), fixed])

    def of_draws(part: ParameterDraws) -> ParameterDraws:
        return part.with_parameters(2, upgraded(part.parameters(2), part.draws["chain"], part.draws["k"]))

    def of_chains(part: ChainState) -> ChainState:
        new = upgraded(part.states[:, 1:], part.chains["chain"], part.chains["k_plus"])
        return part._replace(states=np.column_stack([part.states[:, 0], new]))

    run.draws.parameter_draws, run.epoch.parameter_draws = (
        of_draws(run.draws.parameter_draws),
        list(map(of_draws, run.epoch.parameter_draws)),
    )
    run.epoch.chain_state = [of_chains(part) if part.started else part for part in run.epoch.chain_state]
