"""What is written destroys nothing, and keeps users' text as text."""

import csv
import io
import os
import stat
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm import InputError
from gpuhmm.answers import futures
from gpuhmm.cli.writing import write_table
from gpuhmm.results import reading
from tests.processes import command

BRIEFLY = {"warmup": 5, "draws": 10, "backend": "cpu", "progress": False}
FIT = "fit data.csv --warmup 5 --draws 10 --backend cpu -o"


@pytest.fixture
def fitted(run):
    run("simulate -o data.csv --series 2 --length 30")
    run(f"{FIT} run.nc")
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("source", ["file", "frame"])
def test_python_replaces_neither_a_fit_nor_the_data(fitted, source):
    fit = gpuhmm.load("run.nc") if source == "file" else gpuhmm.fit(pd.read_csv("data.csv"), **BRIEFLY)
    Path("notes.txt").write_text("mine")
    for write, path in [
        (fit.report, "run.nc"),
        *((own, name) for own in (fit.report, fit.save) for name in ("data.csv", "notes.txt")),
    ]:
        with pytest.raises(InputError, match="choose another output"):
            write(path)
    assert {path: path.read_bytes() for path in fitted} == fitted
    for _ in range(2):  # each may replace its own kind
        fit.save("run.nc")
        fit.report("page")


def test_the_data_is_known_after_it_has_grown_or_been_copied(fitted, run):
    grown = Path("data.csv").read_text() + "s2,30,1.5\n"
    for name, text in {"data.csv": f"My title\n{grown}", "copy.csv": grown}.items():
        Path(name).write_text(text)
        assert "data of this fit" in run(f"forecast run.nc --steps 1 -o {name}", code=2).err
        assert Path(name).read_text() == text
    for line in ("states run.nc", "forecast run.nc --steps 1", "states run.nc"):  # a table replaces an earlier one
        run(f"{line} -o table.csv")


@pytest.mark.parametrize("name", ["new.csv", "new.csv.gz", "new.parquet"])
def test_simulate_replaces_other_data_only_if_forced(fitted, run, name):
    for _ in range(2):
        run(f"simulate --length 9 -o {name}")
    before = Path(name).read_bytes()
    assert "--force" in run(f"simulate --length 9 --seed 1 -o {name}", code=2).err
    assert Path(name).read_bytes() == before
    run(f"simulate --length 9 --seed 1 -o {name} --force")
    assert Path(name).read_bytes() != before
    assert "holds a fit" in run("simulate -o run.nc --force", code=2).err


@pytest.mark.parametrize("line", ["states run.nc -o", "report run.nc -o", FIT])
def test_a_link_is_written_through_and_permissions_are_kept(fitted, run, line):
    Path("elsewhere").mkdir()
    (real := Path("elsewhere/real")).touch(0o600)
    Path("link").symlink_to(real)
    run(f"{line} link")
    assert Path("link").is_symlink()
    assert real.stat().st_size > 0
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_the_checkpoints_of_a_private_output_are_private(fitted, run, interrupt_at):
    Path("private.nc").touch(0o600)
    interrupt_at(6)
    run(f"{FIT} private.nc", code=130)
    assert stat.S_IMODE(Path("private.nc.checkpoint").stat().st_mode) == 0o700


def test_standard_output_can_be_named(fitted, run):
    table = run("summary run.nc -o table.csv") and Path("table.csv").read_bytes()
    assert subprocess.check_output(command("summary run.nc -o /dev/stdout")) == table
    Path("log").write_bytes(b"earlier\n")
    with Path("log").open("ab") as log:
        subprocess.run(command("summary run.nc -o /dev/stdout"), stdout=log, check=True)
    assert Path("log").read_bytes() == b"earlier\n" + table
    Path("piped.nc").write_bytes(subprocess.check_output(command(f"{FIT} /dev/stdout")))
    np.testing.assert_equal(gpuhmm.load("piped.nc").posterior, gpuhmm.load("run.nc").posterior)


def test_an_output_whose_name_is_not_utf8(fitted, run):
    name = os.fsdecode(b"caf\xe9.nc")
    assert "caf" in run(f"{FIT} {name}").err
    assert gpuhmm.load(name).series == ["s1", "s2"]


@pytest.mark.parametrize("name", ["x\r=cmd()", "x\n=cmd()", "x;=cmd()", "x\t=cmd()"])
def test_a_name_stays_in_its_own_cell(run, name):
    gpuhmm.fit({name: np.arange(9.0)}, **BRIEFLY).save("run.nc")
    run("summary run.nc -o table.csv")
    text = Path("table.csv").read_bytes().decode()
    assert [row[0] for row in csv.reader(io.StringIO(text, newline=""))] == ["series", name]
    assert f'"{name}"' in text


def test_control_characters_in_names_never_reach_the_terminal(run, monkeypatch):
    name = "a\x1b[2J\x9b31m\x07b"
    pd.DataFrame({"series": name, "t": range(9), name: np.arange(9.0)}).to_csv("data.csv", index=False)
    outputs = [run(f"{FIT} run.nc"), run("summary run.nc"), run("diagnose run.nc")]
    outputs.append(run(f"{FIT} other.nc --value absent", code=2))
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    outputs.append(run("states run.nc"))
    for output in outputs:
        assert not {"\x1b", "\x9b", "\x07"} & set(output.out + output.err)
        assert "\\x1b[2J" in output.out + output.err


def test_one_series_answers_read_little_of_the_file(run, monkeypatch):
    fit = gpuhmm.fit(
        list(np.random.default_rng(0).normal(size=(200, 40))),
        family="gaussian",
        output="run.nc",
        **BRIEFLY | {"draws": 50},
    )
    variable, read = reading._Catalogue.read, []
    monkeypatch.setattr(reading._Catalogue, "read", lambda *own: read.append(found := variable(*own)) or found)
    one = gpuhmm.Fit(reading.open_tree("run.nc")).regimes("77")
    assert sum(own.values.nbytes for own in read) < 0.05 * Path("run.nc").stat().st_size
    pd.testing.assert_frame_equal(one, fit.regimes().query("series == '77'").reset_index(drop=True))


def test_a_forecast_with_too_many_rows_is_refused():
    fit = gpuhmm.fit(np.arange(4096), gpuhmm.FiniteHMM(gpuhmm.Categorical(), states=1), chains=1, **BRIEFLY)
    with pytest.raises(InputError, match="4,096,000 rows"):
        fit.forecast(1000)
    assert fit.forecast(2)["prob"].sum() == pytest.approx(2)


def test_a_pooled_forecast_holds_one_sequences_futures_at_a_time(monkeypatch):
    monkeypatch.setattr("gpuhmm.inference.replay.BATCH_BYTES", 1 << 20)
    fit = gpuhmm.fit(list(np.random.default_rng(0).normal(size=(1000, 3))), pooled=True, **BRIEFLY)
    fit.forecast(1)
    tracemalloc.start()
    try:
        assert len(fit.forecast(1)) == 1000
        assert tracemalloc.get_traced_memory()[1] < 8 * futures.FUTURES * 1000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["plain", 'a "b", c\n', "=1+1", "é;"])
def test_a_written_table_reads_back_as_it_was(tmp_path, name):
    table = pd.DataFrame(
        {
            "series": [name, None, "b"],
            "time": pd.to_datetime(["2020-01-01", "2020-01-02", None]),
            "count": pd.array([1, None, 3], "Int64"),
            "value": [1 / 3, np.nan, -np.inf],
            "flag": [True, False, True],
        }
    )
    write_table(table, tmp_path / "table.csv")
    table.to_csv(tmp_path / "pandas.csv", index=False)
    found, wanted = (pd.read_csv(tmp_path / file) for file in ("table.csv", "pandas.csv"))
    pd.testing.assert_frame_equal(found, wanted.replace("=1+1", "'=1+1"), check_exact=True)
