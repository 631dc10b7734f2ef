"""Chains on a backend, for tests that look inside a sweep."""

import re
from dataclasses import replace

import numpy as np

from gpuhmm import Auto, Gaussian, backends
from gpuhmm.backends.cpu.workspace import CpuWorkspace
from gpuhmm.backends.cuda.workspace import CudaWorkspace
from gpuhmm.backends.layout import ARRAYS
from gpuhmm.backends.ops import Op
from gpuhmm.data.options import Reading
from gpuhmm.data.reading import read
from gpuhmm.engine.sampling.batch import Batch
from gpuhmm.engine.sampling.piece import Job, Piece
from gpuhmm.engine.sampling.start import start
from gpuhmm.settings import Settings


def read_for(reader, data, **reading):
    """`reader` is a model or a family."""
    return read(data, reader.reading(Reading(**reading)))


def whole_job(data, model, **settings):
    return Piece.whole(Job.of(read_for(model, data), model, Settings(**settings)))


def ignore(**progress):
    pass


class Rig:
    def __init__(self, data, model, chains=1, backend="cpu", pooled=False, seed=0, **reading):
        """`backend` is a name, or what opens a workspace."""
        self.model = model = replace(model, emission=Gaussian()) if isinstance(model.emission, Auto) else model
        dataset = read_for(model, data, **reading)
        piece = Piece.whole(Job.of(dataset.pooled() if pooled else dataset, model, Settings()))
        self.dataset = piece.dataset
        [self.encoder] = piece.encoders.values()
        self.members, failures = piece.members()
        assert not failures
        self.batch = Batch.whole(self.members, chains, seed)
        opener = backends.choose(backend).open if isinstance(backend, str) else backend
        self.workspace = opener(piece.family, model.sliced)
        self.scheduler = start(self.workspace, self.batch, model)
        self.scheduler.finish_at(1 << 30)

    def sweep(self, count=1, when_recorded=None):
        """In lockstep: room is made at once for a chain that needs it. With `when_recorded`, each draw is recorded."""
        for _ in range(count):
            if when_recorded:
                self._record_next()
            for op in (*self.model.sweep(), Op.ADVANCE):
                self.scheduler.run(op)
                if op is Op.CHECK_ROOM:
                    self.make_room()
                if op is Op.RECORD and when_recorded:
                    when_recorded()
        self.scheduler.look()

    def make_room(self):
        self.scheduler.look()
        self.scheduler.run(Op.CHECK_ROOM)

    def set(self, **fields):
        """Of every chain."""
        self.scheduler.look()
        for name, value in fields.items():
            self.scheduler.chains[name] = value
        self.scheduler.update()

    def _record_next(self):
        for name in ("trace", "places"):
            self.workspace.reserve(name, len(self.batch.chains))
        self.set(next_draw=self["chains"]["sweep"], recorded=0)

    def __getitem__(self, name):
        return self.workspace.read(name, {"chains": len(self.batch.chains), "lanes": len(self.batch.lanes)}.get(name))

    def parameters(self, states, owners):
        """In the data's units, for these places in the per-state arrays and the members that own them."""
        count = self.workspace.family.parameter_count
        stored = self["parameters"][states[:, None] * count + np.arange(count)]
        resolved = {name: np.array([m.priors[name] for m in self.members])[owners] for name in self.members[0].priors}
        return {name: variable.values for name, variable in self.encoder.decode(stored, resolved).items()}

    def paths(self):
        """Of each lane."""
        chains, paths = self["chains"], self["paths"]
        return [paths[chains["path"][lane["chain"]] + lane["start"] :][: lane["length"]] for lane in self["lanes"]]


class Twins(CpuWorkspace):
    """Runs each operation on both backends from the CPU's state, and checks that they write the same."""

    capacities, headroom = CudaWorkspace.capacities, 0
    COMPARED = tuple(name for name in ARRAYS if name not in ("scratch", "offsets", "waits"))

    def __init__(self, device, family, sliced):
        self.cuda = CudaWorkspace(device, family, sliced)
        super().__init__(family, sliced)
        self.seen, self.capacities_seen = set(), set()
        self.lanes_drawn = self.lanes_differing = 0

    def arrange(self, blocks, lengths, dealt):
        super().arrange(blocks, lengths, dealt)
        self.cuda.set(mixture=self.args["mixture"])
        self.cuda.arrange(blocks, lengths, dealt)
        self.blocks = blocks

    def run(self, ops, passes=1):
        for op in list(ops) * passes:
            self._run_both(op)

    def _run_both(self, op):
        names = [name for name in self.COMPARED if name in self._buffers]
        for name in names:
            self.cuda.write(name, self.read(name))
        self.cuda.set(**{name: self.args[name] for name in self.args.dtype.names if name not in ARRAYS})
        self.cuda.run([op])
        super().run([op])
        self.seen.add(op)
        for name in names:
            expected = self.read(name)
            found = self.cuda.read(name, len(expected))
            if name == "paths" and op in (Op.SAMPLE_PATHS, Op.REDO_PATHS, Op.ALLOCATE_POINTS, Op.SAMPLE_PHASES):
                self._count_differing_lanes(op, expected, found)
            elif name not in (
                "places",
                "parameter_draws",
            ):  # their order is a race; `test_twins.py` compares what is fetched
                _assert_same(found, expected, f"{op.name}: {name}")

    def _count_differing_lanes(self, op, expected, found):
        assert ((found < 0) == (expected < 0)).all()
        chains, lanes = self.read("chains"), self.read("lanes")
        starts = (chains["path"][lanes["chain"]] + lanes["start"])[lanes["length"] > 0]
        self.lanes_differing += np.logical_or.reduceat(found != expected, starts).sum()
        if op is not Op.REDO_PATHS:
            self.lanes_drawn += len(lanes)
            self.capacities_seen |= {block.capacity for block in self.blocks}


def _assert_same(found, expected, label):
    for field in expected.dtype.names or ():
        _assert_same(found[field], expected[field], f"{label}.{field}")
    if expected.dtype.kind == "f":
        from_float32 = expected.dtype.itemsize == 4 or re.search("_likelihood|log_q|log_ratio", label)
        tolerance = 1e-5 if from_float32 else 1e-8
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=label)
        assert re.search("values|completed", label) or not np.isnan(expected).any(), label
    elif not expected.dtype.names:
        np.testing.assert_array_equal(found, expected, err_msg=label)
