"""Start-up, first-run compilation, latency, and each command on small and ten times larger data."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import spikeorder as so
from harness import Row, command, measured, timed


def clusters(path, samples):
    rng = np.random.default_rng(11)
    y = rng.integers(10, size=samples)
    np.savez(path, x=rng.normal(size=(10, 64))[y] + rng.normal(size=(samples, 64)), y=y)


def line(title, *words):
    seconds, _, memory = command(*words)
    return Row(title, seconds, {}, memory)


def rows(data):
    seconds, _, memory = min(
        measured([sys.executable, "-m", "spikeorder", "--help"]) for _ in range(3)
    )
    yield Row("`--help`", seconds, {}, memory)
    with TemporaryDirectory() as folder:
        task, model, out = (Path(folder, name) for name in ("task.npz", "model.h5", "out"))
        for samples in (5000, 50_000):
            clusters(task, samples)
            size = f"{samples:,} rows"
            yield line(
                f"`train lif-dense`, 2 epochs, {size}",
                "train",
                "lif-dense",
                task,
                "-o",
                model,
                "--set",
                "epochs=2",
            )
            yield line(f"`run -o`, {size}", "run", model, task, "-o", f"{out}.h5")
            yield line(f"`run --backend lava`, {size}", "run", model, task, "--backend", "lava")
            yield line(f"`verify`, {size}", "verify", model, task)
            yield line(f"`probe`, {size}", "probe", model, task)
            loaded, x = so.load(model), so.read_data(task).x
            own, peer = (
                timed(lambda o=o, m=loaded, x=x: so.run(m, x, **o), 0.3)
                for o in ({}, {"backend": "norse", "fused": False})
            )
            yield Row(f"`so.run`, {size}", own, {"stepwise Norse": peer})
        yield line("`info` on a model", "info", model)
        yield line("`export` to NIR", "export", model, "-o", f"{out}.nir")
        clusters(task, 500)
        yield line(
            "`run --backend lava-fixed`, 500 rows", "run", model, task, "--backend", "lava-fixed"
        )
        yield line("`sweep`, 6 cells", "sweep", "-o", out, "-M", "6,8", "-C", "100")
        for backend in ("native", "lava"):
            with so.lower(loaded, backend) as runner:
                one = so.encode(loaded, x[:1])
                yield Row(
                    f"One sample of 16 steps in an open {backend} runner",
                    timed(lambda r=runner, one=one: r.run(one), 0.3),
                )
        np.savez(task, x=np.random.default_rng(0).random((64, 16, 16)))
        with patch.dict(os.environ, NUMBA_CACHE_DIR=f"{out}.cache"):
            for title in ("compiling", "cached"):
                yield line(
                    f"`train stdp-images`, 64 images, kernels {title}",
                    "train",
                    "stdp-images",
                    task,
                    "-o",
                    model,
                )
