"""The command line, and the file that it writes."""

import html
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import gpuhmm
from gpuhmm import config
from gpuhmm.results import file
from tests import emulator

SHORT = "--warmup 50 --draws 50"
ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("family", ["gaussian", "poisson", "categorical"])
def test_simulate_fit_and_summarise(run, no_gpu, family):
    run(f"simulate -o data.csv --series 5 --length 600 --states 2 --family {family}")
    said = run(f"fit data.csv -o run.nc --family {family}")
    assert said.out == ""
    assert "on the CPU, because CuPy is not installed" in said.err
    assert "s5" in run("summary run.nc").out
    run("summary run.nc -o summary.csv")
    table = pd.read_csv("summary.csv")
    assert table["k_plus_mode"].tolist() == [2] * 5
    assert (table["status"] == "converged").all()
    assert "bulk ESS" in run("diagnose run.nc --series s2").out
    run("diagnose run.nc -o diagnostics.csv")
    assert pd.read_csv("diagnostics.csv").groupby("quantity")["rhat"].max()["log_likelihood"] == pytest.approx(
        table["rhat"].max()
    )
    np.testing.assert_allclose(table.filter(like="p_k_plus_").sum(axis=1), 1)


def test_a_whole_fit_through_the_kernels(run, device):
    run("simulate -o data.csv --series 2 --length 120 --states 2")
    assert "on CUDA" in run("fit data.csv -o run.nc --warmup 30 --draws 30 --backend cuda").err
    fit = gpuhmm.load("run.nc")
    assert fit.tree.attributes["backend"] == "cuda"
    settled = gpuhmm.fit("data.csv", backend="cpu").posterior["log_likelihood"].reshape(-1, 2)
    gaps = np.median(fit.posterior["log_likelihood"], axis=(0, 1)) - np.median(settled, axis=0)
    assert (np.abs(gaps) < 2 * settled.std(axis=0)).all()


def test_doctor_tests_the_gpu(run, device):
    assert "Self-test passed" in run("doctor").out


def test_doctor_says_what_is_really_missing(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", emulator)
    monkeypatch.setattr(emulator.cuda.runtime, "driverGetVersion", lambda: 0)
    assert "no NVIDIA driver" in run("doctor").out
    monkeypatch.setattr(emulator.cuda.runtime, "driverGetVersion", lambda: 12040)
    assert "supports CUDA 12" in run("doctor").out


def test_a_cupy_that_cannot_start_leaves_a_default_fit_to_the_cpu(run, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise PermissionError('no folder for the cache')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    run("simulate -o data.csv --series 1 --length 30")
    assert "the CPU, because CuPy fails to import (no folder" in run("fit data.csv -o run.nc --draws 5").err
    assert "no folder for the cache" in run("fit data.csv -o gpu.nc --backend cuda", code=2).err


GOOD = "t,y\n0,1\n1,2\n"


@pytest.mark.parametrize(
    ("data", "toml", "flags", "message"),
    [
        (GOOD, "", "--backend cuda", "CuPy is not installed"),
        (GOOD, "", "--draws 10 --max-sweeps 3000", "can't go with"),
        (GOOD, "[model]\nmoves = 1", "", "true or false"),
        (GOOD, "", "--chains 0", "chains must be"),
        (GOOD, "", "--chains x", "not a valid integer"),
        (GOOD, "", "--model hidden", "kind must be one of"),
        (GOOD, "", "--model finite", "number of states"),
        (GOOD, "", "--value z", "no column 'z'"),
        (GOOD, "", "-o data.csv", "also an input"),
        (GOOD, "", "-o nowhere/run.nc", "can't write"),
        (GOOD, "[model]\nalpah = 1", "", "no key 'alpah'"),
        (GOOD, "[model]\nstates = 3", "", "no key 'states'"),
        (GOOD, "[model]\nalpha = -1", "", "alpha must be positive"),
        (GOOD, "[model]\nalpha = { gamma = [1] }", "", "gamma = [shape, rate]"),
        (GOOD, "[model]\nk_prior = { geometric = 2 }", "", "at most 1"),
        (GOOD, "[model]\nk_max = 5000", "", "1,024"),
        (GOOD, "[emission]\nmean_sd = 1\nmean_weight = 1", "", "not both"),
        (GOOD, "[emission]\nfamily = 'categorical'\nsymbols = [1]", "", "row 3: '2' is not in symbols"),
        (GOOD, "alpha = 1", "", "out of place"),
        (GOOD, "[model", "", "can't read config.toml"),
        ("", "", "", "data.csv: it is empty"),
        ("t,y\n", "", "", "no observations"),
        ("t,y\n0,\n", "", "", "no observed value"),
        ("a,b\n1,2\n", "", "", "(a, b)"),
        ("1\n2\n", "", "", "no header"),
        ("t,y\n0,1\n1,abc\n", "", "", "row 3: 'abc'"),
        ("t,y\n0,1,5\n1,2,5\n", "", "", "names all the columns"),
        ("t,y\n0,1\n0,2\n", "", "", "rows 2 and 3"),
        ("t,y\n0,1\n1,2\n1000000000,3\n", "", "", "rows 3 and 4"),
        ("t,y\n0,1\n1,2\n2.37,3\n", "", "", "no regular grid"),
        ("t,y\n0,1\n1,-2\n", "", "--family poisson", "row 3: -2 is not a count"),
    ],
)
def test_bad_input_gets_one_line_and_no_file(run, no_gpu, data, toml, flags, message):
    Path("data.csv").write_text(data)
    Path("config.toml").write_text(toml)
    [line] = run(f"fit data.csv -o run.nc --config config.toml {flags}", code=2).err.splitlines()
    assert message in line
    assert {path.name for path in Path().iterdir()} == {"data.csv", "config.toml"}


def test_bad_series_fail_alone_and_names_stay_text(run):
    names = ["007", "NA", "a/b", "=1+1", "[b]x[/b]", "Zürich"]
    rows = [f"{name},{t},{t % 3}" for name in names for t in range(9)] + ["empty,0,", "endless,0,inf"]
    Path("data.csv").write_text("\n".join(["series,t,y", *rows]), encoding="utf-8")
    assert "'endless' failed: row 57 holds an infinity" in run(f"fit data.csv -o run.nc {SHORT}", code=1).err
    fit = gpuhmm.load("run.nc")
    assert set(fit.failures) == {"empty", "endless"}
    assert set(fit.summary().dropna(subset="k_plus_mode")["series"]) == set(names)
    assert "[b]x[/b]" in run("summary run.nc").out
    assert "empty: failed" in run("diagnose run.nc --series empty --series NA").out
    for command in (
        "summary run.nc -o",
        "summary run.nc --regimes",
        "summary run.nc --transitions",
        "states run.nc -o",
        "forecast run.nc --steps 1 -o",
        "diagnose run.nc -o",
    ):
        run(f"{command} table.csv")
        assert "\n'=1+1," in Path("table.csv").read_text(encoding="utf-8")
    assert len(run("states run.nc").out.splitlines()) == 1 + len(rows)


def test_the_report_keeps_names_as_text_and_needs_nothing_else(run):
    name = "<script>alert(1)</script>$\\nope$"
    frame = pd.DataFrame(
        {"series": [name] * 6 + ["none"], "t": [*range(6), 0], "<i>y": [name, "$\\nope$"] * 3 + [None]}
    )
    gpuhmm.fit(frame, gpuhmm.TelescopingHMM(gpuhmm.Categorical()), warmup=50, draws=50).save("run.nc")
    run("report run.nc -o report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert html.escape(name) in page
    assert "<script>alert" not in page
    assert page.index(">none<") < page.index(f">{html.escape(name)}</a>")
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^#].*?)"', page)} == {"data:"}


def test_every_answer_from_the_command_line(run):
    run("simulate -o data.csv --series 45 --length 60 --states 2")
    pd.read_csv("data.csv").set_axis(["id", "day", "y"], axis=1).assign(other=1).to_csv("data.csv", index=False)
    run(f"fit data.csv -o run.nc --series id --time day --value y {SHORT}")
    assert "doubtful" in run("summary run.nc").out
    shown = run("summary run.nc --series s01 --k-plus 2 --prior k_prior={poisson=3}").out
    assert all(word in shown for word in ("dwell", "Transitions", "weights' ESS"))
    assert "no stored draw has 90" in run("states run.nc --k-plus 90", code=2).err
    scores = pd.read_csv(io.StringIO(run("score run.nc data.csv --states new.csv").out))
    assert np.isfinite(scores["log_likelihood"]).sum() == 45
    assert list(pd.read_csv("new.csv"))[:6] == ["series", "sequence", "time", "state", "prob", "change_prob"]
    Path("other.nc").write_bytes(Path("run.nc").read_bytes())
    assert "data of this fit" in run("states run.nc -o data.csv", code=2).err
    assert "holds a fit" in run("report run.nc -o other.nc", code=2).err
    run("forecast run.nc --steps 1 -o next.parquet")
    assert len(pd.read_parquet("next.parquet")) == 45
    run("report run.nc -o report.html --series s02")
    assert Path("report.html").read_text(encoding="utf-8").count("<img") == 8


def test_arviz_opens_the_file_and_the_fit(run):
    arviz = pytest.importorskip("arviz")
    fit = gpuhmm.fit({"a": np.arange(30) % 2, "b": np.arange(9.0)}, warmup=50, draws=50)
    fit.save("run.nc")
    for data in (arviz.from_netcdf("run.nc"), fit.to_arviz()):
        found = arviz.rhat(data, var_names="log_likelihood")["log_likelihood"]
        np.testing.assert_allclose(found, fit.summary()["rhat"])


def test_the_file_opens_in_xarray_and_holds_whole_draws(run):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("h5netcdf")
    run("simulate -o data.csv --series 3 --length 400 --states 2")
    Path("config.toml").write_text("[run]\nchains = 9\nseed = 7\n[model]\nweights = 'dynamic'")
    run("fit data.csv -o run.nc --config config.toml --chains 2 --warmup 300 --draws 60")
    with xarray.open_datatree("run.nc") as tree:
        assert dict(tree["posterior"]["k_plus"].sizes) == {"chain": 2, "draw": 60, "series": 3}
        assert tree["posterior"]["series"].values.tolist() == ["s1", "s2", "s3"]
        assert json.loads(tree.attrs["config"])["run"]["seed"] == tree.attrs["seed"] == 7
        stored = tree["parameters"].to_dataset().load()
        k_plus = tree["posterior"]["k_plus"].sel(draw=stored["draw"]).transpose(*stored["k"].dims).values
    sizes = stored["k"].values.ravel()
    owners = np.repeat(np.arange(len(sizes)), sizes)
    np.testing.assert_array_equal(np.bincount(owners, stored["occupancy"] > 0), k_plus.ravel())
    np.testing.assert_allclose(np.bincount(owners, stored["initial"]), 1, rtol=1e-6)
    rows = np.repeat(np.arange(len(owners)), sizes[owners])
    np.testing.assert_allclose(np.bincount(rows, stored["transition"]), 1, rtol=1e-6)
    means = stored["mean"].values[stored["occupancy"].values > 80, 0]
    assert np.median(np.minimum(np.abs(means), np.abs(means - 4))) < 0.2


def test_saving_and_loading_loses_nothing_and_a_failed_save_keeps_the_old_file(run, monkeypatch):
    frame = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=6), "y": list("abab") + [None, "c"]})
    fit = gpuhmm.fit(frame, gpuhmm.TelescopingHMM(gpuhmm.Categorical()), warmup=5, draws=5)
    fit.save("run.nc")
    monkeypatch.setattr(file, "_name_dimensions", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.save("run.nc")
    assert [path.name for path in Path().iterdir()] == ["run.nc"]
    np.testing.assert_equal(gpuhmm.load("run.nc").tree, fit.tree)
    with h5py.File("run.nc", "r+") as stored:
        stored.attrs["format_version"] = 99
    assert "newer gpuhmm" in run("summary run.nc", code=2).err


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.name)
def test_the_configs_are_valid(path):
    model, settings = config.build(config.read(path))
    assert config.describe(*config.build(described := config.describe(model, settings))) == described


def test_the_default_config_is_the_defaults():
    assert config.describe(*config.build(config.read(ROOT / "configs/default.toml"))) == config.describe(
        *config.build({})
    )


def test_a_second_process_compiles_nothing():
    script = """
import gpuhmm
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    gpuhmm.fit([[0.0, 1, 5] * 4000] * 4, warmup=3, draws=3, backend="cpu", progress=False)
print(len(recorder.buffer))
"""
    outputs = [subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) for _ in range(2)]
    assert outputs[1] == "0\n"


def test_the_wheel_carries_the_kernels(tmp_path):
    pytest.importorskip("hatchling")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "zipfile", "-e", next(tmp_path.glob("*.whl")), tmp_path], check=True)
    script = "from gpuhmm.backends.cuda import source as s; print(s.KERNELS); print(s.source('transitions/tally'))"
    folder, code = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split("\n", 1)
    assert Path(folder) == tmp_path / "gpuhmm" / "kernels"
    assert "struct Arguments" in code
