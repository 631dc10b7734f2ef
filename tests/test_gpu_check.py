"""The logic of `bench.gpu_check`, under the emulator."""

import json

from bench import exact, gpu_check


def check(tmp_path, *arguments):
    code = gpu_check.main(["--emulate", "-o", str(tmp_path / "record.json"), *arguments])
    return code, json.loads((tmp_path / "record.json").read_text())


def test_every_part_runs_even_after_one_fails(tmp_path, monkeypatch):
    assert sum(gpu_check.LIMITS.values()) < 8 * 60
    monkeypatch.setattr(gpu_check, "LIMITS", dict.fromkeys(gpu_check.LIMITS, 500))  # not a timed test
    code, record = check(tmp_path)
    verdicts = {part: result["passed"] for part, result in record["parts"].items()}
    # Four draws can't match the exact cases.
    assert verdicts == dict.fromkeys(gpu_check.LIMITS, True) | {"exact": False, "sanitizer": None}
    assert set(record["parts"]["exact"]["total_variation"]) == set(exact.CASES)
    assert (code, record["emulated"]) == (1, True)


def test_only_and_a_part_that_hangs(tmp_path, monkeypatch):
    monkeypatch.setitem(gpu_check.LIMITS, "device", 0.001)
    code, record = check(tmp_path, "--only", "sanitizer")
    assert (code, list(record["parts"])) == (1, ["device", "sanitizer"])
    assert "stopped after" in record["parts"]["device"]["error"][0]
