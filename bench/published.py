"""Rerun the published mixture results from their configs.

python -m bench.published DATA_FOLDER
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np

import gpuhmm
from gpuhmm import config

CONFIGS = Path(__file__).parents[1] / "configs"
GALAXY = {  # for 3 to 10 components
    "k": [0.061, 0.128, 0.182, 0.199, 0.160, 0.109, 0.071, 0.040],
    "k_plus": [0.070, 0.160, 0.231, 0.227, 0.160, 0.087, 0.040, 0.017],
}


def run(folder: Path, name: str) -> gpuhmm.Fit:
    model, settings = config.build(config.read(CONFIGS / f"{name}.toml"))
    return gpuhmm.fit(folder / f"{name}.csv", model, **asdict(settings), progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    fit = run(folder, "galaxy")
    for name, published in GALAXY.items():
        found = fit.distribution(name).iloc[0].loc[3:10].to_numpy()
        gap = np.abs(found - published).max()
        print(f"galaxy p({name} = 3..10): {found.round(3)}; largest gap {gap:.3f} (0.015 allowed)")
    fit = run(folder, "eye_tracking")
    k_plus, k, [row] = fit.posterior["k_plus"], fit.posterior["k"], fit.summary().itertuples()
    print(f"eye tracking K+: mode {row.k_plus_mode} with {row.k_plus_prob:.3f} (published 5 with 0.26)")
    print(f"eye tracking K+: quartiles {np.percentile(k_plus, [25, 50, 75])} (5, 6, 7)")
    print(f"eye tracking K: mean {k.mean():.2f} (9.5), quartiles {np.percentile(k, [25, 50, 75])} (6, 8, 11)")


if __name__ == "__main__":
    main()
