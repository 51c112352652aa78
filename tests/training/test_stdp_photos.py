"""The parts that colour and large images need: whitening, patches, and the racing kernel."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, ndimage
from sklearn.datasets import load_sample_images

import spikeorder as so
from spikeorder.engine.activity import Request
from spikeorder.engine.native.event_stages import EventConv
from spikeorder.engine.native.stages import Pass
from spikeorder.testing import reference
from spikeorder.training.patches import patch_batches

pytestmark = pytest.mark.filterwarnings("ignore:layer 'conv")


def crops(count, side, columns, seed=0):
    """Squares from a range of columns of scikit-learn's two photos, which are the classes."""
    rng, photos, y = np.random.default_rng(seed), load_sample_images().images, np.arange(count) % 2
    corners = rng.integers((0, columns[0]), (427 - side, columns[1] - side), (count, 2))
    x = [photos[n][i : i + side, j : j + side] for n, (i, j) in zip(y, corners, strict=True)]
    return so.Dataset(np.stack(x), y)


def encoder_of(x, encoder):
    return so.fit_encoder(so.Model.create(so.Spec([so.Neuron()], 5, x.shape[1:], None, encoder)), x)


def test_the_whitening_filter_is_that_of_the_true_covariance():
    noise = np.random.default_rng(0).standard_normal((8, 90, 91))
    # Each pixel shares half of its variance with its left and its right neighbour.
    found = encoder_of(noise[..., 1:] + noise[..., :-1], so.Whitened(kernel=3, floor=0.2))
    covariance = np.kron(np.eye(3), linalg.toeplitz([1, 0.5, 0]))
    truth = linalg.inv(linalg.sqrtm(covariance + 0.2 * np.eye(9)))[4]
    np.testing.assert_allclose(found.weights["encoder.filter"].ravel(), truth, atol=0.03)


@pytest.mark.parametrize("shrink", [1, 3])
def test_whitened_spikes_are_the_filtered_images_ranks(shrink):
    x = crops(4, 32, (0, 640)).x
    model = encoder_of(x, so.Whitened(shrink=shrink))
    spikes = np.asarray(so.encode(model, [x[0], 3.0 * x[0] - 40, np.full(x[0].shape, 0.3)]))
    edges = range(0, 32, shrink)
    small = np.array([[x[0, i:, j:][:shrink, :shrink].mean((0, 1)) for j in edges] for i in edges])
    planes = np.moveaxis(small - small.mean(), 2, 0)
    on = np.array(
        [
            sum(ndimage.correlate(*pair, mode="nearest") for pair in zip(planes, taps, strict=True))
            for taps in model.weights["encoder.filter"]
        ]
    )
    contrast = np.concatenate([on, -on])
    fired = contrast > 0.1 * contrast.max()
    np.testing.assert_array_equal(spikes[0].sum(0), fired)
    assert (np.diff(spikes[0].argmax(0)[fired][np.argsort(-contrast[fired])]) >= 0).all()
    assert np.array_equal(spikes[0], spikes[1]) and not spikes[2].any()


@pytest.mark.parametrize("seed", range(12))
def test_racing_maps_give_the_literal_spikes(seed):
    rng = np.random.default_rng(seed)
    kernel, padding = [(3, 1), ((2, 4), (1, 0)), (5, 4), (1, 0)][seed % 4]
    conv = so.Conv2d([64, 65, 90][seed % 3], kernel, padding=padding, bias=False)
    neuron = so.Neuron(compare=[">", ">="][seed % 2], inhibition="silence", fire_once=seed > 8)
    model = so.Model.create(so.Spec([conv, neuron], 5, (5, 3, 6, 7), encoder=so.SpikeFrames()))
    # Quarters make potentials tie with each other and with the thresholds.
    ranges = {"conv1.weight": (-2, 4), "neuron1.threshold": (2, 9)}
    model = model.with_weights(
        {key: rng.integers(*ends, model.weights[key].shape) / 4 for key, ends in ranges.items()}
    )
    inputs = rng.random((4, 5, 3, 6, 7)) < np.reshape([0.15, 0, 0.02, 0.6], (4, 1, 1, 1, 1))
    truth = reference(model, inputs).spikes["neuron1"]
    assert truth.any() and EventConv(model, *model.spec.nodes).races
    with so.lower(model) as runner:
        for stream in (False, True):
            np.testing.assert_array_equal(
                runner.run(inputs, stream=stream).spikes["neuron1"], truth
            )


@pytest.mark.parametrize("scale", [1, 40])
def test_steps_before_any_map_can_fire_are_skipped_without_changing_a_spike(scale):
    rng = np.random.default_rng(scale)
    layers = [so.Conv2d(130, 5, bias=False), so.Neuron(inhibition="silence")]
    model = so.Model.create(so.Spec(layers, 12, (12, 2, 9, 9), encoder=so.SpikeFrames()))
    # At the larger scale the sums round, and so depend on which steps are added together.
    weight = scale * rng.uniform(0.9, 1, (130, 2, 5, 5))
    threshold = scale * rng.uniform(9, 10, 130)
    model = model.with_weights({"conv1.weight": weight, "neuron1.threshold": threshold})
    inputs = rng.random((6, 12, 2, 9, 9)) < np.linspace(0.01, 0.06, 6).reshape(6, 1, 1, 1, 1)
    stage = EventConv(model, *model.spec.nodes)
    raced, stepped = (
        stage.with_potentials(so.SparseSpikes.of(inputs), Pass(Request(12, (), keep=keep), {}))
        for keep in (False, True)
    )
    truth = reference(model, inputs).spikes["neuron1"]
    assert 0 < truth.sum() < 6 * 25
    np.testing.assert_array_equal(raced[0], truth)
    np.testing.assert_array_equal(np.sort(raced[1]), np.sort(stepped[1]))


def test_each_patch_is_a_window_that_holds_a_spike():
    spikes = np.random.default_rng(0).random((20, 3, 2, 9, 11)) < 0.02
    padded = np.pad(spikes, ((0, 0),) * 3 + ((2, 2), (3, 3)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 4), (3, 4))
    known = {each.tobytes() for each in np.moveaxis(windows, (3, 4), (1, 2)).reshape(-1, 72)}
    found = next(patch_batches(iter([spikes] * 9), (3, 4), 50, np.random.default_rng(0)))
    assert found.shape == (50, 3, 2, 3, 4)
    assert all(patch.any() and patch.tobytes() in known for patch in found)
    assert found.any(axis=(0, 1, 2)).all()


@pytest.mark.parametrize("target", [0.3, 0.7])
def test_thresholds_bring_spikes_to_the_target_time(target):
    x = np.random.default_rng(0).uniform(1, 2, (64, 12, 12))
    conv = so.StdpConv(16, 5, a_plus=1e-4, a_minus=0, doubling=0, theta_plus=0, samples=2000)
    layers = [replace(conv, patches=64, target=target), so.Neuron(inhibition="silence")]
    spec = so.Spec(layers, 20, encoder=so.Latency())
    fired = so.run(so.train(spec, x, progress=False), x).spikes["neuron1"]
    # Patches at the border have fewer inputs and fire late, so whole ones are a little early.
    assert target - 0.2 < (np.nonzero(fired)[1].mean() + 0.5) / 20 < target + 0.03


def test_large_colour_photos_are_shrunk_and_learned_from_patches():
    model = so.train("stdp-images", crops(12, 160, (0, 320)), progress=False, baseline=False)
    assert model.spec.encoded_shape == (6, 80, 80)
    assert model.provenance["stdp"]["conv1"]["convergence"][-1] < 0.01
    assert so.run(model, crops(10, 160, (320, 640))).accuracy >= 0.8
