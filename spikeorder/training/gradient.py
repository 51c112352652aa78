"""The loop around a backend's gradient steps: schedule, validation, early stopping."""

from collections.abc import Iterator
from dataclasses import replace
from math import cos, isfinite, pi

import numpy as np

from spikeorder.base.arrays import Array, even_slices
from spikeorder.base.errors import SpecError
from spikeorder.base.progress import progress_bar
from spikeorder.coding.losses import loss_of
from spikeorder.coding.readouts import model_scores
from spikeorder.data.dataset import split
from spikeorder.engine.backend import Trainer, Trains, get_backend, lower
from spikeorder.engine.runner import batches, values_per_step
from spikeorder.spec.graph import spans
from spikeorder.spec.model import Model
from spikeorder.training.checkpoints import Checkpoints, Snapshot
from spikeorder.training.feed import Feed
from spikeorder.training.job import Job

#: Fewer samples than this say too little to choose an epoch by, and are better trained on.
LEAST_VALIDATION = 20
MAX_BATCH_VALUES = 2**32
LOOP_DAMPING = 0.2


def descend(model: Model, job: Job) -> Model:
    """Train by surrogate gradients on Norse, and return the epoch that validated best."""
    settings = model.spec.training
    weigh = loss_of(model).weights
    feed = Feed(model, job.samples, job.targets, weigh(job.targets), job.augment)
    fitting, held = _split(job, settings.validation)
    samples, targets = job.validation or (job.samples, job.targets)
    checking = Feed(model, samples, targets, weigh(targets))
    batch = min(settings.batch_size, len(fitting))
    if batch * model.spec.steps * values_per_step(model.spec) > MAX_BATCH_VALUES:
        raise SpecError(
            f"a batch of {batch:,} samples passes the limit of {MAX_BATCH_VALUES:,} values in all "
            "layers and steps; lower batch_size, or use smaller layers"
        )
    checkpoints = Checkpoints(model, job)
    at = checkpoints.first()
    backend = get_backend("norse")
    assert isinstance(backend, Trains)
    trainer = backend.trainer(_damped(model), job.device)
    if at.state:
        trainer.restore(at.state)
    updates = len(even_slices(len(fitting), settings.batch_size))
    total, done = updates * settings.epochs, updates * len(at.history)
    try:
        with progress_bar(job.progress, "train", total, " batches", done) as bar:
            while len(at.history) < settings.epochs and not _stalled(at, settings.patience):
                losses = []
                for loss in _epoch(trainer, feed, fitting, job.seed, len(at.history)):
                    losses.append(loss)
                    bar.update()
                latest = model.with_weights(trainer.weights())
                record = {"epoch": len(at.history) + 1, "loss": float(np.mean(losses))}
                history = [*at.history, record | _validate(latest, checking, held)]
                best = latest if _best_epoch(history) == len(history) else at.best
                at = Snapshot(best, history, trainer.state() if job.checkpoint else {})
                checkpoints.save(at)
                bar.set_postfix(history[-1], refresh=False)
                if job.on_epoch:
                    job.on_epoch(history[-1])
    finally:
        checkpoints.save(at, now=True)
    return at.model()


def _damped(model: Model) -> Model:
    """With a `damping` for feedback, around which the gradient would otherwise grow each step."""
    spec = model.spec
    looped = any(getattr(layer, "recurrent", False) for layer in spec.layers)
    if spec.training.damping or not (looped or any(span.lag for span in spans(spec.nodes))):
        return model
    return replace(model, spec=replace(spec, training=replace(spec.training, damping=LOOP_DAMPING)))


def _split(job: Job, share: float) -> tuple[Array, Array]:
    """The samples to learn from, and those to validate on, which may be of the user's own set."""
    everything = np.arange(len(job.targets))
    if job.validation is not None:
        return everything, np.arange(len(job.validation[1]))
    fitting, held = split(job.targets if job.targets.ndim == 1 else 0 * everything, share, job.seed)
    return (fitting, held) if len(held) >= LEAST_VALIDATION else (everything, held[:0])


def _epoch(trainer: Trainer, feed: Feed, fitting: Array, seed: int, epoch: int) -> Iterator[float]:
    """Make one epoch's steps, yielding each loss."""
    settings = feed.model.spec.training
    # Seeded by the epoch, so that a resumed run draws what an unbroken one would.
    rng = np.random.default_rng([seed, epoch])
    updates = len(even_slices(len(fitting), settings.batch_size))
    plain = settings.epochs - epoch <= round(settings.plain_share * settings.epochs)
    for number, batch in enumerate(feed.epoch(fitting, rng, plain)):
        done = (epoch + number / updates) / settings.epochs
        rate = settings.learning_rate * (1 + cos(pi * done)) / 2
        loss = trainer.step(
            batch.inputs,
            batch.targets,
            rate,
            weights=batch.weights,
            lengths=batch.lengths,
            seed=int(rng.integers(2**62)),
        )
        if not isfinite(loss):
            raise SpecError("training diverged: the loss is not finite; lower learning_rate")
        yield loss


def _validate(model: Model, feed: Feed, held: Array) -> dict[str, float]:
    if not len(held):
        return {}
    loss, (total, weight, right, counted) = loss_of(model), np.zeros(4)
    with lower(model) as runner:
        for part in batches(model.spec, len(held)):
            batch = feed[held[part]]
            output, done = runner.run(batch.inputs).raw[model.spec.output], 0
            for scores in model_scores(model, output, batch.lengths):
                own, done = slice(done, done + len(scores)), done + len(scores)
                total += (loss.terms(scores, batch.targets[own]) * batch.weights[own]).sum()
            weight += batch.weights.sum()
            if model.spec.training.task == "classification":
                answers = loss.answers(output, batch.lengths)[batch.weights > 0]
                right += np.count_nonzero(answers == batch.targets[batch.weights > 0])
                counted += len(answers)
    accuracy = {"validation_accuracy": float(right / counted)} if counted else {}
    return {"validation_loss": float(total / weight), **accuracy}


def _best_epoch(history: list[dict[str, float]]) -> int:
    """The epoch of the lowest validation loss; without validation, the last."""
    return int(min(history, key=lambda r: r.get("validation_loss", -r["epoch"]))["epoch"])


def _stalled(at: Snapshot, patience: int) -> bool:
    return bool(patience and at.history) and len(at.history) - _best_epoch(at.history) >= patience
