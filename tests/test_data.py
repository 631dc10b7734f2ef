"""Data in every form becomes the dataset that it should, or is refused with the cause."""

import gzip
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray

import gpuhmm
from gpuhmm import InputError
from gpuhmm.data import threads
from gpuhmm.data.options import Reading
from gpuhmm.data.reading import read
from gpuhmm.families import scaling
from tests import emulator

NAN = np.nan
ARRAYS = {"007": [1234.5, NAN, -3.0], "Zürich": [0.25, 7.0]}
LONG = "series,t,y\n007,0,1234.5\n007,1,\n007,2,-3\nZürich,0,0.25\nZürich,1,7\n"
DATES = pd.date_range("2024-01-12", periods=3)

pytestmark = pytest.mark.usefixtures("run")  # for its empty folder


def read_text(text, name="data.csv", **options):
    Path(name).write_bytes(text.encode())
    return read(name, Reading(**options))


def assert_holds(dataset, arrays):
    assert dataset.names == list(arrays)
    assert dataset.series_lengths.tolist() == list(map(len, arrays.values()))
    np.testing.assert_array_equal(dataset.values.ravel(), np.concatenate(list(arrays.values()), axis=None))


def test_gaps_order_and_sequences():
    dataset = read_text("\ufeffSeries, sequence ,T,y\r\nb,1,3,4\r\na,x,0,NA\r\n\r\nb,1,0,1\r\nb,0,5,\r\nb,1,1,2\r\n")
    assert (dataset.names, dataset.sequence_names) == (["a", "b"], ["x", "0", "1"])
    np.testing.assert_array_equal(dataset.values[:, 0], [NAN, NAN, 1, 2, NAN, 4])
    np.testing.assert_array_equal(dataset.times, [0, 5, 0, 1, 2, 3])
    assert dataset.pooled().sequence_names == ["a/x", "b/0", "b/1"]


SAVED = {
    "semicolons": LONG.replace(",", ";"),
    "decimal commas": LONG.replace(",", ";").replace(".", ","),
    "thousands points": LONG.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": LONG.replace(",", "\t").replace(".", ",").replace("1234", "1\u202f234"),
    "thousands commas": LONG.replace("1234.5", '"1,234.5"'),
    "title": "Sales, by site,\n,,\n" + LONG,
    "notes": "sep=,\nExported,2024-01-01\nRows,5\n\n" + LONG,
    "group names": "Keys,Keys,Values\n" + LONG,
    "blank rows": LONG.replace("\n", "\r\n  \r\n") + ",,\n",
    "trailing separator": LONG.replace("\n", ",\n"),
    "spellings": LONG.replace("1,\n", "1, None \n").replace("-", "−").replace("ü", "u\u0308", 1),
    "row numbers": "".join(f"{place - 1 if place else ''},{line}\n" for place, line in enumerate(LONG.splitlines())),
}


@pytest.mark.parametrize("text", ["Week,8111,9162\n2,3,4\n1,1,2\n", "when,a,b\n2024-01-02,3,4\n2024-01-01,1,2\n"])
def test_a_wide_tables_first_column_may_be_its_time(text):
    assert read_text(text, wide=True).values.ravel().tolist() == [1, 3, 2, 4]


def test_a_very_wide_table():
    table = pd.DataFrame(np.ones((3, 9000))).add_prefix("a rather long name ")
    assert len(read_text(table.to_csv(), wide=True).names) == 9000


def test_names_that_all_look_like_numbers_stay_as_typed():
    assert read_text("series,y\n007,1\n7,2\n1.50,3\n").names == ["1.50", "007", "7"]


@pytest.mark.parametrize("form", SAVED)
def test_a_long_table_as_saved(form):
    assert_holds(read_text(SAVED[form]), ARRAYS)


@pytest.mark.parametrize(
    "text", ["y\n1.5\n\n3\n\n", "Title\n\ny\n1,5\nNA\n3\n", "1.5\nnan\n3.0\n", "StoredFit,Acme\n\nt,y\n0,1.5\n2,3\n"]
)
def test_a_lone_column(text):
    assert_holds(read_text(text), {"series": [1.5, NAN, 3]})


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%y %H:%M", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y%m%d"]
)
def test_dates_as_saved(form):
    dataset = read_text(
        pd.Series(1.0, DATES.strftime(form), name="y").to_csv(), date_format=form if form == "%Y%m%d" else None
    )
    np.testing.assert_array_equal(dataset.times, DATES)


@pytest.mark.parametrize(
    ("text", "message", "options", "settled"),
    [
        ("t;y\n0;1.202\n1;980\n", "--decimal", {"decimal": ","}, [1202, 980]),
        ('t,y\n0,"1,202"\n1,980\n', "--decimal", {"decimal": "."}, [1202, 980]),
        ("t,y\n01/02/2024,1\n01/04/2024,2\n", "--date-format", {"date_format": "month-first"}, [1, 2]),
        ("t,y\n0,1\n1,2\n2.37,3\n", "--exclude", {"exclude": "t"}, [1, 2, 3]),
        ("a,b1,b2\n1,2,3\n", "--value", {"value": "B*"}, [2, 3]),
        ("t,y\n0,1\n1,2 kg\n", "row 3: '2 kg'", {"symbolic": True}, [0, 1]),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(text, message, options, settled):
    with pytest.raises(InputError, match=message):
        read_text(text)
    assert read_text(text, **options).values.ravel().tolist() == settled


def test_every_kind_of_file():
    table, wide = (
        pd.read_csv(Path("long.csv").write_text(LONG, "utf-8") and "long.csv", dtype={"series": str}),
        "t,Zürich,007\n0,.25,1234.5\n1,7,\n2,,-3\n",
    )
    table.to_parquet("long.parquet")
    table.to_csv("long.TSV.xz", sep="\t", index=False)
    Path("wide.csv.gz").write_bytes(gzip.compress(wide.encode()))
    np.savez("arrays.npz", **ARRAYS, notes=[1])
    Path("many").mkdir()
    with h5py.File("arrays.h5", "w") as file:
        for name, values in ARRAYS.items():
            file[name] = np.array(values, ">f4")
            pd.Series(values, name="y").to_csv(f"many/{name}.csv")
    for data in ("long.parquet", "long.TSV.xz", "arrays.h5", "many", ["many/Zürich.csv", "many/007.csv"]):
        assert_holds(read(data, Reading()), ARRAYS)
    assert_holds(read("wide.csv.gz", Reading(wide=True)), ARRAYS)
    assert_holds(read("arrays.npz", Reading(exclude="no*")), ARRAYS)
    np.save("grid.npy", [[1, 2, 3], [4, 5, 6]])
    assert_holds(read("grid.npy", Reading(series="0")), {"0": [1, 2, 3], "1": [4, 5, 6]})
    assert_holds(read("grid.npy", Reading(wide=True)), {"0": [1, 4], "1": [2, 5], "2": [3, 6]})
    assert read_text("an a\n", "text.txt").symbols == ["\n", " ", "a", "n"]
    assert read_text("1.0 2.0\n3.0 4.0\n", "numbers.txt", value="*").values.tolist() == [[1, 2], [3, 4]]
    for name in ("bad.parquet", "bad.npz", "bad.h5", "bad.csv.gz", "bad.xlsx"):
        with pytest.raises(InputError, match=name):
            read_text("t,y\n0,1\n", name)


def test_every_kind_of_object(monkeypatch):
    grid, both = np.arange(6.0).reshape(3, 2), {"a": [0, 2, 4], "b": [1, 3, 5]}
    frame = pd.DataFrame(both, DATES)
    cube = xarray.DataArray(grid, {"date": DATES, "site": ["a", "b"]})
    for data in (cube, cube.T.to_dataset(name="y"), dict(frame.items()), frame.stack().rename_axis([None, "series"])):
        assert_holds(dataset := read(data, Reading()), both)
        np.testing.assert_array_equal(dataset.times[:3], DATES)
    assert_holds(read(frame, Reading(wide=True)), both)
    assert read(cube.rename(site="column"), Reading()).columns == ["a", "b"]
    pooled = read((grid, [1, 2]), Reading())
    assert (pooled.names, pooled.lengths.tolist()) == (["series"], [1, 2])
    monkeypatch.setattr(emulator.ndarray, "__module__", "cupy")
    assert_holds(read({"a": emulator.ndarray(grid)}, Reading()), {"a": grid})
    assert_holds(read([1, 2, None], Reading()), {"series": [1, 2, NAN]})
    assert_holds(read([[1, 2], np.ones(3), []], Reading()), {"0": [1, 2], "1": [1, 1, 1], "2": [NAN]})
    assert_holds(read(np.ma.masked_equal([1, 9], 9), Reading()), {"series": [1, NAN]})
    assert_holds(read(["b", NAN, "NA"], Reading()), {"series": [1, NAN, 0]})
    for bad in (
        np.ones((2, 2, 2, 2)),
        [np.ones(2), np.ones((2, 2))],
        ["x", 1, 2],
        3.0,
        (grid, [1, 1]),
        DATES.to_numpy(),
    ):
        with pytest.raises(InputError):
            read(bad, Reading())


def test_text_is_categorical_unless_a_family_is_given(run):
    Path("data.csv").write_text("t,sky\n0,sun\n1, rain\n2,NA\n3,sun \n")
    assert "2 symbols from 'sky'; 25.0% missing" in run("fit data.csv -o run.nc --model infinite --draws 5").err
    assert gpuhmm.load("run.nc").summary()["family"].item() == "categorical"
    assert "categorical family" in run("fit data.csv -o other.nc --family gaussian", code=2).err
    assert read("data.csv", Reading(symbolic=True, symbols=["NA"])).symbols == ["NA", "rain", "sun"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((3, 1000)), {}, "limit is 64"),
        (pd.Series(np.arange(5000)).map("id{}".format), {}, "5,000 different symbols"),
        (pd.DataFrame({"t": [0, 1, 10**12], "y": 1}), {}, "far from the rest"),
        (pd.DataFrame({"t": np.cumsum(5 + np.arange(50) % 4), "y": 1}), {}, "no regular grid"),
        ([1.0, 2], {"chains": 10**6, "draws": 10**6}, "limit is 200,000,000"),
    ],
)
def test_limits(data, options, message):
    with pytest.raises(InputError, match=message):
        gpuhmm.fit(data, **options)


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
        (["2024-03-30T00:00+01:00", "2024-03-31T00:00+01:00", "2024-04-02T00:00+02:00"], 4, "1 day"),
        (["2024-01-31", "2024-02-29", "2024-03-29", "2024-05-31", "2024-06-28"], 6, "1 month"),
        ([20240130, 20240131, 20240202], 4, "1 day"),
        ([202151, 202152, 202202], 4, "7 days"),
        (["2020-W52", "2020-W53", "2021-W02"], 4, "7 days"),
        ([202311, 202312, 202402], 4, "1 month"),
        (["2023Q3", "2023Q4", "2024Q1", "2024Q2", "2024Q3", "2025Q1"], 7, "3 months"),
    ],
)
def test_time_grids(times, steps, described):
    dataset = read(pd.DataFrame({"time": times, "y": 1.0}), Reading())
    assert (len(dataset.times), dataset.time_step) == (steps, f"time step {described}")
    assert (np.diff(dataset.times).astype(float) > 0).all()


def test_the_resolution_is_found_only_where_there_is_one():
    noise = np.random.default_rng(0).normal(size=500)
    columns = [noise, np.round(3 * noise) * 5, np.append(noise[50:], [0.3] * 50), np.full(500, 5.0)]
    columns.append(np.append(columns[1][1:], 7))
    assert scaling.measure(np.array([[25.0, 30, 30, 35, 45]]).T, True, np.zeros(1)).resolution == 5
    np.testing.assert_allclose(scaling.measure(np.column_stack(columns), True, np.zeros(5)).resolution, [0, 5, 0, 0, 5])


CALENDARS = [
    pd.date_range("1969-11-03 06:30", periods=60, freq=every).to_numpy("datetime64[us]")
    for every in ("D", "B", "W", "MS", "ME", "QE", "90min")
]


@pytest.mark.parametrize("grids", [CALENDARS, [np.arange(60), 5 * np.arange(-9, 51)], [np.arange(60) / 4]])
@pytest.mark.parametrize("order", ["by series", "by time", "shuffled"])
def test_each_series_finds_its_own_grid_in_any_order_of_rows(grids, order, monkeypatch):
    monkeypatch.setattr(threads, "PART_ROWS", 50)
    random, count = np.random.default_rng(0), 2 * len(grids)
    times, values = np.concatenate([np.tile(grid, 2) for grid in grids]), random.normal(size=(60 * count, 2))
    owners, steps = np.divmod(np.arange(60 * count), 60)
    values[(random.random(len(times)) < 0.2) & (steps > 0) & (steps < 59)] = NAN
    table = pd.DataFrame(
        {"series": owners // 2, "sequence": owners % 2, "t": times, "a": values[:, 0], "b": values[:, 1]}
    )
    table = table.dropna().sample(frac=1, random_state=0)
    table = {"by series": table.sort_index(), "by time": table.sort_values("t"), "shuffled": table}[order]
    for dataset in (read(table, Reading(value="*")), read_text(table.to_csv(index=False), value="*")):
        assert dataset.lengths.tolist() == [60] * count
        np.testing.assert_array_equal(dataset.times, times)
        np.testing.assert_allclose(dataset.values, values, rtol=1e-12)
        np.testing.assert_array_equal(np.argsort(dataset.rows)[-len(table) :], table.index)


@pytest.mark.parametrize("last", [' "b, c",0,2', '"b, c", "0", "2"', '"b, c",0,2\n  '])
def test_spaces_after_separators_may_start_anywhere(last):
    text = "series,t,y\n" + "".join(f"a,{step},1\n" for step in range(300)) + last
    assert_holds(read_text(text), {"a": [1] * 300, "b, c": [2]})


def test_a_wide_tables_series_may_lie_far_apart_with_steps_of_their_own():
    text = "time,a,b\n1975-06-27T00,1,\n1975-06-27T06,2,\n1975-06-27T18,3,\n2017-08-01T12,,4\n2017-08-02T12,,5\n"
    assert_holds(read_text(text, wide=True), {"a": [1, 2, NAN, 3], "b": [4, 5]})


@pytest.mark.parametrize("frequency", ["QS", "QE", "YS"])
def test_a_few_quarters_or_years_have_no_gaps(frequency):
    table = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=3, freq=frequency), "y": [1.5, 2.5, 0.5]})
    assert read(table, Reading()).values.ravel().tolist() == [1.5, 2.5, 0.5]
