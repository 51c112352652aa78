"""Spike files against a gzip-compressed uint8 array in h5py."""

from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np

import spikeorder as so
from harness import Row, timed


def compared(spikes, ours, theirs):
    def write():
        with so.SpikeWriter(ours) as writer:
            writer.append({"layer": spikes})

    def write_plain(level):
        with h5py.File(theirs, "w") as file:
            options = {
                "chunks": (1, *spikes.shape[1:]),
                "compression": "gzip",
                "compression_opts": level,
            }
            file.create_dataset("layer", data=spikes.view(np.uint8), **options)

    peers, sizes = {}, []
    seconds = timed(write, 0.3)
    for level in (1, 4):
        peers[f"h5py, gzip {level}"] = timed(lambda level=level: write_plain(level), 0.3)
        sizes.append(
            f"{theirs.stat().st_size / ours.stat().st_size:.1f}x smaller than gzip {level}"
        )
    yield Row(f"Write {len(spikes):,} samples at 1% density", seconds, peers, note=", ".join(sizes))
    with so.SpikeReader(ours) as file, h5py.File(theirs) as plain:
        own, peer = (
            timed(
                lambda a=array: [
                    a[n : n + 10, 5:25] for n in range(0, len(spikes), len(spikes) // 20)
                ],
                0.3,
            )
            for array in (file.spikes["layer"], plain["layer"])
        )
    yield Row(f"Read 20 slices of {len(spikes):,} samples", own, {"h5py, gzip 4": peer})


def rows(data):
    with TemporaryDirectory() as folder:
        for samples in (200, 2000):
            spikes = (
                np.random.default_rng(0).integers(100, size=(samples, 50, 1000), dtype=np.uint8)
                == 0
            )
            yield from compared(spikes, Path(folder, "ours.h5"), Path(folder, "plain.h5"))
