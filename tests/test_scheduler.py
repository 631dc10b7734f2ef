"""A series' draws depend on nothing but its data, name, settings and seed."""

import itertools
import sys
from functools import partial

import numpy as np
import pytest

import gpuhmm
from gpuhmm import FiniteHMM, InfiniteHMM, Mixture, TelescopingHMM, backends
from gpuhmm.backends.cpu import workspace
from gpuhmm.backends.ops import Workspace
from gpuhmm.batches import scheduler
from gpuhmm.engine.sampling import epoch, lockstep
from gpuhmm.engine.sampling import piece as job
from gpuhmm.engine.sampling import run as run_module
from gpuhmm.engine.sampling.assemble import assemble
from gpuhmm.engine.sampling.run import Run
from tests.conftest import ON_GPU
from tests.rig import Rig, ignore, whole_job
from tests.samples import FAMILIES, ragged

pytestmark = pytest.mark.usefixtures("no_pilots")

WANDERING = {"weights": "dynamic", "k_prior": {"uniform": 40}}  # K crosses most capacities every few sweeps


def fit(data, model, backend="cpu", **options):
    sweeps = 12 if backend == "cuda" and not ON_GPU else 150
    return gpuhmm.fit(data, model, warmup=0, draws=sweeps, backend=backend, progress=False, **options)


def assert_same_draws(alone, among):
    for index, name in enumerate(alone.series):
        for quantity, draws in alone.posterior.items():
            assert np.isfinite(draws).all()
            np.testing.assert_array_equal(draws[..., index], among.posterior[quantity][..., among.series.index(name)])


@pytest.mark.parametrize("family", FAMILIES)
def test_the_other_series_change_nothing(backend, family):
    model = TelescopingHMM(FAMILIES[family], **WANDERING)
    others = 60 if backend == "cpu" or ON_GPU else 3
    data = ragged(family, lengths=(1, 7, 50, *np.random.default_rng(0).integers(5, 60, others)), states=4)
    among = fit(data, model, backend)
    k = among.posterior["k"][..., :3]
    for capacity in (4, 8, 16, 32):
        assert {-1, 1} <= set(np.diff((k > capacity).astype(int), axis=1).ravel())
    for name in ("s0", "s1", "s2"):
        assert_same_draws(fit({name: data[name]}, model, backend), among)


@pytest.mark.parametrize("model", [InfiniteHMM(gamma={"gamma": [2, 0.5]}), Mixture(**WANDERING)], ids=lambda m: m.kind)
def test_the_other_series_change_nothing_for_the_other_models(backend, model):
    data = ragged(lengths=(50, *range(1, 40, 1 if backend == "cpu" else 12)))
    assert_same_draws(fit({"s0": data["s0"]}, model, backend), fit(data, model, backend))


def test_a_series_that_needs_too_many_states_fails_alone():
    """The longer a series, the lower its least slice, and the more states it takes to get below it."""
    data, model = ragged(lengths=(1, 20_000)), InfiniteHMM(gamma=95.0, alpha=1e6, stickiness=0.0)
    both = gpuhmm.fit(data, model, chains=1, warmup=0, draws=4, backend="cpu")
    assert list(both.failures) == ["s1"]
    assert "1,024 states; lower gamma" in both.failures["s1"]
    assert_same_draws(gpuhmm.fit({"s0": data["s0"]}, model, chains=1, warmup=0, draws=4, backend="cpu"), both)
    assert gpuhmm.fit(data["s1"], model, chains=1, warmup=0, draws=4, backend="cpu").failures


@pytest.mark.parametrize("pooled", [False, True])
def test_the_thread_count_changes_nothing(monkeypatch, pooled):
    monkeypatch.setattr(workspace, "THREAD_WORK", 1)
    data, fits = ragged(lengths=range(1, 60, 2)), []
    for threads in (1, 2, 5):
        chosen = backends.Backend("cpu", "", partial(workspace.CpuWorkspace, threads=threads))
        monkeypatch.setattr(backends, "choose", lambda *_, chosen=chosen: chosen)
        fits.append(fit(data, TelescopingHMM(**WANDERING), pooled=pooled))
    assert_same_draws(fits[0], fits[1])
    assert_same_draws(fits[0], fits[2])


def test_the_capacities_change_nothing(backend, monkeypatch):
    from gpuhmm.backends.cuda.workspace import CudaWorkspace

    data, model = ragged(), TelescopingHMM(**WANDERING)
    usual = fit(data, model, backend)
    for kind in (workspace.CpuWorkspace, CudaWorkspace):
        monkeypatch.setattr(kind, "capacities", (64, 1024))
    assert_same_draws(usual, fit(data, model, backend))


@pytest.mark.parametrize(
    "model", [TelescopingHMM(**WANDERING), InfiniteHMM(), Mixture(**WANDERING)], ids=lambda m: m.kind
)
def test_waiting_for_room_changes_nothing(backend, model, monkeypatch):
    """Nor does how often the host looks."""
    from gpuhmm.backends.cuda.workspace import CudaWorkspace

    data, look, waited = ragged(), scheduler.Scheduler.look, []

    def watched(self):
        look(self)
        waited.append(np.ptp(self.chains["sweep"]))

    monkeypatch.setattr(scheduler.Scheduler, "look", watched)
    monkeypatch.setattr(scheduler, "REMEMBERED", 1)
    fits = []
    for passes in (1, 7):
        monkeypatch.setattr(lockstep, "MOST_PASSES", passes)
        for kind in (workspace.CpuWorkspace, CudaWorkspace):
            monkeypatch.setattr(kind, "least_passes", passes)
            monkeypatch.setattr(kind, "headroom", 0)
        fits.append(fit(data, model, backend))
    assert max(waited) > 3
    np.testing.assert_equal(fits[0].tree.groups, fits[1].tree.groups)


@pytest.mark.parametrize("model", [TelescopingHMM(), InfiniteHMM(), Mixture()], ids=lambda m: m.kind)
def test_a_long_series_ignores_its_batch_and_the_threads(model, monkeypatch):
    """It has a pilot, cuts and segments."""
    data, fits = ragged(lengths=(9000, 40, 2500, 30_000)), []
    for threads, names in ((1, ["s0"]), (3, list(data))):
        chosen = backends.Backend("cpu", "", partial(workspace.CpuWorkspace, threads=threads))
        monkeypatch.setattr(backends, "choose", lambda *_, chosen=chosen: chosen)
        fits.append(fit({name: data[name] for name in names}, model))
    assert_same_draws(*fits)


def test_waiting_series_take_the_lanes_of_those_that_finish(monkeypatch):
    data, epochs, advance = ragged(lengths=[30, 60, 12, 45, 20, 9] * 4), [], epoch.Epoch.advance
    options = {"family": "gaussian", "max_sweeps": 6000, "backend": "cpu", "progress": False}
    monkeypatch.setattr(run_module, "has_converged", lambda assessment: assessment["rhat"] * 1e6 % 1 < 0.6)
    whole = gpuhmm.fit(data, **options)
    assert set(whole.summary()["sweeps"]) == {1500, 3000, 6000}

    def watched(self, *arguments):
        epochs.append((len(self.members), set(self.until)))
        return advance(self, *arguments)

    monkeypatch.setattr(epoch.Epoch, "advance", watched)
    monkeypatch.setattr(job, "PIECE_BYTES", 1_000_000)
    np.testing.assert_equal(gpuhmm.fit(data, **options).tree.groups, whole.tree.groups)
    held, stages = zip(*(one for one in epochs if one[1]), strict=True)  # the others only start chains
    assert max(held) <= 6
    assert max(map(len, stages)) > 2
    last_to_join = max(place for place, own in enumerate(stages) if 1500 in own)
    for place in range(1, last_to_join):  # while series waited, none left without another joining
        assert 1500 in stages[place] or held[place] == held[place - 1]


def test_more_chains_extend_a_run_and_the_seed_and_name_change_it():
    values, model = ragged()["s0"], TelescopingHMM()
    first = fit({"a": values}, model).posterior["alpha"]
    np.testing.assert_array_equal(fit({"a": values}, model, chains=9).posterior["alpha"][:4], first)
    assert (fit({"a": values}, model, seed=1).posterior["alpha"] != first).mean() > 0.9
    assert (fit({"b": values}, model).posterior["alpha"] != first).mean() > 0.9


@pytest.mark.parametrize("columns", [1, 2])
def test_a_series_whose_posterior_is_improper_fails_alone(columns):
    """With a learned scale and no resolution, nothing keeps a variance from falling to 0."""
    good = np.random.default_rng(0).normal(size=(200, columns))
    data = {"good": good, "tied": np.full(200, 5.0) if columns == 1 else good[:, [0, 0]]}
    fit = gpuhmm.fit(
        data, TelescopingHMM(gpuhmm.Gaussian(scale={"gamma": [1, 1]})), warmup=200, draws=50, backend="cpu"
    )
    assert list(fit.failures) == ["tied"]
    assert "resolution" in fit.failures["tied"]
    stored = fit.tree.groups["parameters"]
    assert stored["k"].values[0].sum() == stored["k"].values.sum() == len(stored["mean"].values)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", [TelescopingHMM, InfiniteHMM, Mixture, partial(FiniteHMM, states=5)])
def test_parking_the_chains_after_any_sweep_changes_nothing(family, kind, request):
    if family == "gaussian":
        request.getfixturevalue("finely")
    piece = whole_job(ragged(family), kind(FAMILIES[family]), warmup=5, draws=20)
    runs, cpu = (Run(piece), Run(piece)), backends.choose("cpu")
    runs[0].finish(cpu, ignore, lambda: False)
    while not runs[1].finished:
        runs[1].advance(cpu, ignore, lambda: True)
    np.testing.assert_equal(*(assemble(run).groups for run in runs))


@pytest.mark.parametrize("model", [TelescopingHMM(**WANDERING), InfiniteHMM()], ids=lambda m: m.kind)
def test_little_memory_changes_nothing_and_is_kept_to(backend, model, monkeypatch):
    """The 35 chains of one series span batches, and K outgrows the guess."""
    data, held = ragged(lengths=(30, 9)) | {"none": [np.nan]}, []
    roomy, reserve = fit(data, model, backend, chains=35), Workspace.reserve

    def watched(self, *arguments, **options):
        reserve(self, *arguments, **options)
        held.append((self.args["chain_count"][0], sum(buffer.size for buffer in self._buffers.values())))

    monkeypatch.setattr(Workspace, "reserve", watched)
    monkeypatch.setattr(job, "PIECE_BYTES", 1)
    np.testing.assert_equal(fit(data, model, backend, chains=35, memory="1MB").tree.groups, roomy.tree.groups)
    assert (np.max(held, axis=0) <= [34, 1e6]).all()


def test_a_card_that_runs_out_of_memory_gets_smaller_batches(device, monkeypatch):
    from gpuhmm.backends.cuda.workspace import CudaWorkspace

    data, run = ragged(), CudaWorkspace.run
    usual = fit(data, TelescopingHMM(), "cuda")

    def cramped(self, ops, passes=1):
        if self.args["chain_count"] > 10 and self.read("chains")["sweep"].max() > 9:
            raise MemoryError  # CuPy's error is one
        run(self, ops, passes)

    monkeypatch.setattr(CudaWorkspace, "run", cramped)
    monkeypatch.setattr(CudaWorkspace, "least_passes", 2)
    monkeypatch.setattr(lockstep, "MOST_PASSES", 2)
    np.testing.assert_equal(fit(data, TelescopingHMM(), "cuda").tree.groups, usual.tree.groups)


def test_a_series_too_long_for_the_memory_fails_alone():
    data = ragged(lengths=(20, 300_000, 30))
    cramped = fit(data, TelescopingHMM(), memory="2MB")
    assert list(cramped.failures) == ["s1"]
    assert "raise memory" in cramped.failures["s1"]
    assert_same_draws(fit({name: data[name] for name in ("s0", "s2")}, TelescopingHMM()), cramped)


def test_the_host_does_no_work_for_each_lane():
    rig, counted = Rig(ragged(lengths=[20] * 500), TelescopingHMM(), chains=40), itertools.count()
    rig.scheduler.sweep(rig.model.sweep(), 3)

    def trace(*_):
        next(counted)
        return trace

    sys.settrace(trace)
    try:
        rig.scheduler.sweep(rig.model.sweep(), 5)
    finally:
        sys.settrace(None)
    assert 0 < next(counted) < len(rig.batch.lanes) / 2


def several_families():
    random = np.random.default_rng(0)
    return {"normal": random.normal(size=30), "counts": random.poisson(2, 40), "more": random.normal(size=9)}


def test_several_kinds_of_series_run_side_by_side_and_draw_as_they_would_alone(backend, monkeypatch):
    launch, look = scheduler.Scheduler.launch, scheduler.Scheduler.look
    events = []
    monkeypatch.setattr(scheduler.Scheduler, "launch", lambda *given: events.append("launch") or launch(*given))
    monkeypatch.setattr(scheduler.Scheduler, "look", lambda self: events.append("look") or look(self))
    data = several_families()
    together = fit(data, TelescopingHMM(), backend)
    assert "launch launch look look" in " ".join(events)
    for name, values in data.items():
        assert_same_draws(fit({name: values}, TelescopingHMM(), backend), together)


def test_several_kinds_of_series_take_turns_if_they_outgrow_their_shares(monkeypatch):
    sweep_together = epoch.sweep_together

    def crowded(batches, *arguments):
        sweep_together(batches, *arguments)
        if len(batches) > 1:
            raise MemoryError

    usual = fit(several_families(), TelescopingHMM())
    monkeypatch.setattr(epoch, "sweep_together", crowded)
    np.testing.assert_equal(fit(several_families(), TelescopingHMM()).tree.groups, usual.tree.groups)


def test_a_gpu_takes_as_many_series_at_once_as_its_memory_allows(device, monkeypatch):
    begin = Run.__init__
    sizes = []
    monkeypatch.setattr(Run, "__init__", lambda self, piece: sizes.append(len(piece.series)) or begin(self, piece))
    monkeypatch.setattr(job, "PIECE_BYTES", 1)
    fit(ragged(lengths=(5, 6, 7)), TelescopingHMM(FAMILIES["gaussian"]), "cuda")
    assert sizes == [3]


def test_several_kinds_of_series_pause_though_one_kind_has_overflowed(monkeypatch):
    sweep_together = epoch.sweep_together
    left = []

    def overflowing(batches, ops, report, pause):
        failed = batches[1].scheduler
        failed.overflowed[:] = True
        failed.finish_at(0)
        sweep_together(batches, ops, report, lambda: True)
        left.append(1000 - batches[0].scheduler.chains["sweep"].max())
        raise InterruptedError

    monkeypatch.setattr(epoch, "sweep_together", overflowing)
    with pytest.raises(InterruptedError):
        gpuhmm.fit(several_families(), warmup=0, draws=1000, backend="cpu", progress=False)
    assert left[0] > 900
