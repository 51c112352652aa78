"""What the user's labels make of a model: its classes or targets, and each sample's target."""

from dataclasses import replace

import numpy as np

from spikeorder.base.arrays import Array
from spikeorder.base.errors import DataError, SpecError
from spikeorder.coding.losses import UNKNOWN, as_values, labels_that_count, loss_of
from spikeorder.data.dataset import Dataset
from spikeorder.data.labels import classes_of, is_missing
from spikeorder.spec.encoders import Frames, Sequences
from spikeorder.spec.model import Model
from spikeorder.spec.network import Spec
from spikeorder.spec.readouts import RateReadout, ValueReadout
from spikeorder.spec.training import Training

NO_LABELS = (
    "training needs labels: an array 'y', a folder for each class, a column 'label', or --label "
    "to name the column (first, last or a number, if the table has no header)"
)


def labels_each_step(data: Dataset) -> bool:
    """Whether the labels have an axis as long as the samples' time."""
    if data.y is None or data.y.ndim < 2 or len(data.x.shape) < 2:
        return False
    return data.y.shape[1] == data.x.shape[-1 if data.time_last else 1]


def find_classes(data: Dataset, settings: Training, stated: int | None) -> Array | None:
    """The distinct labels, if there are classes. `stated` is their number, if the user gave it."""
    if data.y is None or settings.task == "regression":
        return None
    if data.y.ndim > 1 and not labels_each_step(data):
        raise DataError(
            f"the labels have shape {data.y.shape}; give one label for each sample or each step, "
            "not one-hot rows, or set task=regression"
        )
    y = data.y[_counted(data, settings)]
    distinct = np.unique(y)
    if stated == len(distinct) > 1 and distinct.dtype.kind in "iuf":
        return distinct
    return classes_of(y, data.continuous)


def with_targets(spec: Spec, data: Dataset, classes: Array | None, seed: int) -> Model:
    """An untrained model whose outputs stand for these classes, or for the data's targets."""
    if data.y is None:
        raise DataError(NO_LABELS)
    if spec.readout is None:
        raise SpecError(
            "spec, field 'readout': missing; training needs one, such as type = \"rate\""
        )
    each_step = labels_each_step(data) and isinstance(spec.encoder, Frames | Sequences)
    if each_step:
        if not isinstance(spec.readout, RateReadout) or getattr(spec.encoder, "pool", 1) > 1:
            raise SpecError(
                "a label for each step needs the readout 'values' and encoder.pool=1; use the "
                "preset 'lif-recurrent'"
            )
        spec = replace(spec, readout=ValueReadout("each"))
    arrays = {} if classes is not None else _standardising(data, spec.training, each_step)
    count = len(arrays["readout.target_scale"] if classes is None else classes)
    if spec.classes not in (None, count):
        raise SpecError(f"spec, field 'classes': the data has {count}; leave the field out")
    model = Model.create(replace(spec, classes=count), seed)
    return replace(model, weights={**model.weights, **arrays}, labels=classes)


def targets_of(model: Model, data: Dataset) -> Array:
    """What each sample, or each of its steps, must give. Empty if the model has no readout."""
    if model.spec.readout is None:
        return np.empty(0, int)
    if data.y is None:
        raise DataError(NO_LABELS)
    targets = loss_of(model).targets(data.y, data.lengths)
    if targets.dtype.kind == "i" and (targets == UNKNOWN).any():
        label = data.y[targets == UNKNOWN][0]
        raise DataError(f"the label '{label}' is not one of the model's classes")
    return targets


def without_ignored(data: Dataset, settings: Training) -> Dataset:
    """The samples that have a label which counts."""
    if data.y is None:
        return data
    if data.y.ndim == 1 and (missing := is_missing(data.y)).any():
        raise DataError(f"sample {missing.argmax() + 1} has no label; add one or remove the sample")
    kept = _counted(data, settings).reshape(len(data), -1).any(axis=1)
    if not kept.any():
        raise DataError("every label is missing or is ignore_label; there is nothing to learn")
    return data if kept.all() else data[np.flatnonzero(kept)]


def _counted(data: Dataset, settings: Training) -> Array:
    lengths = data.lengths if labels_each_step(data) else None
    return labels_that_count(data.y, settings.ignore_label, lengths)


def _standardising(data: Dataset, settings: Training, each_step: bool) -> dict[str, Array]:
    values = as_values(data.y, each_step)
    ignored = ~_counted(data, settings).reshape(values.shape)
    rows = np.ma.array(values, mask=ignored).reshape(-1, values.shape[-1])
    spread = rows.std(axis=0).filled(0)
    return {
        "readout.target_offset": rows.mean(axis=0).filled(0),
        "readout.target_scale": np.where(spread > 0, spread, 1),
    }
