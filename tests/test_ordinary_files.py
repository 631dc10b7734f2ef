"""Ordinary files and tables are read as their authors meant them, or refused with the cause."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm import InputError
from gpuhmm.data import times
from gpuhmm.data.options import Reading
from gpuhmm.data.reading import files_in, read
from tests import ordinary_files

NAN = np.nan
DAYS = pd.bdate_range("2024-03-04", periods=15)  # New York's clocks change after the fifth

pytestmark = pytest.mark.usefixtures("run")  # for its empty folder


def read_text(text, **options):
    Path("data.csv").write_text(text, "utf-8")
    return read("data.csv", Reading(**options))


def read_times(stamps):
    return read(pd.DataFrame({"time": stamps, "y": 1.0}), Reading())


def each_series(dataset):
    parts = (dataset.between(place, place + 1) for place in range(len(dataset.names)))
    return {part.names[0]: pd.DataFrame(part.values, part.times) for part in parts}


@pytest.mark.parametrize("name", ordinary_files.CASES)
def test_an_ordinary_input(name, tmp_path):
    for seed in range(3):
        trial = ordinary_files.CASES[name][0](ordinary_files.Maker(seed, name, tmp_path / str(seed)))
        try:
            dataset = read(trial.data, Reading(**trial.options))
        except InputError as error:
            assert trial.refusal and re.search(trial.refusal, str(error).replace(str(tmp_path), ""), re.I), error
        else:
            assert ordinary_files.data_difference(trial, each_series(dataset)) is None


def sessions(*hours, every="30min", zone=None):
    bars = [bar for start, end in hours for bar in pd.timedelta_range(f"{start}:00", f"{end}:00", freq=every)]
    stamps = pd.DatetimeIndex([day + bar for day in DAYS for bar in bars])
    return stamps.tz_localize(zone).tz_convert(None) if zone else stamps


def working_days(week):
    return pd.date_range("2024-01-01", periods=60, freq=pd.offsets.CustomBusinessDay(weekmask=week))


HOURS = pd.date_range("2024-01-07 22:00", periods=24 * 28, freq="h")
TIMETABLES = {
    "market": sessions(("09:30", "15:30")),
    "lunch break": sessions(("09:00", "11:30"), ("12:30", "15:00")),
    "new york in utc": sessions(("09:30", "15:30"), zone="America/New_York"),
    "sydney in utc": sessions(("10:00", "15:30"), zone="Australia/Sydney"),
    "three a day": sessions(("07:00", "21:00"), every="7h"),
    "epoch seconds": pd.Index(sessions(("09:30", "15:30")).as_unit("s").asi8),
    "sunday night to friday night": HOURS[(HOURS + pd.Timedelta(hours=2)).day_of_week < 5],
    "sunday to thursday": working_days("Sun Mon Tue Wed Thu"),
    "monday to saturday": working_days("Mon Tue Wed Thu Fri Sat"),
    "twice a week": working_days("Mon Thu"),
    "month ends": pd.date_range("2020-01-31", periods=40, freq="ME"),
}


@pytest.mark.parametrize("name", TIMETABLES)
def test_gaps_forecasts_and_new_data_follow_one_timetable(name):
    stamps = TIMETABLES[name]
    past, future = stamps[: 2 * len(stamps) // 3], stamps[2 * len(stamps) // 3 :]
    fitted = read_times(past.delete(lost := [7, len(past) // 2]))
    np.testing.assert_array_equal(fitted.times, past)
    assert np.flatnonzero(np.isnan(fitted.values)).tolist() == lost
    np.testing.assert_array_equal(times.following(fitted, len(future)), future)
    np.testing.assert_array_equal(times.on_grid_of(fitted, read_times(future[[0, 1, 4]])).times, future[:5])


@pytest.mark.parametrize("step", [1_000_000, 60_000_000, 86_400_000_000])
def test_jittered_stamps_snap_to_the_usual_gap(step):
    random = np.random.default_rng(0)
    grid = np.datetime64("2024-01-01", "us") + step * np.arange(203)
    stamps, kept = (grid + random.integers(-step // 20, step // 20, 203))[:200], random.random(200) > 0.1
    kept[[0, -1]] = True
    dataset = read_times(stamps[kept])
    np.testing.assert_array_equal(~np.isnan(dataset.values[:, 0]), kept)
    np.testing.assert_array_equal(dataset.times[kept], stamps[kept])
    assert (abs(np.append(dataset.times, times.following(dataset, 3)) - grid) < step // 10).all()


@pytest.mark.parametrize("every", ["h", "D"])
@pytest.mark.parametrize("share", [0.1, 0.5])
def test_rows_lost_at_random_close_no_hour_or_weekday(every, share):
    random, stamps = np.random.default_rng(0), pd.date_range("2024-01-01", periods=150, freq=every)
    for _ in range(40):
        kept = stamps[random.random(150) > share]
        np.testing.assert_array_equal(read_times(kept).times, pd.date_range(kept[0], kept[-1], freq=every))


def test_one_long_gap_is_missing_but_uneven_times_are_refused():
    assert len(read_times([*range(99), 999]).times) == 1000
    assert len(read_times(np.cumsum([0, 2, 2, 2, 5, 2, 2, 3, 2, 4])).times) == 25
    gaps = np.random.default_rng(0).integers(1, 3000, 300)
    for stamps in (gaps.cumsum(), gaps.cumsum() / 7, np.datetime64("2024-01-01", "s") + gaps.cumsum()):
        with pytest.raises(InputError, match="no regular grid"):
            read_times(stamps)


def test_times_that_were_stored_with_their_nights_keep_them():
    hours = pd.date_range("2024-03-04 09:00", periods=105, freq="h")
    trading = hours[(hours.hour >= 9) & (hours.hour <= 17)]
    stored = replace(read_times(hours), rows=np.full(105, -1))
    np.testing.assert_array_equal(times.following(stored, 2), hours[-1] + pd.to_timedelta([1, 2], "h"))
    np.testing.assert_array_equal(times.on_grid_of(stored, read_times(trading)).times, hours)


STAMPS = pd.date_range("2021-03-30", periods=60, freq="h").delete(4)
MONTHS = pd.date_range("1999-01-01", periods=60, freq="MS").delete(4)
QUARTERS = pd.date_range("1999-01-01", periods=60, freq="QS").delete(4)
WEEKS = pd.date_range("2020-01-06", periods=60, freq="7D").delete(4)


@pytest.mark.parametrize(
    ("stamps", "columns"),
    [
        (STAMPS, {"Year": STAMPS.year, "Month": STAMPS.month, "Day": STAMPS.day, "Hour": STAMPS.hour}),
        (STAMPS, {"date": STAMPS.date, "hour": STAMPS.hour}),
        (STAMPS, {"Date": STAMPS.strftime("%d/%m/%Y"), "Time": STAMPS.strftime("%I:%M %p")}),
        (STAMPS, {"date": STAMPS.normalize(), "time": STAMPS.time}),
        (STAMPS, {"Zeit": STAMPS.strftime("%d.%m.%y %H:%M"), "year": STAMPS.year}),
        (MONTHS, {"year": MONTHS.year, "month": MONTHS.strftime("%b")}),
        (MONTHS, {"period": MONTHS.strftime("%m/%Y")}),
        (QUARTERS, {"year": QUARTERS.year, "quarter": QUARTERS.quarter}),
        (WEEKS, WEEKS.isocalendar()[["year", "week"]].to_dict("list")),
        (WEEKS, {"date": (WEEKS - pd.Timestamp("1899-12-30")).days}),
        (WEEKS, {"date": WEEKS, "time": "08:00"}),
    ],
)
def test_the_time_may_be_in_any_columns(stamps, columns):
    table = pd.DataFrame({**columns, "y": np.arange(59.0)})
    for dataset in (read(table, Reading()), read_text(table.to_csv(index=False))):
        np.testing.assert_array_equal(np.delete(dataset.times, 4), stamps)
        np.testing.assert_array_equal(dataset.values.ravel(), np.insert(np.arange(59.0), 4, NAN))


ROWS = "0,1\n1,2\n3,4\n4,5\n5,6\n6,7\n"


@pytest.mark.parametrize(
    "text",
    [
        f"Time (s),Voltage (V)\n{ROWS}",
        f"t,y\ns,m/s\n{ROWS}",
        f"day,y\n{ROWS}Total,25\n\nSource: a survey\n",
        "t,y,state_id\n0,1,0\n1,2,1\n3,4,0\n4,5,1\n5,6,1\n6,7,0\n",
    ],
)
def test_what_surrounds_the_values_is_not_fitted(text):
    dataset = read_text(text, value="y" if "state_id" in text else ())
    np.testing.assert_array_equal(dataset.values.ravel(), [1, 2, NAN, 4, 5, 6, 7])


def test_a_last_row_is_dropped_only_if_it_is_a_total_or_a_note():
    np.testing.assert_array_equal(read_text("series,y\na,1\na,2\nb c,3\nb c,\n").values.ravel(), [1, 2, 3, NAN])
    assert read_text("month,y\nJan 2020,1\nFeb 2020,2\nMar 2020,\n").lengths.tolist() == [3]
    assert read_text("series,t,y\na,0,1\ntotal,0,1\ntotal,1,2\n").names == ["a", "total"]
    with pytest.raises(InputError, match="'about 5'"):
        read_text("y\n1\n2\n3\nabout 5\n")


def test_any_text_that_tells_shared_times_apart_names_the_series():
    rows = [f"{year},{name},{year % 7}\n" for name in ("Chad", "New Zealand") for year in range(2000, 2020)]
    for text in ("".join(rows), "".join(rows).replace("Chad", "CHAD.", 1)):
        dataset = read_text("year,country,gdp\n" + text)
        assert (dataset.names, dataset.lengths.tolist()) == (["Chad", "New Zealand"], [20, 20])
    assert read_text("series,y\nAa,1\naa,2\n").names == ["Aa", "aa"]
    assert read_text("t,sky,y\n0,sun,1\n1,rain,2\n2,sun,3\n3,rain,4\n", value="y").names == ["series"]


def test_negative_numbers_as_accounts_have_them():
    assert read_text("t,y\n0,(1.5)\n1,2-\n2,−3\n3,4\n").values.ravel().tolist() == [-1.5, -2, -3, 4]


def test_a_header_keeps_all_its_lines():
    text = 'Rivers\n\nt,"flow\nnorth","flow\nsouth"\n0,1,2\n1,3,4\n'
    assert read_text(text, wide=True).names == ["flow\nnorth", "flow\nsouth"]
    assert read_text(text, value="flow south").values.ravel().tolist() == [2, 4]


def test_a_pandas_series_keeps_its_name():
    flow = pd.Series([1.0, 2], name="flow")
    cases = [(flow, ["flow"]), ([flow, flow.rename("depth")], ["flow", "depth"]), ([flow, flow], ["0", "1"])]
    for data, names in (*cases, ({"a": flow}, ["a"]), (flow.rename(None), ["series"])):
        assert read(data, Reading()).names == names


def test_a_dataset_shares_no_memory_with_the_caller():
    steps, values = np.arange(5), np.arange(5.0)
    table = pd.DataFrame({"t": steps, "y": values}, copy=False)
    for data in (table, table.set_index("t")["y"], table.set_index("t").to_xarray(), values, {"a": table}):
        dataset = read(data, Reading())
        assert not any(
            np.shares_memory(own, given) for own in (dataset.values, dataset.times) for given in (steps, values)
        )


@pytest.mark.parametrize(("name", "stored"), [("a\0b", "ab"), ("caf\udce9", "caf\\udce9")])
def test_names_are_storable_by_every_route(name, stored):
    cells = pd.Series([name] * 2, dtype=object)
    table = read(pd.DataFrame({"series": cells, "sequence": cells, "y": 1.0}), Reading())
    column = pd.DataFrame([[1.0]], columns=pd.Index([name], object))
    found = [table.names, table.sequence_names, read(column, Reading()).columns, read([name] * 2, Reading()).symbols]
    found += [read(data, Reading()).names for data in ({name: [1.0]}, {name: column}, pd.Series([1.0], name=name))]
    assert [*found, read(column, Reading(wide=True)).names] == [[stored]] * 8


def test_a_fit_of_files_with_odd_names_is_saved():
    Path("many").mkdir()
    Path("many/caf\udce9.csv").write_text("y\n1\n2.5\n")
    Path("many/b.csv").write_text("y\n3\n4.5\n")
    gpuhmm.fit("many", output="run.nc", **ordinary_files.BRIEFLY)
    assert gpuhmm.load("run.nc").series == ["b", "caf\\udce9"]


def test_sheets_are_series_and_parts_are_one_table():
    table = pd.DataFrame({"t": [0, 1, 3], "y": [1.5, 2, 4]})
    with pd.ExcelWriter("book.xlsx") as book:
        table.to_excel(book, sheet_name="north", index=False, startrow=2)
        table.to_excel(book, sheet_name="south")
    dataset = read("book.xlsx", Reading())
    assert dataset.names == ["north", "south"]
    np.testing.assert_array_equal(dataset.values.ravel(), [1.5, 2, NAN, 4] * 2)
    Path("parts").mkdir()
    for part in range(12):
        pd.DataFrame({"y": [float(part)]}).to_parquet(f"parts/part.{part}.parquet")
    assert read("parts", Reading()).values.ravel().tolist() == list(range(12))
    assert len(files_in("parts")) == 12


def test_a_table_may_come_with_hmmlearns_lengths():
    dataset = read((pd.DataFrame(np.ones((5, 2))), [2, 3]), Reading())
    assert (dataset.names, dataset.lengths.tolist()) == (["series"], [2, 3])


def test_two_digit_years_are_unwrapped_only_across_a_centurys_end():
    for years, wanted in (([97, 98, 0, 1], range(1997, 2002)), (range(100), range(100))):
        assert read(pd.DataFrame({"year": years, "y": 1.0}), Reading()).times.tolist() == list(wanted)
