"""The memory that the caller shares with the Lava processes.

It is a file with no name, so the system frees it however the processes end.
"""

import mmap
import os
import tempfile
from dataclasses import dataclass
from math import prod
from typing import IO

import numpy as np

from spikeorder.arrays import Array, Shape
from spikeorder_lava.tap import Tap

JOB = np.dtype([("first_step", np.int64), ("frames", np.int64), ("restart", np.int64)])


@dataclass(frozen=True)
class Layout:
    """The sizes of one graph's ports, and so of its buffers."""

    tap: Tap
    #: A job that needs more bytes than this is run in several windows of steps.
    budget: int

    @property
    def frame(self) -> tuple[Shape, np.dtype]:
        spec = self.tap.spec
        dtype = np.dtype(bool if spec.encoder.spiking else np.float32)
        return (self.tap.samples, *spec.nodes[0].in_shape), dtype

    @property
    def step_bytes(self) -> int:
        shape, dtype = self.frame
        return prod(shape) * dtype.itemsize + self.tap.size

    @property
    def steps(self) -> int:
        return max(1, self.budget // self.step_bytes)

    @property
    def size(self) -> int:
        return JOB.itemsize + self.steps * self.step_bytes


class Buffers:
    """The job's description, its input frames and its output messages. Untouched pages are free."""

    def __init__(self, layout: Layout, descriptor: int) -> None:
        memory = mmap.mmap(descriptor, layout.size)
        shape, dtype = layout.frame
        self.layout = layout
        self.job: Array = np.ndarray((), JOB, memory)
        self.inputs: Array = np.ndarray((layout.steps, *shape), dtype, memory, JOB.itemsize)
        start = JOB.itemsize + self.inputs.nbytes
        self.outputs: Array = np.ndarray((layout.steps, layout.tap.size), np.uint8, memory, start)


def nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("spikeorder"), "r+b", buffering=0)
    return tempfile.TemporaryFile()
