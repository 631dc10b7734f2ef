"""Each kernel against its Numba twin, an operation at a time."""

from functools import partial

import numpy as np
import pytest

from gpuhmm import FiniteHMM, InfiniteHMM, Mixture, TelescopingHMM
from gpuhmm.backends.layout import DRAW
from gpuhmm.backends.ops import Op
from gpuhmm.batches import scheduler
from gpuhmm.engine.sampling.recorder import Recorder, schedules
from gpuhmm.settings import Stage
from tests.rig import Rig, Twins
from tests.samples import EVERY, FAMILIES, PRODUCTS, ragged


@pytest.fixture(autouse=True)
def tight_blocks(monkeypatch):
    """Each sweep's blocks fit its own K, so that a few sweeps see many capacities."""
    monkeypatch.setattr(scheduler, "REMEMBERED", 1)


def run_twins(device, data, model, sweeps, **options):
    rig = Rig(data, model, backend=partial(Twins, device), **options)
    rig.sweep(sweeps, lambda: None)
    twins = rig.workspace
    assert twins.lanes_differing <= 0.01 * twins.lanes_drawn
    return twins


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("weights", ["static", "dynamic"])
def test_telescoping_sweeps(device, family, weights):
    model = TelescopingHMM(FAMILIES[family], weights=weights, k_prior={"poisson": 7}, alpha={"f": [6, 3]})
    twins = run_twins(device, ragged(family), model, sweeps=4, chains=4)
    assert {Op.DRAW_K, Op.RECORD} <= twins.seen
    assert {4, 8, 16} <= twins.capacities_seen


@pytest.mark.parametrize("family", PRODUCTS)
def test_sweeps_of_products(device, family):
    twins = run_twins(
        device, ragged(family, lengths=(37, 5, 23)), TelescopingHMM(PRODUCTS[family], k_max=7), sweeps=4, chains=4
    )
    assert {Op.EXPAND_LIKELIHOOD, Op.UPDATE_PARAMETERS, Op.SPLIT_MERGE} <= twins.seen


@pytest.mark.parametrize("family", FAMILIES)
def test_beam_sweeps_that_grow_in_mid_sweep(device, family):
    model = InfiniteHMM(FAMILIES[family], alpha={"gamma": [4, 2]}, gamma={"gamma": [2, 0.3]})
    twins = run_twins(device, ragged(family), model, sweeps=5, chains=3)
    assert {Op.MOVE_CHAINS, Op.MAKE_STATES} <= twins.seen
    assert {8, 16, 32, 64} <= twins.capacities_seen


@pytest.mark.parametrize("family", FAMILIES)
def test_mixture_sweeps(device, family):
    model = Mixture(FAMILIES[family], weights="dynamic", k_prior={"uniform": 50})
    assert 64 in run_twins(device, ragged(family), model, sweeps=3, chains=2).capacities_seen


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("states", "capacity"), [(1, 4), (4, 4), (7, 8), (16, 16), (29, 32), (33, 64)])
def test_each_capacity(device, family, states, capacity):
    twins = run_twins(
        device, ragged(family), FiniteHMM(FAMILIES[family], states=states), sweeps=2, chains=3, pooled=True
    )
    assert twins.capacities_seen == {capacity}


@pytest.mark.parametrize(("states", "capacity"), [(100, 128), (130, 256), (300, 512), (1024, 1024)])
def test_wide_capacities(device, states, capacity):
    twins = run_twins(device, ragged(lengths=(9, 2)), FiniteHMM(states=states), sweeps=1, pooled=True)
    assert twins.capacities_seen == {capacity}


@pytest.mark.parametrize("family", ["gaussian", "autoregressive"])
@pytest.mark.parametrize("model", [TelescopingHMM, InfiniteHMM, Mixture])
def test_moves_over_several_sequences(device, model, family):
    rig = Rig(
        ragged(family, lengths=(3, 70))["s1"].reshape(2, 35, -1).tolist(),
        model(FAMILIES[family]),
        48,
        partial(Twins, device),
        True,
    )
    rig.set(split_share=0.5)
    before = rig["chains"]["k_plus"]
    rig.scheduler.run(Op.GATHER_STATISTICS, Op.SPLIT_MERGE)
    assert {-1, 1} <= set(np.sign(rig["chains"]["k_plus"] - before))


def test_a_whole_sweep_gives_the_cpu_path(device):
    data = ragged(lengths=np.random.default_rng(0).integers(50, 200, 50))
    cpu, cuda = (Rig(data, TelescopingHMM(), chains=8, backend=backend) for backend in ("cpu", "cuda"))
    cpu.sweep()
    cuda.sweep()
    assert np.mean([np.array_equal(*pair) for pair in zip(cpu.paths(), cuda.paths(), strict=True)]) >= 0.99


@pytest.mark.parametrize("model", [TelescopingHMM(), Mixture()], ids=lambda m: m.kind)
def test_keeping_the_parameters(device, model):
    def fetched(backend):
        rig, chains, trace = Rig(ragged(), model, 3, backend), np.arange(21), np.zeros((2, 21), DRAW)
        recorder = Recorder(rig.scheduler, schedules([Stage(range(1, 3), range(2, 3))] * 21), chains, trace, chains)
        recorder.make_room(2)
        rig.sweep(2)
        recorder.fetch()
        [kept] = recorder.parameter_draws
        return trace["k"], kept

    (k, cpu), (_, cuda) = fetched("cpu"), fetched("cuda")
    np.testing.assert_array_equal(cpu.draws, cuda.draws)
    np.testing.assert_array_equal(cpu.draws["k"], k[1])
    np.testing.assert_allclose(cpu.values, cuda.values, rtol=1e-5, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("family", ["gaussian", "categorical", "student_t", "autoregressive", "terms"])
@pytest.mark.parametrize("model", [TelescopingHMM, InfiniteHMM, Mixture])
def test_sweeps_over_cuts_and_segments(device, finely, model, family):
    twins = run_twins(device, ragged(family, lengths=(1, 37, 21)), model(EVERY[family]), sweeps=4, chains=4)
    assert {
        Op.CUT_SEQUENCES,
        Op.COUNT_SEGMENTS,
        Op.SUM_STATISTICS,
        Op.RELABEL_SEGMENTS,
        Op.PROPOSAL_SEGMENTS,
    } <= twins.seen


@pytest.mark.parametrize("model", [TelescopingHMM(), InfiniteHMM()], ids=lambda m: m.kind)
def test_long_deals_at_their_usual_sizes(device, model):
    """Rounds of many warps' worth, in one segment and in several."""
    rig = Rig(ragged(lengths=(700, 5200), states=2), model, 8, partial(Twins, device))
    rig.set(split_share=0.5)
    before = rig["chains"]["k_plus"]
    for _ in range(2):
        rig.scheduler.run(Op.GATHER_STATISTICS, Op.SPLIT_MERGE, Op.ADVANCE)
        rig.scheduler.look()
    changed = (rig["chains"]["k_plus"] != before).reshape(2, 8)
    assert changed.any(axis=1).all()
