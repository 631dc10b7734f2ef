"""Launch every kernel at every kind of capacity, for a sanitizer to watch. With --gpu, on the real device."""

import sys

import gpuhmm
from gpuhmm.backends.cuda.workspace import CudaWorkspace
from gpuhmm.backends.ops import Op
from tests import emulator
from tests.samples import FAMILIES, ragged


def models(family):
    yield gpuhmm.TelescopingHMM(family, weights="dynamic", k_prior={"uniform": 45})
    if family is FAMILIES["gaussian"]:
        yield gpuhmm.InfiniteHMM(family, gamma={"gamma": [2, 0.3]})
        yield gpuhmm.Mixture(family, weights="dynamic", k_prior={"uniform": 45})


def main():
    if "--gpu" not in sys.argv:
        sys.modules["cupy"] = emulator
    run = CudaWorkspace.run

    def run_and_redo(self, op):
        if op is Op.REDO_PATHS:  # few lanes need it of their own accord
            lanes = self.read("lanes")
            lanes["redo"][::3] = 1
            self.write("lanes", lanes)
        run(self, op)

    CudaWorkspace.run = run_and_redo
    for name in ("gaussian", "poisson", "categorical", "student_t", "autoregressive"):
        family = FAMILIES[name]
        for model in models(family):
            data = ragged(name, lengths=(13, 1, 8, 4))
            gpuhmm.fit(data, model, chains=3, warmup=0, draws=3, backend="cuda", progress=False)


if __name__ == "__main__":
    main()
