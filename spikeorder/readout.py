"""The last layer's spikes to class scores, on NumPy arrays and torch tensors alike."""

from collections.abc import Mapping

import numpy as np
from array_api_compat import array_namespace

from spikeorder.arrays import Array, Tensor
from spikeorder.model import Model
from spikeorder.order.features import pairwise
from spikeorder.order.times import first_spike_times
from spikeorder.runner import even_slices
from spikeorder.spec.readouts import RateReadout, Readout
from spikeorder.spikes import Spikes

#: Rates lie in [0, 1]. As logits they need a wider range to express confidence.
RATE_SCALE = 10.0
SCORES_AT_ONCE = 2**22


def features(readout: Readout, arrays: Mapping[str, Tensor], spikes: Tensor) -> Tensor:
    """(samples, features), from spikes of shape (samples, steps, *neurons)."""
    if isinstance(readout, RateReadout):
        xp = array_namespace(spikes)
        counts = xp.sum(spikes, axis=1, dtype=xp.float32)
        return xp.reshape(counts, (len(spikes), -1)) / spikes.shape[1]
    return pairwise(first_spike_times(spikes))


def class_scores(readout: Readout, arrays: Mapping[str, Tensor], spikes: Tensor) -> Tensor:
    """(samples, classes) of logits."""
    values = features(readout, arrays, spikes)
    if isinstance(readout, RateReadout):
        return RATE_SCALE * values
    return values @ arrays["weight"].T + arrays["bias"]


def model_scores(model: Model, spikes: Spikes) -> Array:
    assert model.spec.readout is not None
    return class_scores(model.spec.readout, model.own("readout"), np.asarray(spikes))


def classify(model: Model, spikes: Spikes) -> Array:
    """The index of each sample's class. A tie goes to the first."""
    parts = even_slices(len(spikes), max(1, SCORES_AT_ONCE // (model.spec.classes or 1)))
    return np.concatenate([model_scores(model, spikes[part]).argmax(axis=1) for part in parts])
