"""Running a model on data: encode, simulate, read out."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

from spikeorder.arrays import Array
from spikeorder.backend import Backend, lower
from spikeorder.data.labels import class_indices
from spikeorder.encoding.samples import conform, encode_checked
from spikeorder.errors import SpecError
from spikeorder.files import PathLike
from spikeorder.model import Model
from spikeorder.progress import progress_bar
from spikeorder.readout import classify
from spikeorder.runner import Activity, Record, Runner, batches, recorded
from spikeorder.sources import as_dataset
from spikeorder.spikes import Spikes


@dataclass(frozen=True, eq=False)
class Result:
    """What `run` found. `labels` needs a readout, and `accuracy` needs true labels as well."""

    samples: int
    seconds: float
    labels: Array | None
    accuracy: float | None
    activity: Activity

    @property
    def spikes(self) -> dict[str, Array]:
        return self.activity.spikes

    @property
    def membranes(self) -> dict[str, Array]:
        return dict(self.activity.membranes)


def run(
    model: Model,
    x: Any,
    y: Any = None,
    *,
    backend: str | Backend = "native",
    record: Record = None,
    membranes: bool = False,
    output: PathLike | None = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Run samples, or a file of them, through a model.

    `record` names the layers to keep, or is "all"; the default is the last. With `output` they go
    to that HDF5 file as they are made, and not into the result. `options` go to the backend.
    """
    start = perf_counter()
    data = as_dataset(x, y, model)
    samples, spec = conform(model, data.x), model.spec
    names = recorded(spec, record)
    kept, classes = [], []
    with ExitStack() as stack:
        runner = stack.enter_context(lower(model, backend, **options))
        bar = stack.enter_context(progress_bar(progress, "run", len(samples), " samples"))
        if output is not None:
            from spikeorder_export.spike_file import SpikeWriter

            writer = stack.enter_context(SpikeWriter(output, model))
        for activity in simulate(runner, samples, [*names, spec.output], membranes):
            if spec.readout is not None:
                classes.append(classify(model, activity.raw[spec.output]))
            if output is None:
                kept.append(activity.only(names))
            else:
                writer.append(activity.only(names))
            bar.update(len(activity.raw[spec.output]))
    labels = accuracy = None
    if classes and model.labels is not None:
        found = np.concatenate(classes)
        labels = model.labels[found]
        if data.y is not None:
            accuracy = float(np.mean(found == class_indices(model.labels, data.y)))
    activity = Activity.join(kept) if kept else Activity({})
    return Result(len(samples), perf_counter() - start, labels, accuracy, activity)


def predict(model: Model, x: Any, *, backend: str | Backend = "native") -> Array:
    """The label of each sample, as the labels were written in training."""
    if model.spec.readout is None:
        raise SpecError(
            "this model has no readout, so it gives no labels; use run() for its spikes"
        )
    labels = run(model, x, backend=backend, record=()).labels
    assert labels is not None
    return labels


def encoded(model: Model, samples: Array) -> Iterator[Spikes]:
    """The network's inputs, a batch at a time, for samples that `conform` has passed."""
    for part in batches(model.spec, len(samples)):
        yield encode_checked(model, samples[part])


def simulate(
    runner: Runner, samples: Array, record: Record = None, membranes: bool = False
) -> Iterator[Activity]:
    for inputs in encoded(runner.model, samples):
        yield runner.run(inputs, record, membranes=membranes)
