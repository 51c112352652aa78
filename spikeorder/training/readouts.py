"""Fitting the readout alone. The network runs over the data once."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from spikeorder.base.arrays import Array
from spikeorder.base.errors import SpecError
from spikeorder.base.progress import progress_bar
from spikeorder.coding.encoders.samples import encode_with_lengths
from spikeorder.coding.losses import loss_of
from spikeorder.coding.readouts import features, pieces, sparse_features
from spikeorder.engine.backend import lower
from spikeorder.engine.runner import batches
from spikeorder.spec.model import Model
from spikeorder.training.discriminant import Discriminant
from spikeorder.training.job import Job
from spikeorder.training.ridge import ridge

#: Ridge regression sees a random choice of the samples, with about this many values at most.
RIDGE_VALUES = 2**25


def fit_discriminant(model: Model, job: Job) -> Model:
    """In closed form."""
    arrays = linear_arrays(model)
    width = arrays.get("embedding", arrays["weight"]).shape[1]
    discriminant = Discriminant(len(arrays["weight"]), width)
    # In the order of the classes, each part touches only a few of their sums.
    for values, targets in readout_features(model, job, np.argsort(job.targets, kind="stable")):
        discriminant.add(values, targets)
    solved = discriminant.solve(len(arrays["embedding"]) if "embedding" in arrays else None)
    # A class's weight multiplies its prior.
    totals = np.bincount(job.targets, loss_of(model).weights(job.targets), len(solved["bias"]))
    solved["bias"] += np.log(totals.clip(1e-9) / discriminant.counts.clip(1e-9))
    return model.with_weights({f"readout.{name}": array for name, array in solved.items()})


def fit_ridge(model: Model, job: Job) -> Model:
    """Regression in closed form. Its penalty is chosen by leaving one sample out."""
    arrays = linear_arrays(model)
    width = arrays.get("embedding", arrays["weight"]).shape[1]
    whole = np.flatnonzero(~np.isnan(job.targets).any(axis=1))
    chosen = np.random.default_rng(job.seed).permutation(whole)[: max(4096, RIDGE_VALUES // width)]
    values = np.concatenate([each for each, _ in readout_features(model, job, chosen)], dtype="f4")
    if "embedding" in arrays:
        values = values @ arrays["embedding"].T
    alike, everyone = np.zeros(values.shape[1], int), np.ones(len(chosen))
    fitted = ridge(values, job.targets[chosen], everyone, alike, everyone)
    bias = fitted.intercept - fitted.weight @ fitted.centre
    return model.with_weights({"readout.weight": fitted.weight, "readout.bias": bias})


def linear_arrays(model: Model) -> dict[str, Array]:
    if "readout.weight" not in model.weights:
        raise SpecError("the readout has no weights to fit; use another, or method 'gradient'")
    return model.own("readout")


def readout_features(
    model: Model, job: Job, order: Array, sparse: bool = False
) -> Iterator[tuple[Any, Array]]:
    """The readout's features and the targets, of the samples in that order, a part at a time.

    With `sparse`, the features come as a SciPy matrix.
    """
    spec, arrays = model.spec, model.own("readout")
    assert spec.readout is not None
    read = sparse_features if sparse else features
    with (
        lower(model) as runner,
        progress_bar(job.progress, "readout", len(order), " samples") as bar,
    ):
        for part in batches(spec, len(order), spec.output):
            inputs, lengths = encode_with_lengths(model, job.samples[order[part]])
            output = runner.run(inputs).raw[spec.output]
            for some in pieces(model, output):
                own = None if lengths is None else lengths[some]
                values = read(spec.readout, arrays, output[some], own)
                yield values, job.targets[order[part][some]]
                bar.update(values.shape[0])
