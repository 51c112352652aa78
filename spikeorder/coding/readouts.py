"""The last layer's spikes to class scores, on NumPy arrays and torch tensors alike."""

from collections.abc import Iterator, Mapping
from math import prod

import numpy as np
from array_api_compat import device, is_torch_array

from spikeorder.base.arrays import Array, Tensor, even_slices, namespace
from spikeorder.base.spikes import SparseSpikes, Spikes
from spikeorder.coding.order.features import hierarchy, pairwise, ranked, ranked_by_step
from spikeorder.coding.order.plackett_luce import plackett_luce, soft_rank, soft_scores
from spikeorder.coding.order.times import first_spike_times
from spikeorder.spec.model import Model
from spikeorder.spec.readouts import (
    CountReadout,
    HierarchicalReadout,
    PlackettLuceReadout,
    RankReadout,
    RateReadout,
    Readout,
    ReadsOrder,
    ValueReadout,
)

#: Rates lie in [0, 1]. As logits they need a wider range to express confidence.
RATE_SCALE = 10.0
#: Features and scores are made for about this many values at a time.
VALUES_AT_ONCE = 2**21
#: Of this many neurons or more, most are silent, and only the others' counts are weighed.
SPARSE_COUNTS = 2**14
#: The class of a sample on which no output fired. It differs from the -1 of an unknown label.
UNDECIDED = -2


def features(
    readout: Readout, arrays: Mapping[str, Tensor], spikes: Tensor, lengths: Tensor = None
) -> Tensor:
    """(samples, features), from spikes of shape (samples, steps, *neurons). Nothing is learned.

    With `lengths`, each sample is read over that many of its first steps.
    """
    if isinstance(readout, ValueReadout):
        return _over_steps(readout, _flat(spikes), lengths)
    steps, spikes = spikes.shape[1], _within(spikes, lengths)
    if not isinstance(readout, ReadsOrder):
        counts = spike_counts(spikes)
        xp = namespace(counts)
        if isinstance(readout, RateReadout):
            return counts / (steps if lengths is None else xp.astype(lengths, xp.float32)[:, None])
        return xp.log1p(counts)
    if isinstance(spikes, SparseSpikes):
        spikes = np.asarray(spikes)
    if isinstance(readout, PlackettLuceReadout):
        return _probabilities(readout, arrays.get("noise"), soft_scores(spikes, readout.w))
    if isinstance(readout, RankReadout) and is_torch_array(spikes):
        return ranked_by_step(spikes, readout.modulation).sum(1)
    return order_features(readout, arrays, first_spike_times(spikes), steps)


def sparse_features(
    readout: Readout, arrays: Mapping[str, Array], spikes: Spikes, lengths: Array | None = None
) -> Tensor:
    """`features` as a SciPy matrix of sparse rows. Counts of sparse spikes are never made dense."""
    from scipy.sparse import csr_array

    if not (isinstance(readout, CountReadout) and isinstance(spikes, SparseSpikes)):
        return csr_array(features(readout, arrays, spikes, lengths), dtype=np.float32)
    (samples, steps), size = spikes.shape[:2], prod(spikes.shape[2:])
    rows = np.arange(samples * steps + 1, dtype=np.int32)
    read = np.arange(steps) < np.full(samples, steps if lengths is None else lengths)[:, None]
    summing = csr_array((read.ravel().astype(np.float32), rows[:-1], rows[::steps]))
    fired = (np.ones(len(spikes.index), np.float32), spikes.index, spikes.starts.astype(np.int32))
    counts = summing @ csr_array(fired, (samples * steps, size))
    np.log1p(counts.data, out=counts.data)
    return counts


def order_features(
    readout: ReadsOrder, arrays: Mapping[str, Tensor], times: Tensor, silent: int
) -> Tensor:
    """`features`, from first-spike times. A neuron that has not fired has the time `silent`."""
    if isinstance(readout, PlackettLuceReadout):
        scores = np.exp(-readout.w * times) * (times < silent)
        return _probabilities(readout, arrays.get("noise"), scores)
    if isinstance(readout, RankReadout):
        return ranked(times, silent, readout.modulation)
    if isinstance(readout, HierarchicalReadout):
        return hierarchy(times, readout.depth)
    return pairwise(times)


def class_scores(
    readout: Readout, arrays: Mapping[str, Tensor], spikes: Tensor, lengths: Tensor = None
) -> Tensor:
    """(samples, classes) of logits, with an axis of steps between if the readout has one."""
    counted = isinstance(readout, CountReadout) and not is_torch_array(spikes)
    if counted and prod(spikes.shape[2:]) >= SPARSE_COUNTS:
        # In one order, the sums round alike whichever backend gave the spikes.
        values = sparse_features(readout, arrays, spikes, lengths).sorted_indices()
        # All classes at once would need a transposed copy of the weights for every batch.
        return np.stack([values @ row for row in arrays["weight"]], axis=1) + arrays["bias"]
    values = features(readout, arrays, spikes, lengths)
    if isinstance(readout, ValueReadout):
        return values
    if isinstance(readout, RateReadout):
        # Standardised targets lie on both sides of 0.
        return RATE_SCALE * (values - 0.5 if "target_scale" in arrays else values)
    if "embedding" in arrays:
        values = values @ arrays["embedding"].T
    scores = values @ arrays["weight"].T
    scores += arrays["bias"]
    return scores


def scores_after(
    readout: Readout, arrays: Mapping[str, Tensor], spikes: Tensor, ends: Tensor
) -> Tensor:
    """(samples, cuts, classes): the scores if each sample ended after `ends[sample, cut]` steps."""
    xp = namespace(ends)
    if isinstance(readout, RankReadout):
        # Its scores only add up, so one pass gives them at every step.
        gains = ranked_by_step(spikes, readout.modulation) @ arrays["weight"].T
        samples = xp.arange(len(ends), device=device(ends))[:, None]
        return xp.cumulative_sum(gains, axis=1)[samples, ends - 1] + arrays["bias"]
    cuts = (ends[:, cut] for cut in range(ends.shape[1]))
    return xp.stack([class_scores(readout, arrays, spikes, each) for each in cuts], axis=1)


def model_scores(model: Model, spikes: Spikes, lengths: Array | None = None) -> Iterator[Array]:
    """The class scores, some samples at a time."""
    assert model.spec.readout is not None
    for part in pieces(model, spikes, model.spec.classes or 1):
        own = None if lengths is None else lengths[part]
        yield class_scores(model.spec.readout, model.own("readout"), spikes[part], own)


def classify(model: Model, spikes: Spikes, lengths: Array | None = None) -> Array:
    """The index of each sample's class, or `UNDECIDED` if no output fired. Ties go to the first."""
    found = np.concatenate([each.argmax(axis=-1) for each in model_scores(model, spikes, lengths)])
    if model.spec.nodes[-1].gives == "values":
        return found
    if isinstance(spikes, SparseSpikes) and lengths is None and found.ndim == 1:
        fired: Tensor = np.diff(spikes.starts[:: spikes.shape[1]]) > 0
    elif found.ndim == 1:
        fired = spike_counts(_within(spikes, lengths)).any(axis=1)
    else:
        fired = _flat(_within(spikes, lengths)).any(axis=2)
    return np.where(fired, found, UNDECIDED)


def pieces(model: Model, spikes: Spikes, outputs: int = 1) -> list[slice]:
    """The samples, in parts whose features and `outputs` take a bounded amount of memory."""
    width = sample_width(model, outputs)
    # A large matrix is worth reading only for many samples at once.
    least = min(256, 2**25 // width)
    return even_slices(len(spikes), max(1, least, VALUES_AT_ONCE // width))


def sample_width(model: Model, outputs: int) -> int:
    """The most values that a sample needs at once on the way to its features and `outputs`."""
    arrays, neurons = model.own("readout"), prod(model.spec.nodes[-1].shape)
    width = max([outputs, *(array.shape[-1] for array in arrays.values() if array.ndim > 1)])
    if isinstance(model.spec.readout, PlackettLuceReadout):
        width = max(width, arrays["weight"].shape[1] * neurons)
    if isinstance(model.spec.readout, PlackettLuceReadout | HierarchicalReadout):
        width = max(width, neurons**2)  # These compare all neurons with all.
    if isinstance(model.spec.readout, RankReadout):
        width = max(width, model.spec.steps)
    return width


def spike_counts(spikes: Tensor) -> Tensor:
    """(samples, neurons), as float32."""
    (samples, steps), size = spikes.shape[:2], prod(spikes.shape[2:])
    if isinstance(spikes, SparseSpikes):
        counts = np.bincount(spikes.rows() // steps * size + spikes.index, None, samples * size)
        return counts.reshape(samples, size).astype(np.float32)
    xp = namespace(spikes)
    if isinstance(spikes, np.ndarray) and spikes.dtype == bool:
        # Narrow whole numbers add up several times faster.
        counts = spikes.view(np.uint8).sum(axis=1, dtype=np.min_scalar_type(steps))
        return counts.reshape(samples, size).astype(np.float32)
    return xp.reshape(xp.sum(spikes, axis=1, dtype=xp.float32), (samples, size))


def _flat(output: Tensor) -> Tensor:
    output = np.asarray(output) if isinstance(output, SparseSpikes) else output
    return output.reshape(*output.shape[:2], -1)


def _within(output: Tensor, lengths: Tensor, after: float = 0) -> Tensor:
    """The output, with `after` in the steps that follow each sample's end."""
    if lengths is None:
        return output
    values = _flat(output)
    xp = namespace(values)
    inside = xp.arange(values.shape[1], device=device(values)) < lengths[:, None]
    filler = xp.full((), after, dtype=values.dtype, device=device(values))
    return xp.where(inside[..., None], values, filler).reshape(output.shape)


def _over_steps(readout: ValueReadout, output: Tensor, lengths: Tensor) -> Tensor:
    xp = namespace(output)
    values = xp.astype(output, xp.float32, copy=False)
    if readout.over == "each":
        return values
    if readout.over == "max":
        return xp.max(_within(values, lengths, -np.inf), axis=1)
    if readout.over == "last":
        samples = xp.arange(len(values), device=device(values))
        return values[:, -1] if lengths is None else values[samples, lengths - 1]
    # In float64, so that the way a backend lays out its array does not change a score.
    exact = xp.float64 if isinstance(values, np.ndarray) else xp.float32
    sums = xp.sum(_within(values, lengths), axis=1, dtype=exact)
    return xp.astype(sums / (values.shape[1] if lengths is None else lengths[:, None]), xp.float32)


def _probabilities(readout: PlackettLuceReadout, noise: Tensor, scores: Tensor) -> Tensor:
    ranks = soft_rank(scores, readout.tau) if readout.soft_rank else scores
    chances = plackett_luce(ranks, noise)
    # Relative to a uniform guess, so that the weights need not grow with the number of orders.
    return chances * chances.shape[1] - 1
