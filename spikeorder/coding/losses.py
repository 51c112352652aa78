"""What a model's outputs are for: each task's targets, loss, answers and scores.

The loss is written once, for NumPy arrays and torch tensors alike.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import device, is_torch_array

from spikeorder.base.arrays import Array, Tensor, namespace
from spikeorder.base.errors import DataError
from spikeorder.base.spikes import Spikes
from spikeorder.coding.readouts import UNDECIDED, class_scores, classify, model_scores, scores_after
from spikeorder.data.labels import class_indices, is_missing, unknown
from spikeorder.spec.model import Model

#: The target of a sample or step that does not count, and of a label that the model lacks.
IGNORED, UNKNOWN = -1, -3
#: With `earliness`, the answer is scored at most so many times, evenly spread over a sample.
MOST_CUTS = 8


@dataclass(frozen=True, eq=False)
class Loss:
    """A task. Its arrays have an axis for the samples, and one for the steps if each has a label.

    `lengths` holds the steps that each sample fills, or is None if all of them are filled.
    """

    model: Model

    def targets(self, y: Array, lengths: Array | None = None) -> Array:
        """The user's labels as what `terms` compares the scores with."""
        raise NotImplementedError

    def weights(self, targets: Array) -> Array:
        """How much each target counts, among the `targets` of the whole training set."""
        raise NotImplementedError

    def terms(self, scores: Tensor, targets: Tensor) -> Tensor:
        """The loss of each target. It is finite for those that do not count, too."""
        raise NotImplementedError

    def terms_of(
        self, arrays: Mapping[str, Tensor], output: Tensor, targets: Tensor, lengths: Tensor
    ) -> Tensor:
        """`terms`, from the last layer's output and the readout's `arrays`.

        The share `earliness` of each is the mean loss of the answers on the way to the last one.
        """
        readout, share = self.model.spec.readout, self.model.spec.training.earliness
        assert readout is not None
        xp, cuts = namespace(output), min(output.shape[1], MOST_CUTS)
        if not share or self.each_step or cuts == 1:
            return self.terms(class_scores(readout, arrays, output, lengths), targets)
        if lengths is None:
            lengths = xp.full((len(output),), output.shape[1], device=device(output))
        ends = (lengths[:, None] * xp.arange(1, cuts + 1, device=device(output)) - 1) // cuts + 1
        scores = scores_after(readout, arrays, output, ends)
        terms = self.terms(scores, xp.stack([targets] * cuts, axis=1))
        return (1 - share) * terms[:, -1] + share * xp.mean(terms[:, :-1], axis=1)

    def answers(self, output: Spikes, lengths: Array | None = None) -> Array:
        """The last layer's output as an answer for each target, in the targets' own terms."""
        raise NotImplementedError

    def labels(self, answers: Array) -> Array:
        """Answers in the user's terms."""
        raise NotImplementedError

    def within(self, answers: Array) -> Array:
        """Which samples or steps lie before their sequence's end."""
        raise NotImplementedError

    def scores(self, answers: Array, targets: Array) -> dict[str, Any]:
        """How good the answers are, by the names that `Result` uses."""
        raise NotImplementedError

    def metrics(self, answers: Array, y: Array | None) -> dict[str, Any]:
        """`scores` for the user's labels, if there are any."""
        if y is None:
            return {}
        targets = self.targets(y)
        if answers.shape != targets.shape:
            raise DataError(
                f"the labels have shape {y.shape}, but the model gives {self.labels(answers).shape}"
            )
        return self.scores(answers, targets)

    @property
    def each_step(self) -> bool:
        return bool(self.model.spec.readout and self.model.spec.readout.each_step)

    def _counted(self, y: Array, lengths: Array | None) -> Array:
        ignored = self.model.spec.training.ignore_label
        return labels_that_count(y, ignored, lengths if self.each_step else None)


class Classification(Loss):
    """The cross-entropy of class scores. A target or an answer is the index of a class."""

    def targets(self, y: Array, lengths: Array | None = None) -> Array:
        if y.ndim != 1 + self.each_step:
            wanted = "each step" if self.each_step else "each sample, not one-hot rows"
            raise DataError(f"the labels have shape {y.shape}; give one label for {wanted}")
        assert self.model.labels is not None
        found = class_indices(self.model.labels, y.ravel()).reshape(y.shape)
        return np.where(self._counted(y, lengths), np.where(found < 0, UNKNOWN, found), IGNORED)

    def weights(self, targets: Array) -> Array:
        classes, given = self.model.spec.classes or 0, self.model.spec.training.class_weights
        if given == "balanced":
            own = 1 / np.bincount(targets[targets >= 0], minlength=classes).clip(1)
        else:
            own = np.ones(classes) if given == "none" else np.array(given)
        if len(own) != classes or not own.any():
            raise DataError(f"class_weights: give one for each of the {classes} classes, not all 0")
        weights = own[targets.clip(0)] * (targets >= 0)
        return (weights / weights[targets >= 0].mean()).astype(np.float32)

    def terms(self, scores: Tensor, targets: Tensor) -> Tensor:
        xp, smoothing = namespace(scores), self.model.spec.training.label_smoothing
        if is_torch_array(scores):
            logs = scores.log_softmax(-1)
        else:
            logs = scores - scores.max(axis=-1, keepdims=True)
            logs -= np.log(np.exp(logs).sum(axis=-1, keepdims=True))
        true = xp.take_along_axis(logs, targets.clip(0)[..., None], axis=-1)[..., 0]
        return -(1 - smoothing) * true - smoothing * xp.mean(logs, axis=-1)

    def answers(self, output: Spikes, lengths: Array | None = None) -> Array:
        found = classify(self.model, output, lengths)
        if self.each_step and lengths is not None:
            found[np.arange(found.shape[1]) >= lengths[:, None]] = IGNORED
        return found

    def labels(self, answers: Array) -> Array:
        known = self.model.labels
        assert known is not None
        labels = known[answers.clip(0)]
        if answers.min() >= 0:
            return labels
        if known.dtype.kind in "biu":
            return np.where(answers < 0, min(int(known.min()), 0) - 1, labels.astype(np.int64))
        return np.where(answers < 0, np.nan if known.dtype.kind == "f" else "", labels)

    def within(self, answers: Array) -> Array:
        return answers != IGNORED

    def scores(self, answers: Array, targets: Array) -> dict[str, Any]:
        right = (answers == targets)[(targets != IGNORED) & self.within(answers)]
        return {"accuracy": float(right.mean())} if len(right) else {}

    def metrics(self, answers: Array, y: Array | None) -> dict[str, Any]:
        found = super().metrics(answers, y)
        found["undecided"] = int(np.count_nonzero(answers == UNDECIDED))
        if y is not None and (lacking := (self.targets(y) == UNKNOWN) & self.within(answers)).any():
            assert self.model.labels is not None
            found["unknown_labels"] = unknown(self.model.labels, y[lacking])
        return found


class Regression(Loss):
    """The squared error of outputs, on a last axis of targets. Each target is standardised."""

    def targets(self, y: Array, lengths: Array | None = None) -> Array:
        offset, scale = self._scaling()
        values = as_values(y, self.each_step)
        if values.ndim != 2 + self.each_step or values.shape[-1] != len(scale):
            each = "step" if self.each_step else "sample"
            raise DataError(f"the targets have shape {y.shape}; give {len(scale)} for each {each}")
        counted = self._counted(y, lengths).reshape(values.shape)
        return np.where(counted, (values - offset) / scale, np.nan).astype(np.float32)

    def weights(self, targets: Array) -> Array:
        return (~np.isnan(targets)).astype(np.float32)

    def terms(self, scores: Tensor, targets: Tensor) -> Tensor:
        xp = namespace(scores)
        return (scores - xp.where(xp.isnan(targets), xp.zeros_like(targets), targets)) ** 2

    def answers(self, output: Spikes, lengths: Array | None = None) -> Array:
        found = np.concatenate(list(model_scores(self.model, output, lengths)))
        if self.each_step and lengths is not None:
            found[np.arange(found.shape[1]) >= lengths[:, None]] = np.nan
        return found

    def labels(self, answers: Array) -> Array:
        offset, scale = self._scaling()
        values = answers * scale + offset
        return values[..., 0] if len(scale) == 1 else values

    def within(self, answers: Array) -> Array:
        return ~np.isnan(answers[..., 0])

    def scores(self, answers: Array, targets: Array) -> dict[str, Any]:
        targets = np.where(np.isnan(answers), np.nan, targets)
        errors, truth = (
            np.ma.masked_invalid(each.reshape(-1, each.shape[-1]).astype(float))
            for each in (answers - targets, targets)
        )
        if not truth.count():
            return {}
        squares = np.square(errors).mean(axis=0)
        # A target that never varies has no R², and is left out of the mean.
        explained = 1 - squares / truth.var(axis=0)
        return {
            "r2": float(explained.mean()) if explained.count() else None,
            "rmse": float(np.sqrt((squares * self._scaling()[1] ** 2).mean())),
        }

    def _scaling(self) -> tuple[Array, Array]:
        own = self.model.own("readout")
        return own["target_offset"].astype(float), own["target_scale"].astype(float)


def loss_of(model: Model) -> Loss:
    return (Regression if model.spec.training.task == "regression" else Classification)(model)


def labels_that_count(y: Array, ignore_label: object, lengths: Array | None) -> Array:
    """Which are there and are not `ignore_label`. A step's must also lie within its `lengths`."""
    counted = ~is_missing(y)
    if ignore_label is not None:
        counted &= class_indices(np.array([ignore_label]), y.ravel()).reshape(y.shape) != 0
    if lengths is not None:
        counted = (counted.T & (np.arange(y.shape[1])[:, None] < lengths)).T
    return counted


def as_values(y: Array, each_step: bool) -> Array:
    """Targets as float64, with a last axis even if there is one target."""
    try:
        if y.dtype.kind in "UT":
            y = np.where(is_missing(y), "nan", np.strings.replace(y, ",", "."))
        values = y.astype(float)
    except ValueError as error:
        raise DataError(f"regression needs numbers as its targets: {error}") from None
    if np.isinf(values).any():
        raise DataError("a target is infinite; mend or remove its sample")
    return values[..., None] if values.ndim == 1 + each_step else values
