"""Data that is read batch by batch: large files, folders, and other libraries' data sets."""

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset

import spikeorder as so
from spikeorder.data.lazy import Lazy
from spikeorder.data.readers import bundles, folders
from spikeorder.data.recording import EVENT
from spikeorder.data.sources import as_dataset

AUDIO = np.dtype([("t", int), ("x", int), ("p", int)])
CAMERA = np.dtype([("x", int), ("y", int), ("t", int), ("p", int)])


class Counting(torch.utils.data.Dataset):
    """Makes each sample anew, and counts how often."""

    def __init__(self, make, size):
        self.make, self.reads = make, np.zeros(size, int)

    def __len__(self):
        return len(self.reads)

    def __getitem__(self, n):
        self.reads[n] += 1
        return self.make(n)


def train(preset, data, **settings):
    return so.train(preset, data, progress=False, **{"epochs": 2, **settings})


@pytest.fixture
def all_lazy(monkeypatch):
    for module in (bundles, folders):
        monkeypatch.setattr(module, "IN_MEMORY_BYTES", 0)


@pytest.mark.parametrize("stored", [{}, {"compression": "gzip", "chunks": (64, 16)}])
def test_a_large_file_trains_the_model_that_its_arrays_do(digits, tmp_path, all_lazy, stored):
    data = digits[0][:300]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["y"] = data.y
        file.create_dataset("x", data=data.x, **stored)
    np.save(tmp_path / "a.npy", data.x)
    expected = train("lif-dense", data)
    found = train("lif-dense", tmp_path / "a.h5")
    assert all(np.array_equal(found.weights[name], w) for name, w in expected.weights.items())
    for name in ("a.h5", "a.npy"):
        lazy = so.read_data(tmp_path / name)
        assert isinstance(lazy[::2].x, Lazy) and np.array_equal(
            lazy.x[[7, 3, 4, 7]], data.x[[7, 3, 4, 7]]
        )
        assert np.array_equal(so.predict(found, lazy), so.predict(expected, data))
    both = so.Dataset.join([so.read_data(tmp_path / "a.h5"), data[:5]])
    assert isinstance(both.x, Lazy) and np.array_equal(both.x[298:302], data.x[[298, 299, 0, 1]])
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["x"][200, 3] = np.nan
    with pytest.raises(so.DataError, match="sample 201 has a missing"):
        so.predict(found, tmp_path / "a.h5")


def test_a_large_folder_of_images_stays_on_the_disk(digits, tmp_path, all_lazy):
    images = (digits[0].x[:70].reshape(-1, 8, 8) * 15).astype(np.uint8)
    for n, image in enumerate(images):
        (tmp_path / str(n // 35)).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / str(n // 35) / f"{n:02}.png")
    data = so.read_data(tmp_path)
    assert isinstance(data.x, Lazy) and np.array_equal(data.x[:], images)


def test_a_data_set_that_varies_its_samples_is_asked_in_every_epoch(digits):
    x, y = torch.tensor(digits[0].x[:100]), digits[0].y
    reads = []
    for epochs in (1, 3):
        varied = Counting(lambda n: (x[n] + torch.rand(64), y[n]), 100)
        model = train("lif-dense", varied, epochs=epochs)
        reads.append(varied.reads)
    assert (reads[1] - reads[0] == 2).all()
    assert np.array_equal(so.predict(model, TensorDataset(x)), so.predict(model, x.numpy()))


def test_a_loader_gives_the_samples_that_it_draws_as_it_collates_them():
    data = TensorDataset(torch.arange(12.0).reshape(6, 2), torch.arange(6))
    assert as_dataset(DataLoader(data, 4, shuffle=True)).y.tolist() == [*range(6)]
    some = as_dataset(DataLoader(data, 2, sampler=SubsetRandomSampler([4, 1])))
    assert (some.x[:].tolist(), some.y.tolist()) == ([[2, 3], [8, 9]], [1, 4])

    def time_first(batch):
        x, y = torch.utils.data.default_collate(batch)
        return -x.T, y

    assert as_dataset(DataLoader(data, 2, collate_fn=time_first)).x[1].tolist() == [-2, -3]


def test_data_sets_that_cannot_be_used_say_why():
    with pytest.raises(so.DataError, match="can only be iterated"):
        as_dataset(type("Endless", (IterableDataset,), {"__iter__": lambda _: iter([])})())
    with pytest.raises(so.DataError, match="label of sample 1 changes"):
        as_dataset(Counting(lambda n: (np.ones(2), np.random.random()), 3))
    with pytest.raises(so.DataError, match="resize them"):
        as_dataset(Counting(lambda n: (np.ones((3, n + 1, n + 2)), n), 3))


def test_sequences_of_unequal_length_with_a_label_for_each_step(tmp_path):
    x, y = [np.ones((2, 3)), np.ones((4, 3))], [[0, 1], [1, 1, 0, 1]]
    np.savez(tmp_path / "a.npz", x=np.ones((2, 4, 3)), y=[[0, 1, -1, -1], y[1]], lengths=[2, 4])
    indexed = as_dataset(Counting(lambda n: (x[n], torch.tensor(y[n])), 2))
    joined = so.Dataset.join([so.Dataset(x, y)[:1], so.Dataset(x, y)[1:]])
    for data in (so.Dataset(x, y), indexed, so.read_data(tmp_path / "a.npz"), joined):
        assert (data.lengths.tolist(), data.y.tolist()) == ([2, 4], [[0, 1, -1, -1], y[1]])
        assert np.isnan(data.x[:]).all(axis=2).tolist() == [[0, 0, 1, 1], [0, 0, 0, 0]]


def test_heidelberg_files_and_tonics_audio_events_are_counts_in_steps(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "shd.h5"
    times = [np.sort(rng.uniform(0, 0.1 + n / 100, 200)).astype(np.float16) for n in range(24)]
    units = [rng.integers(20, size=200).astype(np.uint16) + 300 * (n % 2) for n in range(24)]
    with h5py.File(path, "w") as file:
        for name, rows in (("times", times), ("units", units)):
            file.create_dataset(f"spikes/{name}", (24,), h5py.vlen_dtype(rows[0].dtype))[:] = rows
        file["labels"] = np.arange(24) % 2

    def item(n):
        events = np.ones(200, AUDIO)
        events["t"], events["x"] = times[n].astype(float) * 1e6, units[n]
        return events, n % 2

    tonic = Counting(item, 24)
    tonic.sensor_size = (700, 1, 1)
    for data in (so.read_data(path), as_dataset(tonic)):
        edges = (np.arange(data.lengths[5] + 1) / 100, np.arange(701))
        expected = np.histogram2d(times[5].astype(float), units[5], edges)[0]
        assert expected.sum() == 200 and np.array_equal(data.x[5][: len(expected)], expected)
        assert np.isnan(data.x[5][len(expected) :]).all() and data.y.tolist() == [0, 1] * 12
    model = train("lif-recurrent", path, epochs=8)
    assert so.predict(model, [item(n)[0] for n in (2, 3)]).tolist() == [0, 1]


def test_tonics_camera_events_are_clips():
    camera = Counting(lambda n: (np.array([(1, 2, 0, 1), (3, n, 900, 0)], CAMERA), n), 2)
    camera.sensor_size = (34, 30, 2)
    data = as_dataset(camera)
    assert (data.x.shape, data.y.tolist()) == ((2, 2, 30, 34), [0, 1])


def test_clips_are_kept_while_there_is_room_and_then_read_again(tmp_path, monkeypatch):
    paths = [tmp_path / name / "clip.bin" for name in "abc"]
    for path in paths:
        path.parent.mkdir()
        path.write_bytes(bytes([1, 2, 0, 0, 5]) * 10)
    monkeypatch.setattr(folders, "IN_MEMORY_BYTES", 25 * EVENT.itemsize)
    clips = so.read_data(tmp_path).x
    for path in paths:
        path.write_bytes(bytes([3, 2, 0, 0, 5]) * 10)
    assert [clips.load(item).events()["x"][0] for item in clips.items] == [1, 1, 3]
