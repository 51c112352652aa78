import csv
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter1d
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import spikeorder as so
from spikeorder.coding.losses import loss_of
from spikeorder.training import feed
from spikeorder.training.augment import Batch, augmented


def quick(*args, **options):
    return so.train(*args, **{"epochs": 3, "progress": False, **options})


def pulses(samples, steps=20, seed=0):
    """Synthetic: two channels pulse in turn, and the class is which is first."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(0, 0.05, (samples, steps, 2)), rng.integers(2, size=samples)
    for sample, first, start in zip(x, y, rng.integers(steps - 10, size=samples), strict=True):
        sample[start : start + 3, first] += 1
        sample[start + 5 : start + 8, 1 - first] += 1
    return x, y


def test_regression_is_as_good_as_ridge_and_survives_a_file(cli):
    x, y = load_diabetes(return_X_y=True)
    np.savez("d.npz", x_train=x[:342], y_train=y[:342], x_test=x[342:], y_test=y[342:])
    assert "task=regression" in cli("train", "lif-dense", "d.npz", "-o", "m.h5", status=2)
    facts = cli("train", "lif-dense", "d.npz", "-o", "m.h5", "--set", "task=regression")
    assert facts["test_r2"] > RidgeCV().fit(x[:342], y[:342]).score(x[342:], y[342:]) - 0.05
    ran = cli("run", "m.h5", "d.npz", "--predictions", "p.csv", "--backend", "lava")
    values = np.loadtxt("p.csv", skiprows=1)
    assert ran["r2"] == facts["test_r2"] == pytest.approx(r2_score(y[342:], values), abs=1e-5)
    assert ran["rmse"] == pytest.approx(np.sqrt(np.mean((values - y[342:]) ** 2)), rel=1e-5)


@pytest.mark.parametrize("preset", ["lif-dense", "order-series"])
def test_many_targets_of_unlike_sizes(preset):
    rng = np.random.default_rng(0)
    levels = rng.uniform(-1, 1, (300, 2))
    x, y = levels[:, :1] + levels[:, 1:] * np.linspace(-1, 1, 12), levels * [1e-3, 1e4] + [0, 1e6]
    model = quick(preset, x[:200], y[:200], task="regression", epochs=15)
    assert r2_score(y[200:], so.predict(model, x[200:]), multioutput="raw_values").min() > 0.85


def test_sequences_of_unequal_length():
    x, y = pulses(160, 30)
    ends = 30 - np.argmax(x.max(axis=2)[:, ::-1] > 0.5, axis=1)
    ragged = [sample[:end] for sample, end in zip(x, ends, strict=True)]
    model = quick("lif-recurrent", ragged[:120], y[:120], epochs=12)
    together = so.predict(model, ragged[120:])
    assert np.mean(together == y[120:]) > 0.9
    # Padding changes nothing, so a sample's answer does not depend on the others.
    scores = replace(model.spec.training, task="regression")
    arrays = {"readout.target_offset": [0, 0], "readout.target_scale": [1, 1]}
    raw = so.Model(replace(model.spec, training=scores), {**model.weights, **arrays})
    alone = [so.predict(raw, sample[None])[0] for sample in ragged[120:126]]
    assert np.array_equal(so.predict(raw, ragged[120:126]), alone)


def test_sounds_of_unequal_length_are_recorded_across_batches(monkeypatch):
    waves = [np.sin(np.arange(800 + 200 * n) * (0.3 + n % 2)) for n in range(6)]
    sounds = so.Sounds.of(waves, 8000)
    model = quick("lif-recurrent", sounds, np.arange(6) % 2)
    whole = so.run(model, sounds)
    monkeypatch.setattr("spikeorder.engine.runner.BATCH_VALUES", 1)
    parted = so.run(model, sounds)
    assert np.array_equal(whole.output, parted.output)
    assert np.array_equal(whole.labels, parted.labels)


def test_a_label_for_each_step(cli):
    x, _ = pulses(120)
    y = np.where(x.max(axis=2) > 0.5, x.argmax(axis=2) + 1, 0)
    y[:, :2] = -1
    np.savez("d.npz", x_train=x[:100], y_train=y[:100], x_test=x[100:], y_test=y[100:])
    sets = ["--set", "ignore_label=-1", "--set", "epochs=20"]
    facts = cli("train", "lif-recurrent", "d.npz", "-o", "m.h5", *sets)
    found = so.predict(so.load("m.h5"), x[100:])
    assert (facts["classes"], found.shape) == (3, (20, 20))
    assert facts["test_accuracy"] == np.mean(found[:, 2:] == y[100:, 2:]) > 0.9
    assert so.verify("m.h5", x[100:104])
    cli("run", "m.h5", "d.npz", "--predictions", "p.csv")
    with open("p.csv") as file:
        assert [int(row["label"]) for row in csv.DictReader(file)] == found.ravel().tolist()


def test_a_recurrent_network_starts_firing_on_rare_events():
    x = np.random.default_rng(0).random((32, 40, 300)) < 3e-4
    model = quick("lif-recurrent", x, np.arange(32) % 2, epochs=1, learning_rate=1e-9)
    rates = [spikes.mean() for spikes in so.run(model, x, record="all").spikes.values()]
    assert len(rates) == 2 and min(rates) > 0.002 and max(rates) < 0.4


def test_a_plain_recurrent_spec_trains_by_default(shared):
    layers = [so.Dense(64), so.Neuron(0.9, recurrent=True), so.Dense("classes"), so.Neuron(0.9)]
    spec = so.Spec(layers, 256, encoder=so.SpikeFrames(), readout=so.RateReadout())
    model = quick(spec, shared / "braille.npz", epochs=15)
    assert so.run(model, shared / "braille.npz").accuracy > 0.5


def test_a_value_for_each_step():
    x, _ = pulses(120)
    y = 50 * (x[..., 0] - x[..., 1]).cumsum(axis=1)
    model = quick("lif-recurrent", x[:100], y[:100], task="regression", epochs=30)
    assert r2_score(y[100:].ravel(), so.predict(model, x[100:]).ravel()) > 0.7


@pytest.mark.parametrize("preset", ["lif-dense", "order"])
def test_class_weights_move_the_boundary(preset):
    rng = np.random.default_rng(0)
    y = (np.arange(1200) % 10 == 0).astype(int)
    x = rng.normal(size=(1200, 4)) + y[:, None] * [1, -1, 0, 0]
    plain, balanced = (
        so.predict(quick(preset, x[:600], y[:600], class_weights=weights), x[600:])[y[600:] == 1]
        for weights in ("none", "balanced")
    )
    assert np.mean(balanced == 1) > max(0.55, np.mean(plain == 1) + 0.2)


def test_the_loss_is_torchs_cross_entropy(trained):
    rng = np.random.default_rng(0)
    scores, targets = rng.normal(size=(9, 10)).astype(np.float32), rng.integers(10, size=9)
    tensors = torch.tensor(scores), torch.tensor(targets)
    truth = torch.nn.functional.cross_entropy(*tensors, reduction="none", label_smoothing=0.05)
    for given in ((scores, targets), tensors):
        assert np.allclose(loss_of(trained).terms(*given), truth, atol=1e-6)


def test_the_rate_penalty_saves_spikes(digits):
    free, thrifty = (
        so.report(quick("lif-dense", digits[0][:400], rate_penalty=penalty, epochs=8), digits[1])
        for penalty in (0, 30)
    )
    assert thrifty.spikes < 0.85 * free.spikes


def test_own_validation_and_augmentation(digits):
    seen = []

    def augment(x):
        seen.append(len(x))
        return x

    model = quick("lif-dense", digits[0][:300], validation=digits[1], augment=augment)
    assert sum(seen) == 3 * 300
    best = min(model.provenance["history"], key=lambda record: record["validation_loss"])
    assert so.run(model, digits[1]).accuracy == best["validation_accuracy"]
    blank = quick("lif-dense", digits[0][:300], augment=np.zeros_like)
    assert so.run(blank, digits[1]).accuracy < 0.4


def test_labels_move_with_their_steps():
    training = so.Training(time_shift=0.3, time_stretch=0.3)
    spec = so.Spec([so.Integrator()], 20, readout=so.ValueReadout("each"), training=training)
    targets, lengths = np.tile(np.arange(1, 21), (50, 1)), np.arange(50) % 10 + 11
    batch = Batch(targets[..., None].astype(np.float32), targets, np.ones((50, 20)), lengths)
    moved = augmented(batch, spec, np.random.default_rng(0))
    assert np.array_equal(moved.inputs[..., 0], moved.targets * moved.weights)
    assert (moved.inputs.max(axis=(1, 2)) <= lengths).all()
    assert len(np.unique(moved.inputs[:, 5])) > 5


@pytest.mark.parametrize("preset", ["lif-dense", "lif-conv", "order", "order-series"])
def test_no_preset_takes_time_for_features_unasked(preset):
    with pytest.raises(so.DataError, match=r"lif-recurrent.*first_axis=space"):
        quick(preset, *pulses(20))


def test_the_first_axis_can_be_named():
    time, space = (quick("lif-dense", *pulses(20), first_axis=axis) for axis in ("time", "space"))
    assert (time.spec.encoded_shape, space.spec.encoded_shape) == ((2,), (20, 2))


@pytest.mark.parametrize("preset", ["stdp-images", "lif-conv"])
@pytest.mark.filterwarnings("ignore:layer 'conv")
def test_pixels_in_a_table_given_their_shape(cli, digits, preset):
    header = ",".join(["label", *(f"pixel{n}" for n in range(64))])
    for name, part in (("a.csv", digits[0][:400]), ("b.csv", digits[1])):
        np.savetxt(name, np.c_[part.y, part.x], "%d", ",", header=header, comments="")
    smaller = "conv1.maps=32" if preset == "stdp-images" else "epochs=6"
    sets = ["--set", "input_shape=[8,8]", "--set", smaller]
    facts = cli("train", preset, "a.csv", "--test", "b.csv", "-o", "m.h5", *sets)
    assert facts["test_accuracy"] > 0.85
    assert (facts["label_column"], len(facts["columns"])) == ("label", 64)
    assert so.load("m.h5").label_column == "label"


def test_delays_are_learned_and_stored_as_whole_steps():
    """The target is the sum of three smooth signals, which lag by known numbers of steps."""
    lags, noise = [1, 4, 7], np.random.default_rng(0).normal(size=(64, 60, 3))
    x = gaussian_filter1d(noise, 3, axis=1)
    y = sum(np.pad(x[..., n], ((0, 0), (lag, 0)))[:, :60] for n, lag in enumerate(lags))
    layers = [so.ChannelDelay(8, learn=True, name="wait"), so.Dense(1), so.Integrator(0.0)]
    spec = so.Spec(layers, 60, encoder=so.Sequences(), readout=so.ValueReadout("each"))
    model = so.train(spec, x, y, task="regression", epochs=40, batch_size=8, learning_rate=0.03)
    assert model.weights["wait.steps"].tolist() == lags
    assert so.run(model, x, y).r2 > 0.99


def test_the_last_epochs_can_go_without_random_changes(monkeypatch):
    changed, ends = [], []
    monkeypatch.setattr(feed, "augmented", lambda batch, *_: changed.append(batch) or batch)
    settings = {"epochs": 4, "batch_size": 8, "plain_share": 0.5}
    quick("lif-recurrent", *pulses(16), on_epoch=lambda _: ends.append(len(changed)), **settings)
    assert ends == [2, 4, 4, 4]
