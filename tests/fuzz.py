"""Feeds damaged files to each reader: python tests/fuzz.py SECONDS [READER...]

A reader must give a result or a `SpikeorderError`, and quickly.
"""

import faulthandler
import re
import resource
import sys
import traceback
import warnings
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from scipy.io import savemat

import spikeorder as so

WORDS = [
    b"",
    b"0",
    b"-1",
    b"1e309",
    b"nan",
    b"9" * 13,
    b"9" * 30,
    b"0.5",
    b'"',
    b"\n",
    b",",
    b";",
    b":",
    b"[]",
    b"{}",
    b"true",
    b"\0",
    b"\xff" * 4,
    b"@data",
    b"#",
    b'"classes"',
]


def seeds(folder):
    """For each reader, a sound file and the call that reads it."""
    events = so.make_sky(0.02, 1, (30, 20), noise=3, hot_pixels=0).events()
    layers = [so.StdpConv(2, 3), so.Neuron(), so.MaxPool(), so.Flatten(), so.Dense(3), so.Neuron()]
    spec = so.Spec(layers, 4, (8, 8), 3, so.Latency(), so.OrderReadout())
    t, x, y, p = (events[name].astype(np.uint32) for name in "txyp")
    contents = {
        "table.csv": b'A title\n\na;b;label\n1,5;2;x\n3;"4";y\n5;6e1;x\n',
        "series.ts": b"@classLabel true a b\n@data\n1,2,?:3,4,5:a\n1,2:3,4:b\n",
        "spec.toml": so.to_toml(spec).encode(),
        "events.txt": b"t x y p\n0.001 3 4 1\n0.002 5 6 0\n0.004 7 8 1\n",
        "events.bin": np.stack([x, y, p << 7, t >> 8, t], 1).astype(np.uint8).tobytes(),
        "events.dat": b"% Version 2\n% Width 30\n% Height 20\n\0\x08"
        + np.stack([t, x | y << 14 | p << 28], 1).tobytes(),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    savemat(
        folder / "events.mat",
        {
            "TD": {"x": x + 1, "y": y + 1, "ts": t, "p": p},
            "Obj": {"x": [1], "y": [1], "ts": [0]},
            "xMax": 30,
            "yMax": 20,
        },
    )
    np.savez(folder / "data.npz", x=np.eye(3), y=["a", "b", "c"])
    so.save(so.Model.create(spec), folder / "model.h5")
    with so.SpikeWriter(folder / "spikes.h5") as writer:
        writer.append({"dense": np.ones((2, 3, 9), bool), "sparse": np.eye(40, dtype=bool)[None]})

    def spikes(path):
        with so.SpikeReader(path) as file:
            return [layer[:] for layer in file.spikes.values()]

    calls = {
        "spec.toml": lambda path: so.from_toml(path.read_text(errors="replace")),
        "spikes.h5": spikes,
    }
    return {
        path.name: (path.read_bytes(), calls.get(path.name, so.info))
        for path in sorted(folder.iterdir())
    }


def damaged(content, rng):
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, kind = rng.integers(len(data) + 1), rng.integers(5)
        if kind == 0:
            del data[at : at + rng.choice([1, 8, len(data)])]
        elif kind == 1 and (words := list(re.finditer(rb"[\w.]+", bytes(data)))):
            word = words[rng.integers(len(words))]
            data[word.start() : word.end()] = WORDS[rng.integers(len(WORDS))]
        elif kind == 2:
            data[at:at] = WORDS[rng.integers(len(WORDS))]
        else:
            data[at : at + 1] = rng.bytes(1)
    return bytes(data)


def faults(name, content, call, folder, trials):
    """The trials, by their seeds, that end in any other error; with its traceback."""
    for trial in trials:
        (folder / name).write_bytes(damaged(content, np.random.default_rng(trial)))
        try:
            with suppress(so.SpikeorderError), warnings.catch_warnings(action="ignore"):
                call(folder / name)
        except Exception:
            yield trial, traceback.format_exc(-2)


def until(deadline):
    for trial in count():
        faulthandler.dump_traceback_later(10, exit=True)
        if perf_counter() > deadline:
            print(f"{trial:,} trials", flush=True)
            return
        yield trial


if __name__ == "__main__":
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    seen = set()
    with TemporaryDirectory() as place:
        for name, (content, call) in seeds(Path(place)).items():
            if name in sys.argv[2:] or len(sys.argv) == 2:
                print(name, end=": ", flush=True)
                for trial, trace in faults(
                    name, content, call, Path(place), until(perf_counter() + float(sys.argv[1]))
                ):
                    if (where := tuple(re.findall(r"line \d+", trace))) not in seen:
                        seen.add(where)
                        print(f"seed {trial}\n{trace}", flush=True)
    sys.exit(bool(seen))
