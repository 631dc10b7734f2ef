"""Tables and arrays become the datasets that they should."""

import numpy as np
import pandas as pd
import pytest

from gpuhmm import InputError
from gpuhmm.data.arrays import from_arrays
from gpuhmm.data.files import read_csv
from gpuhmm.data.tables import Columns, from_frame
from gpuhmm.emissions import scaling

NAN = np.nan


def read(tmp_path, text, **columns):
    (tmp_path / "data.csv").write_bytes(text.encode())
    return read_csv(tmp_path / "data.csv", Columns(**columns), symbolic=False)


def test_gaps_order_and_sequences(tmp_path):
    dataset = read(
        tmp_path, "\ufeffSeries, sequence ,T,y\r\nb,1,3,4\r\na,x,0,NA\r\n\r\nb,1,0,1\r\nb,0,5,\r\nb,1,1,2\r\n"
    )
    assert (dataset.names, dataset.sequence_names) == (["a", "b"], ["x", "0", "1"])
    np.testing.assert_array_equal(dataset.values[:, 0], [NAN, NAN, 1, 2, NAN, 4])
    np.testing.assert_array_equal(dataset.times, [0, 5, 0, 1, 2, 3])
    assert dataset.pooled().sequence_names == ["a/x", "b/0", "b/1"]


@pytest.mark.parametrize(
    "text", ["t;y\n0;1,5\n1;2\n", "t;y\n0;1.5\n1;2\n", "t\ty\n0\t1.5\n1\t2\n", "t,y\n0,1.5\n  \n1,2\n"]
)
def test_separators(tmp_path, text):
    assert read(tmp_path, text).values[:, 0].tolist() == [1.5, 2]


def test_an_ambiguous_dot_is_refused(tmp_path):
    with pytest.raises(InputError, match="decimals or thousands"):
        read(tmp_path, "t;y\n0;1.202\n1;980\n")


def test_an_empty_line_in_a_lone_column_is_a_missing_step(tmp_path):
    np.testing.assert_array_equal(read(tmp_path, "y\n1\n\n3\n\n").values[:, 0], [1, NAN, 3])


@pytest.mark.parametrize(
    ("times", "steps", "described"),
    [
        ([1900, 1910, 1920, 1940], 5, "10"),
        ([0, 2, 4], 5, "1"),
        ([0.1, 0.2, 0.3, 0.5], 5, "0.1"),
        (["2024-01-31", "2024-02-29", "2024-04-30"], 4, "1 month"),
        (["2024-01-04", "2024-01-05", "2024-01-08", "2024-01-10"], 5, "1 weekday"),
        (["2024-01-05", "2024-01-06", "2024-01-08"], 4, "1 day"),
        (["2024-01-01", "2024-01-08", "2024-01-22"], 4, "7 days"),
        (["2024-01-01T00:00Z", "2024-01-01T07:00+01:00", "2024-01-01T18:00Z"], 4, "6 hours"),
    ],
)
def test_time_grids(times, steps, described):
    dataset = from_frame(pd.DataFrame({"time": times, "y": 1.0}), Columns(), symbolic=False)
    assert (len(dataset.times), dataset.time_step) == (steps, f"time step {described}")
    assert (np.diff(dataset.times).astype(float) > 0).all()


def test_arrays():
    assert from_arrays([1, 2, None], False).names == ["series"]
    assert from_arrays([[1, 2], np.ones(3)], False).lengths.tolist() == [2, 3]
    assert from_arrays({"a": np.ones((5, 2))}, False).values.shape == (5, 2)
    np.testing.assert_array_equal(from_arrays(np.ma.masked_equal([1, 9], 9), False).values[:, 0], [1, NAN])
    np.testing.assert_array_equal(from_arrays(["b", NAN, "NA"], True).values[:, 0], [1, NAN, 0])
    for bad in ([], {"a": []}, np.ones((2, 2, 2)), [np.ones(2), np.ones((2, 2))], ["x"], 3.0):
        with pytest.raises(InputError):
            from_arrays(bad, False)


def test_the_resolution_is_found_only_where_there_is_one():
    noise = np.random.default_rng(0).normal(size=500)
    columns = [noise, np.round(3 * noise) * 5, np.append(noise[50:], [0.3] * 50), np.full(500, 5.0)]
    columns.append(np.append(columns[1][1:], 7))
    assert scaling.measure(np.array([[25.0, 30, 30, 35, 45]]).T, ordered=True).resolution == 5
    np.testing.assert_allclose(scaling.measure(np.column_stack(columns), ordered=True).resolution, [0, 5, 0, 0, 5])
