"""A linear support vector machine as the readout. Memory does not grow with the samples."""

from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from spikeorder.base.arrays import Array
from spikeorder.base.errors import SpecError
from spikeorder.coding.losses import loss_of
from spikeorder.spec.model import Model
from spikeorder.training.job import Job
from spikeorder.training.readouts import linear_arrays, readout_features

#: It passes over the samples until it has made about this many updates.
UPDATES = 300_000
#: The step for samples of unit length, and the penalty on the weights' square, for one sample.
RATE, PENALTY = 0.3, 0.5
#: The weights decay, and are added to their average, after at most this many samples.
BLOCK = 256


def fit_svm(model: Model, job: Job) -> Model:
    """By averaged gradient steps on a squared hinge, with the features kept in a temporary file."""
    from spikeorder.engine.kernels.hinge import descend_hinge
    from spikeorder.engine.kernels.race import padded

    arrays, samples = linear_arrays(model), len(job.targets)
    if "embedding" in arrays:
        raise SpecError("method 'svm' fits no embedding; use 'closed-form' or 'gradient'")
    classes, width = arrays["weight"].shape
    epochs = int(np.clip(UPDATES // samples, 5, 100))
    order = np.random.default_rng(job.seed).permutation(samples)
    targets, shares = job.targets[order], loss_of(model).weights(job.targets)[order]
    # The last row is the bias.
    weight = padded(np.zeros((width + 1, classes), np.float32), 0, np.float32)
    total, blocks = np.zeros_like(weight), 0
    with TemporaryFile() as file:
        scale = _scale(_store(model, job, order, file) / samples)
        for epoch in range(epochs):
            for part, *block in _stored(file, samples):
                rates = (RATE * shares[part]).astype(np.float32)
                descend_hinge(*block, scale, targets[part], rates, weight)
                decay = RATE * PENALTY * len(rates) / samples / min(epochs / 5, 10)
                weight[:-1] *= np.float32(1 - decay)
                if epoch:
                    total += weight
                    blocks += 1
    mean = total[:, :classes] / blocks
    return model.with_weights({"readout.weight": mean[:-1].T * scale, "readout.bias": mean[-1]})


def _scale(squares: Array) -> Array:
    """A factor for each feature, from the means of their squares."""
    if not squares.any():
        return np.ones(len(squares), np.float32)
    # Rare features go half way to the size of common ones, or they would hardly be learned.
    scale = (squares + 0.1 * squares.mean()) ** -0.25
    # With samples of unit length on average, one step size suits any data.
    return (scale / np.sqrt((squares * scale**2).sum())).astype(np.float32)


def _store(model: Model, job: Job, order: Array, file: IO[bytes]) -> Array:
    """Write the features as blocks of sparse rows. Gives the sum of squares of each."""
    from scipy.sparse import vstack

    waiting, done, squares = [], 0, np.zeros(1)
    for values, targets in readout_features(model, job, order, sparse=True):
        waiting.append(values)
        done += len(targets)
        if done == len(order) or sum(each.shape[0] for each in waiting) >= BLOCK:
            block, waiting = vstack(waiting, "csr"), []
            squares = squares + np.bincount(block.indices, np.square(block.data), block.shape[1])
            for part in (block.indptr, block.indices, block.data):
                np.save(file, part)
    return squares


def _stored(file: IO[bytes], samples: int) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Each block's samples, and its rows as `starts`, `index` and values."""
    done = file.seek(0)
    while done < samples:
        starts, index, values = (np.load(file) for _ in range(3))
        yield slice(done, done := done + len(starts) - 1), starts, index, values
