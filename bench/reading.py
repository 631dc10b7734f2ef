"""Time the reading of large CSV files, beside pandas' bare read.

python -m bench.reading [--rows N]
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from gpuhmm.data.options import Reading
from gpuhmm.data.reading import read
from gpuhmm.simulation import simulate

TURNS = 7


def forms(rows: int) -> dict[str, pd.DataFrame]:
    table = simulate(rows // 1000, 1000, 3).drop(columns="state")
    dates = pd.Categorical.from_codes(table["t"], pd.date_range("2020-01-01", periods=1000).strftime("%Y-%m-%d"))
    weekdays = pd.bdate_range("2020-01-01", periods=1000).strftime("%Y-%m-%d")
    some = np.random.default_rng(0).random(rows) < 0.98
    return {
        "in order": table,
        "numbered series": table.assign(series=table["series"].cat.codes),
        "dated": table.assign(t=dates),
        "weekdays, with gaps": table.assign(t=dates.rename_categories(weekdays))[some],
        "by date, then series": table.assign(t=dates).sort_values("t", kind="stable"),
        "shuffled, with gaps": table[some].sample(frac=1, random_state=0),
        "wide": table.pivot(index="t", columns="series", values="value").reset_index(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    most = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for rows in (most // 10, most):
            for name, table in forms(rows).items():
                table.to_csv(path, index=False)
                seconds = []
                for reader in (pd.read_csv, partial(read, reading=Reading(wide=name == "wide"))) * TURNS:
                    began = time.perf_counter()
                    reader(path)
                    seconds.append(time.perf_counter() - began)
                bare, ours = min(seconds[::2]), min(seconds[1::2])
                print(f"{rows:,} rows, {name}: {ours:.2f} s; pandas {bare:.2f} s; ratio {ours / bare:.2f}", flush=True)


if __name__ == "__main__":
    main()
