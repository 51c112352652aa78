"""Images as one spike for each strong pixel or edge, the strongest first."""

from collections.abc import Mapping

import numpy as np

from spikeorder.arrays import Array
from spikeorder.encoding.currents import with_maps_first
from spikeorder.kernels.latency import rank_code
from spikeorder.spec.encoders import DifferenceOfGaussians, Latency
from spikeorder.spec.network import Spec
from spikeorder.spikes import SparseSpikes


def fit(spec: Spec, x: Array) -> dict[str, Array]:
    return {}


def encode(spec: Spec, arrays: Mapping[str, Array], x: Array) -> SparseSpikes:
    encoder = spec.encoder
    assert isinstance(encoder, Latency)
    values = np.ascontiguousarray(with_maps_first(x), np.float64)
    if isinstance(encoder, DifferenceOfGaussians):
        values = _on_and_off(values, encoder)
    rows = values.reshape(len(x), -1)
    starts, index = rank_code(rows, np.sort(rows), encoder.cutoff, spec.steps)
    return SparseSpikes((len(x), spec.steps, *values.shape[1:]), starts, index)


def _on_and_off(images: Array, encoder: DifferenceOfGaussians) -> Array:
    from scipy.ndimage import gaussian_filter

    axes = tuple(range(2, images.ndim))
    # A flat image becomes exactly 0, so that rounding in the filters cannot make spikes of it.
    images = images - images.min(axis=axes, keepdims=True)
    centre, surround = (
        gaussian_filter(images, sigma, mode="nearest", truncate=2, axes=axes)
        for sigma in (encoder.centre, encoder.surround)
    )
    return np.concatenate([centre - surround, surround - centre], axis=1)
