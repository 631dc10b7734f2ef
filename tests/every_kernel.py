"""Launch every kernel at every kind of capacity, for a sanitizer to watch."""

import argparse
import itertools
import sys
from unittest.mock import patch

import gpuhmm
from gpuhmm.backends.cuda.compiling import TEAMS, kernel_source
from gpuhmm.backends.cuda.workspace import CudaWorkspace
from gpuhmm.backends.ops import PHASE_OPS, Op
from gpuhmm.batches import plan
from gpuhmm.inference import walks
from tests import emulator, fences, finite_models, switching
from tests.rig import whole_job
from tests.samples import EVERY, FINE, ragged

KINDS = (
    "gaussian",
    "poisson",
    "categorical",
    "autoregressive",
    "terms",
    "switching",
)  # between them they have all the code
SWITCHING = [switching.MODELS[name] for name in ("driven and forbidden", "priors", "stationary and known")]
SWITCHING += [finite_models.MODELS[name] for name in ("durations", "hamilton")]


def models(family, all_kinds):
    """Each capacity is a kernel of its own, so only some families reach the wide ones."""
    is_wide = all_kinds or family in (EVERY["categorical"], EVERY["terms"])
    yield gpuhmm.TelescopingHMM(family, weights="dynamic", k_prior={"uniform": 45 if is_wide else 8})
    if all_kinds:
        yield gpuhmm.InfiniteHMM(family, gamma={"gamma": [2, 0.3]})
        yield gpuhmm.Mixture(family, weights="dynamic", k_prior={"uniform": 45})


def specialisation(name):
    return whole_job(ragged(name), gpuhmm.TelescopingHMM(EVERY[name])).family


def operations(family):
    """Those that it runs."""
    unused = {Op.IMPUTE_CELLS: family.most_missing, Op.SWAP_NUMBERS: False} | dict.fromkeys(
        [Op.EXPAND_LIKELIHOOD, Op.UPDATE_PARAMETERS], family.expansion_count
    )
    return [op for op in TEAMS if unused.get(op, op not in PHASE_OPS)]


def sources(families):
    """Each kernel's code, with its name."""
    found = switching_sources() if "switching" in families else {}
    for family in (specialisation(name) for name in families if name != "switching"):
        found |= {kernel_source(op, family, False): op.name.lower() for op in operations(family)}
        for sliced, capacity in itertools.product((False, True), (4, 8, 16, 32, 64)):
            found[kernel_source(Op.SAMPLE_PATHS, family, sliced, capacity)] = "sample_paths"
    return found


def switching_sources():
    found = {}
    for model in SWITCHING:
        family = whole_job(switching.longer(model), model).family
        stationary = model.transitions.start.stationary
        for op in {*model.sweep(), Op.FORWARD_BACKWARD, *[Op.IMPUTE_CELLS] * family.most_missing} - {
            Op.UPDATE_PARAMETERS
        }:
            for capacity in (4, 16) if op is Op.SAMPLE_PATHS else (0,):
                found[kernel_source(op, family, False, capacity, stationary)] = op.name.lower()
    return found


def cases(name, backend):
    """Models, each with its data."""
    if name == "switching":
        return [(model, switching.longer(model, (21, 4))) for model in SWITCHING]
    return [
        (model, ragged(name, lengths=(21, 1, 8, 4)))
        for model in models(EVERY[name], name == "gaussian" or backend == "cpu")
    ]


def launch_all(families, backend="cuda"):
    run = CudaWorkspace.run

    def run_and_redo(self, ops, passes=1):
        for op in list(ops) * passes:
            if op is Op.REDO_PATHS:  # few lanes need it of their own accord
                lanes, idle = self.read("lanes"), self.read("chains")["idle"]
                lanes["redo"][::3] |= (lanes["length"] * (idle[lanes["chain"]] == 0) > 0)[::3]
                self.write("lanes", lanes)
            run(self, [op])

    # The first series is cut, and in segments.
    with patch.object(CudaWorkspace, "run", run_and_redo), patch.multiple(plan, **FINE | {"LONG": 12}):
        for name in families:
            for model, data in cases(name, backend):
                fit = gpuhmm.fit(data, model, chains=3, warmup=0, draws=3, backend=backend, progress=False)
                with patch.object(walks, "WINDOW", 8):
                    fit.states(fit.series[0], backend=backend)
                    fit.check(fit.series[0], backend=backend)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=KINDS)
    parser.add_argument("--gpu", action="store_true", help="on the real device")
    parser.add_argument("--cpu", action="store_true", help="run their Numba twins, which compiles those")
    parser.add_argument("--fence", choices=["before", "after"], help="with the CPU's arrays beside memory that faults")
    options = parser.parse_args()
    if options.fence:
        fences.install(options.fence)
    if not options.gpu:
        sys.modules["cupy"] = emulator
    launch_all(options.families, "cpu" if options.cpu else "cuda")


if __name__ == "__main__":
    main()
