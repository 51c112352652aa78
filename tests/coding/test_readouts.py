import numpy as np
import pytest
import torch

from spikeorder.base.spikes import SparseSpikes
from spikeorder.coding.readouts import class_scores, features
from spikeorder.spec.readouts import CountReadout, RateReadout, ValueReadout

VALUES = np.array([[[1, -4], [5, -2], [0, -3]]], np.float32)


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
@pytest.mark.parametrize(
    ("over", "scores"), [("mean", [2, -3]), ("max", [5, -2]), ("last", [0, -3])]
)
def test_real_outputs_are_their_own_scores(kind, over, scores):
    assert class_scores(ValueReadout(over), {}, kind(VALUES)).tolist() == [scores]


def test_values_of_sparse_spikes():
    spikes = SparseSpikes.of(VALUES > 0)
    assert class_scores(ValueReadout("max"), {}, spikes).tolist() == [[1, 0]]


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_several_spikes_in_a_step_all_count(kind):
    counts = kind(np.array([[[200, 0], [100, 3]]], np.uint8))
    assert features(RateReadout(), {}, counts).tolist() == [[150, 1.5]]
    assert np.allclose(features(CountReadout(), {}, counts), np.log([[301, 4]]))


@pytest.mark.parametrize("lengths", [None, np.array([5, 1, 3, 4])])
def test_sparse_spikes_are_scored_by_their_counts(lengths):
    rng = np.random.default_rng(0)
    spikes = rng.random((4, 5, 130, 130)) < np.reshape([0.003, 0.03, 0, 0.9], (4, 1, 1, 1))
    arrays = {"weight": rng.random((6, 130 * 130), "f4"), "bias": rng.random(6, "f4")}
    ends = [5] * 4 if lengths is None else lengths
    counts = np.array([each[:end].sum(0).ravel() for each, end in zip(spikes, ends, strict=True)])
    scores = class_scores(CountReadout(), arrays, SparseSpikes.of(spikes), lengths)
    assert np.allclose(scores, np.log1p(counts) @ arrays["weight"].T + arrays["bias"], rtol=1e-4)
    assert np.array_equal(scores, class_scores(CountReadout(), arrays, spikes, lengths))
