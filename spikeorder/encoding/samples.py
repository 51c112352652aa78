"""Checks a model's samples, and hands them to its encoder."""

from math import prod
from typing import Any

import numpy as np

from spikeorder.arrays import Array, snap
from spikeorder.data.dataset import as_samples, require_finite
from spikeorder.encoding import currents
from spikeorder.errors import DataError
from spikeorder.model import Model
from spikeorder.runner import as_spikes
from spikeorder.spec.encoders import Currents, SpikeFrames
from spikeorder.spikes import Spikes


def encode(model: Model, x: Any) -> Spikes:
    """Samples as the network's input: (samples, steps, *shape). A held current has one step."""
    return encode_checked(model, conform(model, x))


def encode_checked(model: Model, x: Array) -> Spikes:
    """`encode`, for samples that `conform` has passed."""
    encoder = model.spec.encoder
    if isinstance(encoder, Currents):
        return currents.encode(encoder, model.own("encoder"), x)
    return as_spikes(x) if isinstance(encoder, SpikeFrames) else snap(x.astype(np.float64))


def fit_encoder(model: Model, x: Array) -> Model:
    """The model with its encoder fitted to training samples."""
    encoder = model.spec.encoder
    arrays = currents.fit(encoder, x) if isinstance(encoder, Currents) else {}
    return model.with_weights({f"encoder.{name}": array for name, array in arrays.items()})


def conform(model: Model, x: Any) -> Array:
    """The samples in the model's input shape, or an error that says why they do not fit."""
    x, wanted = as_samples(x), model.spec.input_shape or ()
    given = x.shape[1:]
    same_axes = [n for n in given if n != 1] == [n for n in wanted if n != 1]
    if not (same_axes or given == (prod(wanted),)):
        hint = "; for one sample, pass x[None]" if x.shape == wanted else ""
        raise DataError(f"each sample has shape {given}, but the model takes {wanted}{hint}")
    require_finite(x, model.columns)
    return x.reshape(len(x), *wanted)
