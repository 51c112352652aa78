"""Presets that learn by STDP."""

from dataclasses import replace
from math import ceil, prod, sqrt
from typing import Literal

from spikeorder.base.errors import DataError
from spikeorder.spec.encoders import (
    DifferenceOfGaussians,
    Encoder,
    EventBins,
    Latency,
    SpikeFrames,
    Whitened,
    maps_first,
)
from spikeorder.spec.encoders.spikes import MOST_COLOURS
from spikeorder.spec.layers import Dense, Flatten, Layer, Reshape
from spikeorder.spec.network import Spec
from spikeorder.spec.neurons.plain import Neuron
from spikeorder.spec.readouts import CountReadout, RateReadout
from spikeorder.spec.spatial import MaxPool, StdpConv
from spikeorder.training.presets.task import Task

#: Larger images are shrunk until they have about this many pixels at most.
MOST_PIXELS = 128 * 128
STEPS = 15
#: The maps, and the overlapping windows along each side in which their spikes are counted.
MAPS, GRID = 128, 6
#: From this many photos on, twice the maps are worth their time; from three times as many, four.
MANY_PHOTOS = 10_000
ON_POOLED_CLIPS = (
    StdpConv(200, 3, padding="same", winners=8, radius=1, threshold_share=0.7, activity=0.05),
    Neuron(compare=">="),
)


def stdp_images(task: Task, depth: Literal["1", "2"] = "1") -> Spec:
    """STDP convolutions, and a linear classifier of their pooled spikes if there are labels."""
    maps, grid = MAPS, GRID
    if task.classes and not task.regression and depth == "1":
        # The SVM gains from more features, and from finer ones as far as there are samples to fit
        # them. The strokes of a drawing move about more than the parts of a photo.
        maps, grid = 2 * MAPS, min(max(3, ceil(sqrt(task.samples) / 6)), 8 if task.sparse else 13)
        if not task.sparse:
            maps *= 1 + (task.samples >= MANY_PHOTOS) + 2 * (task.samples >= 3 * MANY_PHOTOS)
    spec = _features(task, depth, maps, grid)
    return replace(spec, readout=CountReadout() if task.classes else None)


def stdp_reward(
    task: Task, depth: Literal["1", "2"] = "1", voters: Literal["1", "2", "4", "8", "16"] = "4"
) -> Spec:
    """STDP convolutions, then neurons that learn by reward. The one that fires names the class."""
    if not task.classes or task.regression:
        raise DataError("'stdp-reward' learns classes, so it needs labels; else use 'stdp-images'")
    spec, size = _features(task, depth, MAPS, GRID), int(voters) * task.classes
    layers = [
        *spec.layers[:-1],
        replace(spec.layers[-1], fire_once=True),  # type: ignore[call-arg]
        Flatten(),
        Dense(size, name="decision"),
        Neuron(inhibition="silence", name="voters"),
        Reshape((1, size)),
        MaxPool(int(voters), name="votes"),
    ]
    trials = min(300_000, max(10_000, 30 * task.samples))
    training = replace(spec.training, method="reward", learning_rate=0.01, trials=trials)
    return replace(spec, layers=layers, readout=RateReadout(), training=training)


def _features(task: Task, depth: str, maps: int, grid: int) -> Spec:
    # The preset's name says that two axes are an image's, however unlike they are.
    if task.timed:
        task.require_still()
    encoder, steps = _encoder(task)
    _, *extent = encoder.output_shape(task.shape, steps)
    if len(extent) != 2:
        raise DataError(
            f"STDP convolutions need images or event clips, but a sample has shape {task.shape}; "
            "give the images' shape, such as input_shape=[28,28]"
        )
    still = isinstance(encoder, Latency)
    kernel = (
        7 if min(extent) >= 20 and (task.sparse or not still) else 5 if min(extent) >= 10 else 3
    )
    maps = maps if depth == "1" else 64
    layers = _on_patches(maps, kernel) if still else _on_clips(min(maps, MAPS), kernel, steps)
    if depth == "2":
        layers += [
            MaxPool(2, fire_once=still),
            *(_on_patches(200, 3) if still else ON_POOLED_CLIPS),
        ]
        extent = [side // 2 for side in extent]
    # In a tiny image, fewer windows would each cover most of it.
    grid = GRID if not still else grid if min(extent) >= 20 else max(grid, GRID)
    layers.append(_windows(extent, grid))
    return Spec(layers, steps, encoder=encoder, training=task.schedule(5))


def _encoder(task: Task) -> tuple[Encoder, int]:
    if task.events:
        return EventBins(), STEPS
    if len(task.shape) == 4 and task.binary:
        return SpikeFrames(), task.shape[0]
    colours, *extent = maps_first(task.shape)
    shrink = ceil(sqrt(prod(extent) / MOST_PIXELS))
    if task.sparse or len(extent) != 2 or colours > MOST_COLOURS:
        # A drawing has no texture, and whitening would bring out only its ragged edges.
        return DifferenceOfGaussians(shrink=shrink), STEPS
    return Whitened(0.02, shrink=shrink), STEPS


def _on_patches(maps: int, kernel: int) -> list[Layer]:
    """At each position of a still image, the map that fits best fires, and silences the others."""
    conv = StdpConv(
        maps,
        kernel,
        padding="same",
        patches=256,
        samples=max(200_000, 500 * maps),
        winners=1,
        a_plus=0.1,
        a_minus=0.06,
        doubling=0,
        # Untrained kernels thus fire after half of their input too.
        threshold_share=0.5,
        target=0.5,
        theta_plus=0.012,
        theta_tau=20_000,
    )
    return [conv, Neuron(compare=">=", inhibition="silence")]


def _on_clips(maps: int, kernel: int, steps: int) -> list[Layer]:
    """In a clip, a place sees one thing after another, so neurons forget and fire again."""
    conv = StdpConv(
        maps, kernel, padding="same", threshold_share=1.5 / steps, theta_plus=0.005, memory=2
    )
    return [conv, Neuron(decay=0.5, compare=">=", inhibition="reset")]


def _windows(extent: list[int], grid: int) -> MaxPool:
    """Up to `grid` windows along each side, which overlap by about half and leave no pixel out."""
    strides = [max(1, side // (grid + 1)) for side in extent]
    height, width = (
        max(min(side, 3), side - (grid - 1) * stride)
        for side, stride in zip(extent, strides, strict=True)
    )
    return MaxPool((height, width), (strides[0], strides[1]), name="features")
