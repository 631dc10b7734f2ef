"""The time that diagnostics take, beside the sampling of the same draws.

python -m bench.diagnostics [--series N] [--length T]
"""

import argparse
import time

import gpuhmm
from bench.timing import persistent_series
from gpuhmm.results.convergence import assess


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=2000)
    parser.add_argument("--length", type=int, default=200)
    options = parser.parse_args()
    data = persistent_series(3, options.series, options.length)
    gpuhmm.fit(data, warmup=0, draws=8, progress=False).diagnostics()  # compiles
    began = time.perf_counter()
    fit = gpuhmm.fit(data, warmup=500, draws=1000, progress=False)
    fitted = time.perf_counter()
    assess(*(fit.posterior[name].transpose(2, 0, 1) for name in ("k_plus", "log_likelihood")))
    assessed = time.perf_counter()
    fit.diagnostics()
    rule, detail = assessed - fitted, time.perf_counter() - assessed
    sampling = fitted - began - rule
    print(f"sampling: {sampling:.1f} s")
    for name, seconds in (("the stopping rule", rule), ("every figure of diagnose", detail)):
        print(f"{name}: {seconds:.2f} s, {seconds / sampling:.1%} of that")


if __name__ == "__main__":
    main()
