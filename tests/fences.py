"""Bounds checks for the CPU's operations, whose pointers have none: each array lies against memory that faults."""

import ctypes
import mmap
import weakref

import numpy as np

from gpuhmm.backends.cpu.workspace import ALIGNMENT, CpuWorkspace

FENCE, MARK = 1 << 26, 0xA5
libc = ctypes.CDLL(None)


def install(side):
    """A vector may be read across an array's end, so a little lies between that and the fence.

    It must not be written.
    """
    run = CpuWorkspace.run
    margins = []

    def allocate(self, size):
        used = size + -size % ALIGNMENT + ALIGNMENT
        pages = used + -used % mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, pages + 2 * FENCE), np.uint8)
        for start in (0, FENCE + pages):
            assert libc.mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(FENCE), 0) == 0
        start = FENCE + (pages - used) * (side == "after")
        memory[start + size : start + used] = MARK
        margins.append((weakref.ref(memory), slice(start + size, start + used)))
        return memory[start : start + size]

    def run_and_check(self, ops, passes=1):
        run(self, ops, passes)
        margins[:] = [(memory, margin) for memory, margin in margins if memory() is not None]
        assert all((memory()[margin] == MARK).all() for memory, margin in margins), f"{ops} wrote beyond an array"

    CpuWorkspace._allocate, CpuWorkspace.run = allocate, run_and_check
