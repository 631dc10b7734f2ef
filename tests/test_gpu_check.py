"""The logic of `bench.gpu_check`, under the emulator."""

import json
import subprocess

from bench import exact, gpu_check


def check(tmp_path, *arguments):
    code = gpu_check.main(["--emulate", "-o", str(tmp_path / "record.json"), *arguments])
    return code, json.loads((tmp_path / "record.json").read_text())


def test_every_part_runs_even_after_one_fails(tmp_path, monkeypatch):
    assert sum(gpu_check.LIMITS.values()) < 10 * 60
    assert list(gpu_check.LIMITS)[:5] == ["device", "compile", "exact", "fit", "throughput"]
    monkeypatch.setattr(gpu_check, "LIMITS", dict.fromkeys(gpu_check.LIMITS, 500))  # not a timed test
    (tmp_path / "flu_districts.csv").write_text("series,t,count\n" + "".join(f"a,{t},{t % 3}\n" for t in range(9)))
    (tmp_path / "well_log.csv").write_text("t,response\n" + "".join(f"{t},{t % 4 / 7}\n" for t in range(9)))
    code, record = check(tmp_path, "--data", str(tmp_path))
    parts = record["parts"]
    # Four draws can't match the exact cases.
    assert {part: own["passed"] for part, own in parts.items()} == dict.fromkeys(gpu_check.LIMITS, True) | {
        "exact": False
    }
    assert set(parts["exact"]) >= set(exact.CASES)
    assert parts["real"]["well_log, cuda"]["report_bytes"] > 0
    assert parts["tests"]["pytest"]["tests_passed"] > 0
    assert (code, record["emulated"]) == (1, True)


def test_a_part_that_hangs_keeps_what_it_had_found(tmp_path, monkeypatch):
    """A stand-in for each part's process reports once, and hangs if it is the last."""
    script = "import sys, time; print('{\"early\": 1}', flush=True); time.sleep(1000 * ('exact' in sys.argv))"
    popen = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda line, **own: popen([line[0], "-c", script, *line[3:]], **own))
    monkeypatch.setattr(gpu_check, "LIMITS", {"device": 10, "compile": 0, "exact": 0, "fit": 0})
    code, record = check(tmp_path, "--only", "exact")
    assert (code, list(record["parts"])) == (1, ["device", "compile", "exact"])
    assert (record["parts"]["exact"]["early"], record["parts"]["exact"]["passed"]) == (1, False)
    assert "stopped after" in record["parts"]["exact"]["error"][0]
